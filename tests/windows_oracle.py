"""Which rows each window holds, and what follows from them, by plain loops from the manual."""

import bisect
from fractions import Fraction

import numpy as np

CLOSED = ["right", "left", "both", "neither"]


def ticks(rng, length):
    """Integer times that never decrease, with equal ones and long silences."""
    return rng.choice([0, 1, 2, 3, 1000], length, p=[0.3, 0.3, 0.2, 0.17, 0.03]).cumsum()


def runs(length, by=None, reset=None, reverse=False):
    """The rows of each segment of each group, in scan order."""
    found, current = [], {}
    for row in range(length)[:: -1 if reverse else 1]:
        label = 0 if by is None else by[row]
        if label not in current or (reset is not None and reset[row]):
            current[label] = []
            found.append(current[label])
        current[label].append(row)
    return found


def _holds(behind, back, ahead, closed):
    far = behind <= back if closed in ("left", "both") else behind < back
    return far and (-behind <= ahead if closed in ("right", "both") else -behind < ahead)


def covered(length, window, *, times=None, closed="right", center=False, **cuts):
    """For each row, the rows of its window, in scan order."""
    if times is None:
        ahead = (window - 1) // 2 * center
    else:
        times, window = [Fraction(t) for t in np.asarray(times).tolist()], Fraction(window)
        ahead = window / 2 * center
    found, back = [None] * length, window - ahead
    for rows in runs(length, **cuts):
        at = range(len(rows)) if times is None else [abs(times[r] - times[rows[0]]) for r in rows]
        for i, row in enumerate(rows):
            near = range(bisect.bisect_left(at, at[i] - back), len(rows) if center else i + 1)
            found[row] = [rows[j] for j in near if _holds(at[i] - at[j], back, ahead, closed)]
    return found


def rolled(statistic, x, windows, fewest=1):
    """`statistic` of the values of each window, in float64."""
    values = ([v for v in np.float64(x)[rows] if not np.isnan(v)] for rows in windows)
    with np.errstate(all="ignore"):
        return np.array([statistic(v) if len(v) >= fewest else np.nan for v in values], float)


def positions(extreme, x, windows, fewest=1):
    """A tie goes to the latest in scan order."""
    known = ([row for row in rows if not np.isnan(x[row])] for rows in windows)
    return np.array(
        [extreme(rows[::-1], key=x.__getitem__) if len(rows) >= fewest else -1 for rows in known]
    )


def comoments(x, y, windows):
    """For each window, its count of whole pairs and their exact sums xx, yy and xy."""
    for rows in windows:
        rows = [row for row in rows if not np.isnan(x[row]) and not np.isnan(y[row])]
        a, b = ([Fraction(float(z[row])) for row in rows] for z in (x, y))
        products = (
            sum(map(Fraction.__mul__, p, q)) - sum(p) * sum(q) / Fraction(len(rows) or 1)
            for p, q in ((a, a), (b, b), (a, b))
        )
        yield len(rows), *products


def weighted(x, times, adjust=True, bias=False):
    """The exact mean and variance so far, where a weight halves with each unit of the times."""
    items, last, found = [], None, []
    for value, time in zip(x.tolist(), times.tolist(), strict=True):
        if not np.isnan(value):
            fade = Fraction(1, 2 ** (time - last)) if items else 0
            items = [(w * fade, v) for w, v in items] + [
                (1 if adjust else 1 - fade, Fraction(value))
            ]
            last = time
        if not (total := sum(w for w, _ in items)):
            found.append((np.nan, np.nan))
            continue
        mean = sum(w * v for w, v in items) / total
        variance = sum(w * (v - mean) ** 2 for w, v in items) / total
        pairs = 1 if bias else 1 - sum(w * w for w, _ in items) / Fraction(total) ** 2
        found.append((mean, variance / pairs if pairs else np.nan))
    return np.array(found, float).T
