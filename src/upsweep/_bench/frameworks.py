"""Races inside PyTorch and JAX, where gradients, compiling and their threads count too."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import upsweep as us
from upsweep._bench.answers import require_agreement
from upsweep._bench.peers import jax_recurrence
from upsweep._bench.results import Result
from upsweep._bench.timing import Contenders, Functions, best_seconds
from upsweep._core.expr import Shape


class Duel(NamedTuple):
    """Each of its contenders returns a sequence of arrays to compare."""

    name: str
    package: str
    contenders: Callable[[Shape], Contenders]
    shape: Shape
    floor: float | None = None


def _uniform(shape: Shape, count: int) -> list[Any]:
    return list(np.random.default_rng(0).random((count, *shape), np.float32) * 0.98 + 0.01)


def in_pytorch(functions: Functions, arrays: Sequence[Any], backward: bool) -> Contenders:
    """Each function on those arrays as float32 tensors. `backward`, it gives their gradients."""
    import torch

    torch.set_num_threads(us.get_num_threads())
    inputs = [torch.tensor(x, dtype=torch.float32, requires_grad=backward) for x in arrays]
    cotangent = torch.rand(functions["upsweep"](*inputs).shape)

    def run(function: Callable[..., Any]) -> Any:
        result = function(*inputs)
        return torch.autograd.grad(result, inputs, cotangent) if backward else [result]

    return {name: functools.partial(run, function) for name, function in functions.items()}


def _torch_recurrence(shape: Shape) -> Contenders:
    import torch

    def loop(a: Any, b: Any) -> Any:
        states = [torch.zeros_like(b[:, 0])]
        for gain, item in zip(a.unbind(1), b.unbind(1), strict=True):
            states.append(torch.addcmul(item, gain, states[-1]))
        return torch.stack(states[1:], 1)

    def log_space(a: Any, b: Any) -> Any:
        decay = a.log().cumsum(1)
        return (decay + (b.log() - decay).logcumsumexp(1)).exp()

    ours = functools.partial(us.linear_recurrence, axis=1)
    arrays = _uniform(shape, 2)
    return in_pytorch({"upsweep": ours, "a loop": loop, "log space": log_space}, arrays, True)


def cumprod(shape: Shape) -> Contenders:
    functions = {"upsweep": lambda x: us.cumprod(x, 1), "PyTorch": lambda x: x.cumprod(1)}
    return in_pytorch(functions, [1 - x / 20 for x in _uniform(shape, 1)], True)


def _between_products(shape: Shape) -> Contenders:
    import torch

    torch.set_num_threads(us.get_num_threads())
    x, weights = (torch.from_numpy(_uniform(size, 1)[0]) for size in (shape, (shape[1], shape[1])))
    return {
        "upsweep": lambda: [us.cumsum(x @ weights, 1) @ weights],
        "PyTorch": lambda: [torch.cumsum(x @ weights, 1) @ weights],
    }


def _jax_recurrence(shape: Shape, compiling: bool) -> Contenders:
    import jax

    def contender(function: Callable[..., Any]) -> Callable[[], Any]:
        def compiled() -> Any:
            def both_ways(a: Any, b: Any) -> Any:
                states, pullback = jax.vjp(function, a, b)
                return pullback(states)

            return jax.jit(both_ways).lower(*inputs).compile()

        if compiling:
            return lambda: [compiled().memory_analysis().output_size_in_bytes]
        executable = compiled()
        return lambda: jax.block_until_ready(executable(*inputs))

    inputs = jax.device_put(_uniform(shape, 2))
    ours, theirs = (functools.partial(f, axis=1) for f in (us.linear_recurrence, jax_recurrence))
    return {"upsweep": contender(ours), "associative_scan": contender(theirs)}


def run(duel: Duel, rounds: int) -> Result:
    require_agreement(duel.name, contenders := duel.contenders(duel.shape))
    return Result.of(duel.name, best_seconds(contenders, rounds), duel.floor)


_SEQUENCES, BOTH_WAYS = (16, 2048, 512), "forward and backward"
_RECURRENCE = "linear_recurrence, (16, 2048, 512)"
DUELS = (
    Duel(f"PyTorch, {_RECURRENCE}, {BOTH_WAYS}", "torch", _torch_recurrence, _SEQUENCES, 5),
    Duel(
        "PyTorch, cumsum, (8192, 128), between matrix products",
        "torch",
        _between_products,
        (8192, 128),
    ),
    Duel(
        f"JAX, {_RECURRENCE}, {BOTH_WAYS}", "jax", lambda s: _jax_recurrence(s, False), _SEQUENCES
    ),
    Duel(
        "JAX, compiling that again, once upsweep has its kernels",
        "jax",
        lambda s: _jax_recurrence(s, True),
        _SEQUENCES,
    ),
)
