"""The spellings of GLSL ES 3.00, for programs in 32-bit scalars."""

from upsweep._codegen.gpu.body import INFIX, digits
from upsweep._core.expr import BOOL, F32, I32, U32, DType, Expr

_LOGICAL = {"and": "&&", "or": "||", "xor": "^^", "eq": "==", "ne": "!="}
_FROM_FLOAT = {I32: "floatBitsToInt", U32: "floatBitsToUint"}

# The language leaves the division of negative integers undefined.
DIVISION = """\
uint magnitude(int x) { return uint(x < 0 ? -x : x); }
int quot(int a, int b) { return int(magnitude(a) / magnitude(b)) * ((a ^ b) < 0 ? -1 : 1); }
int rem(int a, int b) { return a - b * quot(a, b); }
"""

# With `?:` written in place, Chromium's software driver takes minutes to compile a long operator.
CHOICE = "".join(
    f"{name} pick(bool c, {name} a, {name} b) {{ return c ? a : b; }}\n"
    for name in ("bool", "int", "uint", "float")
)


def _type(dtype: DType) -> str:
    return {"b": "bool", "i": "int", "u": "uint", "f": "float"}[dtype.kind]


def _literal(node: Expr) -> str:
    text = digits(node)
    if node.dtype == I32 and node.value < 0:
        return f"int({node.value.view(U32)}u)"
    return f"({text})" if text.startswith("-") else text + "u" * (node.dtype.kind == "u")


def _bitcast(x: str, source: DType, target: DType) -> str:
    if F32 not in (source, target):
        return f"{_type(target)}({x})"
    return f"{_FROM_FLOAT[target] if source == F32 else f'{_type(source)}BitsToFloat'}({x})"


class Glsl:
    unroll = ""

    def spelt(self, node: Expr, args: list[str]) -> str:
        op, dtype = node.op, node.dtype
        if op in INFIX and node.args[0].dtype == BOOL:
            if op in _LOGICAL:
                return f"({args[0]} {_LOGICAL[op]} {args[1]})"
            args = [f"int({arg})" for arg in args]
        if op in INFIX and not (op in ("quot", "rem") and dtype == I32):
            return f"({args[0]} {INFIX[op]} {args[1]})"
        match op:
            case "const":
                return _literal(node)
            case "fetch":
                return f"fetch{node.detail[0]}({args[0]}).{'xyzw'[node.detail[1]]}"
            case "select":
                return "pick({}, {}, {})".format(*args)
            case "muladd":
                return "({} * {} + {})".format(*args)
            case "neg":
                return f"(-{args[0]})"
            case "not":
                return f"({'!' if dtype == BOOL else '~'}{args[0]})"
            case "cast":
                return f"{_type(dtype)}({args[0]})"
            case "bitcast":
                return _bitcast(args[0], node.args[0].dtype, dtype)
            case "opaque":
                return _bitcast(f"{_bitcast(args[0], dtype, I32)} ^ zero", I32, dtype)
        return f"{'roundEven' if op == 'rint' else op}({', '.join(args)})"

    def declaration(self, name: str, dtype: DType, mutable: bool) -> str:
        return f"{_type(dtype)} {name}"

    def array(self, name: str, dtype: DType, size: int) -> str:
        return f"{_type(dtype)} {name}[{size}]"


GLSL = Glsl()
