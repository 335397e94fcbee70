"""A job as a PyTorch operation, which its compilers, `vmap` and autograd all understand."""

import inspect
import itertools
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any

import torch
from torch.autograd import forward_ad

from upsweep._backends.cpu import launcher
from upsweep._containers.torch import memory
from upsweep._containers.torch.tensors import (
    Gpu,
    Tensors,
    all_are_watched,
    has_memory,
    is_being_recorded,
    is_unwatched,
)
from upsweep._core.expr import DType
from upsweep._core.forms import Shape
from upsweep._core.job import Job, Operands
from upsweep._core.problem import Layout
from upsweep._core.window import Window
from upsweep._gradients.pullback import Unread, arrays_needed, pullback, spread
from upsweep._gradients.tangent import tangent_job
from upsweep._run import problems
from upsweep._run.host import HOST

Arrays = Sequence[torch.Tensor]


class _Bare:
    """A job with its operands other than arrays. PyTorch would look inside a tuple."""

    def __init__(self, job: Job, operands: Operands) -> None:
        self.job, self._operands = job, operands.with_arrays(())
        self.window = operands.window

    def operands(self, arrays: Sequence[Any]) -> Operands:
        return self._operands.with_arrays(arrays)

    def run(self, arrays: Arrays) -> Arrays:
        return RUNNER.run(self.job, self.operands(arrays))

    def name(self) -> str:
        key = self.job, self.window, *(x.tobytes() for x in self._operands.numbers)
        name = _names.setdefault(key, f"{_PROCESS}-{next(_serials)}")
        _named[name] = self
        return name


# An operation takes only plain values, so it names its job. A graph may outlive the call, so the
# jobs that one has seen are kept; and it may leave the process, where no name must match.
_names: dict[Any, str] = {}
_named: dict[str, _Bare] = {}
_PROCESS, _serials = secrets.token_hex(8), itertools.count()


def _run(job: Job, operands: Operands) -> tuple[torch.Tensor, ...]:
    if memory.is_on_gpu(first := operands.arrays[0]):
        literal = operands.with_arrays(map(memory.literal, operands.arrays))
        return tuple(Gpu(first.device).run(job, literal))
    views = operands.with_arrays(map(memory.view, operands.arrays))
    return tuple(map(memory.tensor, HOST.run(job, views)))


def _bare(name: str) -> _Bare:
    if name not in _named:
        raise RuntimeError(
            "a graph that holds an upsweep scan runs only in the process that made it"
        )
    return _named[name]


def _on_device(name: str, arrays: Arrays) -> Arrays:
    return list(_run(_bare(name).job, _bare(name).operands(arrays)))


def _shapes_only(name: str, arrays: Arrays) -> Arrays:
    job, window = _bare(name).job, _bare(name).window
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


def _with_autograd(name: str, arrays: Arrays) -> Arrays:
    """For an exported graph, which calls the operation itself."""
    if torch.is_grad_enabled() and any(x.requires_grad for x in arrays):
        return list(_bare(name).run(arrays))
    with torch._C._AutoDispatchBelowAutograd():
        return list(torch.ops.upsweep.run(name, arrays))


_library = torch.library.Library("upsweep", "DEF")
_library.define("run(str job, Tensor[] operands) -> Tensor[]")
_library.impl("run", _on_device, "CPU")
_library.impl("run", _on_device, "CUDA")
_library.impl("run", _with_autograd, "Autograd")
torch.library.register_fake("upsweep::run", _shapes_only, lib=_library)


@contextmanager
def _seen_by_outer_jvp(operands: Arrays) -> Iterator[Arrays]:
    """PyTorch turns forward mode off inside a `jvp` rule, so an enclosing one would give zeros.

    This turns it on again, for operands that have lost only the innermost one's tangents.
    """
    functorch = torch._C._functorch
    innermost = functorch.peek_interpreter_stack()
    if innermost is None or innermost.key() != functorch.TransformType.Jvp:
        yield operands
        return
    with forward_ad._set_fwd_grad_enabled(True):
        yield [functorch._unwrap_for_grad(x, innermost.level()) for x in operands]


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """`torch.library.custom_op` would do, but for the zeros that it gives in forward mode."""

    @staticmethod
    def forward(bare: _Bare, *arrays: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if all(map(has_memory, arrays)) and not is_being_recorded():
            return _run(bare.job, bare.operands(arrays))
        return tuple(torch.ops.upsweep.run(bare.name(), list(arrays)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Arrays) -> None:
        ctx.bare, *arrays = inputs
        ctx.shapes, wanted = [x.shape for x in arrays], tuple(x.requires_grad for x in arrays)
        # Forward mode reads every array, and under torch.func `requires_grad` tells too little.
        transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
        ctx.kept = (
            (True,) * len(arrays) if transformed else arrays_needed(ctx.bare.job, wanted, True)
        )
        ctx.save_for_backward(*compress(arrays, ctx.kept))
        ctx.save_for_forward(*compress(arrays, ctx.kept))
        ctx.set_materialize_grads(False)

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], bare: _Bare, *arrays: torch.Tensor) -> Any:
        pairs = zip(arrays, axes[1:], strict=True)
        return bare.run([x[None] if axis is None else x.movedim(axis, 0) for x, axis in pairs]), 0

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        saved = zip(spread(ctx.kept, ctx.saved_tensors), ctx.shapes, strict=True)
        operands = ctx.bare.operands([Unread(shape) if x is None else x for x, shape in saved])
        return None, *pullback(RUNNER, ctx.bare.job, operands, ctx.needs_input_grad[1:], cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        job = ctx.bare.job
        active = tuple(
            t is not None and s.is_inexact for t, s in zip(tangents, job.slots, strict=True)
        )
        inexact = [result.is_inexact for result in job.results]
        if not any(inexact):
            return (None,) * len(inexact)
        with _seen_by_outer_jvp([*ctx.saved_tensors, *compress(tangents, active)]) as arrays:
            results = RUNNER.run(tangent_job(job, active), ctx.bare.operands(arrays))
        return tuple(spread(inexact, results))


# `apply` inspects this on every call, which would take longer than a short scan.
_Differentiable.forward.__signature__ = inspect.signature(_Differentiable.forward)  # type: ignore[attr-defined]


def _run_vectorized(bare: _Bare, arrays: Arrays) -> Arrays:
    """`torch.autograd.functional` and `is_grads_batched` use an older `vmap` of their own."""
    torch._C._vmapmode_increment_nesting()
    level = torch._C._vmapmode_decrement_nesting()
    try:
        torch._C._vmapmode_decrement_nesting()
        results = bare.run([torch._remove_batch_dim(x, level, 1, 0) for x in arrays])
    finally:
        torch._C._vmapmode_increment_nesting()
    return [torch._add_batch_dim(result, 0, level) for result in results]


class PyTorch(Tensors):
    """Runs jobs where PyTorch sees them."""

    def run(self, job: Job, operands: Operands) -> Arrays:
        if window := operands.window:  # under a compiler, one that a row's length has cut short
            operands = operands._replace(window=Window._make(map(int, window)))
        if any(map(torch._C._functorch.is_legacy_batchedtensor, arrays := operands.arrays)):
            return _run_vectorized(_Bare(job, operands), arrays)
        if all(map(is_unwatched, arrays)) and not all_are_watched():
            return _run(job, operands)
        results: Arrays = _Differentiable.apply(_Bare(job, operands), *arrays)
        return results

    def sum_to(self, x: torch.Tensor, shape: Shape, dtype: DType) -> torch.Tensor:
        return x.sum_to_size(shape).to(memory.torch_dtype(dtype))


RUNNER = PyTorch()
launcher.share_threads_with(torch._C.__file__)
