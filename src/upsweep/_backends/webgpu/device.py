"""A wgpu device, which compiles kernels and runs plans."""

import functools
import os
import threading
from typing import Any

import numpy as np
import wgpu

from upsweep._backends.gpu import tuning
from upsweep._backends.gpu.compute import Compute
from upsweep._backends.gpu.plan import Pass, Plan
from upsweep._backends.protocol import BackendUnavailable
from upsweep._codegen.gpu.kernel import render
from upsweep._codegen.gpu.spec import Spec
from upsweep._codegen.gpu.wgsl import BUFFERS, WGSL
from upsweep._core.counts import ceil_div
from upsweep._core.program import CACHE_SIZE

# wgpu would grant whatever the adapter has. These are what WebGPU guarantees.
_LIMITS = {
    "max-storage-buffer-binding-size": 2**27,
    "max-compute-workgroup-storage-size": tuning.WEBGPU.shared_bytes,
    "max-compute-invocations-per-workgroup": tuning.WEBGPU.threads,
    "max-compute-workgroups-per-dimension": 65_535,
    "max-storage-buffers-per-shader-stage": 8,
}
_LANES = 8  # few drivers have smaller subgroups, and there a kernel uses shared memory
_HARDWARE = tuning.WEBGPU._replace(most_rounds=2**21)  # few enough for a display's watchdog
_USAGE = wgpu.BufferUsage

_Dispatch = tuple[Any, Any, int]  # a pipeline, its bindings, and how many workgroups


def _adapter() -> Any:
    try:
        return wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    except RuntimeError:
        raise BackendUnavailable(
            "no Vulkan, Metal or Direct3D 12 driver was found; install your GPU's, or on Debian "
            "with no GPU, apt install mesa-vulkan-drivers libvulkan1"
        ) from None


class Device(Compute):
    buffer_bytes, word_bytes = _LIMITS["max-storage-buffer-binding-size"], 4

    def __init__(self) -> None:
        adapter = _adapter()
        features = adapter.features & {"subgroup"}
        self.name = "{device} on {backend_type}, {description}".format_map(adapter.info).strip(", ")
        self._device = adapter.request_device_sync(
            required_features=features, required_limits=_LIMITS
        )
        kinds = [
            "uniform",
            *("read-only-storage" if mode == "read" else "storage" for mode in BUFFERS.values()),
        ]
        self._bindings = self._device.create_bind_group_layout(
            entries=[
                {"binding": i, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for i, kind in enumerate(kinds)
            ]
        )
        self._layout = self._device.create_pipeline_layout(bind_group_layouts=[self._bindings])
        self._pipeline = functools.lru_cache(CACHE_SIZE)(self._compiled)
        self._lock, self._process = threading.Lock(), os.getpid()
        suited = tuning.SOFTWARE if adapter.info["adapter_type"] == "CPU" else _HARDWARE
        super().__init__(suited._replace(lanes=_LANES if features else 0))

    def _compiled(self, spec: Spec) -> Any:
        module = self._device.create_shader_module(code=render([spec], WGSL))
        return self._device.create_compute_pipeline(layout=self._layout, compute={"module": module})

    def _dispatch(self, pass_: Pass, buffers: list[Any]) -> _Dispatch:
        # Addresses that are masked may lie past 32 bits; those that are used come out right.
        numbers = np.array([*pass_.parameters, 0, 0, 0])
        parameters = self._device.create_buffer_with_data(
            data=numbers.astype(np.int32), usage=_USAGE.UNIFORM
        )
        whole = ({"buffer": x, "offset": 0, "size": x.size} for x in (parameters, *buffers))
        entries = [{"binding": i, "resource": x} for i, x in enumerate(whole)]
        bindings = self._device.create_bind_group(layout=self._bindings, entries=entries)
        return self._pipeline(pass_.spec), bindings, pass_.workgroups

    def _result_of(self, dispatches: list[_Dispatch], result: Any) -> np.ndarray:
        commands = self._device.create_command_encoder()
        for pipeline, bindings, workgroups in dispatches:
            # In a shared pass, wgpu 0.27 checks each binding against the pipeline before.
            encoder = commands.begin_compute_pass()
            encoder.set_pipeline(pipeline)
            encoder.set_bind_group(0, bindings)
            rows = ceil_div(workgroups, _LIMITS["max-compute-workgroups-per-dimension"])
            encoder.dispatch_workgroups(ceil_div(workgroups, rows), rows)
            encoder.end()
        self._device.queue.submit([commands.finish()])
        return np.frombuffer(self._device.queue.read_buffer(result), np.uint8)

    def run(self, plan: Plan, source: np.ndarray, result_bytes: int) -> np.ndarray:
        if os.getpid() != self._process:
            raise BackendUnavailable("a WebGPU device does not survive a fork; use spawn")
        sizes, buffers = (source.size, result_bytes, plan.scratch_bytes), []
        usage = _USAGE.STORAGE | _USAGE.COPY_SRC | _USAGE.COPY_DST
        with self._lock:
            try:
                for size in sizes:
                    buffers.append(self._device.create_buffer(size=max(size, 4), usage=usage))
                if source.size:
                    self._device.queue.write_buffer(buffers[0], 0, source)
                dispatches = [self._dispatch(pass_, buffers) for pass_ in plan.passes]
                return self._result_of(dispatches, buffers[1])
            except wgpu.GPUError as error:
                if "memory" not in str(error).lower():
                    raise
                raise MemoryError(
                    f"{self.name} has too little memory for {sum(sizes)} bytes; scan less at once"
                ) from error
            finally:
                for buffer in buffers:
                    buffer.destroy()


default = functools.cache(Device)
