"""Mapping the pages of a large new array on all threads, before a kernel writes it.

Threads that take turns along one row would otherwise all wait for each huge page to be cleared.
"""

from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import POINTER, WORD, Module, Type
from upsweep._codegen.llvm.kernel import declare

NAME = "touch"
FRESH_FROM = 2**25  # bytes; the C library may give a smaller array memory that is mapped already
HUGE_PAGE, _PAGE = 2**21, 2**12


def define(module: Module) -> None:
    """Define a kernel that writes to each page of its one operand, whose size is its plan."""
    fn = declare(module, NAME)
    plan, operands, shared, _ = fn.parameters
    size, start = plan.load(), operands.load(POINTER)
    misalignment = start.convert("ptrtoint", WORD) % HUGE_PAGE
    with fn.repeat() as leave_if:
        first = atomics.update("add", shared, HUGE_PAGE) - misalignment
        leave_if(first >= size)
        with fn.loop(first.at_least(0), (first + HUGE_PAGE).at_most(size), _PAGE) as offset:
            (start + offset).store(fn.constant(0, Type("i8")))
    fn.finish()
