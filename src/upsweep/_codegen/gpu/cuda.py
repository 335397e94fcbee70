"""The CUDA dialect. The text needs no header."""

import numpy as np

from upsweep._codegen.gpu.body import INFIX, Array
from upsweep._codegen.gpu.spec import Space, Spec
from upsweep._core.dtypes import unsigned_like
from upsweep._core.expr import BOOL, F32, F64, I32, I64, U32, U64, DType, Expr

_TYPES = {
    "b1": "bool",
    "i1": "signed char",
    "i2": "short",
    "i4": "int",
    "i8": "long long",
    "u1": "unsigned char",
    "u2": "unsigned short",
    "u4": "unsigned",
    "u8": "unsigned long long",
    "f4": "float",
    "f8": "double",
}
_SUFFIXES = {F32: "f", F64: "", I32: "", U32: "u", I64: "ll", U64: "ull"}
_FUNCTIONS = {"abs": "fabs", "muladd": "fma", "power": "pow"}
_BITS = """\
template <class To, class From> static __device__ inline To bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
"""


def _type(dtype: DType) -> str:
    return _TYPES[dtype.str[1:]]


def _literal(node: Expr) -> str:
    value, dtype = node.value, node.dtype
    if dtype == BOOL:
        return str(value).lower()
    is_least = dtype.kind == "i" and value == np.iinfo(dtype).min
    if dtype.itemsize < 4:
        return f"({_type(dtype)})({value})"
    if is_least or not np.isfinite(value):
        unsigned = unsigned_like(dtype)
        return f"bits<{_type(dtype)}>({int(value.view(unsigned)):#x}{_SUFFIXES[unsigned]})"
    text = f"{value!s}{_SUFFIXES[dtype]}"
    return f"({text})" if text.startswith("-") else text


class Cuda:
    index, barrier, unroll = I64, "__syncthreads();", "#pragma unroll"
    preamble = _BITS

    def spelt(self, node: Expr, args: list[str]) -> str:
        op, result = node.op, _type(node.dtype)
        narrowed = f"({result})" if node.dtype.itemsize < 4 else ""  # C computes in int at least
        if op in INFIX:
            return (
                f"{narrowed * (node.args[0].dtype == node.dtype)}({args[0]} {INFIX[op]} {args[1]})"
            )
        match op:
            case "const":
                return _literal(node)
            case "element":
                return f"{node.detail}[{args[0]}]"
            case "memory":
                return f"(*({result}*)__cvta_global_to_generic({args[0]}))"
            case "select":
                return "({} ? {} : {})".format(*args)
            case "neg":
                return f"(-{args[0]})"
            case "not":
                return f"(!{args[0]})" if node.dtype == BOOL else f"{narrowed}(~{args[0]})"
            case "cast":
                return f"({result}){args[0]}"
            case "bitcast":
                return f"bits<{result}>({args[0]})"
            case "shuffle":
                return f"({result})__shfl_sync(~0u, {args[0]}, (thread & 31) - {args[1]})"
        function = _FUNCTIONS.get(op, op.replace("arc", "a")) + "f" * (node.dtype == F32)
        return f"{function}({', '.join(args)})"

    def declaration(self, name: str, dtype: DType, mutable: bool) -> str:
        return f"{'' if mutable else 'const '}{_type(dtype)} {name}"

    def array(self, name: str, dtype: DType, size: int) -> str:
        return f"{_type(dtype)} {name}[{size}] = {{}}"

    def memory(self, space: Space, dtype: DType, address: Expr) -> Expr:
        return Expr("memory", dtype, (address,))

    def kernel(
        self, name: str, spec: Spec, shared: list[tuple[Array, int]], lines: list[str]
    ) -> str:
        bounds = f"__launch_bounds__({spec.workgroup.threads})"
        text = [
            f"struct {name}_parameters {{",
            *(f"    long long {member};" for member in spec.parameters),
            "};\n",
            f'extern "C" __global__ void {bounds} {name}(const {name}_parameters p) {{',
            *(f"    __shared__ {_type(x.dtype)} {x.name}[{size}];" for x, size in shared),
            "    const int thread = threadIdx.x;",
            "    const long long group_index = blockIdx.x;",
            *lines,
            "}\n",
        ]
        return "\n".join(text)


CUDA = Cuda()
