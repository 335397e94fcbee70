"""A function at one dtype as WGSL, with the planners of its passes."""

from collections.abc import Mapping
from typing import Any

from upsweep._backends.gpu import compute, tuning
from upsweep._backends.gpu.plan import Pass
from upsweep._codegen.gpu.kernel import render
from upsweep._codegen.gpu.spec import Spec
from upsweep._codegen.gpu.wgsl import WGSL
from upsweep._core.problem import Problem
from upsweep._export.web import planners
from upsweep._export.web.formulas import Repeated
from upsweep._export.web.functions import Variant

# A browser must fetch every shader, so these tunings lead to few.
HARDWARE, SOFTWARE = (
    suited._replace(short_runs=(), longest_alone=63, always_has_prefix=True)
    for suited in (tuning.WEBGPU, tuning.SOFTWARE)
)


def plan(problem: Problem, is_software: bool, shaders: dict[Spec, int]) -> dict[str, Any]:
    """A `ComputePlan` of `types.d.ts`."""

    def described(pass_: Pass | Repeated) -> Any:
        if isinstance(pass_, Repeated):
            return pass_._replace(item=described(pass_.item))
        return {
            "shader": shaders.setdefault(pass_.spec, len(shaders)),
            "workgroups": pass_.workgroups,
            "parameters": pass_.parameters,
        }

    passes, scratch_bytes = compute.plan(problem, SOFTWARE if is_software else HARDWARE)
    return {"passes": list(map(described, passes)), "scratchBytes": scratch_bytes}


def compiled(variants: Mapping[str, Variant]) -> dict[str, Any] | None:
    return planners.compiled(variants, plan, lambda spec: render([spec], WGSL))
