"""Other libraries: how old they may be, and where their private names are used."""

import ast
import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import python

import upsweep
from upsweep import _floors

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
PACKAGE = Path(upsweep.__file__).parent
USES = {
    "numpy": "us.cumsum",
    "llvmlite": "us.cumsum([1])",
    "cuda.bindings": "us.cumsum([1], backend='cuda')",
    "wgpu": "us.cumsum([1], backend='webgpu')",
    "moderngl": "us.cumsum([1], backend='webgl')",
    "wasmtime": "us.cumsum([1], backend='wasm')",
    "torch": "us.cumsum(torch.ones(1))",
    "jax": "us.jax",
    "dask": "import dask.array; us.cumsum(dask.array.ones(1))",
    "pandas": "us.cumsum(pandas.Series([1.0]))",
    "polars": "us.cumsum(polars.col('x'))",
    "xarray": "us.cumsum(xarray.Dataset())",
    "onnx": "us.onnx",
    "onnxscript": "import upsweep._containers.torch.onnx as o; o.exported(None)",
    "tvm": "us.tvm",
}


def test_they_are_those_of_the_package():
    extras = PROJECT["optional-dependencies"].values()
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in extra)]
    declared = set(re.findall(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", " ".join(lines)))
    checked = dict(_floors.FLOORS.values())
    assert {pair for pair in declared if pair[0] in checked} == set(checked.items())


@pytest.mark.slow
def test_each_library_that_is_too_old_is_named_in_one_line():
    code = "import upsweep as us\n"
    floors = {module: x for module, x in _floors.FLOORS.items() if find_spec(module.split(".")[0])}
    for module in floors:
        code += f"""
import {module}
own, {module}.__version__ = getattr({module}, "__version__", None), "0.0.3"
try: {USES[module]}
except (ImportError, RuntimeError) as error: print(error)
{module}.__version__ = own
"""
    for line, (package, floor) in zip(python(code).splitlines(), floors.values(), strict=True):
        remedy = f"pip install '{package}>={floor}'"
        assert line.endswith(f"needs {package} {floor} or later, but this is 0.0.3; {remedy}")


@pytest.mark.parametrize("version", ["2.2", "2.2.0rc1", "2.10.0", "3.0.0.dev0+12.gab", "0+unknown"])
def test_versions_that_pass(version, monkeypatch):
    monkeypatch.setattr("pandas.__version__", version)
    assert _floors.require("pandas") is None


@pytest.mark.parametrize("version", ["2.1.4", "1.12.0", "2.1.0+cu130"])
def test_versions_that_do_not(version, monkeypatch):
    monkeypatch.setattr("pandas.__version__", version)
    with pytest.raises(ImportError, match="needs pandas"):
        _floors.require("pandas")


def names_in(tree):
    """Those that a module defines, and those that it takes from something else."""
    defined, taken = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            (defined if ast.unparse(node.value) in ("self", "cls") else taken).add(node.attr)
        elif isinstance(node, ast.ImportFrom) and not node.module.startswith("upsweep"):
            taken.update(node.module.split("."), (alias.name for alias in node.names))
    return defined, {name for name in taken if re.match("_[^_]", name)}


def test_private_names_are_used_in_one_file_for_each_library():
    found = {path: names_in(ast.parse(path.read_bytes())) for path in PACKAGE.rglob("*.py")}
    of_named_tuples = {"_replace", "_asdict", "_make", "_fields", "_field_defaults"}
    ours = of_named_tuples.union(*(defined for defined, _ in found.values()))
    foreign = {path.relative_to(PACKAGE).as_posix(): x - ours for path, (_, x) in found.items()}
    assert foreign.pop("_containers/torch/private.py")
    assert foreign.pop("_containers/pandas/private.py")
    assert foreign.pop("_containers/polars/private.py")
    assert {path: names for path, names in foreign.items() if names} == {
        "_backends/cpu/structs.py": {"_ARRAY_API"},
        "_bench/models.py": {"_compute_normalizer"},
        "_functions/entry.py": {"_dynamo_marked_constant", "_torchdynamo_inline"},  # set early
    }
