"""The Relax pass."""

import functools
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tvm
from tvm import relax

from upsweep import _floors
from upsweep._codegen.llvm import compiler
from upsweep._core import dtypes
from upsweep._export import targets
from upsweep._export.tvm import entries
from upsweep._export.tvm.entries import Scan

_floors.require("tvm")
_OPERATORS = {f"relax.{name}": name for name in entries.OPERATORS}


@functools.cache
def _cpu(triple: str | None, cpu: str | None, features: str) -> compiler.Target:
    chosen = targets.chosen(triple, cpu)
    if compiler.pointer_bits(chosen) != 64:
        raise ValueError(f"ReplaceScans is for 64-bit CPUs, not {triple}")
    return chosen._replace(features=features) if features else chosen


def _cpu_of(tensor_type: Any) -> compiler.Target | None:
    """The CPU that will hold such a tensor, or None if it is for another kind of target."""
    device = tensor_type.vdevice
    target = tvm.target.Target.current(allow_none=True) if device is None else device.target
    if target is not None and target.kind.name != "llvm":
        return None
    given = {} if target is None else target.attrs
    return _cpu(given.get("mtriple"), given.get("mcpu"), ",".join(given.get("mattr") or ()))


def _scan(call: Any) -> Scan:
    if call.ty.shape is None or call.args[0].ty.dtype is None:
        raise ValueError(f"the input of {call.op.name} needs a dtype and a shape; use match_cast")
    stored, dtype = (dtypes.named(str(x.ty.dtype.dtype)) for x in (call.args[0], call))
    for each in (stored, dtype):
        dtypes.require_supported(each, call.op.name)
    axis = None if call.attrs.axis is None else int(call.attrs.axis)
    # Relax checks it only in the lowering that this pass replaces.
    if axis is not None and not -call.ty.ndim <= axis < call.ty.ndim:
        raise ValueError(f"axis {axis} is out of bounds for {call.op.name} of rank {call.ty.ndim}")
    return Scan(_OPERATORS[call.op.name], stored, dtype, axis, bool(call.attrs.exclusive))


@relax.expr_functor.mutator
class _Replacer(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.needed: dict[compiler.Target, dict[Scan, None]] = defaultdict(dict)

    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        is_scan = isinstance(call.op, tvm.ir.Op) and call.op.name in _OPERATORS
        if not is_scan or (cpu := _cpu_of(call.ty)) is None:
            return call
        scan = _scan(call)
        self.needed[cpu][scan] = None
        return relax.call_dps_packed(scan.name, call.args[0], call.ty)


def _library(scans: Collection[Scan], cpu: compiler.Target) -> Any:
    with TemporaryDirectory() as folder:
        path = Path(folder, "upsweep.o")
        path.write_bytes(compiler.object_file(entries.module(scans, cpu), cpu))
        return tvm.runtime.load_static_library(str(path), [scan.name for scan in scans])


def _replaced(module: Any, context: Any) -> Any:
    replacer = _Replacer(module)
    for name, function in module.functions_items():
        if isinstance(function, relax.Function):
            replacer.builder_.update_func(name, replacer.visit_expr(function))
    if not replacer.needed:
        return module
    linked = list(module.get_attr("external_mods") or ())
    for cpu, scans in replacer.needed.items():
        if new := [s for s in scans if not any(m.implements_function(s.name) for m in linked)]:
            linked.append(_library(new, cpu))
    return replacer.builder_.get().with_attr("external_mods", linked)


def ReplaceScans() -> Any:
    """A Relax pass that sends `cumsum` and `cumprod` to upsweep's kernels.

    The kernels become part of the module, which is then built, exported and run without upsweep.
    They are compiled for a tensor's own device, or else the current target, or else any CPU of
    this machine's architecture. Scans for targets other than `llvm` are left as they are.
    """
    return tvm.transform.module_pass(_replaced, opt_level=0, name="upsweep.ReplaceScans")
