"""A function at one dtype as WGSL, with what `engines/webgpu-plan.js` needs to plan its passes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from upsweep._backends.gpu import tuning, windows
from upsweep._codegen.gpu.kernel import render
from upsweep._codegen.gpu.spec import Spec
from upsweep._codegen.gpu.wgsl import WGSL
from upsweep._core.job import Job
from upsweep._export.web import examples
from upsweep._export.web.functions import Variant

# By the name that JavaScript knows it by, the tuning and the inner size that lead to a schedule.
_SCHEDULES = {
    "columns": (tuning.WEBGPU, 11),
    "narrow": (tuning.WEBGPU, 3),
    "rows": (tuning.WEBGPU, 1),
    "inorder": (tuning.WEBGPU._replace(cooperates=False), 11),
    "software": (tuning.SOFTWARE, 11),
}
_PASSES = ("aggregates", "chain", "outputs")
_MEETING = 20  # the rounds that threads spend on combining their totals, counted as items


def _scan(specs: Mapping[str, list[Spec]], shaders: dict[Spec, int]) -> dict[str, Any]:
    """`specs` are the three passes of one scan, for each schedule."""
    generic = dict(zip(_PASSES, specs["columns"], strict=True))
    longest = tuning.longest_in_order(generic["outputs"].program, tuning.WEBGPU)

    def scheduled(passes: list[Spec]) -> dict[str, Any]:
        schedule, threads, items = passes[-1].group[:3]
        # Reusing the generic chain saves a shader for each schedule.
        groups = passes[0].group, generic["chain"].group, passes[2].group
        chosen = (spec._replace(group=x) for spec, x in zip(generic.values(), groups, strict=True))
        return {
            "schedule": schedule,
            "threads": threads,
            "items": items,
            "mostTiles": max(longest // (items + _MEETING * (schedule != "inorder")), 1),
            "shaders": [shaders.setdefault(spec, len(shaders)) for spec in chosen],
        }

    return {
        "states": len(generic["outputs"].program.state),
        "mostStretches": longest,
        "chainThreads": generic["chain"].group.threads,
        "passes": [
            {"parameters": spec.parameters, "walks": [x and x.walk for x in spec.accesses]}
            for spec in generic.values()
        ],
        "groups": {name: scheduled(passes) for name, passes in specs.items()},
    }


def _unbounded(suited: tuning.Tuning) -> tuning.Tuning:
    """An example is never run, and may be too long for a step that has loops of its own."""
    return suited._replace(most_rounds=2**62)


def _recipe(job: Job, shaders: dict[Spec, int]) -> dict[str, Any]:
    specs = {
        name: windows.plan(examples.problem(job, inner), _unbounded(suited)).specs
        for name, (suited, inner) in _SCHEDULES.items()
    }
    problem, count = examples.problem(job, 1), len(_PASSES)
    return {
        "inputs": examples.inputs(problem),
        "states": len(problem.program.state),
        "scans": [
            _scan({name: each[first : first + count] for name, each in specs.items()}, shaders)
            for first in range(0, count * (1 + job.windowed), count)
        ],
    }


def compiled(variants: Mapping[str, Variant]) -> dict[str, Any] | None:
    if not all(examples.has_every_pass(job) for job, _ in variants.values()):
        return None
    shaders: dict[Spec, int] = {}
    forwards = {key: replace(job, reverse=False) for key, (job, _) in variants.items()}
    recipes = {job: _recipe(job, shaders) for job in dict.fromkeys(forwards.values())}
    return {
        "recipes": {key: recipes[job] for key, job in forwards.items()},
        "tunings": {
            name: {"groups": x.groups, "shortestStretch": x.shortest_stretch}
            for name, x in (("hardware", tuning.WEBGPU), ("software", tuning.SOFTWARE))
        },
        "shaders": [render([spec], WGSL) for spec in shaders],
    }
