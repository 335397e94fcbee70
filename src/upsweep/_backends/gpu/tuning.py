"""What suits each kind of GPU, as data."""

from typing import NamedTuple

from upsweep._core.expr import I32, I64, DType

UNLIMITED = 2**62


class Tuning(NamedTuple):
    counter: DType  # of positions and addresses
    threads: int  # in a workgroup
    shared_bytes: int
    workgroups: (
        int  # enough workgroups to fill the device; a quarter of that is worth a single pass
    )
    cooperates: bool = True  # otherwise each track is left to one thread
    longest_alone: int = 0  # a row of at most so many items is left to one thread too
    lanes: int = 0  # threads that can shuffle among themselves, if any can
    lanes_vary: bool = False  # a driver may give any kernel fewer
    chain: int = 16
    run: int = 16  # the most items that a thread takes from one tile
    short_runs: tuple[tuple[int, int], ...] = ((8, 2), (128, 4))  # the same, up to each length
    run_bytes: int = 64  # the most that those items may take up
    shortest_stretch: int = 1024  # keeps the traffic in states under 1% of that in items
    most_rounds: int = UNLIMITED  # of all the loops in one thread
    always_has_prefix: bool = False  # a whole row then takes the kernel that a stretch does


CUDA = Tuning(I64, threads=256, shared_bytes=48 * 1024, workgroups=512, lanes=32)
# Mesa's software driver ends a thread's loops, in silence, after 65,535 rounds in all.
WEBGPU = Tuning(
    I32, threads=128, shared_bytes=16 * 1024, workgroups=512, lanes_vary=True, most_rounds=60_000
)
SOFTWARE = WEBGPU._replace(threads=32, workgroups=32, cooperates=False, run_bytes=4)
