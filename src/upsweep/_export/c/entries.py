"""The public functions of the object file, as LLVM IR."""

import itertools
from collections.abc import Sequence

from upsweep._codegen.llvm import compiler
from upsweep._codegen.llvm.builder import INT, POINTER, WORD, Cell, Val
from upsweep._core.job import Job
from upsweep._export import samples
from upsweep._export.c.functions import CFunction
from upsweep._export.standalone import ExitCode, Standalone, fail_if, succeed
from upsweep._gradients import unfused
from upsweep._gradients.adjoint import adjoint


def _backward(library: Standalone, job: Job, arrays: Sequence[Val], shape: list[Val]) -> Val:
    """Run the job's adjoint, and return its `ExitCode`.

    `arrays` are the job's operands, the gradients of its results, and those of its operands.
    """
    count = len(job.slots)
    fused, read = adjoint(job, (True,) * count, (True,) * len(job.results), ((),) * count)
    given = [arrays[i] for i in read]
    apart = unfused.apart(fused, True) if fused.program.primal else (None, fused, range(len(read)))
    states, recurrence, taken = apart

    def pull_back(kept: list[Val]) -> Val:
        available = [*given, *kept]
        operands = [*(available[i] for i in taken), *arrays[-count:]]
        return library.run(recurrence, operands, shape)

    if states is None:
        return pull_back([])
    items = shape[0] * shape[1] * shape[2]
    *starts, size = itertools.accumulate((s.dtype.itemsize for s in states.results), initial=0)
    with library.allocated(items * size) as memory:
        kept = [memory + items * start for start in starts]
        status = Cell(items.fn, library.run(states, [*given, *kept], shape))
        with items.fn.when(status.get().eq(ExitCode.OK.value)):
            status.set(pull_back(kept))
    return status.get()


def _define(library: Standalone, function: CFunction) -> None:
    pointers = {parameter.name: POINTER for parameter in function.reads + function.writes}
    sizes = dict.fromkeys(samples.SHAPE, library.size_type)
    fn = library.module.function(f"upsweep_{function.name}", INT, **pointers, **sizes, flags=INT)
    fn.attributes.append('"no-jump-tables"="true"')  # they would tie all the functions together
    *arrays, outer, length, inner, flags = fn.parameters
    shape = [n if n.type == WORD else n.convert("zext", WORD) for n in (outer, length, inner)]
    for value, job in function.jobs.items():
        with fn.when(flags.eq(value.value)):
            with fn.when(outer.eq(0) | length.eq(0) | inner.eq(0)):
                succeed(fn)
            for array in arrays:
                fail_if(array.is_null(), ExitCode.INVALID)
            run = _backward if function.backward else Standalone.run
            fn.finish(run(library, job, arrays, shape))
    fn.finish(fn.constant(ExitCode.INVALID.value, INT))


def module(functions: Sequence[CFunction], target: compiler.Target) -> str:
    library = Standalone(target, compiler.pointer_bits(target))
    for function in functions:
        _define(library, function)
    return str(library)
