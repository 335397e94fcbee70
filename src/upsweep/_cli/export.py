"""`upsweep export`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from upsweep._cli import errors
from upsweep._export.choices import Choices

app = typer.Typer(
    help="Compile the functions for programs in C, Rust or JavaScript.", no_args_is_help=True
)

_REFERENCE = "MODULE:NAME"
Root = Annotated[Path, typer.Argument(metavar="DIR", help="Where to write. It is made if need be.")]
Operators = Annotated[
    list[str] | None,
    typer.Option(
        metavar=_REFERENCE, help="Also export scan(NAME, x), for your own associative function."
    ),
]
Steps = Annotated[
    list[str] | None,
    typer.Option(
        metavar=_REFERENCE, help="Also export reductions(NAME, x), for your own step of a loop."
    ),
]
Check = Annotated[bool, typer.Option(help="Refuse an --operator that is plainly not associative.")]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Export only the functions that match, like 'cumsum*'."),
]


@app.command()
def c(
    directory: Root,
    operator: Operators = None,
    step: Steps = None,
    check: Check = True,
    only: Only = None,
    triple: Annotated[
        str | None, typer.Option(help="The platform, such as aarch64-linux-gnu. Default: this one.")
    ] = None,
    cpu: Annotated[
        str | None,
        typer.Option(help="The oldest CPU to run on, such as native or x86-64-v3. Default: any."),
    ] = None,
) -> None:
    """Write upsweep.o, with upsweep.h for C and upsweep.rs for Rust."""
    from upsweep._export.c import export

    with errors.reported(), Console(stderr=True).status("Compiling"):
        export(directory, Choices(operator or (), step or (), check, only or ()), triple, cpu)


@app.command()
def web(
    directory: Root,
    operator: Operators = None,
    step: Steps = None,
    check: Check = True,
    only: Only = None,
) -> None:
    """Write an npm package for browsers and Node, with a TensorFlow.js plug-in and a demo page."""
    from upsweep._export.web import export

    with errors.reported(), Console(stderr=True).status("Compiling"):
        export(directory, Choices(operator or (), step or (), check, only or ()))
