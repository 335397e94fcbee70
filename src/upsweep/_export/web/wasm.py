"""A function at one dtype as a WebAssembly module, which exports each variant."""

import base64
from collections.abc import Mapping
from typing import Any

from upsweep._codegen.llvm import webassembly
from upsweep._codegen.llvm.builder import INT, POINTER, WORD
from upsweep._core.job import Position
from upsweep._export.samples import SHAPE
from upsweep._export.standalone import Standalone
from upsweep._export.web.functions import Variant

_WINDOW = ("window", "lead", "outputs")


def compiled(variants: Mapping[str, Variant]) -> dict[str, Any]:
    library = Standalone(webassembly.TARGET, 32)
    entries = {key: "_".join(["run", *key.split()]) for key in variants}
    for key, (job, _) in variants.items():
        count = sum(not isinstance(source, Position) for source in job.sources) + len(job.results)
        pointers = {f"array{i}": POINTER for i in range(count)}
        sizes = dict.fromkeys(SHAPE + _WINDOW * job.windowed, INT)
        webassembly.export(fn := library.module.function(entries[key], INT, **pointers, **sizes))
        words = [size.convert("zext", WORD) for size in fn.parameters[count:]]
        fn.finish(library.run(job, fn.parameters[:count], words))
    binary = webassembly.binary(str(library))
    return {
        "entries": entries,
        "memoryFlags": webassembly.memory_flags(binary),
        "base64": base64.b64encode(binary).decode(),
    }
