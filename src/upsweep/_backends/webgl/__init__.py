"""The WebGL back end: the fragment shaders that a browser would get, run by moderngl."""

from upsweep._backends.gpu import from_host
from upsweep._backends.protocol import Launch
from upsweep._backends.staging import Staged
from upsweep._backends.webgl.draws import plan
from upsweep._codegen import rewrites
from upsweep._codegen.glsl.shader import render
from upsweep._core.problem import Problem


def prepare(problem: Problem, threads: int) -> Launch:
    from upsweep._backends.webgl import context

    return from_host.prepare(rewrites.for_shaders(problem), context.default())


def source(problem: Problem, assembly: bool) -> str:
    if assembly:
        raise ValueError("WebGL's drivers do not show their machine code; leave out --assembly")
    draws = plan(Staged(rewrites.for_shaders(problem), word_bytes=4).problem).draws
    return "\n".join(map(render, dict.fromkeys(draw.shader for draw in draws if draw.texels)))


def describe() -> str:
    from upsweep._backends.webgl import context

    return context.default().name
