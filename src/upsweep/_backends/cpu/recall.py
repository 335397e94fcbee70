"""Recognising a kind of call, and following the script that was recorded for it, in compiled code.

In Python, just reading the arguments' layouts takes longer than a short scan. A call's key has what
no script can vary: the dtype and rank of each array, the type of each number, the code of each
function, and any other value itself. The rest are the script's inputs.
"""

from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

import numpy as np

from upsweep._backends.cpu import launcher, replay, structs
from upsweep._backends.cpu.interpreter import Imports, immortal, method, python_functions
from upsweep._codegen.llvm.builder import (
    INT,
    POINTER,
    VOID,
    WORD,
    Function,
    Index,
    Module,
    Type,
    Val,
)
from upsweep._core.symbols import LIMIT

INTEGERS, FLOATS = (int, np.int64, np.int32), (float, np.float64, np.float32)

_MOST_KEYED, _MOST_INPUTS = 128, 256
_INPUTS = 16 + 8 * _MOST_KEYED  # a description has two counts, in bytes, the key, and the inputs
# Small integers in the key say what follows. They start past those that equal False and True.
_NUMBER, _TUPLE, _COUNTED = 2, 3, 4
_MARKS = tuple(range(256))
_FUNCTIONS = (
    "PyBytes_AsString PyDict_Next PyDict_Size PyFloat_AsDouble PyFunction_GetCode "
    "PyLong_AsLongLongAndOverflow PySet_Contains PyTuple_GetItem PyTuple_Size PyType_IsSubtype"
)


def inputs_of(x: np.ndarray[Any, Any]) -> list[int]:
    """An array's inputs. A number has one, as has a tuple before its members' own: its address."""
    return [id(x), x.ctypes.data, *x.shape, *x.strides]


class _Description:
    """A call's key and inputs, as they are written down."""

    def __init__(self, imports: Imports, memory: Val) -> None:
        self.fn, self._imports, self._memory = memory.fn, imports, memory
        self.key, self.inputs = memory + 16, memory + _INPUTS

    @property
    def keyed(self) -> Val:
        return self._memory.load() // 8

    def has_room(self, keyed: int, inputs: Index) -> Val:
        left = _MOST_INPUTS - (self._memory + 8).load() // 8
        return (self.keyed <= _MOST_KEYED - keyed) & (left >= inputs)

    def _append(self, count: Val, start: Val, words: tuple[Val, ...]) -> None:
        size = count.load()
        for i, word in enumerate(words):
            (start + size + 8 * i).store(word)
        count.store(size + 8 * len(words))

    def add_to_key(self, *objects: Val) -> None:
        self._append(self._memory, self.key, objects)

    def add_inputs(self, *words: Val) -> None:
        self._append(self._memory + 8, self.inputs, words)

    def mark(self, number: Index) -> Val:
        marks = self._imports.address(self.fn, "marks")
        return (marks + number * 8).load(POINTER)


def _define_describe(module: Module, imports: Imports) -> None:
    """It adds a value to a description, and returns whether it could."""
    fn = module.function("describe", INT, memory=POINTER, value=POINTER)
    memory, value = fn.parameters
    described, kind = _Description(imports, memory), structs.field(value, "type")

    def give_up_unless(condition: Val) -> None:
        with fn.when(condition.eq(0)):
            fn.finish(fn.constant(0, INT))

    def finish(*keyed: Val) -> None:
        described.add_to_key(*keyed)
        fn.finish(fn.constant(1, INT))

    def is_among(*types: type) -> Val:
        first, *others = (kind.eq(imports.address(fn, each.__name__)) for each in types)
        for other in others:
            first |= other
        return first

    give_up_unless(described.has_room(3, 1))
    with fn.when(is_among(np.ndarray)):
        rank, flags = structs.field(value, "rank"), structs.field(value, "flags")
        give_up_unless(described.has_room(2, rank * 2 + 2))
        described.add_inputs(value, structs.field(value, "data"))
        for name in ("shape", "strides"):
            with fn.loop(0, rank * 8, 8) as axis:
                described.add_inputs((structs.field(value, name) + axis).load())
        writeable = (flags & structs.WRITEABLE).ne(0).convert("zext", WORD)
        finish(described.mark(rank * 2 + writeable + _COUNTED), structs.field(value, "dtype"))
    with fn.when(is_among(type(None), bool)):
        finish(value)
    with fn.when(is_among(*INTEGERS)):
        overflow = fn.allocate("i32")
        number = imports.call(fn, WORD, "PyLong_AsLongLongAndOverflow", value, overflow)
        give_up_unless(overflow.load(INT).eq(0) & (number < LIMIT) & (number > -LIMIT))
        described.add_inputs(number)
        finish(described.mark(_NUMBER), kind)
    with fn.when(is_among(*FLOATS)):
        described.add_inputs(imports.call(fn, Type("double"), "PyFloat_AsDouble", value))
        finish(described.mark(_NUMBER), kind)
    with fn.when(is_among(FunctionType)):
        finish(imports.call(fn, POINTER, "PyFunction_GetCode", value))
    with fn.when(imports.call(fn, INT, "PySet_Contains", imports.address(fn, "keyed"), kind) > 0):
        finish(value)
    give_up_unless(imports.call(fn, INT, "PyType_IsSubtype", kind, imports.address(fn, "tuple")))
    count = imports.call(fn, WORD, "PyTuple_Size", value)
    give_up_unless(count < _MOST_KEYED)
    described.add_inputs(value)
    described.add_to_key(described.mark(_TUPLE), kind, described.mark(count + _COUNTED))
    with fn.loop(0, count) as index:
        member = imports.call(fn, POINTER, "PyTuple_GetItem", value, index)
        give_up_unless(fn.call(INT, "describe", memory, member))
    finish()


def _described(fn: Function, imports: Imports, call: Val) -> _Description:
    """The function returns None here if the call has no description."""
    function, args, kwargs = ((call + 8 * i).load(POINTER) for i in range(3))
    memory = fn.allocate(f"[{_INPUTS + 8 * _MOST_INPUTS} x i8]")
    memory.store(0)
    (memory + 8).store(0)
    described, count = _Description(imports, memory), imports.call(fn, WORD, "PyTuple_Size", args)

    def describe(value: Val) -> None:
        with fn.when(fn.call(INT, "describe", memory, value).eq(0)):
            fn.finish(replay.retained(imports, imports.address(fn, "None")))

    described.add_to_key(function, described.mark(count.at_most(_MOST_KEYED) + _COUNTED))
    with fn.loop(0, count) as index:
        describe(imports.call(fn, POINTER, "PyTuple_GetItem", args, index))
    position, name, value = (fn.allocate("i64") for _ in range(3))
    position.store(0)
    with fn.loop(0, imports.call(fn, WORD, "PyDict_Size", kwargs)):
        imports.call(fn, INT, "PyDict_Next", kwargs, position, name, value)
        describe(name.load(POINTER))
        describe(value.load(POINTER))
    return described


def _define_recall(module: Module, imports: Imports) -> None:
    fn = module.function("recall", POINTER, bound=POINTER, call=POINTER, count=WORD)
    call = fn.parameters[1]
    described, arguments = _described(fn, imports, call), fn.allocate("[4 x ptr]")
    key = replay.new_tuple(imports, described.key, described.keyed)

    def finish(result: Val, *owned: Val) -> None:
        for each in (key, *owned):
            imports.call(fn, VOID, "Py_DecRef", each)
        fn.finish(result)

    def follow(source: str, count: int) -> None:
        """Return what the first script that applies gives, among those that `source` has."""
        given = imports.address(fn, source), arguments, fn.word(count), fn.null()
        with fn.when((found := imports.call(fn, POINTER, "PyObject_Vectorcall", *given)).is_null()):
            finish(found)
        with fn.loop(0, imports.call(fn, WORD, "PyTuple_Size", found)) as index:
            pair = imports.call(fn, POINTER, "PyTuple_GetItem", found, index)
            words = imports.call(fn, POINTER, "PyTuple_GetItem", pair, fn.word(0))
            script = imports.call(fn, POINTER, "PyBytes_AsString", words)
            with fn.when(
                (result := fn.call(POINTER, replay.NAME, script, described.inputs)).ne(script)
            ):
                finish(result, found)
        imports.call(fn, VOID, "Py_DecRef", found)

    with fn.when(key.is_null()):
        fn.finish(key)
    arguments.store(key)
    (arguments + 8).store(imports.address(fn, "nothing"))
    follow("find", 2)
    for i in range(3):
        (arguments + 8 * (i + 1)).store((call + 8 * i).load(POINTER))
    follow("learn", 4)
    finish(replay.retained(imports, imports.address(fn, "None")))


def compiled(
    known: dict[Any, Any], learn: Callable[..., Any], keyed: Collection[type]
) -> Callable[[Any, Any, Any], Any]:
    """The function that takes a function, a tuple of arguments and a dict of keywords.

    It gives what a script does, or else None. `known` has a tuple of scripts for each key. If none
    applies, `learn` takes the key and the call, and gives more. Values of the types in the set
    `keyed` never change.
    """
    marks = immortal(np.array(list(map(id, _MARKS)), np.uintp))
    kinds = np.ndarray, type(None), bool, *INTEGERS, *FLOATS, FunctionType, tuple
    objects = {"find": known.get, "learn": learn, "keyed": keyed, "None": None, "nothing": ()}
    objects |= {kind.__name__: kind for kind in kinds}
    imports = Imports(
        python_functions(f"{replay.FUNCTIONS} {_FUNCTIONS}")
        | {name: id(immortal(thing)) for name, thing in objects.items()}
        | {"marks": marks.ctypes.data, "launch": launcher.runtime().address("launch")}
        | {"PyArray_NewFromDescr": structs.array_maker()}
    )

    def module() -> Module:
        made = Module()
        replay.define(made, imports)
        _define_describe(made, imports)
        _define_recall(made, imports)
        return made

    return method(imports.loaded(("recall", tuple(structs.FIELDS.items())), module), "recall", None)
