"""What the IR's `solve` means: Gauss-Jordan elimination, with partial pivoting and no branch."""

import functools

from upsweep._core.expr import I32, DType, Expr, select, var
from upsweep._core.shaped import along, counting, reduce


@functools.lru_cache(64)
def elimination(augmented: DType) -> Expr:
    """The matrix `left` with column number `item` cleared. `solve` does that for each row."""
    matrix, turn = var("left", 0, augmented), var("item", 0, I32)
    height, width = shape = matrix.shape

    def picked(flags: Expr, axis: int) -> Expr:
        return reduce("add", select(along(flags, shape, [axis]), matrix, 0), [axis])

    def per_row(x: Expr) -> Expr:
        return along(x, shape, [0])

    def per_column(x: Expr) -> Expr:
        return along(x, shape, [1])

    rows, column = counting(height), picked(counting(width).eq(turn), 1)
    size = select(rows >= turn, abs(column), -1)
    is_largest = size.eq(reduce("max", size)) | size.ne(size)
    is_pivot, is_own = rows.eq(reduce("min", select(is_largest, rows, height))), rows.eq(turn)
    pivot, own = (reduce("add", select(flags, column, 0)) for flags in (is_pivot, is_own))
    scaled = per_column(picked(is_pivot, 0) / pivot)
    swapped = select(per_row(is_pivot), per_column(picked(is_own, 0)), matrix)
    return select(
        per_row(is_own), scaled, swapped - per_row(select(is_pivot, own, column)) * scaled
    )
