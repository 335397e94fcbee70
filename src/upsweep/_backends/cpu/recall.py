"""Recognising a kind of call, and following the script that was recorded for it, in compiled code.

In Python, just reading the arguments' layouts takes longer than a short scan. A call's key has what
no script can vary: the dtype and rank of each array, the type of each number, the code of each
function, and any other value itself. The rest are the script's inputs. The objects in a key are
nearly always the very same as last time, so a small table finds its scripts by their addresses.
"""

from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

import numpy as np

from upsweep._backends.cpu import follower, launcher, structs
from upsweep._backends.cpu.cpython import Imports, immortal, method, python_functions
from upsweep._codegen.llvm.builder import (
    INT,
    POINTER,
    VOID,
    WORD,
    Cell,
    Function,
    Index,
    Module,
    Type,
    Val,
)
from upsweep._core.program import CACHE_SIZE
from upsweep._core.symbols import LIMIT

INTEGERS, FLOATS = (int, np.int64, np.int32), (float, np.float64, np.float32)

_MOST_KEYED, _MOST_INPUTS = 128, 256
_INPUTS = 16 + 8 * _MOST_KEYED  # a description has two counts, in bytes, the key, and the inputs
# Small integers in the key say what follows. They start past those that equal False and True.
_NUMBER, _TUPLE, _COUNTED = 2, 3, 4
_MOST_SCRIPTS = 64  # for one key; each is for the sizes that take one path through the planner
_LONGEST_WAIT = 256  # calls
_SLOT_BITS = 10
_SPREADER = 0x9E3779B97F4A7C15 - 2**64  # odd, and with its bits well mixed
_MARKS = tuple(range(256))
_FUNCTIONS = (
    "PyBytes_AsString PyBytes_FromStringAndSize PyBytes_Size PySequence_GetItem "
    "PyDict_Next PyDict_Size PyFloat_AsDouble PyFunction_GetCode "
    "PyLong_AsLongLongAndOverflow PySet_Contains PyTuple_GetItem PyTuple_Size PyType_IsSubtype"
)


def inputs_of(x: np.ndarray[Any, Any]) -> list[int]:
    """The words that a script reads of an array. Of a tuple it reads only the address."""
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
    """Define what adds a value to a description, and returns whether it could."""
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
        give_up_unless(fn.call(INT, "describe", memory, _member(imports, value, index)))
    finish()


def _described(fn: Function, imports: Imports, call: Val) -> _Description:
    """The call's description. If it has none, the compiled function returns None."""
    function, args, kwargs = call.words(3, POINTER)
    memory = fn.allocate(f"[{_INPUTS + 8 * _MOST_INPUTS} x i8]")
    memory.store(0)
    (memory + 8).store(0)
    described, count = _Description(imports, memory), imports.call(fn, WORD, "PyTuple_Size", args)

    def describe(value: Val) -> None:
        with fn.when(fn.call(INT, "describe", memory, value).eq(0)):
            fn.finish(follower.retained(imports, imports.address(fn, "None")))

    described.add_to_key(function, described.mark(count.at_most(_MOST_KEYED) + _COUNTED))
    with fn.loop(0, count) as index:
        describe(_member(imports, args, index))
    position, name, value = (fn.allocate("i64") for _ in range(3))
    position.store(0)
    with fn.loop(0, imports.call(fn, WORD, "PyDict_Size", kwargs)):
        imports.call(fn, INT, "PyDict_Next", kwargs, position, name, value)
        describe(name.load(POINTER))
        describe(value.load(POINTER))
    return described


def _define_follow_first(module: Module, imports: Imports) -> None:
    """Define what follows the first script that applies. With none, it gives `scripts` back."""
    fn = module.function("follow_first", POINTER, scripts=POINTER, inputs=POINTER)
    scripts, inputs = fn.parameters
    with fn.loop(0, imports.call(fn, WORD, "PyTuple_Size", scripts)) as index:
        words = _member(imports, _member(imports, scripts, index), 0)
        script = imports.call(fn, POINTER, "PyBytes_AsString", words)
        with fn.when((result := fn.call(POINTER, follower.NAME, script, inputs)).ne(script)):
            fn.finish(result)
    fn.finish(scripts)


def _member(imports: Imports, sequence: Val, index: Index) -> Val:
    return imports.call(sequence.fn, POINTER, "PyTuple_GetItem", sequence, sequence.fn.word(index))


def _define_recall(module: Module, imports: Imports) -> None:
    fn = module.function("recall", POINTER, bound=POINTER, call=POINTER, count=WORD)
    call = fn.parameters[1]
    described, mixed = _described(fn, imports, call), Cell(fn, 0)
    key, size = described.key, described.keyed * 8

    def release(*owned: Val) -> None:
        for each in owned:
            imports.call(fn, VOID, "Py_DecRef", each)

    def follow(scripts: Val, *owned: Val) -> None:
        result = fn.call(POINTER, "follow_first", scripts, described.inputs)
        with fn.when(result.ne(scripts)):
            release(*owned)
            fn.finish(result)

    with fn.loop(0, size, 8) as offset:
        mixed.set((mixed.get() + (key + offset).load()) * _SPREADER)
    slot = mixed.get() // 2 ** (64 - _SLOT_BITS)
    recent = imports.call(fn, POINTER, "PySequence_GetItem", imports.address(fn, "recent"), slot)
    addresses = _member(imports, recent, 0)
    with fn.when(imports.call(fn, WORD, "PyBytes_Size", addresses).eq(size)):
        stored = imports.call(fn, POINTER, "PyBytes_AsString", addresses)
        with fn.when(fn.call(INT, "memcmp", stored, key, size).eq(0)):
            follow(_member(imports, recent, 1), recent)
    release(recent)

    made = (
        imports.call(fn, POINTER, "PyLong_FromLongLong", slot),
        imports.call(fn, POINTER, "PyBytes_FromStringAndSize", key, size),
        follower.new_tuple(imports, key, described.keyed),
    )
    with fn.when(made[0].is_null() | made[1].is_null() | made[2].is_null()):
        release(*made)
        fn.finish(fn.null())
    arguments = fn.allocate("[6 x ptr]")
    for i, argument in enumerate((*made, *call.words(3, POINTER))):
        (arguments + 8 * i).store(argument)
    for name, count in (("find", 3), ("learn", 6)):
        given = imports.address(fn, name), arguments, fn.word(count), fn.null()
        with fn.when((found := imports.call(fn, POINTER, "PyObject_Vectorcall", *given)).is_null()):
            release(*made)
            fn.finish(found)
        follow(found, found, *made)
        release(found)
    release(*made)
    fn.finish(follower.retained(imports, imports.address(fn, "None")))


class Recall:
    """A store of scripts. `function(f, args, kwargs)` follows one for that call, or gives None.

    If no script applies, `record` takes the same three arguments and gives a new one, or None.
    Values of the types in the set `keyed` never change.
    """

    def __init__(self, record: Callable[..., Any], keyed: Collection[type]) -> None:
        self._record, self._recent = record, list[tuple[Any, ...]]()
        self.clear()
        marks = immortal(np.array(list(map(id, _MARKS)), np.uintp))
        kinds = np.ndarray, type(None), bool, *INTEGERS, *FLOATS, FunctionType, tuple
        objects = {"find": self._find, "learn": self._learn, "recent": self._recent, "keyed": keyed}
        objects |= {"None": None} | {kind.__name__: kind for kind in kinds}
        imports = Imports(
            python_functions(f"{follower.FUNCTIONS} {_FUNCTIONS}")
            | {name: id(immortal(thing)) for name, thing in objects.items()}
            | {"marks": marks.ctypes.data, "launch": launcher.runtime().address("launch")}
            | {"PyArray_NewFromDescr": structs.array_maker()}
        )

        def module() -> Module:
            made = Module()
            for define in (follower.define, _define_describe, _define_follow_first, _define_recall):
                define(made, imports)
            return made

        code = imports.loaded(("recall", tuple(structs.FIELDS.items())), module)
        self.function = method(code, "recall", None)

    def clear(self) -> None:
        # A recording that is under way then adds its script to the old dict, where none looks.
        self._known, self._failures = dict[Any, tuple[Any, ...]](), dict[Any, int]()
        self._recent[:] = [(b"",)] * 2**_SLOT_BITS

    def _find(self, slot: int, addresses: bytes, key: Any) -> tuple[Any, ...]:
        scripts = self._known.get(key, ())
        self._recent[slot] = addresses, scripts, key  # the key keeps those addresses its own
        return scripts

    def _learn(self, slot: int, addresses: bytes, key: Any, *call: Any) -> tuple[Any, ...]:
        if len(self._known) + len(self._failures) > CACHE_SIZE:
            self.clear()
        known, failures = self._known, self._failures.pop(key, 0)
        # Recording costs more than the road, so a key that gives no script is tried ever less.
        is_due = failures.bit_count() <= 1 or failures % _LONGEST_WAIT == 0
        if not is_due or (script := self._record(*call)) is None:
            self._failures[key] = failures + 1
            return ()
        known[key] = (*known.get(key, ())[1 - _MOST_SCRIPTS :], script)
        self._find(slot, addresses, key)
        return (script,)
