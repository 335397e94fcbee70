"""How many cores this process may use: those that it can run on, up to its CPU quota."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from upsweep import _system
from upsweep._core.counts import ceil_div

ROOT = Path("/")
# For each version of Linux's control groups: the controller, and the files of (quota, period).
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def _quotas() -> Iterator[int]:
    """The CPU quotas, in whole cores, of this process's control group and each above it."""
    for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            for level in (group, *group.parents):
                folder = ROOT / "sys/fs/cgroup" / controller / level
                with contextlib.suppress(OSError):
                    texts = ((folder / name).read_text() for name in _QUOTA_FILES[controller])
                    quota, period = " ".join(texts).split()
                    if quota.isdecimal():  # no limit is "max" or -1
                        yield ceil_div(int(quota), int(period))


def usable() -> int:
    limits = [_system.allowed_cores()]
    with contextlib.suppress(OSError):
        limits += _quotas()
    return min(limits)
