"""Which items a rolling output covers, and the one way to cut a row of such outputs."""

from typing import Any, NamedTuple

from upsweep._core.counts import either, greatest, least


class Window(NamedTuple):
    """Windows of a fixed number of items.

    Output `i` covers the `size` items that end at `i + lead`, or those of them that exist.

    A row gives `shrink` fewer outputs than it has items. The program's `project` reads items at
    `i`, and no output may overlap an input.
    """

    size: Any
    lead: Any = 0
    shrink: Any = 0

    @property
    def back(self) -> Any:
        """How many items before item `i` the window of output `i` starts."""
        return self.size - 1 - self.lead

    @property
    def block(self) -> Any:
        """How many outputs share their partial results. A row cut at multiples keeps its bits."""
        block = greatest(self.size - 2, 0) // 4 * 4
        return greatest(either(block % 64 > 0, block, block - 4), 1)  # powers of two collide

    def within(self, length: Any) -> "Window":
        """The same windows, reaching at most a row's length past either end of the row."""
        back, lead, shrink = (least(length, n) for n in (self.back, self.lead, self.shrink))
        return Window(back + 1 + lead, lead, shrink)

    def cut(self, first: int, count: int, length: int) -> tuple[slice, "Window"]:
        """The items that `count` outputs from `first` on cover, and the window over those alone."""
        start, stop = max(first - self.back, 0), min(first + count + self.lead, length)
        return slice(start, stop), Window(
            self.size, first + self.lead - start, stop - start - count
        )


class Extent(NamedTuple):
    """The windows of a ranged job, which may differ in size and may be empty.

    Each covers the rows of its group from `back` before its own to `lead` after it. Those are spans
    of the job's times, if it has any, and else counts of rows. None ends it at its own row,
    whatever other rows have the same time.
    """

    back: Any
    lead: Any
    open_back: bool = False  # a row at just that distance is left out; only for float times
    open_lead: bool = False
    reverse: bool = False  # a reset is the last row of its segment, and not the first

    @property
    def shrink(self) -> int:
        return 0

    @property
    def looks_ahead(self) -> bool:
        """Whether a window may hold a later row, as one may whose time is no later than its own."""
        return self.lead is not None and bool(
            self.lead > 0 or (self.lead == 0 and not self.open_lead)
        )

    @property
    def ends_at_own_row(self) -> bool:
        """Whether no window reaches past its own row.

        Then a segmented program stops at resets by itself, though each column has its own.
        """
        return (self.back if self.reverse else self.lead) is None

    def mirrored(self) -> "Extent":
        return Extent(self.lead, self.back, self.open_lead, self.open_back, not self.reverse)


Windows = Window | Extent
