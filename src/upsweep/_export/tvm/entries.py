"""Scans under TVM's calling convention, as LLVM IR. Each takes an input and an output tensor."""

from collections.abc import Iterable
from typing import NamedTuple

from upsweep._codegen.llvm.builder import INT, POINTER, VOID, WORD, Cell, Val
from upsweep._codegen.llvm.compiler import Target
from upsweep._core import builtin
from upsweep._core.expr import DType
from upsweep._export import samples
from upsweep._export.standalone import ExitCode, Standalone, succeed

OPERATORS = {"cumsum": builtin.add, "cumprod": builtin.mul}

# From tvm/ffi/c_api.h and dlpack.h, where pointers have 64 bits.
_ANY_BYTES, _ANY_VALUE, _OBJECT_HEADER, _TENSOR_OBJECT = 16, 8, 24, 70
_DEVICE, _RANK, _SHAPE, _STRIDES, _BYTE_OFFSET = 8, 16, 24, 32, 40
_ON_CPU, _RAISED = 1, -1


class Scan(NamedTuple):
    """What one function depends on. It reads the shape when it runs."""

    operator: str
    stored: DType
    dtype: DType
    axis: int | None
    exclusive: bool

    @property
    def name(self) -> str:
        axis = "flat" if self.axis is None else f"axis{self.axis}".replace("-", "_minus")
        words = self.operator, self.stored.name, self.dtype.name, axis
        return "_".join(["upsweep", *words, *["exclusive"] * self.exclusive])


def _raise_if(condition: Val, kind: str, message: str) -> None:
    fn = condition.fn
    with fn.when(condition):
        fn.call(VOID, "TVMFFIErrorSetRaisedFromCStr", fn.text(kind), fn.text(message))
        fn.finish(fn.constant(_RAISED, INT))


def _tensor(argument: Val) -> Val:
    """The DLTensor that an argument holds, by itself or after an object's header."""
    is_object = argument.load(INT).eq(_TENSOR_OBJECT)
    tensor = (argument + _ANY_VALUE).load(POINTER) + is_object.choose(_OBJECT_HEADER, 0)
    _raise_if(
        (tensor + _DEVICE).load(INT).ne(_ON_CPU),
        "ValueError",
        "this scan was compiled for the CPU; run ReplaceScans within the target that you build for",
    )
    return tensor


def _shape(tensor: Val, axis: int | None) -> list[Val]:
    """A tensor's shape as (outer, length, inner)."""
    fn, rank = tensor.fn, (tensor + _RANK).load(INT).convert("sext", WORD)
    sizes, strides = ((tensor + field).load(POINTER) for field in (_SHAPE, _STRIDES))
    outer, length, inner, items, gaps = (Cell(fn, start) for start in (1, 1, 1, 1, 0))
    with fn.loop(0, rank) as from_last:
        index = rank - 1 - from_last
        size = (sizes + 8 * index).load()
        with fn.when(strides.ne(fn.null()) & (size > 1)):
            gaps.set(gaps.get() | ((strides + 8 * index).load() - items.get()))
        items.set(items.get() * size)
        scanned = index if axis is None else fn.word(axis) + (rank if axis < 0 else 0)
        for cell, holds in (
            (outer, index < scanned),
            (length, index.eq(scanned)),
            (inner, index > scanned),
        ):
            cell.set(cell.get() * holds.choose(size, 1))
    _raise_if(
        gaps.get().ne(0) & items.get().ne(0), "ValueError", "a scan needs a contiguous tensor"
    )
    return [outer.get(), length.get(), inner.get()]


def _define(library: Standalone, scan: Scan) -> None:
    parameters = {"handle": POINTER, "arguments": POINTER, "count": INT, "result": POINTER}
    fn = library.module.function(f"__tvm_ffi_{scan.name}", INT, **parameters)
    tensors = [_tensor(fn.parameters[1] + i * _ANY_BYTES) for i in range(2)]
    arrays = [tensor.load(POINTER) + (tensor + _BYTE_OFFSET).load() for tensor in tensors]
    job = samples.cumulative(
        OPERATORS[scan.operator], scan.stored, scan.dtype, exclusive=scan.exclusive
    )
    status = library.run(job, arrays, _shape(tensors[0], scan.axis))
    _raise_if(status.ne(ExitCode.OK.value), "MemoryError", "no memory is left for a scan")
    succeed(fn)


def module(scans: Iterable[Scan], target: Target) -> str:
    library = Standalone(target)
    for scan in scans:
        _define(library, scan)
    return str(library)
