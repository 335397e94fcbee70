"""The WGSL dialect, for programs in 32-bit scalars. A shorter integer in memory fills a word."""

from upsweep._codegen.gpu.body import INFIX, Array, digits
from upsweep._codegen.gpu.spec import Space, Spec, Workgroup
from upsweep._core.expr import BOOL, I32, U32, DType, Expr

BUFFERS: dict[Space, str] = {"source": "read", "result": "read_write", "scratch": "read_write"}
_FUNCTIONS = {"muladd": "fma", "rint": "round"}
_BUILTINS = {
    "local_invocation_index": "local: u32",
    "workgroup_id": "place: vec3u",
    "num_workgroups": "grid: vec3u",
}
_SUBGROUP_BUILTINS = {
    "num_subgroups": "subgroups: u32",
    "subgroup_id": "subgroup: u32",
    "subgroup_size": "lanes: u32",
    "subgroup_invocation_id": "lane: u32",
}


def _type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else f"{dtype.kind}32"


def _literal(node: Expr) -> str:
    text = digits(node)
    if node.dtype == BOOL:
        return text
    return f"{_type(node.dtype)}({text})" if text.startswith("-") else text + node.dtype.kind


def _between_bools(op: str, a: str, b: str) -> str:
    if op in ("lt", "le"):
        return f"(u32({a}) {INFIX[op]} u32({b}))"
    return f"({a} {'!=' if op == 'xor' else INFIX[op]} {b})"


def _numbering(workgroup: Workgroup) -> list[str]:
    """The lines that number the threads. A driver sizes subgroups, and need not fill them."""
    if not workgroup.shuffles:
        return ["let thread = i32(local);"]
    are_full = f"subgroups == ({workgroup.threads}u + lanes - 1u) / lanes"
    return [
        f"let can_shuffle = (lanes >= {workgroup.chain}u) & ({are_full});",
        "let thread = i32(select(local, subgroup * lanes + lane, can_shuffle));",
    ]


class Wgsl:
    index, barrier, unroll = I32, "workgroupBarrier();", ""
    preamble = "".join(
        f"@group(0) @binding({binding}) var<storage, {mode}> {space}: array<u32>;\n"
        for binding, (space, mode) in enumerate(BUFFERS.items(), 1)
    )

    def spelt(self, node: Expr, args: list[str]) -> str:
        op, result = node.op, _type(node.dtype)
        if op in ("shl", "shr"):
            return f"({args[0]} {INFIX[op]} u32({args[1]}))"
        if op in INFIX and node.args[0].dtype == BOOL:
            return _between_bools(op, *args)
        if op in INFIX:
            return f"({args[0]} {INFIX[op]} {args[1]})"
        match op:
            case "const":
                return _literal(node)
            case "element":
                return f"{node.detail}[{args[0]}]"
            case "select":
                return "select({2}, {1}, {0})".format(*args)
            case "neg":
                return f"(0u - {args[0]})" if node.dtype == U32 else f"(-{args[0]})"
            case "not":
                return f"({'!' if node.dtype == BOOL else '~'}{args[0]})"
            case "cast":
                return f"{result}({args[0]})"
            case "bitcast":
                return f"bitcast<{result}>({args[0]})"
            case "opaque":
                return f"bitcast<{result}>(bitcast<i32>({args[0]}) ^ p.zero)"
            case "shuffle":
                value = f"u32({args[0]})" if node.dtype == BOOL else args[0]
                return f"{result}(subgroupShuffle({value}, lane - u32({args[1]})))"
        return f"{_FUNCTIONS.get(op, op)}({', '.join(args)})"

    def declaration(self, name: str, dtype: DType, mutable: bool) -> str:
        return f"{'var' if mutable else 'let'} {name}"

    def array(self, name: str, dtype: DType, size: int) -> str:
        return f"var {name} = array<{_type(dtype)}, {size}>()"

    def memory(self, space: Space, dtype: DType, address: Expr) -> Expr:
        return Array(space, U32)[address >> 2]

    def kernel(
        self, name: str, spec: Spec, shared: list[tuple[Array, int]], lines: list[str]
    ) -> str:
        builtins = _BUILTINS | (_SUBGROUP_BUILTINS if spec.workgroup.shuffles else {})
        text = [
            f"struct {name}_parameters {{",
            *(f"    {member}: i32," for member in spec.parameters),
            "}\n",
            f"@group(0) @binding(0) var<uniform> {name}_p: {name}_parameters;",
            *(f"var<workgroup> {x.name}: array<{_type(x.dtype)}, {size}>;" for x, size in shared),
            f"\n@compute @workgroup_size({spec.workgroup.threads})",
            f"fn {name}(",
            *(f"    @builtin({builtin}) {typed}," for builtin, typed in builtins.items()),
            ") {",
            f"    let p = {name}_p;",
            *(f"    {line}" for line in _numbering(spec.workgroup)),
            "    let group_index = i32(place.y * grid.x + place.x);",
            *lines,
            "}\n",
        ]
        return "\n".join(text)


WGSL = Wgsl()
