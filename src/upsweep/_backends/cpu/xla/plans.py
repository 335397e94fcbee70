"""The handler's plans, in a hash table that it reads with no lock and no GIL.

A plan is found by its key: the count of threads, the call's digest, and the dtype and dimensions of
each buffer. An entry is the address of the next in its bucket, the key's length, the key, and then
the plan: a count of launches, and their words. A run may be reading any entry, so none is freed.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from upsweep._backends.cpu.cpython import immortal
from upsweep._backends.cpu.jit import Code
from upsweep._backends.cpu.xla import frames
from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import BIT, INT, POINTER, VOID, WORD, Cell, Function, Module, Val
from upsweep._locks import COMPILING

# Launches, or else a function that takes the addresses of the operands and then of the results.
Work: TypeAlias = Sequence[Any] | Callable[[Sequence[int]], None]

FIND = "find"
IN_PYTHON = -1  # in the place of the count of launches
_BUCKETS = 4093  # a prime
_MULTIPLIER = 1_000_003
_TABLE, _PUBLISH = "table", "publish"


def _key(request: frames.Request, threads: int) -> tuple[int, ...]:
    words = [threads, *np.frombuffer(request.digest.encode(), np.int64).tolist()]
    for group in (request.operands, request.results):
        words.append(len(group))
        for dtype, shape in group:
            words += frames.DTYPE_CODES[dtype.name], len(shape), *shape
    return tuple(words)


def _words_of_key(fn: Function, frame: Val, threads: Val, digest: Val) -> Iterator[Val]:
    """Yields what `_key` gives, each word inside the loops that reach it."""
    yield threads
    yield from digest.words(frames.DIGEST_WORDS)
    for group in (frames.ARGUMENTS, frames.RESULTS):
        yield (frame + group + frames.COUNT).load()
        for buffer in frames.buffers(fn, frame, group):
            yield (buffer + frames.DTYPE).load(INT).convert("zext", WORD)
            yield (rank := (buffer + frames.RANK).load())
            with fn.loop(0, rank) as axis:
                yield ((buffer + frames.DIMENSIONS).load(POINTER) + 8 * axis).load()


def _digest(fn: Function, frame: Val) -> Val:
    """Where the call's digest is. If it has none, the function returns null."""
    attributes, place = frame + frames.ATTRIBUTES, frames.ATTRIBUTE_NAMES.index("digest")
    with fn.when((attributes + frames.COUNT).load().ne(len(frames.ATTRIBUTE_NAMES))):
        fn.finish(fn.null())
    kind = ((attributes + frames.KINDS).load(POINTER) + 4 * place).load(INT)
    with fn.when(kind.ne(frames.STRING)):
        fn.finish(fn.null())
    span = ((attributes + frames.VALUES).load(POINTER) + 8 * place).load(POINTER)
    with fn.when((span + frames.LENGTH).load().ne(8 * frames.DIGEST_WORDS)):
        fn.finish(fn.null())
    return span.load(POINTER)


def _define_find(module: Module) -> None:
    """The plan for a call, or null."""
    fn = module.function(FIND, POINTER, frame=POINTER, threads=WORD)
    frame, threads = fn.parameters
    digest, hashed, length = _digest(fn, frame), Cell(fn, 0), Cell(fn, 0)
    for word in _words_of_key(fn, frame, threads, digest):
        hashed.set(hashed.get() * _MULTIPLIER + word)
        length.set(length.get() + 1)
    link = Cell(fn, fn.constant(f"@{_TABLE}", POINTER) + 8 * (hashed.get() % _BUCKETS))
    with fn.repeat() as leave_if:
        link.set(entry := atomics.load(link.get()).convert("inttoptr", POINTER))
        leave_if(entry.is_null())
        with fn.when((entry + 8).load().eq(length.get())):
            cursor, is_same = Cell(fn, entry + 16), Cell(fn, fn.constant(1, BIT))
            for word in _words_of_key(fn, frame, threads, digest):
                is_same.set(is_same.get() & word.eq(cursor.get().load()))
                cursor.set(cursor.get() + 8)
            with fn.when(is_same.get()):
                fn.finish(cursor.get())
    fn.finish(fn.null())


def _define_publish(module: Module) -> None:
    """Put an entry first in its bucket. Whoever finds it there sees all of it."""
    fn = module.function(_PUBLISH, VOID, hashed=WORD, entry=POINTER)
    hashed, entry = fn.parameters
    bucket = fn.constant(f"@{_TABLE}", POINTER) + 8 * (hashed % _BUCKETS)
    entry.store(atomics.load(bucket))
    atomics.store(bucket, entry.convert("ptrtoint", WORD))
    fn.finish()


def define(module: Module) -> None:
    module.parts[_TABLE] = f"@{_TABLE} = global [{_BUCKETS} x i64] zeroinitializer, align 8"
    _define_find(module)
    _define_publish(module)


class Plans:
    """The table in a module that has had it defined."""

    def __init__(self, code: Code) -> None:
        signature = ctypes.PYFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p)
        self._publish = signature(code.address(_PUBLISH))
        self._entries: dict[tuple[int, ...], np.ndarray[Any, Any]] = immortal({})
        self.work: dict[int, Any] = immortal({})  # by the address of its plan

    def entered(self, request: frames.Request, threads: int, work: Work) -> int:
        """The address of the plan for such calls. It does this work, unless it was there."""
        key, hashed = _key(request, threads), 0
        for word in key:
            hashed = (hashed * _MULTIPLIER + word) % 2**64
        plan = [IN_PYTHON] if callable(work) else [len(work), *(x.for_native_call() for x in work)]
        made = np.array([0, len(key), *key, *plan], np.int64)
        with COMPILING:
            entry = self._entries.setdefault(key, made)
            address: int = entry.ctypes.data + 8 * (2 + len(key))
            if entry is made:
                self.work[address] = work
                self._publish(hashed, entry.ctypes.data)
        return address
