"""Mamba's selective scan, which is one call of `reductions`."""

from typing import Any

import numpy as np

from upsweep._calls import dispatch
from upsweep._calls.call import Call, Rules
from upsweep._calls.checks import as_array
from upsweep._core.trace import rounded_like
from upsweep._functions import public

__all__ = ["selective_scan"]

_TOKENS, _STATES = ("batch", "length", "channels"), ("batch", "length", "states")
_AXES = {
    "x": _TOKENS,
    "delta": _TOKENS,
    "A": ("channels", "states"),
    "B": _STATES,
    "C": _STATES,
    "D": ("channels",),
    "reset": ("batch", "length"),
    "initial": ("batch", "channels", "states"),
}
_RULES = Rules("selective_scan", tuple(_AXES)[:-1], takes_tuples=True, steps=True, own_step=True)
_ONE = np.float32(1)  # a product with it is at least a float32


def _step(h: Any, item: Any) -> Any:
    x, delta, A, B, _, _, *reset = item
    delta, h = delta * _ONE, np.where(reset[0], 0, h) if reset else h
    return np.exp(delta * A) * h + delta * x * B


def _output(h: Any, item: Any) -> Any:
    x, _, _, _, C, D, *_ = item
    return rounded_like((C * h).sum() + D * (x * _ONE), x)


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """The arrays that are given, each of which must have the axes that are named for it."""
    arrays, sizes = {}, dict[str, tuple[int, str]]()
    for name, axes in _AXES.items():
        if (x := given[name]) is None and name in ("D", "reset", "initial"):
            continue
        if (library := dispatch.library_among([x])) and not dispatch.ADAPTERS[library].arrays:
            raise TypeError(f"{name} is a {type(x).__name__}; selective_scan takes plain arrays")
        arrays[name] = x = x if hasattr(x, "shape") else as_array(x, name)
        expected = f"{name} has shape {tuple(x.shape)}, but must be ({', '.join(axes)})"
        if len(x.shape) != len(axes):
            raise ValueError(expected)
        for axis, size in zip(axes, x.shape, strict=True):
            first, source = sizes.setdefault(axis, (size, name))
            if size != first:
                raise ValueError(f"{expected}, and {source} has {axis}={first}")
    if "reset" in arrays and "bool" not in str(dtype := arrays["reset"].dtype):
        raise TypeError(f"reset must hold booleans, not {dtype}; pass reset != 0")
    return arrays


@public.of_x_delta
def selective_scan(
    x: Any,
    delta: Any,
    A: Any,
    B: Any,
    C: Any,
    *,
    D: Any = None,
    initial: Any = None,
    reset: Any = None,
    reverse: bool = False,
    return_state: bool = False,
    backend: str | None = None,
) -> Call:
    """Mamba's scan: `h = exp(delta * A) * h + delta * B * x`, and `y = sum(C * h) + D * x`.

    The states are never stored, forward or backward. They are float32 unless an input is float64,
    and `y` has the dtype of `x`.

    >>> x, ones = np.float32([[[1], [2], [3]]]), np.ones((1, 3, 1), "f4")
    >>> us.selective_scan(x, ones, np.float32([[0]]), ones, ones).ravel()  # with no decay, a sum
    array([1., 3., 6.], dtype=float32)

    Args:
        x: The input, (batch, length, channels). Every array may have any strides.
        delta: The size of each step, like `x`.
        A: (channels, states).
        B: (batch, length, states).
        C: Like `B`.
        D: (channels,), or None for zeros.
        initial: The state before the first item, (batch, channels, states), or None for zeros.
        reset: Booleans, (batch, length). The state is cleared before each item that is `True`.
        reverse: Run from the last item to the first.
        return_state: Also return the last state, from which a later call can go on.
        backend: Where to compute: cpu, cuda, webgpu, webgl, wasm or reference. The default is where
            the data is.
    """
    given = _checked(locals())
    x, delta, A, B, C = (given[name] for name in ("x", "delta", "A", "B", "C"))
    resets = [] if reset is None else [given["reset"][:, :, None]]
    xs = x, delta, A, B[:, :, None], C[:, :, None], given.get("D", np.float32(0)), *resets
    initial = np.zeros(int(A.shape[1]), np.float32) if initial is None else given["initial"]
    ranks = (0, 0, 1, 1, 1, 0, 0)[: len(xs)]
    call = Call(
        _RULES, _step, xs, 1, item_ndim=ranks, state_ndim=1, initial=initial, output=_output
    )
    return call._replace(reverse=reverse, return_state=return_state, backend=backend)
