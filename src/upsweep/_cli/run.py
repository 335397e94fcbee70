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

from upsweep._cli import errors, functions, interrupts, npy
from upsweep._cli.portions import Portions
from upsweep._core.dtypes import Array
from upsweep._core.forms import Shape


def _flag(name: str, text: str) -> Any:
    return typer.Option(f"--{name}", help=text)


def _function(name: str, options: dict[str, Any]) -> functions.Function:
    function = functions.chosen(name, functions.OF_ONE_ARRAY)
    parameters = inspect.signature(function).parameters
    if unknown := [option for option in options if option not in parameters]:
        raise ValueError(f"{name} has no option --{unknown[0].replace('_', '-')}")
    if "window" in parameters and "window" not in options:
        raise ValueError(f"{name} needs --window")
    return function


def _number(text: str) -> int | float | complex:
    """An integer keeps all its digits."""
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            continue
    raise typer.BadParameter(f"{text!r} is not a number")


def _length(text: str) -> Any:
    """The option for a number or a duration."""

    def parsed(given: str) -> Any:
        try:
            return _number(given)
        except typer.BadParameter:
            return given

    return typer.Option(parser=parsed, metavar="LENGTH", help=text)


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
    function: Annotated[str, typer.Argument(help="A function of one array, such as cumsum.")],
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A .npy file of any size.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npy file to write.")],
    axis: Annotated[int | None, typer.Option(help="The axis to run along.")] = None,
    exclusive: Annotated[bool | None, _flag("exclusive", "Leave each item out.")] = None,
    reverse: Annotated[bool | None, _flag("reverse", "Run from the last item.")] = None,
    include_initial: Annotated[bool | None, _flag("include-initial", "One more output.")] = None,
    initial: Annotated[
        Any, typer.Option(parser=_number, metavar="NUMBER", help="Comes before the first item.")
    ] = None,
    reset: Annotated[Path | None, typer.Option(help="A .npy file of booleans.")] = None,
    segments: Annotated[Path | None, typer.Option(help="A .npy file of labels.")] = None,
    by: Annotated[Path | None, typer.Option(help="A .npy file of the groups' labels.")] = None,
    times: Annotated[Path | None, typer.Option(help="A .npy file of times.")] = None,
    skipna: Annotated[bool | None, _flag("skipna", "Skip NaN items.")] = None,
    dtype: Annotated[str | None, typer.Option(help="Cast the input to this first.")] = None,
    window: Annotated[
        Any, _length("The items in a window, or a span of --times, such as 5min.")
    ] = None,
    min_periods: Annotated[int | None, typer.Option(help="The values a window needs.")] = None,
    center: Annotated[bool | None, _flag("center", "Centre each window on its item.")] = None,
    valid: Annotated[bool | None, _flag("valid", "Only the whole windows.")] = None,
    closed: Annotated[str | None, typer.Option(help="right, left, both or neither.")] = None,
    ddof: Annotated[float | None, typer.Option(help="For variances.")] = None,
    alpha: Annotated[float | None, typer.Option(help="For ewma.")] = None,
    span: Annotated[float | None, typer.Option(help="For ewma.")] = None,
    halflife: Annotated[Any, _length("For ewma: a count of items, or a span of --times.")] = None,
    com: Annotated[float | None, typer.Option(help="For ewma.")] = None,
    ignore_na: Annotated[bool | None, _flag("ignore-na", "For ewma: nothing fades at NaN.")] = None,
    bias: Annotated[bool | None, _flag("bias", "For ewmvar and ewmstd.")] = None,
    limit: Annotated[int | None, typer.Option(help="For ffill: the most in a row.")] = None,
    adjust: Annotated[bool | None, _flag("adjust/--no-adjust", "For ewma.")] = None,
    backend: Annotated[str | None, typer.Option(help="The back end to run on.")] = None,
) -> None:
    """Scan a file, in little memory. The output appears whole or not at all."""
    given = {name: value for name, value in locals().items() if value is not None}
    options = {name: given[name] for name in given if name not in ("function", "source", "output")}
    with (
        errors.reported(),
        _unless_stopped(output),
        interrupts.deferred() as heed_interrupt,
        npy.Output(output, heed_interrupt) as file,
    ):
        # Its arrays end with it. The output may be an input, and Windows replaces no mapped file.
        _scan(function, source, options, file)
