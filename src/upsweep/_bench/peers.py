"""Each library's best way to do each task. A peer gives None for one that it cannot do."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

import upsweep as us
from upsweep._bench.timing import Contender
from upsweep._bench.workloads import Arrays, Workload
from upsweep._core.dtypes import Array

Peer = Callable[[Workload, Arrays, Array, int], Contender | None]


def ours(workload: Workload, arrays: Arrays, out: Array) -> Contender:
    x, other, axis, window = arrays[0], arrays[-1], workload.axis, workload.window
    tasks: dict[str, Contender] = {
        "cumsum": lambda: us.cumsum(x, axis, out=out),
        "suffix sums": lambda: us.cumsum(x, axis, exclusive=True, reverse=True, out=out),
        "segment sums": lambda: us.cumsum(x, axis, reset=other, out=out),
        "cumprod": lambda: us.cumprod(x, axis, out=out),
        "cummax": lambda: us.cummax(x, axis, out=out),
        "cumargmax": lambda: us.cumargmax(x, axis),
        "cummean": lambda: us.cummean(x, axis),
        "ffill": lambda: us.ffill(x, axis),
        "ewma": lambda: us.ewma(x, axis, span=window),
        "xor": lambda: us.scan(lambda a, b: a ^ b, x, axis, out=out),
        "logcumsumexp": lambda: us.logcumsumexp(x, axis, out=out),
        "recurrence": lambda: us.linear_recurrence(x, other, axis, out=out),
        "rolling_mean": lambda: us.rolling_mean(x, window, axis, out=out),
        "rolling_max": lambda: us.rolling_max(x, window, axis, out=out),
        "rolling_std": lambda: us.rolling_std(x, window, axis, out=out),
    }
    return tasks[workload.task]


def _numpy(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    x, axis = arrays[0], workload.axis

    def suffix_sums() -> Array:
        out[-1] = 0
        np.cumsum(x[:0:-1], out=out[-2::-1])
        return out

    tasks: dict[str, Contender] = {
        "cumsum": lambda: np.cumsum(x, axis, out=out),
        "suffix sums": suffix_sums,
        "cumprod": lambda: np.cumprod(x, axis, out=out),
        "cummax": lambda: np.maximum.accumulate(x, axis, out=out),
        "cummean": lambda: np.cumsum(x) / np.arange(1, x.size + 1, dtype=x.dtype),
        "xor": lambda: np.bitwise_xor.accumulate(x, axis, out=out),
        "logcumsumexp": lambda: np.logaddexp.accumulate(x, axis, out=out),
    }
    return tasks.get(workload.task)


def _pytorch(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    import torch

    if workload.step < 0:
        return None
    torch.set_num_threads(threads)
    x, y, axis = torch.from_numpy(arrays[0]), torch.from_numpy(out), workload.axis
    positions = torch.empty(x.shape if workload.task == "cummax" else 0, dtype=torch.int64)

    def suffix_sums() -> Any:
        y[0] = 0
        torch.cumsum(x[1:].flip(0), 0, out=y[1:])
        return y.flip(0)

    return {
        "cumsum": lambda: torch.cumsum(x, axis, out=y),
        "suffix sums": suffix_sums,
        "cumprod": lambda: torch.cumprod(x, axis, out=y),
        "cummax": lambda: torch.cummax(x, axis, out=(y, positions))[0],
        "cumargmax": lambda: torch.cummax(x, axis)[1],
        "logcumsumexp": lambda: torch.logcumsumexp(x, axis, out=y),
    }.get(workload.task)


def jax_recurrence(a: Any, b: Any, axis: int) -> Any:
    from jax import lax

    def compose(p: Any, q: Any) -> Any:
        return p[0] * q[0], q[0] * p[1] + q[1]

    return lax.associative_scan(compose, (a, b), axis=axis)[1]


def _jax(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    import jax
    from jax import lax

    jax.config.update("jax_platforms", "cpu")
    axis = workload.axis

    tasks: dict[str, Callable[..., Any]] = {
        "cumsum": lambda x: lax.cumsum(x, axis),
        "suffix sums": lambda x: lax.cumsum(jax.numpy.pad(x[1:], (0, 1)), reverse=True),
        "cumprod": lambda x: lax.cumprod(x, axis),
        "cummax": lambda x: lax.cummax(x, axis),
        "xor": lambda x: lax.associative_scan(lax.bitwise_xor, x),
        "logcumsumexp": lambda x: lax.cumlogsumexp(x, axis),
        "recurrence": lambda a, b: jax_recurrence(a, b, axis),
    }
    if workload.task not in tasks:
        return None
    with jax.enable_x64():
        operands = jax.device_put(arrays)
        compiled = jax.jit(tasks[workload.task]).lower(*operands).compile()
    return lambda: compiled(*operands).block_until_ready()


def _onnx_runtime(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    import onnxruntime
    from onnx import defs, helper, numpy_helper

    nodes = {"cumsum": ("CumSum", 14), "suffix sums": ("CumSum", 14), "cumprod": ("CumProd", 26)}
    takes = workload.step == 1 and arrays[0].dtype.name in ("float32", "float64", "int32", "int64")
    if workload.task not in nodes or not takes or arrays[0].dtype != out.dtype:
        return None
    (name, opset), flag = nodes[workload.task], int(workload.task == "suffix sums")
    if opset > defs.onnx_opset_version():
        return None
    element = helper.np_dtype_to_tensor_dtype(out.dtype)
    graph = helper.make_graph(
        [helper.make_node(name, ["x", "axis"], ["y"], exclusive=flag, reverse=flag)],
        "scan",
        *([helper.make_tensor_value_info(key, element, out.shape)] for key in "xy"),
        [numpy_helper.from_array(np.array(workload.axis), "axis")],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    binding.bind_cpu_input("x", arrays[0])
    binding.bind_output("y", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
    return lambda: session.run_with_iobinding(binding) or out


def _bottleneck(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    import bottleneck

    x, axis, window = arrays[0], workload.axis, workload.window
    return {
        "ffill": lambda: bottleneck.push(x, axis=axis),
        "rolling_mean": lambda: bottleneck.move_mean(x, window, axis=axis),
        "rolling_max": lambda: bottleneck.move_max(x, window, axis=axis),
        "rolling_std": lambda: bottleneck.move_std(x, window, axis=axis, ddof=1),
    }.get(workload.task)


def _numbagg(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    if workload.task != "ewma":
        return None
    import numbagg

    alpha = 2 / (workload.window + 1)
    return lambda: numbagg.move_exp_nanmean(arrays[0], alpha=alpha, axis=workload.axis)


def _polars(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    import polars

    if len(workload.shape) > 1 or workload.step != 1 or out.dtype.kind not in "if":
        return None
    x, window = polars.Series(arrays[0], nan_to_null=workload.task == "ffill"), workload.window
    tasks: dict[str, Contender] = {
        "cumsum": x.cum_sum,
        "cumprod": x.cum_prod,
        "cummax": x.cum_max,
        "ffill": x.forward_fill,
        "ewma": lambda: x.ewm_mean(span=window),
        "rolling_mean": lambda: x.rolling_mean(window),
        "rolling_max": lambda: x.rolling_max(window),
        "rolling_std": lambda: x.rolling_std(window),
    }
    return tasks.get(workload.task)


def _numba(workload: Workload, arrays: Arrays, out: Array, threads: int) -> Contender | None:
    from upsweep._bench import numba_loops

    return numba_loops.contender(workload, arrays, out, threads)


_PEERS: dict[str, tuple[Peer, tuple[str, ...]]] = {
    "NumPy": (_numpy, ("numpy",)),
    "PyTorch": (_pytorch, ("torch",)),
    "JAX": (_jax, ("jax",)),
    "ONNX Runtime": (_onnx_runtime, ("onnxruntime", "onnx")),
    "Bottleneck": (_bottleneck, ("bottleneck",)),
    "numbagg": (_numbagg, ("numbagg",)),
    "Polars": (_polars, ("polars",)),
    "Numba": (_numba, ("numba",)),
}


def module_of(peer: str) -> str:
    return _PEERS[peer][1][0] if peer in _PEERS else peer


def missing_packages() -> list[str]:
    packages = (package for _, needed in _PEERS.values() for package in needed)
    return [package for package in packages if importlib.util.find_spec(package) is None]


def installed() -> dict[str, Peer]:
    missing = set(missing_packages())
    return {name: peer for name, (peer, needed) in _PEERS.items() if missing.isdisjoint(needed)}
