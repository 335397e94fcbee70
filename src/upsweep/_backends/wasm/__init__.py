"""The WebAssembly back end: the CPU's kernels as SIMD128, run by wasmtime on the calling thread."""

from importlib import metadata
from typing import Any

import numpy as np

from upsweep import _locks
from upsweep._backends import cache
from upsweep._backends.once import once
from upsweep._backends.protocol import Launch
from upsweep._backends.staging import Staged
from upsweep._codegen import llvm
from upsweep._codegen.llvm import atomics, compiler, loops, plans, webassembly
from upsweep._codegen.llvm.builder import Module
from upsweep._codegen.llvm.kernel import NAME, Spec, padded
from upsweep._codegen.llvm.machine import Machine
from upsweep._core.problem import Problem

_MACHINE = Machine(webassembly.TARGET.triple, alone=True)
_MOST_BYTES = webassembly.MOST_PAGES * webassembly.PAGE_BYTES


def _source(spec: Spec) -> str:
    webassembly.export(kernel := llvm.define(Module(), NAME, spec))
    return str(kernel.module)


@once
def _compiled(spec: Spec) -> Any:
    from upsweep._backends.wasm import runtime

    key = "wasm", compiler.VERSION, webassembly.TARGET, spec
    return runtime.Compiled(cache.fetch(key, lambda: webassembly.binary(_source(spec))))


def prepare(problem: Problem, threads: int) -> Launch:
    from upsweep._backends.wasm import runtime  # so that `source` needs no wasmtime

    staged = Staged(problem, word_bytes=1)  # a kernel sees only its own linear memory
    work = plans.arrange(staged.problem, 1, _MACHINE)
    source = runtime.STACK_BYTES
    result = source + padded(staged.source_bytes)
    tables = result + padded(staged.result_bytes)
    constants = loops.constants(work.spec) if work.spec.schedule == "loops" else b""
    header = tables + padded(len(constants))
    words = np.array([tables, source, result, *work.plan()], "<i8")
    shared = header + padded(words.nbytes)
    scratch = shared + 2 * atomics.LINE + llvm.shared_bytes(work.spec, work.sizes)
    size = scratch + llvm.scratch_bytes(work.spec, work.sizes)
    if size > _MOST_BYTES:
        raise ValueError(
            f"this call needs {size / 2**30:.1f} GiB, but WebAssembly's memory ends at 4 GiB; "
            "scan the input in chunks with Stream, or use backend='cpu'"
        )
    module = _compiled(work.spec)

    def launch(*arrays: np.ndarray) -> None:
        operands = dict(enumerate(arrays))
        with runtime.sandbox(size) as sandbox:
            memory = sandbox.memory()
            memory[tables : tables + len(constants)] = np.frombuffer(constants, np.uint8)
            memory[header : header + words.nbytes] = words.view(np.uint8)
            staged.pack(operands, memory[source:result])
            sandbox.call(
                module, NAME, header + 3 * words.itemsize, header + words.itemsize, shared, scratch
            )
            staged.unpack(memory[result:tables], operands)

    return launch


def source(problem: Problem, assembly: bool) -> str:
    text = _source(plans.arrange(Staged(problem, word_bytes=1).problem, 1, _MACHINE).spec)
    return compiler.assembly(text, webassembly.TARGET) if assembly else text


def describe() -> str:
    _locks.imported(f"{__package__}.runtime")  # now, so that no later fork catches it half done
    return f"wasm32 with SIMD128, on wasmtime {metadata.version('wasmtime')}"
