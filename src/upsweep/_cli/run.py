"""`upsweep run`."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from upsweep._cli import errors, flags, functions, interrupts, npy
from upsweep._cli.portions import Portions
from upsweep._core.dtypes import Array
from upsweep._core.expr import Shape


def _function(name: str, options: dict[str, Any]) -> functions.Function:
    function = functions.chosen(name, functions.OF_ONE_ARRAY)
    for option in options:
        if option not in functions.parameters(function):
            raise ValueError(f"{name} has no option {flags.spelt(option)}")
    for needed in functions.required(function)[1:]:
        if needed.name not in options:
            raise ValueError(f"{name} needs {flags.spelt(needed.name)}")
    return function


@contextmanager
def _unless_stopped(output: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(f"Interrupted; {output} was not written.", err=True)
        raise typer.Exit(interrupts.STATUS) from None
    except MemoryError:
        typer.echo(f"Error: out of memory; {output} was not written.", err=True)
        raise typer.Exit(1) from None


def _counted(portions: Portions, progress: Progress, name: str) -> Iterator[tuple[Shape, Array]]:
    task = progress.add_task(name, total=math.prod(portions.shape))
    for corner, portion in portions:
        yield corner, portion
        progress.advance(task, portion.size)


def _scan(function: str, source: Path, options: dict[str, Any], output: npy.Output) -> None:
    make_call, console = _function(function, options), Console(stderr=True)
    files = {name: npy.mapped(path) for name, path in options.items() if isinstance(path, Path)}
    portions = Portions(make_call(npy.mapped(source), **options | files))
    progress = Progress(console=console, transient=True)
    with progress if console.is_terminal else nullcontext():
        counted = _counted(portions, progress, function)
        output.save(portions.dtype, portions.shape, portions.transposed, counted)


def run(
    function: Annotated[str, typer.Argument(help=f"One of {', '.join(functions.OF_ONE_ARRAY)}.")],
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A .npy file of any size.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.npy", help="Where to write the result.")
    ],
    **given: Any,
) -> None:
    """Apply a function to an array in a .npy file, which may be larger than memory.

    The output appears whole or not at all. Each function takes the options that it has in Python.

    Example: upsweep run rolling_mean prices.npy -o means.npy --window 20
    """
    options = {name: value for name, value in given.items() if value is not None}
    with (
        errors.reported(),
        _unless_stopped(output),
        interrupts.deferred() as heed_interrupt,
        npy.Output(output, heed_interrupt) as file,
    ):
        # Its arrays end with it. The output may be an input, and Windows replaces no mapped file.
        _scan(function, source, options, file)


# Typer reads this, in which the flags take the place of `given`.
run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [*list(functions.parameters(run).values())[:-1], *flags.of_all_functions()]
)
