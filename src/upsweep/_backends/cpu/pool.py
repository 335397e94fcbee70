"""Worker threads, written in LLVM IR so that handing them work needs neither Python nor the GIL.

Each worker has a mailbox. The caller posts a task, works on it too, and then takes back the posts
that nobody picked up, so it never waits for a worker to wake. One caller has the pool at a time;
any other works alone.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from upsweep import _system
from upsweep._backends.cpu.cpython import Imports, python_functions
from upsweep._backends.cpu.task import Task, taken_up
from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import (
    INT,
    POINTER,
    VOID,
    WORD,
    Cell,
    Function,
    Module,
    Type,
    Val,
)

NAME, HIRE = "pool", "hire"
MAX_WORKERS = 255
_SPIN_NANOSECONDS = 50_000  # about what it costs to be put to sleep and woken
CLOCK = _system.clock()
_LONG = Type(f"i{8 * ctypes.sizeof(ctypes.c_long)}")

PYTHON = Imports(
    python_functions(
        "PyThread_allocate_lock PyThread_free_lock PyThread_acquire_lock PyThread_release_lock "
        "PyThread_start_new_thread PyMem_RawMalloc PyMem_RawFree "
        "PyEval_SaveThread PyEval_RestoreThread"
    )
)

_TAKEN, _STARTED, _LAST_USE, OPENMP = 0, 8, 16, 24  # the pool's header
_STATE, _TASK, _THREAD, _ALARM = 0, 8, 16, 24  # a mailbox
_IDLE, _ASLEEP, _POSTED, _RUNNING = range(4)


def forget_workers(pool: int) -> None:
    """A forked child has none of its parent's threads, and starts its own."""
    ctypes.memset(pool, 0, atomics.LINE)


def _now(fn: Function) -> Val:
    moment = fn.allocate(f"[{len(CLOCK.nanoseconds)} x i64]")
    fn.call(INT, CLOCK.function, *(fn.constant(x, INT) for x in CLOCK.arguments), moment)
    first, *others = ((moment + 8 * i).load() * unit for i, unit in enumerate(CLOCK.nanoseconds))
    return sum(others, first)


def _sleep_until_rung(mailbox: Val) -> None:
    alarm = (mailbox + _ALARM).load(POINTER)
    PYTHON.call(mailbox.fn, INT, "PyThread_acquire_lock", alarm, mailbox.fn.constant(1, INT))


def define(module: Module, triple: str) -> None:
    size = (MAX_WORKERS + 1) * atomics.LINE
    module.parts[NAME] = f"@{NAME} = global [{size} x i8] zeroinitializer, align {atomics.LINE}"
    _define_worker(module, triple)
    _define_hire(module)


def _define_worker(module: Module, triple: str) -> None:
    fn = module.function("worker", VOID, mailbox=POINTER)
    (mailbox,) = fn.parameters
    with fn.repeat():
        deadline = _now(fn) + _SPIN_NANOSECONDS
        with fn.repeat() as leave_if:
            leave_if(atomics.load(mailbox + _STATE).eq(_POSTED) | (_now(fn) > deadline))
            atomics.pause(fn, triple)
        with fn.when(atomics.replace(mailbox + _STATE, _IDLE, _ASLEEP)):
            _sleep_until_rung(mailbox)
        with fn.when(atomics.replace(mailbox + _STATE, _POSTED, _RUNNING)):
            taken_up((mailbox + _TASK).load(POINTER)).run((mailbox + _THREAD).load())
            atomics.store(mailbox + _STATE, _IDLE)
    fn.finish()


def _mailbox(worker: Val) -> Val:
    return worker.fn.constant(f"@{NAME}", POINTER) + (worker + 1) * atomics.LINE


def _define_hire(module: Module) -> None:
    """Start the workers that the pool lacks, unless it is in use. Needs the GIL."""
    fn = module.function(HIRE, VOID, wanted=WORD)
    (wanted,), pool = fn.parameters, fn.constant(f"@{NAME}", POINTER)
    started = pool + _STARTED
    with fn.when(started.load() < wanted), fn.when(atomics.replace(pool + _TAKEN, 0, 1)):
        with fn.repeat() as leave_if:
            leave_if(started.load() >= wanted)
            mailbox = _mailbox(started.load())
            alarm = PYTHON.call(fn, POINTER, "PyThread_allocate_lock")
            leave_if(alarm.is_null())
            (mailbox + _STATE).store(_IDLE)
            (mailbox + _ALARM).store(alarm)
            _sleep_until_rung(mailbox)  # takes the lock, which is free, so that the worker blocks
            entry = fn.constant("@worker", POINTER)
            failed = PYTHON.call(fn, _LONG, "PyThread_start_new_thread", entry, mailbox).eq(-1)
            with fn.when(failed):
                PYTHON.call(fn, VOID, "PyThread_free_lock", alarm)
            leave_if(failed)
            started.store(started.load() + 1)
        atomics.store(pool + _TAKEN, 0)
    fn.finish()


class Team:
    """The workers of one call, as its caller's code sees them. It takes the pool if it is free."""

    def __init__(self, task: Task, worth_waking: Val, triple: str) -> None:
        fn, wanted = task.kernel.fn, task.workers
        pool = fn.constant(f"@{NAME}", POINTER)
        self._fn, self._triple, self._pool, self._task = fn, triple, pool, task
        self._size = Cell(fn, 0)
        with fn.when((wanted > 0) & ((pool + _STARTED).load() > 0)):
            # A short task is worth sharing only in a run of calls, which keeps workers awake.
            in_a_run = _now(fn) - (pool + _LAST_USE).load() < _SPIN_NANOSECONDS
            with fn.when(worth_waking | in_a_run), fn.when(atomics.replace(pool + _TAKEN, 0, 1)):
                self._size.set((pool + _STARTED).load().at_most(wanted))

    @contextmanager
    def helping(self) -> Iterator[None]:
        """The workers run the task meanwhile."""
        fn, size = self._fn, self._size.get()
        with fn.when(size > 0):
            record = self._task.recorded()
            with fn.loop(0, size) as worker:
                mailbox = _mailbox(worker)
                (mailbox + _TASK).store(record)
                (mailbox + _THREAD).store(worker + 1)
                with fn.when(atomics.update("xchg", mailbox + _STATE, _POSTED).eq(_ASLEEP)):
                    PYTHON.call(fn, VOID, "PyThread_release_lock", (mailbox + _ALARM).load(POINTER))
        yield
        with fn.loop(0, size) as worker:
            state = _mailbox(worker) + _STATE
            atomics.replace(state, _POSTED, _IDLE)
            atomics.wait_until(state, lambda now: now.ne(_RUNNING), self._triple)
        with fn.when(self._task.workers > 0):
            (self._pool + _LAST_USE).store(_now(fn))
        with fn.when(size > 0):
            atomics.store(self._pool + _TAKEN, 0)
