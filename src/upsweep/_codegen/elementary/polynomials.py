"""Polynomials: finding their coefficients, which come lowest power first, and evaluating them."""

from collections.abc import Sequence

from upsweep._core.expr import Expr, apply, const


def horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The polynomial in the fewest operations."""
    total = const(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = apply("muladd", total, x, coefficient)
    return total


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The polynomial with its odd and even terms summed apart, which halves the latency."""
    return apply("muladd", horner(x * x, coefficients[1::2]), x, horner(x * x, coefficients[::2]))


def economized(series: Sequence[float], count: int, low: float, high: float) -> list[float]:
    """`count` coefficients that follow a longer power series closely from `low` to `high`.

    Each higher term is cancelled by a multiple of the interval's Chebyshev polynomial, which is the
    least change that can do so. Only plain arithmetic is used, so every machine finds the same.
    """
    slope, offset = 2 / (high - low), (low + high) / (low - high)
    chebyshev = [[1.0], [offset, slope]]
    while len(chebyshev) < len(series):
        before, last = chebyshev[-2:]
        terms = zip([*last, 0], [0, *last], [*before, 0, 0], strict=True)
        chebyshev.append([2 * (offset * a + slope * b) - c for a, b, c in terms])
    kept = list(series)
    while len(kept) > count:
        *lower, leading = chebyshev[len(kept) - 1]
        multiple = kept.pop() / leading
        kept = [a - multiple * b for a, b in zip(kept, lower, strict=True)]
    return kept
