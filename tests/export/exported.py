"""Operators and steps as a user would write them, for the exports to take."""

import numpy as np

import upsweep as us

CEILING = 10

xor = us.Operator(lambda a, b: a ^ b, 0, name='*/ "; #error\n throw 1; //')
spread = us.Operator(
    lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
    lift=lambda x: (x, x),
    project=lambda s: s[1] - s[0],
)
capped = us.Operator(lambda a, b: np.minimum(a + b, np.finfo(np.float32).max))
least = us.Operator(lambda a, b: np.minimum(a, b), np.inf)
fanned = us.Operator(lambda a, b: a + b, project=lambda s: tuple(s + i for i in range(17)))
wide = us.Operator(
    lambda p, q: tuple(a ^ b for a, b in zip(p, q, strict=True)),
    lift=lambda x: tuple(x + i for i in range(17)),
    project=sum,
)


def hashed(p, q):
    """On a GPU, each remainder of 64 bits is a loop."""
    factor = q[0] * np.int64(1)
    return p[0] * factor % 1_000_003, (p[1] * factor + q[1]) % 1_000_003


def intervals(p, q):
    adjacent = (p[1] == q[0]) & (p[0] >= 0)
    return np.where(adjacent, p[0], -7), np.where(adjacent, q[1], -7)


def reservoir(level, x):
    return np.clip(level + x, 0, CEILING)


def wobble(angle, x):
    return np.sin(angle) + x


def tally(count, x):
    return count + np.where(x > 0, 1, 0)  # an int64, whatever the items are


def subtract(a, b):
    return a - b


def branching(a, b):
    return a if a > b else b


def unlike(state, x):
    total, count = state
    return total + x, count + 1


constant = us.Operator(np.add, project=lambda state: 1)
cumsum = then = rollingsum = np.add
