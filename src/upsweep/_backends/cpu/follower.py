"""The compiled code that follows a script."""

from collections.abc import Callable

from upsweep._backends.cpu import structs
from upsweep._backends.cpu.cpython import Imports
from upsweep._backends.cpu.script import MAKERS, OPERATIONS, REQUIREMENTS, Header, Instruction
from upsweep._codegen.llvm import lowering
from upsweep._codegen.llvm.builder import BIT, INT, POINTER, VOID, WORD, Cell, Module, Type, Val

NAME = "follower"
FUNCTIONS = "Py_IncRef Py_DecRef PyErr_NoMemory PyLong_FromLongLong PyObject_Vectorcall "
FUNCTIONS += "PyTuple_New PyTuple_SetItem"

_DOUBLE = Type("double")
_INSTRUCTIONS = {
    **{name: name.rstrip("_") for name in ("add", "sub", "mul", "and_", "or_")},
    "lt": "icmp slt",
    "le": "icmp sle",
    "eq": "icmp eq",
    "ne": "icmp ne",
    "fadd": "fadd",
    "fsub": "fsub",
    "fmul": "fmul",
    "ftruediv": "fdiv",
    "flt": "fcmp olt",
    "fle": "fcmp ole",
    "feq": "fcmp oeq",
    "fne": "fcmp une",
}


def _floor_quotient(a: Val, b: Val) -> Val:
    """Python's `a // b`. No script divides by zero, but one must not end the process if it did."""
    b = b.eq(0).choose(1, b)
    quotient = a.fn.emit(WORD, f"sdiv {a}, {b.ref}")
    remainder = a - quotient * b
    return (remainder.ne(0) & (remainder < 0).ne(b < 0)).choose(quotient - 1, quotient)


def _computed(name: str, a: Val, b: Val, c: Val) -> Val:
    """The result of a step, from the registers of its operands."""
    fn = a.fn
    if instruction := _INSTRUCTIONS.get(name):
        kind = _DOUBLE if name.startswith("f") else WORD
        result = BIT if "cmp" in instruction else kind
        value = fn.emit(result, f"{instruction} {a.load(kind)}, {b.load(kind).ref}")
        return value.convert("zext", WORD) if result == BIT else value
    others: dict[str, Callable[[], Val]] = {
        "floordiv": lambda: _floor_quotient(a.load(), b.load()),
        "mod": lambda: a.load() - _floor_quotient(a.load(), b.load()) * b.load(),
        "select": lambda: a.load().ne(0).choose(b.load(), c.load()),
        "gcd": lambda: fn.call(WORD, lowering.gcd(fn.module), abs(a.load()), abs(b.load())),
        "to_float": lambda: a.load().convert("sitofp", _DOUBLE),
        "fexpm1": lambda: fn.call(_DOUBLE, "expm1", a.load(_DOUBLE)),
        "single": lambda: a.load(_DOUBLE).convert("fptrunc", Type("float")),
        "min": lambda: a.load().at_most(b.load()),
        "max": lambda: a.load().at_least(b.load()),
        "shift": lambda: fn.emit(WORD, f"ashr {a.load()}, {b.load().ref}"),
        "locate": lambda: a,
        "read": lambda: a.load(POINTER).load(),
        "data": lambda: structs.field(a.load(POINTER), "data"),
    }
    return others[name]()


def retained(imports: Imports, value: Val) -> Val:
    imports.call(value.fn, VOID, "Py_IncRef", value)
    return value


def new_tuple(imports: Imports, members: Val, count: Val) -> Val:
    """A new tuple of the members, or null if there is no memory."""
    fn = members.fn
    made = imports.call(fn, POINTER, "PyTuple_New", count)
    with fn.loop(0, made.is_null().choose(0, count)) as index:
        member = retained(imports, (members + index * 8).load(POINTER))
        imports.call(fn, INT, "PyTuple_SetItem", made, index, member)
    return made


def _made(imports: Imports, name: str, a: Val, b: Val, c: Val) -> Val:
    """A new object, or null with an error set."""
    fn = a.fn
    if name == "tuple":
        return new_tuple(imports, b, a.load())
    if name == "integer":
        return imports.call(fn, POINTER, "PyLong_FromLongLong", a.load())
    if name == "call":
        arguments = a.load(POINTER), b, (a + 8).load(), fn.null()
        return imports.call(fn, POINTER, "PyObject_Vectorcall", *arguments)
    kind, dtype = imports.address(fn, "ndarray"), retained(imports, a.load(POINTER))
    layout = (a + 8).load(INT), b, c, fn.null(), fn.constant(0, INT), fn.null()
    return imports.call(fn, POINTER, "PyArray_NewFromDescr", kind, dtype, *layout)


def define(module: Module, imports: Imports) -> None:
    """Define the follower. It gives an object, null on an error, or `script` if it is unfit."""
    fn = module.function(NAME, POINTER, script=POINTER, inputs=POINTER)
    script, inputs = fn.parameters
    header = Header(*script.words(len(Header._fields)))
    registers = fn.emit(POINTER, f"alloca i8, {header.registers}, align 16")
    values, size = script + 8 * len(header), header.registers - header.inputs
    registers.copy_from(inputs, header.inputs)
    (registers + header.inputs).copy_from(values, size)

    following, outcome = Cell(fn, values + size), Cell(fn, fn.null())
    with fn.repeat() as leave_if:
        here, count = following.get(), len(Instruction._fields)
        following.set(here + 8 * count)
        result, a, b, c = (registers + (here + 8 * i).load() for i in range(1, count))
        for case in fn.cases(here.load(), len(OPERATIONS)):
            match name := OPERATIONS[case]:
                case _ if name in REQUIREMENTS:
                    with fn.when(unfit := _computed(REQUIREMENTS[name], a, b, c).eq(0)):
                        outcome.set(script)
                    leave_if(unfit)
                case "move":
                    result.store(a.load())
                    b.store(c.load())
                case _ if name in MAKERS:
                    result.store(made := _made(imports, name, a, b, c))
                    leave_if(made.is_null())
                case "launch":
                    with fn.when(failed := imports.call(fn, INT, "launch", a, b).eq(0)):
                        imports.call(fn, POINTER, "PyErr_NoMemory")
                    leave_if(failed)
                case "return":
                    outcome.set(retained(imports, a.load(POINTER)))
                    leave_if(fn.constant(1, BIT))
                case _:
                    result.store(_computed(name, a, b, c))
    with (
        fn.loop(header.inputs, header.owned, 8) as offset,
        fn.when((owned := (registers + offset).load(POINTER)).ne(fn.null())),
    ):
        imports.call(fn, VOID, "Py_DecRef", owned)
    fn.finish(outcome.get())
