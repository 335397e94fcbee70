"""Expressions as LLVM instructions, on scalars or on vectors of any number of lanes."""

from collections.abc import Mapping, Sequence

import numpy as np

from upsweep._codegen.elementary import expand
from upsweep._codegen.elementary.sines import UNLESS_HUGE
from upsweep._codegen.llvm import masks
from upsweep._codegen.llvm.builder import (
    POINTER,
    VOID,
    WORD,
    Cell,
    Function,
    Module,
    Type,
    Val,
    joined,
)
from upsweep._core.dtypes import unsigned_like
from upsweep._core.expr import BY_COUNT, F32, F64, DType, Expr, Exprs, Role, select, var, walk

Values = dict[int, Val]  # the parts of a state, or the inputs of an item, that are needed
Bindings = Mapping[Role, Values]

# By the kind of the operands: float, signed, and unsigned or bool.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "", ""),
    "quot": ("", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {
    "abs": "fabs",
    "muladd": "fmuladd",
    "byteswap": "bswap",
    **{name: name for name in ("sqrt", "copysign", "floor", "ceil", "trunc", "rint")},
}

_LARGEST = float(np.finfo(F64).max)
_CAPPED = select(var("item", 0, F64) < _LARGEST, var("item", 0, F64), _LARGEST)
_FINITE = select(_CAPPED > -_LARGEST, _CAPPED, -_LARGEST)

_MOST_UNROLLED_CALLS = 8


def type_of(dtype: DType, lanes: int = 1) -> Type:
    if dtype.kind == "f":
        return Type("float" if dtype == F32 else "double", lanes)
    return Type("i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}", lanes)


def _converts(node: Expr) -> bool:
    is_flag = node.op == "ne" and node.args[1].op == "const" and node.args[1].value == 0
    return node.op == "cast" or is_flag


def sole_conversions(roots: Exprs) -> dict[int, DType]:
    """The inputs that are only ever converted, each to one dtype. They may be bound as that."""
    users: dict[Expr, set[Expr]] = {root: {root} for root in roots}
    for node in walk(roots):
        for arg in node.args:
            users.setdefault(arg, set()).add(node)
    return {
        node.detail[1]: user.dtype
        for node, (user, *others) in users.items()
        if node.op == "var" and node.detail[0] == "item" and not others and _converts(user)
    }


def lower(fn: Function, lanes: int, roots: Exprs, bindings: Bindings) -> list[Val]:
    return interleaved(fn, lanes, roots, [bindings])[0]


def interleaved(
    fn: Function, lanes: int, roots: Exprs, copies: Sequence[Bindings]
) -> list[list[Val]]:
    """The roots for several bindings, in turns, so that a core sees work that can overlap."""
    roots, found = expand(roots), [dict[Expr, Val]() for _ in copies]
    for node in walk(roots):
        for values, bindings in zip(found, copies, strict=True):
            if node.op == "var":
                values[node] = bindings[node.detail[0]][node.detail[1]]
            else:
                args = [values[arg] for arg in node.args]
                values[node] = _operation(fn, node, type_of(node.dtype, lanes), args)
    return [[values[root] for root in roots] for values in found]


def _operation(fn: Function, node: Expr, result: Type, args: list[Val]) -> Val:
    op = node.op
    if op == "const":
        return fn.constant(_literal(node), result)
    source = node.args[0].dtype
    if _converts(node) and args[0].type == result != type_of(source, result.lanes):
        return args[0]  # it was converted as it was read
    if node.detail == BY_COUNT and fn.module.machine.avoids_division:
        return _quotient(*args)
    if op in ("and", "or", "xor") and any(isinstance(arg, masks.Mask) for arg in args):
        a, b = map(masks.stored, args)
        return masks.Mask(fn.emit(a.type, f"{op} {a}, {b.ref}"))
    if op in _INSTRUCTIONS:
        instruction = _INSTRUCTIONS[op][{"f": 0, "i": 1}.get(source.kind, 2)]
        return fn.emit(result, f"{instruction} {args[0]}, {args[1].ref}")
    if op in _INTRINSICS:
        return fn.call(result, f"llvm.{_INTRINSICS[op]}.{result.suffix}", *args)
    if op == UNLESS_HUGE:
        return _unless_huge(fn, node, *args)
    match op:
        case "select":
            return masks.chosen(*args)
        case "neg":
            return fn.emit(result, f"fneg {args[0]}") if source.kind == "f" else -args[0]
        case "not":
            return fn.emit(result, f"xor {args[0]}, {args[0].like(-1).ref}")
        case "bitcast":
            return args[0].convert("bitcast", result)
        case "cast":
            return cast(args[0], source, node.dtype)
    if result.lanes > _MOST_UNROLLED_CALLS:
        return _calls_in_a_loop(fn, op, node.dtype, args)
    per_lane = ([arg.lane(i) for arg in args] for i in range(result.lanes))
    return fn.vector([_scalar_call(fn, op, node.dtype, scalars) for scalars in per_lane])


def _quotient(total: Val, count: Val) -> Val:
    """A product with the reciprocal, corrected by its remainder, as Markstein showed.

    It rounds as a division does, but for subnormal results.
    """
    fn, kind, scalar = total.fn, total.type, count.lane(0)
    reciprocal = fn.emit(scalar.type, f"fdiv {scalar.type} 1.0, {scalar.ref}").splat(kind.lanes)

    def fused(a: Val, b: Val, c: Val) -> Val:
        return fn.call(kind, f"llvm.fma.{kind.suffix}", a, b, c)

    near = fn.emit(kind, f"fmul {total}, {reciprocal.ref}")
    # The product may overflow where the quotient does not, and inf has no remainder.
    (near,) = lower(fn, kind.lanes, (_FINITE,), {"item": {0: near}})
    excess = fused(near, count, fn.emit(kind, f"fneg {total}"))
    return fused(fn.emit(kind, f"fneg {excess}"), reciprocal, near)


def _literal(node: Expr) -> int | str:
    if node.dtype.kind == "f":
        return f"0x{np.float64(node.value).view(np.uint64):016X}"
    return int(node.value)


def _demoted_in_pairs(x: Val) -> Val:
    """Narrow float64 lanes two at a time, the only form in which LLVM finds WASM's instruction."""
    zeros, pairs = x.fn.constant("zeroinitializer", Type("double", 2)), []
    for lane in range(0, x.type.lanes, 2):
        padded = x.part(lane, 2).shuffle(zeros, range(4))
        pairs.append(padded.convert("fptrunc", Type("float", 4)))
    return joined(
        [a.shuffle(b, (0, 1, 4, 5)) for a, b in zip(pairs[::2], pairs[1::2], strict=True)]
    )


def cast(x: Val, source: DType, target: DType) -> Val:
    result = type_of(target, x.type.lanes)
    if result == x.type:
        return x
    if source.kind == "f" and target == F32 and x.type.lanes > 2 and x.fn.module.machine.is_wasm:
        return _demoted_in_pairs(x)
    if source.kind == "f" and target.kind == "f":
        return x.convert("fptrunc" if target == F32 else "fpext", result)
    if source.kind == "f":
        name = "fptosi" if target.kind == "i" else "fptoui"
        return x.fn.call(result, f"llvm.{name}.sat.{result.suffix}.{x.type.suffix}", x)
    if target.kind == "f":
        return x.convert("sitofp" if source.kind == "i" else "uitofp", result)
    if target.itemsize < source.itemsize:
        return x.convert("trunc", result)
    return x.convert("sext" if source.kind == "i" else "zext", result)


def _unless_huge(fn: Function, node: Expr, ordinary: Val, huge: Val, x: Val) -> Val:
    """`ordinary`, but the C library's result in the huge lanes. No lane depends on another."""
    result = Cell(fn, ordinary)
    # A lane that holds no item may be poison, and a branch on that is undefined.
    with fn.when(fn.emit(huge.type, f"freeze {huge}").any()):
        exact = _calls_in_a_loop(fn, node.detail, node.dtype, [x], is_rare=True)
        result.set(huge.choose(exact, ordinary))
    return result.get()


def _calls_in_a_loop(
    fn: Function, op: str, dtype: DType, args: list[Val], is_rare: bool = False
) -> Val:
    """The library's function of each lane, through the stack. The loop is written once."""
    name = f"upsweep_each_{op}_{dtype}"
    if name not in fn.module.parts:
        operands = {f"operand{i}": POINTER for i in range(len(args))}
        each = fn.module.function(name, VOID, size=WORD, **operands)
        each.internal = True
        each.attributes += ["cold"] * is_rare  # so its callers save registers only on the way here
        size, *arrays = each.parameters
        with each.loop(0, size, dtype.itemsize) as offset:
            scalars = [(array + offset).load(type_of(dtype)) for array in arrays]
            (arrays[0] + offset).store(_scalar_call(each, op, dtype, scalars))
        each.finish()
    slots = [fn.slot(arg.type, i) for i, arg in enumerate(args)]
    for slot, arg in zip(slots, args, strict=True):
        slot.store(arg)
    fn.call(VOID, name, fn.word(args[0].type.lanes * dtype.itemsize), *slots)
    return slots[0].load(args[0].type)


def _scalar_call(fn: Function, op: str, dtype: DType, args: list[Val]) -> Val:
    if op == "hypot" and dtype == F32:  # the C runtime of Windows has no `hypotf` to link
        return cast(_scalar_call(fn, op, F64, [cast(x, F32, F64) for x in args]), F64, F32)
    if op != "gcd":
        return fn.call(args[0].type, op.replace("arc", "a") + "f" * (dtype == F32), *args)
    if dtype.kind == "i":
        args = [(x < 0).choose(-x, x) for x in args]
    unsigned, wide = unsigned_like(dtype), np.dtype(np.uint64)
    divisor = fn.call(WORD, gcd(fn.module), *(cast(x, unsigned, wide) for x in args))
    return cast(divisor, wide, dtype)


def gcd(module: Module) -> str:
    if "upsweep_gcd" not in module.parts:
        fn = module.function("upsweep_gcd", WORD, a=WORD, b=WORD)
        fn.internal = True
        a, b = (Cell(fn, parameter) for parameter in fn.parameters)
        with fn.repeat() as leave_if:
            leave_if(b.get().eq(0))
            rest = a.get() % b.get()
            a.set(b.get())
            b.set(rest)
        fn.finish(a.get())
    return "upsweep_gcd"
