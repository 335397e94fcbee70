"""The race on an NVIDIA GPU. The data is there already, and each call is timed to its end."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import upsweep as us
from upsweep._bench.peers import jax_recurrence
from upsweep._bench.results import Result
from upsweep._bench.timing import Contenders, best_seconds
from upsweep._core.expr import Shape


class Row(NamedTuple):
    """It meets its floor when it is that many times as fast as the fastest of its `peers`."""

    function: str
    shape: Shape
    axis: int
    peers: tuple[str, ...]
    floor: float

    @property
    def name(self) -> str:
        return f"{self.function}, {self.shape}, axis {self.axis}"


ROWS = (
    Row("cumsum", (2**28,), 0, ("PyTorch",), 1 / 1.5),
    Row("cumsum", (2**20, 2), 0, ("PyTorch",), 50),
    *(
        Row("cumsum", shape, axis, ("PyTorch", "CuPy"), 1)
        for shape in ((64, 50257), (4096, 4096))
        for axis in (0, 1)
    ),
    Row("linear_recurrence", (16, 2048, 512), 1, ("JAX",), 2),
)


def _cupy(row: Row, x: Any) -> Callable[[], Any]:
    import cupy

    return functools.partial(cupy.cumsum, cupy.from_dlpack(x), row.axis)


def _jax(row: Row, *tensors: Any) -> Callable[[], Any]:
    import jax

    scan = jax.jit(functools.partial(jax_recurrence, axis=row.axis))
    arrays = [jax.numpy.from_dlpack(x) for x in tensors]
    return lambda: scan(*arrays).block_until_ready()


_PEERS: dict[str, tuple[str, Callable[..., Callable[[], Any]]]] = {
    "PyTorch": ("torch", lambda row, x: functools.partial(x.cumsum, row.axis)),
    "CuPy": ("cupy", _cupy),
    "JAX": ("jax", _jax),
}


def _can_race(package: str, device: str) -> bool:
    if importlib.util.find_spec(package) is None:
        return False
    on_cpu = package == "jax" and importlib.import_module("jax").default_backend() == "cpu"
    return device == "cpu" or not on_cpu


def race(row: Row, rounds: int, device: str = "cuda") -> Result:
    """It times upsweep, a copy of as many bytes, and each peer that is installed."""
    import torch

    function = getattr(us, row.function)
    generator = torch.Generator(device).manual_seed(0)
    count = 2 if function is us.linear_recurrence else 1
    tensors = [torch.rand(row.shape, device=device, generator=generator) for _ in range(count)]
    contenders: Contenders = {"upsweep": lambda: function(*tensors, row.axis)}
    for name in row.peers:
        package, contender = _PEERS[name]
        if _can_race(package, device):
            contenders[name] = contender(row, *tensors)
    expected = function(*(x.cpu().numpy() for x in tensors), row.axis)
    for name, call in contenders.items():
        found = torch.from_dlpack(call()).cpu().numpy()
        if not np.allclose(found, expected, rtol=1e-5 if name == "upsweep" else 1e-2, atol=1e-6):
            raise AssertionError(f"{name} is wrong on {row.name}")
    if not torch.equal(contenders["upsweep"](), contenders["upsweep"]()):
        raise AssertionError(f"upsweep is not repeatable on {row.name}")
    contenders["copy"] = tensors[0].clone if count == 1 else functools.partial(torch.add, *tensors)
    wait = torch.get_device_module(device).synchronize

    def finished(call: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: (call(), wait())

    seconds = best_seconds({name: finished(call) for name, call in contenders.items()}, rounds)
    return Result.of(row.name, seconds, row.floor)
