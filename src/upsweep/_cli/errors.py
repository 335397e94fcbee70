"""The library's errors as one line on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from upsweep import BackendUnavailable
from upsweep._floors import TooOld


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OSError, TooOld, BackendUnavailable) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from error
