"""Means and variances in exact fractions, from their textbook definitions.

Nothing here comes from the library, whose reference back end shares its operators. Each function
gives, for each position, the exact value and the size that a rounding is measured against, or None
where there is no value.
"""

import itertools
from fractions import Fraction

import numpy as np

KINDS = ["flat", "nearly flat", "halted", "huge", "huge, of both signs", "tiny", "offset"]


def data(kind, rng, length, real):
    info, noise = np.finfo(real), rng.random(length)
    level = real(rng.choice([101.37, -0.1, 1e-30, 7e30]))
    return real(
        {
            "flat": lambda: np.full(length, level),
            "nearly flat": lambda: level + np.spacing(level) * (noise < 0.05),
            "halted": lambda: 100 + np.repeat(noise, 37)[:length].round(2),
            "huge": lambda: info.max * (1 - noise**4),
            "huge, of both signs": lambda: info.max * (2 * noise - 1),
            "tiny": lambda: info.tiny * 2.0**30 * (1 + noise),
            "offset": lambda: info.eps**-0.7 + noise,
        }[kind]()
    )


def _exact(x):
    return [None if np.isnan(item) else Fraction(float(item)) for item in x]


def _starts(length, window, reset):
    """Where each output's items begin."""
    segment = np.maximum.accumulate(np.arange(length) * reset)
    return np.maximum(segment, np.arange(length) - window + 1).tolist()


def _power_sums(x, window, reset):
    """For each output, the count, sum, sum of sizes and sum of squares. Fractions may subtract."""
    terms = [(0, 0, 0, 0) if v is None else (1, v, abs(v), v * v) for v in _exact(x)]
    sums = [[0, *itertools.accumulate(column)] for column in zip(*terms, strict=True)]
    for stop, start in enumerate(_starts(len(x), window, reset), 1):
        yield [column[stop] - column[start] for column in sums]


def means(x, window, reset, fewest):
    return [
        (total / count, sizes / count) if count >= fewest else None
        for count, total, sizes, _ in _power_sums(x, window, reset)
    ]


def totals(x, window, reset, fewest):
    return [
        (total, sizes) if count >= fewest else None
        for count, total, sizes, _ in _power_sums(x, window, reset)
    ]


def variances(x, window, reset, fewest):
    """A stable method errs by the items' size times their spread, and not by its square."""
    found = []
    for count, total, sizes, squares in _power_sums(x, window, reset):
        if count < max(fewest, 2):
            found.append(None)
            continue
        variance = (squares - total * total / count) / (count - 1)
        found.append((variance, variance + sizes / count * _root(variance)))
    return found


def _root(value):
    """Within a factor of two, at any size."""
    bits = value.numerator.bit_length() - value.denominator.bit_length()
    return Fraction(2) ** (bits // 2) if value else 0


def weighted_means(x, alpha, adjust, reset):
    """By the weights that pandas' manual gives."""
    found, state = [], None
    for item, fresh in zip(_exact(x), reset, strict=True):
        state = None if fresh else state
        if state is None:
            state = None if item is None else (item, abs(item), Fraction(1))
        else:
            mean, size, weight = state
            state = mean, size, (old := weight * (1 - alpha))
            if item is not None:
                new = 1 if adjust else alpha
                mean, size = (
                    (old * a + new * b) / (old + new) for a, b in ((mean, item), (size, abs(item)))
                )
                state = mean, size, old + new if adjust else Fraction(1)
        found.append(state and state[:2])
    return found


def require_near(actual, expected, roundings):
    """Within so many roundings of each size. A result past the dtype's range must be inf."""
    info = np.finfo(actual.dtype)
    eps, tiny, huge = (Fraction(float(v)) for v in (info.eps, info.tiny, info.max))
    for position, (value, exact) in enumerate(zip(actual.tolist(), expected, strict=True)):
        if exact is None:
            assert np.isnan(value), position
        elif abs(exact[0]) > huge:
            assert value == (np.inf if exact[0] > 0 else -np.inf), position
        else:
            assert np.isfinite(value), position
            room = roundings * eps * exact[1] + (tiny if abs(exact[0]) < tiny and exact[1] else 0)
            assert abs(Fraction(value) - exact[0]) <= room, (position, value, float(exact[0]))
