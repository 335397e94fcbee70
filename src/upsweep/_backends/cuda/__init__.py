"""The CUDA back end: kernels compiled by NVRTC and launched through the driver, with no toolkit."""

from upsweep._backends.gpu import compute, from_host, tuning
from upsweep._backends.protocol import Launch
from upsweep._backends.staging import Staged
from upsweep._codegen import rewrites
from upsweep._codegen.gpu.cuda import CUDA
from upsweep._codegen.gpu.kernel import render
from upsweep._core.problem import Problem

_SHOWN_ARCHITECTURE = 90


def prepare(problem: Problem, threads: int) -> Launch:
    """The launch for arrays on the host, which are copied to the first device and back."""
    from upsweep._backends.cuda import device

    return from_host.prepare(rewrites.for_cuda(problem), device.numbered(0))


def source(problem: Problem, assembly: bool) -> str:
    plan = compute.plan(Staged(rewrites.for_cuda(problem), word_bytes=1).problem, tuning.CUDA)
    text = render(plan.specs, CUDA)
    if not assembly:
        return text
    from upsweep._backends.cuda import compiler

    return compiler.ptx(text, _SHOWN_ARCHITECTURE)


def describe() -> str:
    from upsweep._backends.cuda import device

    return device.numbered(0).description
