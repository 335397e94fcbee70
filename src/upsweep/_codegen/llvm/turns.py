"""What the schedules for long rows share: a row's head, and passing a prefix from unit to unit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from upsweep._codegen.llvm import atomics, inorder, traffic
from upsweep._codegen.llvm.builder import Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import CARRY, TURN, Kernel
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.strands import BLOCK, LANES

STRIDE = LANES * BLOCK  # what follows the head of a row is a multiple of this many items


def head_length(length: Any) -> Any:
    """The items that go through the plain loop, so that the rest have a prefix and no tail."""
    return (length - 1) % STRIDE + 1


def walk_head(kernel: Kernel, row: Cursor) -> Values:
    """Scan the head of a row, and return the state after it."""
    length = head_length(kernel.sizes.length)
    if kernel.spec.schedule == "interleaved":
        return inorder.walk(kernel.program, row, length)
    # Ordinary stores are very slow on a cache line that also gets non-temporal ones.
    with traffic.buffered(kernel, row, length) as head:
        return inorder.walk(kernel.program, head, length)


@contextmanager
def turn(kernel: Kernel, unit: Val) -> Iterator[Val]:
    """Wait for the unit before, and then let the next one go on. Yields the carry's address."""
    fn, machine = kernel.fn, kernel.spec.machine
    if machine.alone:
        yield kernel.scratch["carry"]
        return
    chained = kernel.sizes.chained.ne(0)
    home = chained.choose(kernel.shared + CARRY, kernel.scratch["carry"])
    with fn.when(chained):
        atomics.wait_until(kernel.shared + TURN, unit.eq, machine.triple)
    yield home
    with fn.when(chained):
        atomics.store(kernel.shared + TURN, unit + 1)
