"""The CPU that an export is compiled for, from a triple and a CPU's name."""

import subprocess
import sys

import llvmlite.binding as llvm

from upsweep._codegen.llvm.compiler import Target

_TRIAL = """
import sys
from upsweep._codegen.llvm import compiler
try:
    compiler.object_file("define void @f() { ret void }", compiler.Target(*sys.argv[1:]))
except RuntimeError as error:
    sys.exit(str(error))
"""


def _require_known(target: Target) -> None:
    """Raise unless LLVM knows the target. It may abort, so another process asks it."""
    trial = subprocess.run([sys.executable, "-c", _TRIAL, *target], capture_output=True, text=True)
    if trial.returncode or "not a recognized" in trial.stderr:
        reason = trial.stderr.partition("\n")[0].removesuffix(" (ignoring processor)")
        raise ValueError(
            f"cannot compile for --triple {target.triple} --cpu {target.cpu}: {reason}"
        )


def chosen(triple: str | None, cpu: str | None) -> Target:
    host = llvm.get_process_triple()
    if cpu == "native":
        if triple is not None:
            raise ValueError("--cpu native is this machine's, so it does not go with --triple")
        return Target(host, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    if triple is None and cpu is None:
        return Target(host, "generic")
    # LLVM reads a triple by position, so `aarch64-linux-gnu` needs its vendor put back.
    first, *rest = (triple or host).split("-")
    full = "-".join([first, *["unknown"] * (rest[:1] in (["linux"], ["windows"])), *rest])
    target = Target(full, cpu or "generic")
    if not all(
        part.replace("-", "").replace("_", "").replace(".", "").isalnum() for part in target[:2]
    ):
        raise ValueError(
            "--triple and --cpu take LLVM's names, such as x86_64-linux-gnu and znver4"
        )
    _require_known(target)
    return target
