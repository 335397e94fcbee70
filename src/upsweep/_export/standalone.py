"""Functions that choose and plan their own kernels, for programs that run without Python.

Their arrays are contiguous, of shape (outer, length, inner). They run on the calling thread, and
need only `malloc`, `free` and whatever an operator takes from the C maths library.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from upsweep._codegen import llvm
from upsweep._codegen.llvm.builder import (
    INT,
    POINTER,
    VOID,
    WORD,
    Function,
    Index,
    Module,
    Type,
    Val,
)
from upsweep._codegen.llvm.compiler import Target
from upsweep._codegen.llvm.kernel import Schedule, Spec, padded
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.plans import scans, windows
from upsweep._codegen.llvm.plans.work import Work, with_lane_axis
from upsweep._codegen.llvm.strands import LANES
from upsweep._core.job import Job, Position, Slot
from upsweep._core.problem import Layout, Problem
from upsweep._core.window import Window
from upsweep._run import problems

_ALIGNMENT = 64  # of scratch memory, so that no vector in it straddles two cache lines


class ExitCode(IntEnum):
    OK = 0
    INVALID = 1
    NO_MEMORY = 2


def contiguous(
    job: Job, outer: Any, length: Any, inner: Any, window: Window | None = None
) -> Problem:
    """The job's problem, whose batch is (outer, inner). Its sizes may be run-time values."""

    def layout(slot: Slot, length: Any) -> Layout:
        item = slot.dtype.itemsize
        return Layout(
            slot.dtype, (outer, length, inner), (length * inner * item, inner * item, item)
        )

    written = length - window.shrink if window else length
    arrays = tuple(layout(slot, length) for slot in job.slots)
    results = tuple(layout(slot, written) for slot in job.results)
    return problems.body_problem(job, (outer, length, inner), arrays, results, window)


def succeed(fn: Function) -> None:
    fn.finish(fn.constant(ExitCode.OK.value, INT))


def fail_if(condition: Val, status: ExitCode) -> None:
    with condition.fn.when(condition):
        condition.fn.finish(condition.fn.constant(status.value, INT))


class Standalone:
    """An LLVM module, to which the caller adds its public functions. Equal kernels are shared."""

    def __init__(self, target: Target, pointer_bits: int = 64) -> None:
        self.module, self.size_type = Module(), Type(f"i{pointer_bits}")
        self._machine = Machine(target.triple, alone=True, vector_bytes=target.vector_bytes)
        self._most_bytes = 2 ** (pointer_bits - 1) - 1
        self._names: dict[Spec | Job, str] = {}

    def __str__(self) -> str:
        for part in self.module.parts.values():
            # With a section each, a linker can leave out the functions that are not used.
            if isinstance(part, Function) and "linux" in self._machine.triple:
                part.section = f".text.{part.name}"
        return str(self.module)

    def run(self, job: Job, arrays: Sequence[Val], sizes: Sequence[Val]) -> Val:
        """Call the function that runs `job` along the middle axis, and return its `ExitCode`.

        `arrays` point to each of its arrays, each of its numbers, and then each result, which for a
        scan may be one of the arrays. `sizes` are 64-bit integers: the shape, and for windows then
        their size, their lead and how many a row has.
        """
        if job not in self._names:
            self._define(job, len(arrays), len(sizes))
        return arrays[0].fn.call(INT, self._names[job], *arrays, *sizes)

    @contextmanager
    def allocated(self, size: Val) -> Iterator[Val]:
        """Memory for the block. If there is none, the calling function returns `NO_MEMORY`."""
        fn, size = size.fn, size + _ALIGNMENT
        fail_if(size > self._most_bytes, ExitCode.NO_MEMORY)
        size = size if self.size_type == WORD else size.convert("trunc", self.size_type)
        memory = fn.call(POINTER, "malloc", size)
        fail_if(memory.is_null(), ExitCode.NO_MEMORY)
        yield memory + (-memory.convert("ptrtoint", WORD) & (_ALIGNMENT - 1))
        fn.call(VOID, "free", memory)

    def _define(self, job: Job, arrays: int, sizes: int) -> None:
        name = self._names[job] = f"upsweep.choose{len(self._names)}"
        pointers = {f"array{i}": POINTER for i in range(arrays)}
        words = {f"size{i}": WORD for i in range(sizes)}
        fn = self.module.function(name, INT, **pointers, **words)
        fn.internal, given = True, fn.parameters[arrays:]
        outer, length, inner = given[:3]
        with fn.when((outer * (given[-1] if job.windowed else length) * inner).eq(0)):
            succeed(fn)
        (self._choose_windows if job.windowed else self._choose_scan)(fn, job, *given)

    def _choose_scan(self, fn: Function, job: Job, outer: Val, length: Val, inner: Val) -> None:
        """What `scans.choose` comes to for contiguous arrays and one thread."""

        def run(schedule: Schedule, problem: Problem) -> None:
            self._launch(fn, scans.scheduled(problem, schedule, 1, self._machine))

        folds, long = job.program.combine is not None, length >= scans.FOLDED_FROM
        with fn.when(inner.eq(1)):
            rows = contiguous(job, outer, length, 1)
            if folds:
                with fn.when(long & ((outer < LANES) | (length >= scans.SIDE_BY_SIDE_BELOW))):
                    run("runs", with_lane_axis(rows, None))
            run("rows", with_lane_axis(rows, 0))
        columns = contiguous(job, outer, length, inner)
        if folds and not any(isinstance(source, Position) for source in job.sources):
            with fn.when(long & scans.is_narrow(columns)):
                run("interleaved", scans.flipped_lanes(columns) if job.reverse else columns)
        run("columns", columns)

    def _choose_windows(
        self, fn: Function, job: Job, outer: Val, length: Val, inner: Val, *sizes: Val
    ) -> None:
        def run(schedule: Schedule, problem: Problem) -> None:
            self._launch(fn, windows.scheduled(problem, schedule, 1, self._machine))

        size, lead, outputs = sizes
        window = Window(size, lead, length - outputs)
        with fn.when(inner.eq(1) & (window.size > 1)):
            rows = with_lane_axis(contiguous(job, outer, length, 1, window), None)
            with fn.when(window.block > 1):
                run("blocks", rows)
            run("sliding", rows)
        run("strips", contiguous(job, outer, length, inner, window))

    def _launch(self, fn: Function, work: Work) -> None:
        """Write the plan and the operands' addresses, call the kernel, and return."""
        if work.spec not in self._names:
            name = self._names[work.spec] = f"upsweep.{work.spec.schedule}{len(self._names)}"
            llvm.define(self.module, name, work.spec).internal = True
        plan, arrays = work.plan(), [x for x in fn.parameters if x.type == POINTER]
        header = padded(8 * (len(plan) + len(arrays)))
        size = fn.word(llvm.scratch_bytes(work.spec, work.sizes) + header)
        with self.allocated(size) as memory:
            words: list[Index] = [*plan, *arrays]
            for i, word in enumerate(words):
                (memory + 8 * i).store(word)
            operands, shared = memory + 8 * len(plan), fn.null()
            fn.call(VOID, self._names[work.spec], memory, operands, shared, memory + header)
        succeed(fn)
