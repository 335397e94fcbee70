"""Settings of the whole process."""

from upsweep._calls.checks import as_integer
from upsweep._run import shortcuts, threads


def set_num_threads(n: int) -> None:
    """Use at most `n` threads a call, the caller's included, in the whole process."""
    threads.use(as_integer(n, "the number of threads", least=1))
    shortcuts.clear()
