"""The WebGPU back end: WGSL kernels, run by wgpu within the default limits."""

from upsweep._backends.gpu import compute, from_host, tuning
from upsweep._backends.protocol import Launch
from upsweep._backends.staging import Staged
from upsweep._codegen import rewrites
from upsweep._codegen.gpu.kernel import render
from upsweep._codegen.gpu.wgsl import WGSL
from upsweep._core.problem import Problem


def prepare(problem: Problem, threads: int) -> Launch:
    from upsweep._backends.webgpu import device

    return from_host.prepare(rewrites.for_shaders(problem), device.default())


def source(problem: Problem, assembly: bool) -> str:
    if assembly:
        raise ValueError("WebGPU's drivers do not show their machine code; leave out --assembly")
    plan = compute.plan(Staged(rewrites.for_shaders(problem), word_bytes=4).problem, tuning.WEBGPU)
    return render(plan.specs, WGSL)


def describe() -> str:
    from upsweep._backends.webgpu import device

    return device.default().name
