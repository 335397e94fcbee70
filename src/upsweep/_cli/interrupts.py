"""Ctrl-C, `kill` and a closed terminal, as an exception at a moment of the command's choosing.

At any moment it could land in a finalizer, which drops it, or leave an LLVM object half made.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from upsweep import _system

STATUS = 128 + signal.SIGINT
_ENDINGS = [number for number in signal.Signals if number.name in _system.ENDING_SIGNALS]


@contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Gives a function that raises `KeyboardInterrupt` once one has come."""
    received: list[int] = []

    def heed() -> None:
        if received:
            raise KeyboardInterrupt

    def note(number: int, frame: FrameType | None) -> None:
        heed()  # a second one does not wait
        received.append(number)

    previous = {number: signal.getsignal(number) for number in _ENDINGS}
    for number, handler in previous.items():
        if handler != signal.SIG_IGN:  # as under nohup
            signal.signal(number, note)
    try:
        yield heed
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
