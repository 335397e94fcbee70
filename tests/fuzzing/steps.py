"""Random steps whose states are arrays, against a loop that calls the same step on NumPy's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import upsweep as us
from fuzzing.memory import scattered
from fuzzing.operators import pick


def _log_sum_exp(x):
    """Along the first axis. NumPy's own takes no complex numbers, which carry derivatives here."""
    is_complex = isinstance(x, np.ndarray) and x.dtype.kind == "c"
    return np.log(np.exp(x).sum(0)) if is_complex else np.logaddexp.reduce(x, 0)


def _solved(s, u, w):
    return np.linalg.solve(np.eye(len(u)) * 3 + w / len(u), s) if len(u) < 9 else s * u


# Functions of a state, an item and a square parameter. None stretches a difference in the state,
# so rounding errors do not grow.
_OF_VECTORS = [
    lambda s, u, w: np.tanh(s) + u,
    lambda s, u, w: s * u,
    lambda s, u, w: w @ s / len(u) + u,
    lambda s, u, w: s @ w / len(u) - u.sum() / len(u),
    lambda s, u, w: _log_sum_exp(s[:, None] + w) + u,
    lambda s, u, w: (s + w).max(1) + u,
    lambda s, u, w: np.roll(s, 1) + u[::-1],
    lambda s, u, w: np.concatenate([s[1:], u[:1]]),
    lambda s, u, w: np.where(u > 0, s, np.diag(w)),
    lambda s, u, w: np.sin(s - s.mean()) / 2 + np.exp(u),
    lambda s, u, w: np.einsum("ij,j,i->i", np.tril(w), s, u) / len(u) + 1,
    _solved,
]
_OF_MATRICES = [
    lambda s, u, w: s + u[:, None],
    lambda s, u, w: np.tanh(s) * u[:, None] + w[:, :1],
    lambda s, u, w: w.T @ s / len(u) + 1,
    lambda s, u, w: s / 2 + np.outer(u, u @ s) / (2 * len(u)),
    lambda s, u, w: np.flip(s, 1) - u[-1],
    lambda s, u, w: (s + s.min(0, keepdims=True) + np.roll(s, 1, 0)) / 3 + u[:, None],
]
_OUTPUTS = [
    None,
    lambda s, u, w: u @ s,
    lambda s, u, w: (s * s).mean() + w[0, -1],
    lambda s, u, w: s[::2].T * u[0],
]


class Model(NamedTuple):
    """A call along axis 1 of arrays that are (batch, length, channels, ...), or broadcast to it."""

    name: str
    arrays: dict
    options: dict
    call: Callable  # of the arrays and the options
    items: Callable  # one channel's item at one time, from the arrays
    step: Callable
    output: Callable
    restart: float  # the share of `initial` that a later segment starts from

    def __repr__(self):
        shapes = {name: np.shape(x) or x for name, x in (self.arrays | self.options).items()}
        return f"{self.name} with {shapes}"

    def looped(self, arrays, row, channel):
        """The outputs of one row, and its last state."""
        options, states, outputs = self.options, {}, {}
        state = initial = arrays["initial"][row, channel]
        for time in range(arrays["x"].shape[1])[:: -1 if options["reverse"] else 1]:
            group = options["by"][time] if "by" in options else 0
            state = states.get(group, initial)
            if "reset" in options and options["reset"][row].ravel()[time]:
                state = initial * self.restart
            item = self.items(arrays, row, time, channel)
            states[group] = state = self.step(state, *item)
            outputs[time] = self.output(state, *item)
        return np.array([outputs[time] for time in sorted(outputs)]), state


def _sizes(rng, scalars):
    while True:
        batch, channels = pick(rng, [1, 2, 5, 33]), pick(rng, [1, 1, 3, 8, 19, 70])
        length = pick(rng, [1, 2, 7, 31, 65, 130, 260, 1030])
        if batch * length * channels * scalars < 3_000_000:
            return batch, length, channels


def _cuts(rng, shape):
    options = {"reverse": bool(rng.random() < 0.4), "return_state": bool(rng.random() < 0.5)}
    return options | ({"reset": rng.random(shape) < 0.05} if rng.random() < 0.4 else {})


def _of_layers(rng):
    size = pick(rng, [1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 64])
    state = (size,) if rng.random() < 0.6 else (size, pick(rng, [1, 3, 8, 20]))
    choices = _OF_MATRICES if state[1:] else _OF_VECTORS
    layers, last = rng.integers(len(choices), size=rng.integers(1, 4)), rng.integers(len(_OUTPUTS))
    batch, length, channels = _sizes(rng, np.prod(state))
    gates = [size if rng.random() < 0.7 else 1 for size in (batch, length, channels)]
    shapes = {"x": (batch, length, channels, size), "gate": gates, "w": (size, size)}
    shapes["initial"] = (batch, channels, *state)
    options = _cuts(rng, (batch, length, 1))
    if rng.random() < 0.25:
        options |= {"by": rng.integers(pick(rng, [2, 40]), size=length), "return_state": False}

    def step(s, item, w):
        for layer in layers:
            s = choices[layer](s, item[0], w)
        return 0.9 * item[1] * s

    def output(s, item, w):
        return _OUTPUTS[last](s, item[0], w) if last else s

    def call(x, gate, w, initial, **options):
        ranks = {"item_ndim": (1, 0), "state_ndim": len(state), "output": output if last else None}
        return us.reductions(step, (x, gate), 1, initial=initial, params=w, **ranks, **options)

    def items(arrays, *index):
        gate = arrays["gate"][tuple(np.mod(index, gates))]
        return (arrays["x"][index], gate), arrays["w"]

    arrays = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    return Model(
        f"layers {layers} and output {last}", arrays, options, call, items, step, output, 1
    )


def _mamba(rng):
    size = pick(rng, [1, 4, 7, 16, 40])
    batch, length, channels = tokens = _sizes(rng, size)
    shapes = {"x": tokens, "B": (batch, length, size), "C": (batch, length, size), "D": channels}
    shapes["initial"] = (batch, channels, size)
    arrays = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    arrays |= {"delta": rng.random(tokens), "A": -rng.random((channels, size))}

    def items(arrays, row, time, channel):
        of_token = (arrays[name][row, time, channel] for name in ("x", "delta"))
        of_time = (arrays[name][row, time] for name in "BC")
        return *of_token, *of_time, arrays["A"][channel], arrays["D"][channel]

    def step(h, x, delta, B, C, A, D):
        return np.exp(delta * A) * h + delta * B * x

    def output(h, x, delta, B, C, A, D):
        return (C * h).sum() + D * x

    options = _cuts(rng, (batch, length))
    return Model("Mamba", arrays, options, us.selective_scan, items, step, output, 0)


def random_model(rng):
    return _mamba(rng) if rng.random() < 0.2 else _of_layers(rng)


def some_rows(rng, model):
    batch, _, channels = model.arrays["x"].shape[:3]
    return {(batch - 1, channels - 1), *map(tuple, rng.integers((batch, channels), size=(2, 2)))}


def check(seed, backend):
    rng = np.random.default_rng(seed)
    model, dtype = random_model(rng), pick(rng, ["f4", "f8"])
    arrays = {name: scattered(x.astype(dtype), rng) for name, x in model.arrays.items()}
    what, results = f"seed {seed} on {backend}: {dtype} {model}", []
    for threads in (1, 3):
        us.set_num_threads(threads)
        result = model.call(**arrays, **model.options, backend=backend)
        results.append(result if model.options["return_state"] else (result,))
    for one, many in zip(*results, strict=True):
        np.testing.assert_array_equal(one, many, err_msg=f"the threads matter for {what}")
    (outputs, *last), error = results[0], 500 * np.finfo(dtype).eps
    wide = {name: x.astype(float) for name, x in arrays.items()}
    for row, channel in some_rows(rng, model):
        found = outputs[row, :, channel], *(state[row, channel] for state in last)
        for result, wanted in zip(found, model.looped(wide, row, channel), strict=False):
            assert result.shape == wanted.shape, what
            np.testing.assert_allclose(result, wanted, error, error, err_msg=what)
