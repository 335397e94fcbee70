"""What the runners of arrays on a GPU share: launching there, on the owner's stream."""

import functools
from collections.abc import Sequence
from typing import Any

from upsweep._backends import registry
from upsweep._backends.protocol import BackendUnavailable
from upsweep._core.expr import U8
from upsweep._core.problem import Layout
from upsweep._core.program import CACHE_SIZE
from upsweep._run import problems
from upsweep._run.direct import Direct
from upsweep._run.problems import Placement


@functools.lru_cache(CACHE_SIZE)
def launches(placement: Placement, numbers_on_host: bool = True) -> tuple[Any, ...]:
    """The CUDA launches of a job whose arrays are on the GPU already. Each is a `Resident`."""
    job, arrays, *_ = placement
    if job.backend not in (None, "cuda"):
        raise BackendUnavailable(
            f"the arrays are on a GPU, where the {job.backend} back end cannot reach them; "
            "leave backend out, or move them to the host"
        )
    registry.load("cuda")
    from upsweep._backends.cuda.resident import Resident

    numbers = range(len(arrays), len(arrays) + len(job.numbers) * numbers_on_host)
    return tuple(Resident(x, numbers) for x in problems.problems_of(placement))


def scratch(prepared: Sequence[Any]) -> Layout:
    """The memory that the launches use in turn."""
    return Layout(U8, (max([1, *(launch.scratch_bytes for launch in prepared)]),), (1,))


class DeviceRunner(Direct):
    """Runs jobs on a library's arrays on one GPU.

    The library's allocator must reuse memory only in the stream's order.
    """

    has_values = False

    def queue(self) -> tuple[int, int]:
        """The ordinal of the device, and the current stream there."""
        raise NotImplementedError

    def prepare(self, placement: Placement) -> Any:
        return launches(placement)

    def launch(self, prepared: Sequence[Any], operands: Sequence[Any]) -> None:
        given = [self.address(x) if self.owns(x) else x.tobytes() for x in operands]
        memory = self.empty(scratch(prepared))
        for launch in prepared:
            launch(given, self.address(memory), *self.queue())
