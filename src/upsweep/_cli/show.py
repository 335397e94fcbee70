"""`upsweep show`."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import typer

from upsweep._backends import registry
from upsweep._calls import dispatch
from upsweep._calls.lower import lower
from upsweep._cli import errors, functions
from upsweep._core import dtypes
from upsweep._run import problems
from upsweep._run.host import HOST

_LENGTH = 2**16  # long enough for the vectorised kernel, and for all the passes on a GPU


def _of_two(name: str, x: Any, **options: Any) -> Any:
    return dispatch.FUNCTIONS[name](x, x, **options)


CALLS: dict[str, functions.Function] = {
    **{
        name: partial(function, window=100) if name.startswith("rolling_") else function
        for name, function in functions.OF_ONE_ARRAY.items()
    },
    **{name: partial(dispatch.FUNCTIONS[name], alpha=0.1) for name in ("ewma", "ewmvar", "ewmstd")},
    **{name: partial(_of_two, name, window=100) for name in ("rolling_cov", "rolling_corr")},
    "linear_recurrence": partial(_of_two, "linear_recurrence"),
}


def show(
    function: Annotated[str, typer.Argument(help="A function's name, such as cumsum.")],
    backend: Annotated[str, typer.Option(help="The back end whose kernel to show.")] = "cpu",
    dtype: Annotated[str, typer.Option(help="The input's dtype.")] = "float32",
    assembly: Annotated[bool, typer.Option("--assembly", help="Show machine code.")] = False,
) -> None:
    """Print the source of the kernel for one long row."""
    with errors.reported():
        make_call, module = functions.chosen(function, CALLS), registry.imported(backend)
        job, operands, *_ = lower(
            HOST, make_call(np.zeros(_LENGTH, dtypes.named(dtype)), backend=backend)
        )
        arrays = tuple(map(HOST.layout, operands.arrays))
        (problem,) = problems.problems_of(problems.placement_of(job, arrays, operands.window))
        source = module.source(problem, assembly)
    typer.echo(source, nl=False)
