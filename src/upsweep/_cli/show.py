"""`upsweep show`."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import typer

import upsweep as us
from upsweep import _backends
from upsweep._cli import errors

_LENGTH = 4096  # long enough for the vectorised kernel
_ONE_INPUT = [name for name in us.__all__ if name.startswith(("cum", "logcum", "ffill"))]
_CALLS: dict[str, Callable[..., Any]] = {
    **{name: getattr(us, name) for name in _ONE_INPUT},
    **{
        name: lambda x, name=name, **options: getattr(us, name)(x, 100, **options)
        for name in us.__all__
        if name.startswith("rolling_")
    },
    "ewma": lambda x, **options: us.ewma(x, alpha=0.1, **options),
    "linear_recurrence": lambda x, **options: us.linear_recurrence(x, x, **options),
}


def show(
    function: Annotated[str, typer.Argument(help="A function's name, such as cumsum.")],
    backend: Annotated[str, typer.Option(help="The back end whose kernel to show.")] = "cpu",
    dtype: Annotated[str, typer.Option(help="The input's dtype.")] = "float32",
    assembly: Annotated[bool, typer.Option("--assembly", help="Show machine code.")] = False,
) -> None:
    """Print the source of the kernel for one long row."""
    with errors.reported():
        if function not in _CALLS:
            raise ValueError(f"function must be one of {', '.join(_CALLS)}, not {function!r}")
        printer = _backends.Printer(_backends.load(backend), assembly)
        _CALLS[function](np.zeros(_LENGTH, dtype), backend=printer)
    typer.echo("".join(printer.sources), nl=False)
