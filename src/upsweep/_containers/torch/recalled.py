"""Calls on plain tensors, by the shortcuts of NumPy's arrays, with or without a gradient."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import is_grad_enabled

from upsweep._calls.call import Call, replaced
from upsweep._calls.lower import lower
from upsweep._containers.torch import operation
from upsweep._containers.torch.memory import DENSE_TYPES, plain_view, tensor
from upsweep._containers.torch.operation import Outline, keep_for_backward
from upsweep._containers.torch.private import direct_apply, is_under_torch_func, never_compiled
from upsweep._core.forms import Form
from upsweep._gradients.pullback import arrays_needed
from upsweep._run import shortcuts
from upsweep._run.recorder import refuse
from upsweep._run.runner import Runner


@dataclass(frozen=True)
class _Wiring:
    """Where a job's arrays are among the arguments, and the form of its results."""

    places: tuple[int, ...]
    form: Form


class UpsweepJob(torch.autograd.Function):  # type: ignore[misc]
    """Gives a job's results, which a shortcut has computed, their place in autograd's graph.

    It has the name of the road's function, which a result shows in its `grad_fn`.
    """

    @staticmethod
    def forward(ctx: Any, computed: tuple[Outline, Any], *arrays: torch.Tensor) -> Any:
        outline, results = computed
        keep_for_backward(ctx, outline, arrays, arrays_needed(outline[0], ctx.needs_input_grad[1:]))
        return tuple(map(tensor, results))

    backward = staticmethod(operation.UpsweepJob.backward)


_attach = direct_apply(UpsweepJob)


@functools.cache
def _with_job(make_call: Callable[..., Call]) -> Callable[..., Any]:
    """The function to record for a call that needs a gradient. It also gives the call's job."""

    def run(runner: Runner, /, *args: Any, **kwargs: Any) -> Any:
        call = make_call(*args, **kwargs)
        if call.carry is not None or call.return_state:
            refuse()
        lowered = lower(runner, call)
        job, operands, form = lowered.job, lowered.operands, lowered.definition.result
        places = {id(x): i for i, x in enumerate((*args, *kwargs.values()))}
        # Autograd must itself see any view or copy that lies between an argument and the job.
        takes_arguments = all(id(x) in places for x in operands.arrays)
        if job.is_indexed or not takes_arguments or len(job.results) != len(form.shapes):
            refuse()
        wiring = _Wiring(tuple(places[id(x)] for x in operands.arrays), form)
        outline = job, operands.with_arrays(()), tuple(x.shape for x in operands.arrays)
        return wiring, (outline, tuple(runner.deliver(job, operands, ())))

    return run


@never_compiled
def _with_gradient(make_call: Callable[..., Call], args: Any, kwargs: Any) -> Any:
    given = (*args, *kwargs.values())
    if is_under_torch_func() or np.ndarray in map(type, given):
        return None
    keywords = kwargs and {name: plain_view(value) for name, value in kwargs.items()}
    found = shortcuts.recall(_with_job(make_call), tuple(map(plain_view, args)), keywords)
    if found is None:
        return None
    wiring, computed = found
    return wiring.form.pack(_attach(computed, *map(given.__getitem__, wiring.places)))


def result(make_call: Callable[..., Call], on_runner: Any, args: Any, kwargs: Any) -> Any:
    """A public function's result if a shortcut can give it, or else None."""
    for x in args:
        if type(x) in DENSE_TYPES and x.requires_grad and is_grad_enabled():
            return _with_gradient(make_call, args, kwargs)
    found = shortcuts.recall(on_runner, tuple(map(plain_view, args)), kwargs)
    return replaced(found, np.ndarray, tensor) if type(found) is tuple else tensor(found)
