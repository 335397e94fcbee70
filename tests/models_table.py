"""Steps whose items, states and parameters are arrays, and a plain loop that runs any of them."""

from typing import Any, NamedTuple

import numpy as np

import upsweep as us


class Model(NamedTuple):
    step: Any
    items: tuple  # the shape of each member
    state: tuple
    params: tuple = ()
    output: Any = None

    def arrays(self, rng, leading, dtype, axis=1):
        """Items, then the initial state, then the parameters."""
        rows = leading[:axis] + leading[axis + 1 :]
        shapes = [*(leading + s for s in self.items), *(rows + s for s in self.state), *self.params]
        return [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]

    def _split(self, arrays):
        a, b = len(self.items), len(self.items) + len(self.state)
        return tuple(arrays[:a]), tuple(arrays[a:b]), tuple(arrays[b:])

    def scanned(self, *arrays, axis=1, **options):
        """The outputs and the last state, as one flat tuple."""
        xs, initial, params = self._split(arrays)
        outputs, last = us.reductions(
            self.step,
            xs,
            axis,
            initial=initial,
            item_ndim=tuple(map(len, self.items)),
            state_ndim=tuple(map(len, self.state)),
            params=params or None,
            output=self.output,
            return_state=True,
            **options,
        )
        return *(outputs if isinstance(outputs, tuple) else (outputs,)), *last

    def looped(self, *arrays, reverse=False, reset=None):
        """The same for (rows, length) items, by NumPy in float64."""
        xs, initial, params = self._split([np.float64(x) for x in arrays])
        extra, found = (params,) * bool(params), []
        for row in range(len(xs[0])):
            state, outputs = (start := tuple(x[row] for x in initial)), []
            for t in range(xs[0].shape[1])[:: -1 if reverse else 1]:
                item = tuple(x[row, t] for x in xs)
                state = start if reset is not None and reset[row, t] else state
                state = self.step(state, item, *extra)
                shown = self.output(state, item, *extra) if self.output else state
                outputs.append(shown if isinstance(shown, tuple) else (shown,))
            found.append([*zip(*outputs[:: -1 if reverse else 1], strict=True), *state])
        return tuple(map(np.array, zip(*found, strict=True)))


def crf(k):
    def step(s, x, p):
        return (np.logaddexp.reduce(s[0][:, None] + p[0], 0) + x[0],)

    return Model(step, ((k,),), ((k,),), ((k, k),))


def viterbi(k):
    return Model(lambda s, x, p: ((s[0] + p[0]).max(1) + x[0],), ((k,),), ((k,),), ((k, k),))


def attention(keys, values):
    def step(s, x):
        return (x[0] * s[0] + x[1][:, None] * x[2],)

    items = (), (keys,), (values,), (keys,)
    return Model(step, items, ((keys, values),), output=lambda s, x: x[3] @ s[0])


def rnn(n, m):
    def step(s, x, p):
        return (np.tanh(p[0] @ s[0] / 2 + x[0] @ p[1]),)

    return Model(step, ((m,),), ((n,),), ((n, n), (m, n)))


def kalman(n, m):
    def step(s, x, p):
        mean, root = p[0] @ s[0] / n, p[0] @ s[1] / n
        spread = root @ root.T + np.eye(n, dtype="f4")
        total = p[1] @ spread @ p[1].T + np.eye(m, dtype="f4")
        gain = np.linalg.solve(total, p[1] @ spread).T
        return mean + gain @ (x[0] - p[1] @ mean), np.linalg.inv(spread) - gain @ p[1]

    return Model(step, ((m,),), ((n,), (n, n)), ((n, n), (m, n)), lambda s, x, p: s[0])


def shuffler(n):
    """It moves its scalars in every way, and swaps the members of its state."""

    def step(s, x):
        shifted = np.concatenate([s[0][1:], x[0][None]]) / 2
        mixed = s[1][::-1] * 0.5 + np.roll(s[0], 1)[[0, 0, *range(2, n)]] / 4
        return mixed + np.stack([x[0], 1, *s[1][2:]]) / 4, shifted

    def output(s, x):
        square = np.outer(*s)
        return np.tril(square).reshape(-1)[1::3].prod(), np.diag(square) + square.T.min(0).mean()

    return Model(step, ((),), ((n,), (n,)), output=output)


def cube(*shape):
    def step(s, x):
        return (np.sin(s[0]) * x[0][:, None] + np.einsum("ijk,ik->j", s[0], x[0])[:, None] / 20,)

    return Model(step, (shape[::2],), (shape,), output=lambda s, x: s[0].sum((0, 2)))
