"""The CUDA text under its real compilers, and arrays that are on the GPU already.

With no `--gpu`, tensors and JAX arrays on the host are passed off as being on the simulator.
"""

import ctypes
import importlib
import subprocess
import sys
from threading import get_ident
from types import SimpleNamespace

import cuda_simulator
import indexed_table
import jax
import numpy as np
import programs
import pytest
import torch
from frameworks_table import TABLE, inputs, leaves
from support import INTERVALS, close, equal, forget_plans, intervals, python, same
from typer.testing import CliRunner

import upsweep as us
import upsweep._containers.jax.lowering as jax_adapter
from upsweep._backends.cuda import device, resident
from upsweep._backends.once import once
from upsweep._bench import cuda as race
from upsweep._calls import dispatch
from upsweep._cli.main import app
from upsweep._cli.show import CALLS
from upsweep._containers.torch import memory
from upsweep._containers.torch.tensors import Gpu

pytestmark = pytest.mark.needs("cuda")
ON, STREAM = {"backend": "cuda"}, 77
ROW = np.ones(9000, "f4")


def everything_an_operator_can_do(p, q):
    names = "exp2 expm1 log2 log10 cbrt sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh"
    names += " arccosh arctanh exp log log1p sqrt floor ceil trunc rint"
    total = sum(getattr(np, name)(q) for name in names.split()) + np.arctan2(p, q) ** np.hypot(p, q)
    whole = np.gcd(p.astype("i8"), q.astype("i1")) // q.astype("u2")
    return np.copysign(total % p, whole.astype("f2"))


KERNELS = {
    **{name: lambda call=call: dispatch.run(call(ROW, **ON)) for name, call in CALLS.items()},
    "narrow": lambda: us.cumsum(ROW.reshape(-1, 2).astype("f2"), 0, exclusive=True, **ON),
    "columns": lambda: us.cumprod(ROW.reshape(-1, 9).astype(">c16"), 0, initial=2, **ON),
    "short rows": lambda: us.cumsum(ROW.reshape(-1, 9) > 0, 1, reset=ROW[:9] > 0, **ON),
    "matrices": lambda: us.scan(np.matmul, np.ones((9, 3, 3), "i2"), 0, item_ndim=2, **ON),
    "float32": lambda: us.reductions(everything_an_operator_can_do, ROW[:2], **ON),
    "float64": lambda: us.reductions(everything_an_operator_can_do, np.ones(2), **ON),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_for_turing_and_hopper(monkeypatch, name):
    specs = []

    def collect(self, plan, source, size):
        specs.extend(plan.specs)
        return np.zeros(size, "u1")

    monkeypatch.setattr(device.Device, "run", collect)
    KERNELS[name]()
    for architecture in (75, 90):
        assert b"pass0" in cuda_simulator.NVRTC(device.render(specs, device.CUDA), architecture)


@pytest.mark.simulated
@pytest.mark.needs("nvcc", "g++")
def test_nvcc_accepts_what_show_prints(tmp_path):
    source = tmp_path / "cumsum.cu"
    source.write_text(CliRunner().invoke(app, ["show", "cumsum", "--backend", "cuda"]).stdout)
    assert source.read_text().count("__global__") == 3
    subprocess.run(
        [programs.find("nvcc"), "-arch=sm_90", "-cubin", source], cwd=tmp_path, check=True
    )


def test_a_missing_device_or_package_is_named():
    reason = "import upsweep as us; print(us.backends()['cuda'].reason)"
    assert "NVIDIA driver" in python(reason, CUDA_VISIBLE_DEVICES="")
    assert (
        python(f"import sys; sys.modules['cuda'] = None; {reason}") == "pip install 'upsweep[cuda]'"
    )


@pytest.mark.simulated
def test_a_driver_that_is_too_old_is_refused(simulator, monkeypatch):
    version = ctypes.c_int.in_dll(simulator, "driver_version")
    monkeypatch.setattr(version, "value", 11_080)
    with pytest.raises(us.BackendUnavailable, match="install one for CUDA 12 or later"):
        device.Device(0)
    version.value = 12_040
    monkeypatch.setattr(device.compiler, "version", lambda: (13, 0))
    with pytest.raises(us.BackendUnavailable, match=r"pip install 'cuda-bindings\[all\]==12\.\*'"):
        device.Device(0)
    monkeypatch.setattr(device.compiler, "version", lambda: (12, 9))
    assert device.Device(0).description.endswith("a driver for CUDA 12.4 and NVRTC 12.9")


def counter(simulator, name):
    return ctypes.c_size_t.in_dll(simulator, name)


@pytest.mark.simulated
def test_the_call_after_one_that_ran_out_of_memory_works(simulator, monkeypatch):
    x = np.ones(1000, "i1")
    with monkeypatch.context() as patch:
        patch.setattr(counter(simulator, "largest_allocation"), "value", 2000)
        with pytest.raises(MemoryError, match="out of memory"):
            us.cumsum(x, **ON)
    assert counter(simulator, "live_allocations").value == 0
    assert us.cumsum(x, **ON)[-1] == 1000


@pytest.mark.simulated
def test_the_simulator_sees_a_missing_barrier(monkeypatch, request):
    request.addfinalizer(forget_plans)
    compile_whole = device.compiler.cubin
    monkeypatch.setattr(gpu := device.numbered(0), "kernel", once(gpu._load))
    monkeypatch.setattr(
        device.compiler,
        "cubin",
        lambda text, arch: compile_whole(text.replace("__syncthreads();", "", 1), arch),
    )
    starts, ends = intervals((2000,), 0, np.int16)
    assert not np.array_equal(us.scan(INTERVALS, (starts, ends), **ON)[1], ends)


@pytest.fixture
def to_gpu(simulator, monkeypatch, request):
    """Once it is called, on the simulator every tensor counts as being there."""
    if simulator is not None:
        request.getfixturevalue("backward_elsewhere")

    def moved(x):
        if simulator is None:
            return x.cuda()
        monkeypatch.setattr(memory, "is_on_gpu", lambda x: True)
        monkeypatch.setattr(Gpu, "queue", lambda self: (0, STREAM))
        monkeypatch.setattr(memory, "PLAIN_DTYPES", ())  # or it would take the CPU's shortcuts
        return x.clone()

    return moved


def with_gradients(function, tensors):
    results = leaves(function(*[x.requires_grad_() for x in tensors]))
    return [*results, *torch.autograd.grad(sum((y * y).sum() for y in results), tensors)]


@pytest.mark.parametrize("name", TABLE)
def test_tensors_have_the_values_and_gradients_of_the_cpu(to_gpu, name):
    function = TABLE[name][0]
    expected = with_gradients(function, [torch.tensor(x) for x in inputs(name)])
    tensors = [to_gpu(torch.tensor(x)) for x in inputs(name)]
    for found, wanted in zip(with_gradients(function, tensors), expected, strict=True):
        assert found.device == tensors[0].device
        close(found.detach().cpu(), wanted.detach(), atol=1e-13)


def test_a_backward_pass_in_chunks_writes_each_to_its_place(to_gpu, rng, monkeypatch):
    monkeypatch.setattr("upsweep._run.backward.DEVICE_BYTES", 1)
    values = rng.uniform(0.5, 1.5, (2, 11))
    _, expected = with_gradients(lambda x: x.cumprod(1), [torch.tensor(values)])
    _, found = with_gradients(lambda x: us.cumprod(x, 1), [to_gpu(torch.tensor(values))])
    close(found.cpu(), expected)


def test_a_backward_pass_launches_from_another_thread(to_gpu, monkeypatch):
    x, threads, launch = to_gpu(torch.tensor([3.0, 0, 5])), [], Gpu.launch
    monkeypatch.setattr(Gpu, "launch", lambda *a: threads.append(get_ident()) or launch(*a))
    us.cumprod(x.requires_grad_()).sum().backward()
    equal(x.grad.cpu(), [1, 18, 0])
    assert threads[0] == get_ident() != threads[-1]


@pytest.mark.parametrize("name", ["cumprod", "ewma", "rolling_mean"])
def test_tensors_by_group_and_in_time(to_gpu, name):
    function, given = indexed_table.TABLE[name], indexed_table.inputs()
    given += indexed_table.BY, indexed_table.TIMES
    x, *others = (to_gpu(torch.tensor(z)) for z in given)
    found = function(x.requires_grad_(), *others)
    assert found.device == x.device
    close(found.detach().cpu(), function(*given))
    close(torch.autograd.grad(found.sum(), x)[0].cpu(), indexed_table.slopes(name), 1e-6, 1e-7)


def test_tensors_are_read_in_place_whatever_their_strides(to_gpu, rng):
    host = rng.integers(-9, 10, (6, 300, 14))
    x = to_gpu(torch.tensor(host))
    for axis in range(3):
        for scale in (1, 2):  # the second call takes the short way
            found = us.cumsum((x * scale)[1::2, 3:, ::3].transpose(0, 2), axis=axis, reverse=False)
            same(found.cpu().numpy(), np.cumsum((host * scale)[1::2, 3:, ::3].T, axis))
    assert us.cumsum(x, 1, out=x) is x
    same(x.cpu().numpy(), np.cumsum(host, 1))
    with pytest.raises(us.BackendUnavailable, match="the cpu back end cannot reach"):
        us.cumsum(x, backend="cpu")


@pytest.fixture
def allocated(monkeypatch):
    """The bytes of each array that is made on the GPU."""
    sizes, empty = [], Gpu.empty
    monkeypatch.setattr(Gpu, "empty", lambda *a: sizes.append((x := empty(*a)).nbytes) or x)
    return sizes


def test_out_is_written_directly_unless_it_overlaps_in_part(to_gpu, allocated):
    x = to_gpu(torch.ones(3000))
    for _ in range(2):  # the second call takes the short way
        equal(us.cumsum(x).cpu(), np.arange(1, 3001))
    allocated.clear()
    stream = us.Stream(np.add)
    us.cumsum(x, out=x)
    assert sum(allocated) < 100
    us.cummax(x[:-1], reverse=True, out=x[1:])
    equal(x.cpu(), [1] + [2999] * 2999)
    stream.push(x, out=x)
    assert stream.state == x[-1] == 1 + 2999**2


def test_windows_go_in_pieces_of_scratch_memory(to_gpu, allocated, monkeypatch, rng):
    monkeypatch.setattr(resident, "_PIECE_BYTES", 2**16)
    x = rng.normal(size=(3, 4001))
    found = us.rolling_max(to_gpu(torch.tensor(x)), 30, 1, center=True)
    same(found.cpu().numpy(), us.rolling_max(x, 30, 1, center=True))
    assert allocated[-1] < x.nbytes / 4


@pytest.mark.simulated
def test_kernels_go_on_the_stream_that_pytorch_names(to_gpu, simulator, monkeypatch):
    x = to_gpu(torch.ones(3))
    us.cumsum(x, reset=np.zeros(3, bool))
    assert counter(simulator, "last_stream").value == STREAM
    monkeypatch.setattr(Gpu, "queue", lambda self: (0, 0))
    us.cumsum(x, reset=np.zeros(3, bool))
    assert counter(simulator, "last_stream").value == int(device.driver.CU_STREAM_LEGACY)


@pytest.mark.gpu
def test_a_call_is_captured_in_a_graph_so_it_keeps_to_its_stream_and_does_not_wait():
    x, graph = torch.ones(2**20, device="cuda"), torch.cuda.CUDAGraph()
    us.cumsum(x)
    with torch.cuda.graph(graph):
        y = us.cumsum(x)
    x.fill_(2)
    graph.replay()
    assert y[-1] == 2**21


@pytest.fixture
def cupy(simulator, monkeypatch):
    if simulator is not None:
        monkeypatch.setitem(sys.modules, "cupy", importlib.import_module("cuda_simulator.cupy"))
    return importlib.import_module("cupy")


def test_cupy_arrays(cupy, simulator):
    def calls(x, labels):
        stream, out = us.Stream(np.add, 1), x.copy()
        stream.push(x)
        return [
            us.cumsum(x.T, 0, initial=1, include_initial=True),
            us.rolling_max(x, 2, 1, segments=labels),
            us.cumsum(x, reset=np.arange(12) == 5),
            us.cumsum(out, 1, out=out),
            stream.push(x),
        ]

    host = np.arange(12.0).reshape(3, 4), np.array([0, 0, 1, 1])
    arrays = list(map(cupy.asarray, host))
    with cupy.cuda.Stream() as queue:
        found = calls(*arrays)
        queue.synchronize()
    for actual, expected in zip(found, calls(*host), strict=True):
        same(actual.get(), expected)
    assert simulator is None or counter(simulator, "last_stream").value == queue.ptr


def test_cupy_arrays_by_group_and_in_time(cupy):
    x, by, times = map(cupy.asarray, ([[1.0, 2, 4, 8]] * 2, [7, 3, 7, 3], [0, 1, 2, 9]))
    for labels in (by, list("abab"), us.groups(by)):
        equal(us.cumsum(x, 1, by=labels).get(), [[1, 2, 5, 10]] * 2)
        equal(us.rolling_sum(x, 3, 1, by=labels, times=times).get(), [[1, 2, 5, 8]] * 2)


@pytest.fixture
def jax_on_gpu(simulator, monkeypatch):
    if simulator is None:
        assert jax.default_backend() == "gpu"
        yield
        return

    def lower_on_cpu(rule):
        jax.clear_caches()
        jax_adapter.lower_with(rule, "cpu")

    def placed(context, buffers, on_gpu=jax_adapter._on_stream):
        buffers = [
            SimpleNamespace(
                __cuda_array_interface__=np.asarray(buffer).__array_interface__,
                __dlpack_device__=buffer.__dlpack_device__,
            )
            for buffer in buffers
        ]
        return on_gpu(SimpleNamespace(stream=STREAM), buffers)

    monkeypatch.setattr(jax_adapter, "_on_stream", placed)
    lower_on_cpu(jax_adapter.on_gpu)
    yield
    lower_on_cpu(jax_adapter.on_cpu)


def test_jax_arrays(jax_on_gpu):
    x = jax.numpy.array([3.0, 0, 5, 2])
    equal(jax.jit(jax.grad(lambda x: us.cumprod(x).sum()))(x), [1, 48, 0, 0])
    equal(us.linear_recurrence(0.5, x.astype("bfloat16")).astype("f4"), [3, 1.5, 5.75, 4.875])
    equal(us.cumsum(jax.numpy.ones(9000, "i4")), np.arange(1, 9001))


def test_jax_arrays_by_group_and_in_time(jax_on_gpu):
    def total(x, by, times):
        return us.rolling_sum(x, 3, by=by, times=times)

    given = [jax.numpy.array(x) for x in ([1.0, 2, 4, 8], [7, 3, 7, 3], [0, 1, 2, 9])]
    equal(jax.jit(total)(*given), [1, 2, 5, 8])
    equal(jax.jit(jax.grad(lambda *given: total(*given).sum()))(*given), [2, 1, 1, 1])


@pytest.mark.parametrize("row", [race.ROWS[0], race.ROWS[-1]], ids=lambda row: row.function)
def test_the_race_checks_and_times_its_contenders(simulator, row):
    small = row._replace(shape=(9,) * len(row.shape))
    result = race.race(small, 1, "cpu" if simulator else "cuda")
    assert set(result.peers) == set(row.peers)
    assert result.copy > 0
