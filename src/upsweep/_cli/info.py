"""`upsweep info`."""

import typer

import upsweep as us
from upsweep import _backends
from upsweep._cli import errors


def info() -> None:
    """List the back ends and the threads, and say how to get what is missing."""
    with errors.reported():
        typer.echo(f"upsweep {us.__version__}\nthreads: {us.get_num_threads()}")
        for name, status in us.backends().items():
            detail = _backends.load(name).describe() if status.available else status.reason
            typer.echo(f"{name}: {'available' if status.available else 'unavailable'} ({detail})")
