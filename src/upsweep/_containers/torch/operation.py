"""A job as a PyTorch operation, which its compilers, `vmap` and autograd all understand."""

import functools
import inspect
from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch.autograd import forward_ad

from upsweep import _saved
from upsweep._backends import registry
from upsweep._containers.torch import memory, private
from upsweep._containers.torch.private import (
    all_are_watched,
    is_being_recorded,
    is_vectorized,
    never_compiled,
)
from upsweep._containers.torch.tensors import (
    Gpu,
    Tensors,
    has_memory,
    is_unwatched,
)
from upsweep._containers.torch.vectorized import Batches
from upsweep._core.expr import DType, Shape
from upsweep._core.job import Job, Operands
from upsweep._core.problem import Layout
from upsweep._core.window import Window, Windows
from upsweep._gradients.drafts import Mask
from upsweep._gradients.pullback import Unread, arrays_needed, pullback, spread
from upsweep._gradients.tangent import of_each_result, tangent_job
from upsweep._run import problems, shortcuts
from upsweep._run.host import HOST
from upsweep._run.recorder import refuse
from upsweep._saved import fitting

Arrays = Sequence[torch.Tensor]

# A bad setting raises here, before the operation is defined, which can be done only once.
registry.when_cpu_is_loaded(lambda cpu: cpu.share_threads_with(private.LIBRARY))


class _Bare:
    """A job with its operands other than arrays. PyTorch would look inside a tuple."""

    def __init__(self, job: Job, operands: Operands) -> None:
        self.job, self.others = job, operands.with_arrays(())

    def __repr__(self) -> str:
        return "job"  # `torch.jit.trace` compares two traces as text, so this has no address

    def operands(self, arrays: Sequence[Any]) -> Operands:
        return self.others.with_arrays(arrays)

    def run(self, arrays: Arrays) -> Arrays:
        return RUNNER.run(self.job, self.operands(arrays))

    def text(self) -> str:
        """The saved job. An operation takes only plain values, and its graph may be saved."""
        return _saved.text_of(self.job, self.others)


def _empty_results(job: Job, arrays: Arrays, window: Windows | None) -> Arrays:
    shape = job.shape(arrays)
    layouts = tuple(
        Layout(s.dtype, x.shape, x.stride()) for s, x in zip(job.slots, arrays, strict=True)
    )
    order = problems.memory_order(job, layouts, shape)
    return [
        torch.empty_permuted(
            sizes,
            [*order, *range(len(order), len(sizes))],
            dtype=memory.torch_dtype(result.dtype),
            device=arrays[0].device,
        )
        for sizes, result in zip(job.result_shapes(shape, window), job.results, strict=True)
    ]


def _run(job: Job, operands: Operands) -> tuple[torch.Tensor, ...]:
    """A job's results, on tensors that PyTorch need not see it read."""
    if (first := operands.arrays[0]).is_meta:
        return tuple(_empty_results(job, operands.arrays, operands.window))
    if memory.is_on_gpu(first):
        literal = operands.with_arrays(map(memory.literal, operands.arrays))
        return tuple(Gpu(first.device).run(job, literal))
    views = operands.with_arrays(map(memory.view, operands.arrays))
    return tuple(map(memory.tensor, HOST.run(job, views)))


def _types(arrays: Arrays) -> fitting.Types:
    return [(memory.numpy_dtype(x.dtype), x.shape) for x in arrays]


@never_compiled
def _on_device(text: str, arrays: Arrays) -> Arrays:
    return list(_run(*_saved.applied(text, arrays, _types(arrays))))


@never_compiled
def _on_gpu(text: str, arrays: Arrays) -> Arrays:
    if len(devices := {str(x.device) for x in arrays}) > 1:
        raise ValueError(f"job takes operands on one device, but they are on {sorted(devices)}")
    return _on_device(text, arrays)


def _shapes_only(text: str, arrays: Arrays) -> Arrays:
    job, operands = _saved.loaded(text)
    fitting.require_types(job, _types(arrays))
    return _empty_results(job, arrays, operands.window)


@never_compiled
def _transformed(text: str, arrays: Arrays) -> Arrays:
    """The operation under a transformation. A graph calls it, and may be transformed as a whole."""
    return list(RUNNER.run(*_saved.applied(text, arrays, _types(arrays))))


@never_compiled
def _under_torch_func(text: str, arrays: Arrays) -> Arrays:
    # `functionalize` takes no autograd function, and the operation has no mutation to remove.
    results = private.past_functionalize(functools.partial(torch.ops.upsweep.run, text), arrays)
    return _transformed(text, arrays) if results is None else results


def _has_tangent(x: torch.Tensor) -> bool:
    return private.is_forward_mode_on() and forward_ad.unpack_dual(x).tangent is not None


@never_compiled
def _with_autograd(text: str, arrays: Arrays) -> Arrays:
    if any(RUNNER.needs_gradient(x) or _has_tangent(x) for x in arrays):
        return _transformed(text, arrays)
    with private.below_autograd():
        return list(torch.ops.upsweep.run(text, arrays))


_library = torch.library.Library("upsweep", "DEF")
_library.define("run(str job, Tensor[] operands) -> Tensor[]")
_library.impl("run", _on_device, "CPU")
_library.impl("run", _on_gpu, "CUDA")
_library.impl("run", _with_autograd, "Autograd")
_library.impl("run", _transformed, "Batched")
_library.impl("run", _under_torch_func, "FuncTorchDynamicLayerFrontMode")
torch.library.register_fake("upsweep::run", _shapes_only, lib=_library)


Outline = tuple[Job, Operands, tuple[Shape, ...]]  # a job, and all of its operands but the values


def keep_for_backward(ctx: Any, outline: Outline, arrays: Arrays, kept: Mask) -> None:
    """Keep in `ctx` what `UpsweepJob.backward` reads, which includes the `kept` arrays."""
    ctx.outline, ctx.kept = outline, kept
    ctx.save_for_backward(*compress(arrays, kept))
    ctx.set_materialize_grads(False)


def _pullback_arguments(
    outline: Outline, kept: Mask, needs_input_grad: Mask, *given: Any
) -> tuple[Job, Operands, Mask, Sequence[Any]]:
    """What `pullback` takes. `given` are the arrays that were `kept`, and then the cotangents."""
    job, others, shapes = outline
    saved = zip(spread(kept, given), shapes, strict=True)
    arrays = [Unread(shape) if x is None else x for x, shape in saved]
    return job, others.with_arrays(arrays), needs_input_grad[1:], given[sum(kept) :]


def _recordable_gradients(runner: Any, outline: Outline, *others: Any) -> tuple[Any, ...]:
    """A backward pass, as a shortcut records it. A script reads the index of only one job."""
    if outline[0].is_indexed:
        refuse()
    found = pullback(runner, *_pullback_arguments(outline, *others))
    return None, *map(memory.later_tensor, found)


class UpsweepJob(torch.autograd.Function):  # type: ignore[misc]
    """A job as an autograd function, with rules for `vmap` and for both modes.

    `torch.library.custom_op` would do, but for the zeros that it gives in forward mode.
    """

    @staticmethod
    def forward(bare: _Bare, *arrays: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if all(map(has_memory, arrays)) and not is_being_recorded():
            return _run(bare.job, bare.operands(arrays))
        return tuple(torch.ops.upsweep.run(bare.text(), list(arrays)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Arrays) -> None:
        ctx.bare, *arrays = inputs
        job, wanted = ctx.bare.job, tuple([x.requires_grad for x in arrays])
        # Forward mode reads every array, and under torch.func `requires_grad` tells too little.
        transformed = private.is_under_torch_func() or private.dual_level() >= 0
        kept = (True,) * len(arrays) if transformed else arrays_needed(job, wanted)
        outline = job, ctx.bare.others, tuple([tuple(x.shape) for x in arrays])
        keep_for_backward(ctx, outline, arrays, kept)
        ctx.save_for_forward(*compress(arrays, kept))

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], bare: _Bare, *arrays: torch.Tensor) -> Any:
        pairs = zip(arrays, axes[1:], strict=True)
        return bare.run([x[None] if axis is None else x.movedim(axis, 0) for x, axis in pairs]), 0

    @staticmethod
    @never_compiled
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> Any:
        known, given = (ctx.outline, ctx.kept, ctx.needs_input_grad), ctx.saved_tensors + cotangents
        if not (torch.is_grad_enabled() or all_are_watched()):
            described = (*known, *map(memory.described, given))
            if found := shortcuts.recall(_recordable_gradients, described, {}):
                return found
        arguments = _pullback_arguments(*known, *given)
        if vectorized := [x for x in cotangents if x is not None and is_vectorized(x)]:
            return None, *_Vectorized(Batches(vectorized)).pullback(*arguments)
        return None, *pullback(RUNNER, *arguments)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        job = ctx.bare.job
        active = tuple(
            t is not None and s.is_inexact for t, s in zip(tangents, job.slots, strict=True)
        )
        inexact = [result.is_inexact for result in job.results]
        if not any(inexact):
            return (None,) * len(inexact)
        with private.seen_by_outer_jvp([*ctx.saved_tensors, *compress(tangents, active)]) as arrays:
            results = RUNNER.run(tangent_job(job, active), ctx.bare.operands(arrays))
        return tuple(of_each_result(job, results))


# `apply` inspects this on every call, which would take longer than a short scan.
UpsweepJob.forward.__signature__ = inspect.signature(UpsweepJob.forward)  # type: ignore[attr-defined]


class PyTorch(Tensors):
    """Runs jobs where PyTorch sees them."""

    def run(self, job: Job, operands: Operands) -> Arrays:
        if type(window := operands.window) is Window:  # a compiled row's length may have cut it
            operands = operands._replace(window=Window._make(map(int, window)))
        if all(map(is_unwatched, arrays := operands.arrays)) and not all_are_watched():
            return _run(job, operands)
        if any(map(is_vectorized, arrays)):
            return self.deliver(job, operands, ())
        results: Arrays = UpsweepJob.apply(_Bare(job, operands), *arrays)
        return results

    def deliver(self, job: Job, operands: Operands, outs: Arrays) -> Arrays:
        if not any(map(is_vectorized, operands.arrays)):
            return super().deliver(job, operands, outs)
        batches = Batches([*operands.arrays, *outs])
        exposed = operands.with_arrays(map(batches.exposed, operands.arrays))
        results = super().deliver(job, exposed, list(map(batches.exposed, outs)))
        return list(map(batches.hidden, results))

    def if_empty(self, length: int, x: torch.Tensor) -> torch.Tensor | None:
        return x if length == 0 else None

    def sum_at(self, x: torch.Tensor, rows: torch.Tensor, axis: int) -> torch.Tensor:
        return torch.zeros_like(x).scatter_add(axis, rows.long().expand(x.shape), x)


class _Vectorized(PyTorch):
    """Runs a pullback with its batches exposed, as the older `vmap` cannot take a whole slice."""

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self._batches, self.hidden_axes = batches, len(batches.sizes)

    def sum_to(self, x: torch.Tensor, shape: Shape, dtype: DType) -> torch.Tensor:
        return super().sum_to(x, (*x.shape[: self.hidden_axes], *shape[self.hidden_axes :]), dtype)

    def _exposed(self, x: torch.Tensor | Unread | None) -> Any:
        if isinstance(x, Unread):
            return Unread((1,) * self.hidden_axes + x.shape)
        return None if x is None else self._batches.exposed(x)

    def pullback(self, job: Job, operands: Operands, wanted: Mask, cotangents: Any) -> list[Any]:
        operands = operands.with_arrays(map(self._exposed, operands.arrays))
        found = pullback(self, job, operands, wanted, list(map(self._exposed, cotangents)))
        return [None if x is None else self._batches.hidden(x) for x in found]


RUNNER = PyTorch()
