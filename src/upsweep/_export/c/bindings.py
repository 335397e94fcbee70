"""The header and the Rust wrappers: a template each, and a declaration for every function."""

from collections.abc import Iterator, Sequence
from importlib import resources
from string import Template

from upsweep._codegen.llvm.compiler import Target
from upsweep._core.expr import DType
from upsweep._export.c.functions import ArrayParameter, CFunction


def _template(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _rust_type(dtype: DType) -> str:
    if dtype.kind not in "biuf" or dtype.char == "e":
        raise TypeError(
            f"C has no type for {dtype}; give the operator a `project` that converts it"
        )
    return f"{dtype.kind.replace('b', 'u')}{8 * dtype.itemsize}"


def _c_type(dtype: DType) -> str:
    name = _rust_type(dtype)
    integer = f"{'u' * name.startswith('u')}int{name[1:]}_t"
    return {"f32": "float", "f64": "double"}.get(name, integer)


def _prototype(function: CFunction) -> str:
    arrays = [f"const {_c_type(dtype)} *{name}" for name, dtype in function.reads]
    arrays += (f"{_c_type(dtype)} *{name}" for name, dtype in function.writes)
    return (
        f"int upsweep_{function.name}({', '.join(arrays)},\n"
        "    size_t outer, size_t length, size_t inner, unsigned flags);"
    )


def header(functions: Sequence[CFunction], target: Target) -> str:
    prototypes = "\n".join(map(_prototype, functions))
    return Template(_template("upsweep.h")).substitute(target._asdict(), prototypes=prototypes)


def _slices(parameters: list[ArrayParameter]) -> str:
    return ", ".join(f"{name}: {_rust_type(dtype)}" for name, dtype in parameters)


def _wrappers(function: CFunction) -> Iterator[str]:
    name, reads, writes = function.name, function.reads, function.writes
    yield f"wrap!({name}, upsweep_{name}, [{_slices(reads)}], [{_slices(writes)}]);\n"
    if len(reads) == len(writes) == 1 and reads[0].dtype == writes[0].dtype:
        yield f"in_place!({name}_in_place, upsweep_{name}, {_rust_type(reads[0].dtype)});\n"


def rust(functions: Sequence[CFunction]) -> str:
    lines = (line for function in functions for line in _wrappers(function))
    return f"{_template('upsweep.rs')}\n{''.join(lines)}"
