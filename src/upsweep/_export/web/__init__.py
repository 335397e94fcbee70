"""`upsweep export web`: the JavaScript in `package`, and the kernels that it loads.

Each back end has a module for each function and dtype, which is fetched when it is first used.
"""

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from upsweep._calls import casts
from upsweep._core.expr import DType
from upsweep._export.choices import Choices
from upsweep._export.directory import Directory
from upsweep._export.web import functions, wasm, webgl, webgpu
from upsweep._export.web.declarations import declarations
from upsweep._export.web.formulas import spelt
from upsweep._export.web.functions import Variant, WebFunction
from upsweep._version import __version__

_SOURCE = Path(__file__).parent / "package"
_BACKENDS = {"wasm": wasm.compiled, "webgl": webgl.compiled, "webgpu": webgpu.compiled}
_NOTICE = "// Written by `upsweep export web`.\n"


def _sources() -> dict[str, bytes]:
    paths = sorted(path for path in _SOURCE.rglob("*") if path.is_file())
    return {path.relative_to(_SOURCE).as_posix(): path.read_bytes() for path in paths}


def _signature(variant: Variant) -> dict[str, Any]:
    job, options = variant
    dtypes = [number.dtype.name for number in job.numbers]
    return {
        "numbers": [{"option": o, "dtype": t} for o, t in zip(options, dtypes, strict=True)],
        "results": [result.dtype.name for result in job.results],
    }


def _kernels(function: WebFunction, dtypes: list[DType]) -> Iterator[tuple[str, dict[str, Any]]]:
    for (backend, compiled), dtype in itertools.product(_BACKENDS.items(), dtypes):
        if casts.stored_on(backend, dtype) == dtype:
            variants = function.variants(dtype, backend)
            if code := compiled(variants):
                signatures = {key: _signature(variant) for key, variant in variants.items()}
                yield f"{backend}/{function.kernel_name(dtype)}", {"variants": signatures, **code}


def _description(function: WebFunction) -> dict[str, Any]:
    item, result = function.definition.item, function.definition.result
    return {
        "name": function.name,
        "family": function.family,
        "options": function.options,
        "dtypes": [dtype.name for dtype in function.dtypes],
        "members": len(item.shapes) if item.is_tuple else None,
        "givesTuple": result.is_tuple,
        "flattens": function.call.rules.flattens,
        "fewestValues": function.fewest_values,
        "shortGivesNaN": function.for_integers is not None,
    }


def _catalog(exported: Mapping[WebFunction, Any], kernels: Mapping[str, Any]) -> str:
    """The module that lists the functions and kernels, in imports that bundlers can follow."""
    lines = [
        "export const functions = [",
        *(f"  {json.dumps(_description(function))}," for function in exported),
        "];\n",
        "export const kernels = {",
        *(f'  "{name}": () => import("./{name}.js"),' for name in kernels),
        "};\n",
    ]
    return "\n".join(lines)


def export(root: Path, choices: Choices) -> None:
    files = _sources()
    directory, exported = Directory(root, "web", list(files)), functions.exported(choices)
    kernels = {name: x for each in exported.items() for name, x in _kernels(*each)}
    generated = {f"{name}.js": f"export default {spelt(x)};\n" for name, x in kernels.items()}
    generated["catalog.js"] = _catalog(exported, kernels)
    generated["functions.d.ts"] = declarations(exported)
    files |= {f"kernels/{name}": (_NOTICE + text).encode() for name, text in generated.items()}
    manifest = json.loads(files["package.json"]) | {"version": __version__}
    directory.write(files | {"package.json": json.dumps(manifest, indent=2).encode() + b"\n"})
