"""A function at one dtype as GLSL, with the planners of its draws."""

import math
from collections.abc import Mapping
from typing import Any

from upsweep._backends.webgl import draws
from upsweep._codegen.glsl.shader import Shader, render
from upsweep._core.problem import Problem
from upsweep._export.web import planners
from upsweep._export.web.functions import Variant


def plan(problem: Problem, is_software: bool, shaders: dict[Shader, int]) -> dict[str, Any]:
    """A `DrawPlan` of `types.d.ts`."""
    if math.prod(problem.batch) < 2:  # with no batch axes, a fragment's place needs no division
        problem = problem.with_fields((), [field._replace(strides=()) for field in problem.fields])
    planned = draws.plan(problem)
    return {
        "draws": [
            {
                "shader": shaders.setdefault(shader, len(shaders)),
                "texels": texels,
                "words": len(shader.program.project),
                "parameters": parameters,
                "textures": textures,
            }
            for shader, texels, parameters, textures in planned.draws
        ],
        "results": [(result.texture, result.component) for result in planned.results],
    }


def compiled(variants: Mapping[str, Variant]) -> dict[str, Any] | None:
    try:
        return planners.compiled(variants, plan, render)
    except ValueError:  # the state does not fit the draw buffers, as a call will be told
        return None
