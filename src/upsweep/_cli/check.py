"""`upsweep check`. It prints as it goes, so that a driver that ends the process leaves a report."""

import contextlib
import faulthandler
import platform
import sys
import time
from collections.abc import Iterator
from importlib import metadata
from typing import Annotated, Any

import typer

import upsweep as us
from upsweep._backends import registry
from upsweep._cli import errors, trials
from upsweep._floors import FLOORS

SECONDS = 45  # for all the back ends; no trial starts later
_STUCK_AFTER = 60  # seconds in one trial
_WIDTHS = 9, 38, 0


def _versions() -> Iterator[str]:
    for package, _ in FLOORS.values():
        with contextlib.suppress(metadata.PackageNotFoundError):
            yield f"{package} {metadata.version(package)}"


def _print_row(*cells: str) -> None:
    lines = (" ".join(cell.replace("|", "/").split()) for cell in cells)
    typer.echo(f"| {' | '.join(map(str.ljust, lines, _WIDTHS))} |")


@contextlib.contextmanager
def _watched() -> Iterator[None]:
    """A driver that crashes or hangs ends the process with the place where it did."""
    if (stderr := sys.__stderr__) is not None:
        if not faulthandler.is_enabled():
            faulthandler.enable(stderr)
        faulthandler.dump_traceback_later(_STUCK_AFTER, file=stderr, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


class _Checker:
    """Shares the time among some back ends. What one leaves goes to the next."""

    def __init__(self, count: int) -> None:
        self._end, self._waiting = time.monotonic() + SECONDS, count
        self._trials, self._expected = trials.trials(), dict[str, Any]()
        self.faults: list[str] = []

    def result(self, backend: str) -> str:
        now, has_float64 = time.monotonic(), backend in registry.WITH_FLOAT64
        end, self._waiting = now + (self._end - now) / self._waiting, self._waiting - 1
        chosen = [trial for trial in self._trials if has_float64 or not trial.needs_float64]
        agree, done = 0, 0
        for trial in chosen:
            if done and time.monotonic() > end:
                break
            if trial.name not in self._expected:
                self._expected[trial.name] = trials.expected(trial)
            with _watched():
                fault = trials.fault(trial, backend, self._expected[trial.name])
            self.faults += [f"{backend}, {trial.name}: {fault}"] if fault else []
            agree, done = agree + (not fault), done + 1
        left = f", no time for {len(chosen) - done}" if done < len(chosen) else ""
        return f"{'ok' if agree == done else 'FAILED'}: {agree} of {done} agree{left}"


def _statuses(backend: str | None) -> dict[str, registry.Status]:
    if backend == "reference":
        raise ValueError("the reference is what the others are compared with; name one of those")
    with _watched():
        if backend is None:
            return {name: status for name, status in us.backends().items() if name != "reference"}
        registry.load(backend)
    return {backend: registry.Status(True)}


def check(
    backend: Annotated[
        str | None, typer.Option(help="Test only cpu, cuda, webgpu, webgl or wasm.")
    ] = None,
) -> None:
    """Test that upsweep gives right answers on this machine.

    This compares each back end that is available, like the CPU or CUDA, with a plain loop. It takes
    under a minute, prints a table for a bug report, and fails if any result differs.
    """
    with errors.reported():
        python = f"Python {platform.python_version()} on {platform.platform()}"
        typer.echo(f"upsweep {us.__version__}, {python}, {us.get_num_threads()} threads")
        typer.echo(f"{', '.join(_versions())}\n")
        statuses = _statuses(backend)
        checker = _Checker(count := sum(status.available for status in statuses.values()))
        _print_row("Back end", "Result", "Runs on, or lacks")
        _print_row(*("-" * max(width, 3) for width in _WIDTHS))
        for name, status in statuses.items():
            if status.available:
                _print_row(name, checker.result(name), registry.load(name).describe())
            else:
                _print_row(name, "unavailable", status.reason)
        if not count:
            raise ValueError("no back end is available, so nothing was checked")
    if checker.faults:
        typer.echo("\n" + "\n".join(f"- {fault}" for fault in checker.faults))
        raise typer.Exit(1)
