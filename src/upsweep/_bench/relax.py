"""A Relax model with `ReplaceScans`, against the same model without it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from upsweep._bench.frameworks import Duel
from upsweep._bench.timing import Contenders
from upsweep._core.expr import Shape


def _cumsum(shape: Shape, native: bool) -> Contenders:
    import llvmlite.binding as llvm
    import tvm
    from tvm import relax

    from upsweep.tvm import ReplaceScans

    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType(shape, "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(relax.op.cumsum(x, 0))
    given = tvm.runtime.tensor(np.random.default_rng(0).random(shape, np.float32))
    target = tvm.target.Target(
        {"kind": "llvm"} | ({"mcpu": llvm.get_host_cpu_name()} if native else {})
    )

    def contender(module: Any) -> Callable[[], Any]:
        main = relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())["main"]
        return lambda: [np.from_dlpack(main(given))]

    with target:
        replaced = ReplaceScans()(builder.get())
    return {"upsweep": contender(replaced), "TVM": contender(builder.get())}


DUELS = tuple(
    Duel(
        f"TVM, cumsum, {name}, for {'this' if native else 'any'} CPU",
        "tvm",
        functools.partial(_cumsum, native=native),
        shape,
        1.5,
    )
    for name, shape in (("2^20", (2**20,)), ("(2^19, 2), axis 0", (2**19, 2)))
    for native in (False, True)
)
