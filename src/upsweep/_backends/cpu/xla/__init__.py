"""The way into a kernel from XLA: one handler of its typed foreign function interface.

The handler looks for the call's plan, and runs its launches. It takes the GIL and visits Python
only for a plan that it lacks, or one whose work is Python's.
"""

import ctypes
import time
from collections.abc import Callable
from typing import Any

from upsweep import _system
from upsweep._backends.cpu import launcher
from upsweep._backends.cpu.cpython import Imports, immortal
from upsweep._backends.cpu.task import FLOAT_ENVIRONMENT
from upsweep._backends.cpu.xla import frames, plans
from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import INT, POINTER, VOID, Cell, Function, Index, Module, Val

Version = tuple[int, int]  # of the interface

_ADDRESS = ctypes.c_size_t
_VISIT = ctypes.CFUNCTYPE(None, _ADDRESS, _ADDRESS, *[ctypes.POINTER(_ADDRESS)] * 2)
_PLAN, _ERROR = range(2)  # the words of Python's reply
_CLOSED = 2**32  # is added to the count of visitors


def _answer_query(fn: Function, extension: Val, numbers: Version) -> None:
    """Tell XLA the interface's version. Its CPU back end does not start without that."""
    metadata = (extension + frames.METADATA).load(POINTER)
    version = metadata + frames.API_VERSION
    version.store(24)
    (version + 8).store(0)
    for i, number in enumerate(numbers):
        (version + 16 + 4 * i).store(fn.constant(number, INT))
    (metadata + frames.TRAITS).store(fn.constant(0, INT))


def _operands(fn: Function, frame: Val) -> Val:
    groups = frames.ARGUMENTS, frames.RESULTS
    inputs, outputs = ((frame + group + frames.COUNT).load() for group in groups)
    cursor = Cell(fn, pointers := fn.emit(POINTER, f"alloca ptr, {inputs + outputs}"))
    for group in groups:
        for buffer in frames.buffers(fn, frame, group):
            cursor.get().store((buffer + frames.DATA).load(POINTER))
            cursor.set(cursor.get() + 8)
    return pointers


def _error(fn: Function, frame: Val, code: int, message: str) -> Val:
    request = fn.allocate("[4 x i64]")
    words: list[Index] = [frames.ERROR_REQUEST_BYTES, 0, fn.text(message), code]
    for i, word in enumerate(words):
        (request + 8 * i).store(word)
    create = ((frame + frames.API).load(POINTER) + frames.CREATE_ERROR).load(POINTER)
    return fn.call(POINTER, create, request)


def _define_environment(module: Module) -> Val:
    module.parts["environment"] = (
        f"@environment = global {FLOAT_ENVIRONMENT} zeroinitializer, align 16"
    )
    fn = module.function("note_environment", VOID)
    fn.call(INT, "fegetenv", environment := fn.constant("@environment", POINTER))
    fn.finish()
    return environment


def _define_close(module: Module, imports: Imports) -> None:
    fn = module.function("close_to_visitors", VOID)
    atomics.update("add", imports.address(fn, "visitors"), _CLOSED)
    fn.finish()


def _visit(imports: Imports, environment: Val, frame: Val, plan: Val, operands: Val) -> Val:
    """Python does the plan's work, or gives a plan for a null. Its error is the handler's.

    XLA's threads flush subnormal numbers to zero. A kernel that was compiled so could lose such a
    constant, and would be kept for every later caller. So Python has its own environment.
    """
    fn = frame.fn
    reply, flushing = fn.allocate("[2 x i64]"), fn.allocate(FLOAT_ENVIRONMENT)
    reply.clear(fn.word(16))
    with fn.when(atomics.update("add", visitors := imports.address(fn, "visitors"), 1) < _CLOSED):
        fn.call(INT, "fegetenv", flushing)
        fn.call(INT, "fesetenv", environment)
        imports.call(fn, VOID, "visit", frame, plan, operands, reply)
        fn.call(INT, "fesetenv", flushing)
    atomics.update("add", visitors, -1)
    found, error = ((reply + 8 * i).load(POINTER) for i in (_PLAN, _ERROR))
    with fn.when(error.ne(fn.null())):
        fn.finish(error)
    with fn.when(found.is_null()):
        message = "an upsweep scan needs Python, which is exiting or was interrupted"
        fn.finish(_error(fn, frame, frames.UNKNOWN, message))
    return found


def _module(imports: Imports, version: Version) -> Module:
    module = Module()
    plans.define(module)
    _define_close(module, imports)
    environment = _define_environment(module)
    fn = module.function("handler", POINTER, frame=POINTER)
    (frame,) = fn.parameters
    null, extension = fn.null(), (frame + frames.EXTENSION).load(POINTER)
    with (
        fn.when(extension.ne(null)),
        fn.when((extension + frames.EXTENSION_TYPE).load(INT).eq(frames.METADATA_QUERY)),
    ):
        _answer_query(fn, extension, version)
        fn.finish(null)
    threads = atomics.load(imports.address(fn, "threads"))
    found = Cell(fn, fn.call(POINTER, plans.FIND, frame, threads))
    with fn.when(found.get().is_null()):
        found.set(_visit(imports, environment, frame, null, null))
    plan, operands = found.get(), _operands(fn, frame)
    with fn.when(plan.load().eq(plans.IN_PYTHON)):
        _visit(imports, environment, frame, plan, operands)
        fn.finish(null)
    with fn.loop(0, plan.load()) as index:
        words = (plan + 8 * (index + 1)).load(POINTER)
        execute = imports.address(fn, "execute").load(POINTER)
        with fn.when(fn.call(INT, execute, words, operands, fn.word(0)).eq(0)):
            message = "upsweep could not allocate its scratch memory"
            fn.finish(_error(fn, frame, frames.RESOURCE_EXHAUSTED, message))
    fn.finish(null)
    return module


class Handler:
    """`entry` is what XLA calls. It runs the plans that were made for the count in `threads`."""

    def __init__(
        self, plan_for: Callable[[frames.Request], int], threads: ctypes.c_int64, version: Version
    ) -> None:
        self._plan_for, visit = plan_for, immortal(_VISIT(self._receive))
        self._visitors, self._execute = immortal(ctypes.c_int64()), immortal(ctypes.c_void_p())
        _system.at_fork(after_in_child=lambda: setattr(self._visitors, "value", 0))
        imports = Imports(
            {
                "execute": ctypes.addressof(self._execute),
                "visit": ctypes.cast(visit, ctypes.c_void_p).value or 0,
                "visitors": ctypes.addressof(self._visitors),
                "threads": ctypes.addressof(immortal(threads)),
            }
        )
        code = imports.loaded(("xla", version), lambda: _module(imports, version))
        ctypes.PYFUNCTYPE(None)(code.address("note_environment"))()
        self._close = ctypes.PYFUNCTYPE(None)(code.address("close_to_visitors"))
        self._plans = plans.Plans(code)
        self.entry = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(code.address("handler"))

    def entered(self, request: frames.Request, threads: int, work: plans.Work) -> int:
        """The address of the plan for such calls. The runtime starts with the first for it."""
        if not callable(work):
            self._execute.value = launcher.runtime().address("execute")
        return self._plans.entered(request, threads, work)

    def close(self) -> None:
        """Let the visits that have begun end, and refuse any more.

        At exit, XLA's threads are awaited with the GIL held, so one that needed it would hang.
        """
        self._close()
        while self._visitors.value > _CLOSED:
            time.sleep(0.001)

    def _receive(self, frame: int, plan: int, operands: Any, reply: Any) -> None:
        try:
            if plan:
                self._plans.work[plan](operands)
            reply[_PLAN] = plan or self._plan_for(frames.read(frame))
        except BaseException as error:  # nothing can be raised through XLA
            reply[_ERROR] = frames.error(frame, f"{type(error).__name__}: {error}")
