"""`upsweep show`."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import ArrayLike

from upsweep._backends import registry
from upsweep._calls.call import Call
from upsweep._calls.lower import lower
from upsweep._cli import errors, functions
from upsweep._core import dtypes
from upsweep._run import problems
from upsweep._run.host import HOST

_LENGTH = 2**16  # long enough for the vectorised kernel, and for all the passes on a GPU
_EXAMPLES = {"window": 100, "alpha": 0.1}  # a kernel is the same for other values


def _on_one_row(function: functions.Function, x: Any, **options: Any) -> Call:
    """The function's call with `x` for each of its arrays."""
    arrays = {each.name: x for each in functions.required(function) if each.annotation == ArrayLike}
    examples = {name: n for name, n in _EXAMPLES.items() if name in functions.parameters(function)}
    return function(**arrays, **examples, **options)


# Those that need nothing but arrays and the examples.
CALLS: dict[str, functions.Function] = {
    name: partial(_on_one_row, function)
    for name, function in functions.ALL.items()
    if all(p.annotation == ArrayLike or p.name in _EXAMPLES for p in functions.required(function))
}


def show(
    function: Annotated[str, typer.Argument(help="A function's name, such as cumsum.")],
    backend: Annotated[str, typer.Option(help="cpu, cuda, webgpu, webgl or wasm.")] = "cpu",
    dtype: Annotated[str, typer.Option(help="The input's dtype.")] = "float32",
    assembly: Annotated[bool, typer.Option("--assembly", help="Print assembly code.")] = False,
) -> None:
    """Print the code that a function is compiled to, for one long row of input."""
    with errors.reported():
        make_call, module = functions.chosen(function, CALLS), registry.imported(backend)
        job, operands, *_ = lower(
            HOST, make_call(np.zeros(_LENGTH, dtypes.named(dtype)), backend=backend)
        )
        arrays = tuple(map(HOST.layout, operands.arrays))
        (problem,) = problems.problems_of(problems.placement_of(job, arrays, operands.window))
        source = module.source(problem, assembly)
    typer.echo(source, nl=False)
