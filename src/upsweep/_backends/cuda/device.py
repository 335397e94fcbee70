"""A GPU, through the CUDA driver and in the primary context, which frameworks use too."""

import ctypes
import functools
import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver

from upsweep import _locks
from upsweep._backends.cuda import compiler
from upsweep._backends.gpu import tuning
from upsweep._backends.gpu.compute import Compute
from upsweep._backends.gpu.plan import SCRATCH, Plan
from upsweep._backends.once import once
from upsweep._backends.protocol import BackendUnavailable
from upsweep._backends.staging import RESULT, SOURCE
from upsweep._codegen.gpu.cuda import CUDA
from upsweep._codegen.gpu.kernel import kernel_name, render
from upsweep._codegen.gpu.spec import Spec
from upsweep._core.problem import POSITIONS

_WORKGROUPS_PER_MULTIPROCESSOR = 4
_OLDEST_DRIVER = 12_000  # as the driver counts CUDA 12.0
# What frameworks mean by stream 0. To cuda-bindings, 0 can mean the thread's own stream.
_LEGACY_STREAM = 1


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *values = returned
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory; free some, or scan less at once")
    if status:
        raise RuntimeError(f"the CUDA driver reports {status.name}")
    return values[0] if values else None


def _start_driver() -> int:
    """Start the driver, and return its version."""
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        raise BackendUnavailable(
            "no NVIDIA driver (libcuda) was found; install one for CUDA 12 or later"
        ) from None
    if status:
        raise BackendUnavailable(
            f"the NVIDIA driver has no GPU to offer ({status.name}); see nvidia-smi, and "
            "CUDA_VISIBLE_DEVICES"
        )
    if (version := _checked(driver.cuDriverGetVersion())) < _OLDEST_DRIVER:
        raise BackendUnavailable("the NVIDIA driver is too old; install one for CUDA 12 or later")
    # A driver loads the code of any NVRTC up to its own major version.
    if (own := version // 1000) < (needed := compiler.version()[0]):
        raise BackendUnavailable(
            f"the NVIDIA driver is for CUDA {own}, and NVRTC for CUDA {needed}; "
            f"pip install 'cuda-bindings[all]=={own}.*', or update the driver"
        )
    return int(version)


class Device(Compute):
    buffer_bytes, word_bytes = 2**62, 1

    def __init__(self, ordinal: int) -> None:
        version = _start_driver()
        handle = _checked(driver.cuDeviceGet(ordinal))

        def attribute(name: str) -> int:
            key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(driver.cuDeviceGetAttribute(key, handle)))

        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self._architecture = 10 * major + minor
        compiler.require(self._architecture)
        name = _checked(driver.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode()
        self.description = (
            f"{name}, sm_{self._architecture}, with a driver for CUDA {version // 1000}."
            f"{version % 1000 // 10} and NVRTC {'.'.join(map(str, compiler.version()))}"
        )
        workgroups = _WORKGROUPS_PER_MULTIPROCESSOR * attribute("MULTIPROCESSOR_COUNT")
        super().__init__(tuning.CUDA._replace(workgroups=workgroups))
        self._handle = handle
        # A kernel is never unloaded, as a stream or a graph may hold it.
        self.kernel = once(self._load, None)

    @_locks.CachedProperty
    def _context(self) -> Any:
        return _checked(driver.cuDevicePrimaryCtxRetain(self._handle))

    @contextmanager
    def current(self) -> Iterator[None]:
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def _load(self, spec: Spec) -> Any:
        image = compiler.cubin(render([spec], CUDA), self._architecture)
        with self.current():
            module = _checked(driver.cuModuleLoadData(image))
            return _checked(driver.cuModuleGetFunction(module, kernel_name(0).encode()))

    def run(self, plan: Plan, source: np.ndarray, result_bytes: int) -> np.ndarray:
        launches, result = Launches(self, plan), np.empty(result_bytes, np.uint8)
        sizes = {SOURCE: source.size, RESULT: result_bytes, SCRATCH: plan.scratch_bytes}
        with self.current(), ExitStack() as allocations:
            addresses = {}
            for operand, size in sizes.items():
                addresses[operand] = int(_checked(driver.cuMemAlloc(max(size, 1))))
                allocations.callback(driver.cuMemFree, addresses[operand])
            _checked(driver.cuMemcpyHtoD(addresses[SOURCE], source.ctypes.data, source.size))
            launches(addresses, stream=0)
            _checked(driver.cuMemcpyDtoH(result.ctypes.data, addresses[RESULT], result_bytes))
        return result


class Launches:
    """A plan's passes, compiled. Calling it queues them on a stream, and does not wait."""

    def __init__(self, device: Device, plan: Plan) -> None:
        self._device, self.scratch_bytes = device, plan.scratch_bytes
        self._passes = [
            (device.kernel(pass_.spec), pass_, struct.Struct(f"{len(pass_.spec.parameters)}q"))
            for pass_ in plan.passes
        ]

    def __call__(self, addresses: Mapping[int, int], stream: int) -> None:
        """Queue the passes. `addresses` are those of the operands, and of `SCRATCH`."""
        addresses, stream = {**addresses, POSITIONS: 0}, stream or _LEGACY_STREAM
        with self._device.current():
            for kernel, pass_, layout in self._passes:
                fields = [addresses[field.operand] + field.offset for field in pass_.fields]
                packed = layout.pack(*pass_.numbers, *fields)
                arguments = ctypes.c_char_p(packed)  # an array of one pointer
                sizes = (pass_.workgroups, 1, 1, pass_.spec.workgroup.threads, 1, 1)
                _checked(
                    driver.cuLaunchKernel(kernel, *sizes, 0, stream, ctypes.addressof(arguments), 0)
                )


numbered = functools.cache(Device)
