"""A function at one dtype as GLSL, with what `engines/webgl-plan.js` needs to plan its draws."""

from collections.abc import Mapping, Sequence
from typing import Any

from upsweep._backends.staging import SOURCE
from upsweep._backends.webgl.draws import LAYER_WORDS, Draw, plan
from upsweep._codegen.glsl.shader import Shader, render
from upsweep._core.job import Job
from upsweep._core.problem import POSITIONS, Problem
from upsweep._export.web import examples
from upsweep._export.web.functions import Variant

_INNER = 11


def _scan(draws: Sequence[Draw], shaders: dict[Shader, int]) -> dict[str, Any]:
    """From the draws of a row so long that it has every level."""
    aggregates, chain, *_, outputs = (draw.shader for draw in draws)
    named = dict(zip(outputs.parameters, draws[-1].parameters, strict=True))
    return {
        "radixLogs": [named[f"radix_log{level}"] for level in range(outputs.levels + 1)],
        "passes": [
            {
                "shader": shaders.setdefault(shader, len(shaders)),
                "words": len(shader.program.project),
                "parameters": shader.parameters,
                "reads": [read and (read.sampler, read.walk) for read in shader.reads],
            }
            for shader in (aggregates, chain, outputs)
        ],
    }


def _scans(problem: Problem, shaders: dict[Shader, int]) -> list[dict[str, Any]]:
    inputs = (x if x.operand == POSITIONS else x._replace(operand=SOURCE) for x in problem.inputs)
    draws = plan(problem._replace(inputs=tuple(inputs))).draws
    count = len(draws) // (2 if problem.window else 1)
    return [_scan(draws[first : first + count], shaders) for first in range(0, len(draws), count)]


def _recipe(job: Job, shaders: dict[Shader, int]) -> dict[str, Any]:
    row = examples.problem(job, 1)
    # With no batch axes, a fragment finds its place without dividing.
    row = row.with_fields((), [field._replace(strides=()) for field in row.fields])
    return {
        "inputs": examples.inputs(row),
        "oneRow": _scans(row, shaders),
        "manyRows": _scans(examples.problem(job, _INNER), shaders),
    }


def compiled(variants: Mapping[str, Variant]) -> dict[str, Any] | None:
    if not all(examples.has_every_pass(job) for job, _ in variants.values()):
        return None
    if len(variants[""].job.results) > LAYER_WORDS:  # the engine finds them all in the last draw
        return None
    shaders: dict[Shader, int] = {}
    try:
        recipes = {key: _recipe(job, shaders) for key, (job, _) in variants.items()}
    except ValueError:  # the state does not fit the draw buffers, as a call will be told
        return None
    return {"recipes": recipes, "shaders": list(map(render, shaders))}
