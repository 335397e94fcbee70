"""The CPU back end: vector kernels compiled by LLVM, run by a pool of native threads."""

from upsweep._backends.cpu import jit, launcher, openmp, pages, pool
from upsweep._backends.once import once
from upsweep._codegen import llvm
from upsweep._codegen.llvm import plans
from upsweep._codegen.llvm.kernel import NAME, Spec
from upsweep._codegen.llvm.plans.work import Work
from upsweep._core.counts import least
from upsweep._core.problem import Problem

_RELEASES_GIL_FROM = 2**11  # items; a shorter call would spend longer on getting the GIL back
_WORTH_WAKING_FROM = 2**18


@once
def _compiled(spec: Spec) -> jit.Code:
    return jit.Code(spec, lambda: llvm.render(spec))


def _arranged(problem: Problem, threads: int) -> Work:
    return plans.arrange(problem, min(threads, pool.MAX_WORKERS + 1), jit.machine())


def planned(problem: Problem, threads: int) -> launcher.Planned:
    """The launch of a problem. Where its sizes and strides are symbols, so are some words."""
    work = _arranged(problem, threads)
    items = problem.size * work.weight
    resources = launcher.Resources(
        workers=work.sizes.threads - 1,
        worth_waking=items >= _WORTH_WAKING_FROM,
        releases_gil=items >= _RELEASES_GIL_FROM,
        scratch_bytes=llvm.scratch_bytes(work.spec, work.sizes),
        shared_bytes=llvm.shared_bytes(work.spec, work.sizes),
    )
    code = _compiled(work.spec)
    return launcher.Planned(code, [code.address(NAME), *resources, *work.plan()])


def touching(size: int, threads: int) -> launcher.Planned | None:
    """The launch that maps a new array of `size` bytes, if that is worth one."""
    if threads == 1 or size < pages.FRESH_FROM:
        return None
    code, workers = (
        launcher.runtime(),
        least(min(threads - 1, pool.MAX_WORKERS), size // pages.HUGE_PAGE),
    )
    resources = launcher.Resources(workers, worth_waking=True, releases_gil=True, scratch_bytes=0)
    return launcher.Planned(code, [code.address(pages.NAME), *resources, size])


def prepare(problem: Problem, threads: int) -> launcher.PortableLaunch:
    return launcher.PortableLaunch(planned(problem, threads))


def share_threads_with(library: str) -> None:
    openmp.adopt(launcher.runtime().address(pool.NAME), library)


def source(problem: Problem, assembly: bool) -> str:
    text = llvm.render(_arranged(problem, 1).spec)
    return jit.assembly(text) if assembly else text


def describe() -> str:
    return f"{jit.target().cpu} on {jit.target().triple}"
