"""What a back end is: a module with the functions of `Backend`."""

from collections.abc import Callable
from typing import Protocol

from upsweep._core.problem import Problem

Launch = Callable[..., None]  # takes the problem's operands, in order, and reads only their memory


class BackendUnavailable(RuntimeError):
    """The back end that was asked for cannot run here. No other is used in its place."""


class Backend(Protocol):
    def prepare(self, problem: Problem, threads: int) -> Launch:
        """The launch that solves the problem, on up to so many of the host's threads."""

    def source(self, problem: Problem, assembly: bool) -> str:
        """The text of the problem's kernels, or of their machine code."""

    def describe(self) -> str:
        """What it runs on. Raises `BackendUnavailable`, with the remedy, if there is nothing."""
