"""The `upsweep` command."""

import typer

from upsweep._cli import export
from upsweep._cli.bench import bench
from upsweep._cli.check import check
from upsweep._cli.info import info
from upsweep._cli.run import run
from upsweep._cli.show import show

app = typer.Typer(
    help="Running sums, rolling windows and recurrences, compiled for CPUs, GPUs and the web.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (info, check, run, show, bench):
    app.command()(command)
app.add_typer(export.app, name="export")
