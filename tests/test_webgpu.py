"""What is particular to WebGPU: its limits, its traffic, and the schedules meant for real GPUs.

A software driver is given the simplest schedule, so the conformance suite sees only that one.
"""

import itertools

import numpy as np
import pytest
import torch
from support import INTERVALS, LINUX, close, equal, forget_plans, intervals, loop, python, same

import upsweep as us
from upsweep._backends.gpu import tuning
from upsweep._backends.webgpu import device

pytestmark = pytest.mark.needs("webgpu")
ON = {"backend": "webgpu"}


@pytest.fixture
def change(monkeypatch):
    """Sets attributes of the device, for this test alone."""

    def changed(**attributes):
        for name, value in attributes.items():
            monkeypatch.setattr(device.default(), name, value)

    forget_plans()
    yield changed
    forget_plans()


@pytest.fixture
def plans(change):
    found, run = [], device.default().run
    change(run=lambda plan, *buffers: found.append(plan) or run(plan, *buffers))
    return found


def check_intervals(shape, axis):
    starts, ends = intervals(shape, axis)
    first, last = us.scan(INTERVALS, (starts, ends), axis, **ON)
    same(first, np.broadcast_to(starts.take([0], axis), shape))
    same(last, ends)


@pytest.mark.parametrize(
    ("schedule", "shuffles", "shapes"),
    [
        ("rows", True, [(1, n) for n in (129, 1023, 1024, 1025, 9001)] + [(77, 130), (3, 5000)]),
        ("rows", False, [(1, 9001), (77, 130)]),
        ("narrow", False, [(9001, 3), (130, 2), (700, 7)]),
        ("columns", False, [(3000, 9), (130, 70), (300, 5000)]),
    ],
)
def test_the_schedules_of_real_gpus(change, plans, rng, schedule, shuffles, shapes):
    assert device.default().tuning.lanes, "the driver has no subgroups"
    change(tuning=tuning.WEBGPU._replace(lanes=device.default().tuning.lanes * shuffles))
    axis = int(schedule == "rows")
    for shape in shapes:
        check_intervals(shape, axis)
        assert plans[-1].specs[-1].workgroup[::4] == (schedule, shuffles)
    x = np.float32(10.0 ** rng.uniform(-9, 2, max(shapes, key=lambda shape: shape[axis])))
    sums = us.cumsum(x, axis, **ON)
    close(sums, np.cumsum(x, axis, dtype=float), 2e-6)
    assert (np.diff(sums, axis=axis) >= 0).all()


def test_subgroups_that_are_smaller_than_expected(change, plans):
    change(tuning=tuning.WEBGPU._replace(lanes=64, chain=64))  # Mesa's have 16 lanes at most
    check_intervals((3, 5000), 1)
    assert plans[-1].specs[-1].workgroup.shuffles


def test_states_of_several_kinds_pass_between_threads(change, rng):
    change(tuning=tuning.WEBGPU._replace(lanes=device.default().tuning.lanes))
    x, reset = np.float32(rng.choice([-1, 0.5, 2], 1500)), rng.random(1500) < 0.01
    same(us.cumprod(x, reset=reset, **ON), us.cumprod(x, reset=reset))
    same(
        us.rolling_sum(np.int64(x), 200, valid=True, **ON),
        us.rolling_sum(np.int64(x), 200, valid=True),
    )


@pytest.mark.parametrize("suited", [tuning.WEBGPU, tuning.SOFTWARE])
@pytest.mark.parametrize(
    ("shape", "axis", "passes"),
    [((2**20,), 0, 3), ((2**19, 2), 0, 3), ((2**17, 8), 1, 1), ((64, 2**14), 0, 1), ((9,), 0, 1)],
)
def test_passes_and_items_moved(change, suited, shape, axis, passes):
    found = []
    change(tuning=suited, run=lambda plan, _, size: found.append(plan) or np.zeros(size, "u1"))
    us.cumsum(np.zeros(shape, "f4"), axis, **ON)
    (plan,) = found
    moved = sum(step.moved for step in plan.passes) / np.prod(shape)
    assert len(plan.passes) == passes
    assert moved == 2 if passes == 1 else 2.9 < moved <= 3.01


def test_more_workgroups_than_a_dimension_holds(plans):
    check_intervals((8_400_000 * device.default().tuning.threads // 128, 2), 1)
    assert max(step.workgroups for plan in plans for step in plan.passes) > 65_535


def test_a_thread_stays_within_the_drivers_rounds(plans, rng):
    x = rng.integers(1, 9, 70_000, np.int32)
    same(us.reductions(np.subtract, x, **ON), np.subtract.accumulate(x, dtype="i4"))
    assert len(plans) > 1
    x = rng.integers(0, 2**62, 250_000)
    expected = list(itertools.accumulate(map(int, x), lambda a, b: (a + b) % (2**62 - 57)))
    equal(us.scan(lambda a, b: (a + b) % (2**62 - 57), x, **ON), expected)
    assert len(plans[-1].passes) > 3  # one thread may not chain all the stretches


@pytest.mark.parametrize(
    ("shape", "axis"), [((3000,), 0), ((1500, 3), 0), ((5, 70, 9), 1), ((99, 31), 1)]
)
def test_what_exceeds_a_binding_goes_in_pieces(change, plans, rng, shape, axis):
    change(buffer_bytes=8192)
    check_intervals(shape, axis)
    assert len(plans) > 1
    x, reset = rng.integers(-9, 10, shape, np.int32), rng.random(shape) < 0.002
    options = {"exclusive": True, "reverse": True, "initial": 7, "reset": reset}
    same(us.cumsum(x, axis, **options, **ON), loop(np.add, x, axis, identity=0, **options))
    same(us.cumargmax(x, axis, **ON), us.cumargmax(x, axis))
    for options in ({}, {"center": True, "reset": reset}):
        windows = [us.rolling_max(x, 20, axis, min_periods=1, **options, **on) for on in (ON, {})]
        same(*windows)
    stream = us.Stream(np.add, axis, **ON)
    stream.push(x)
    equal(stream.state, x.sum(axis))


def test_a_window_past_the_limit_is_refused():
    with pytest.raises(ValueError, match=r"this device.s limit of .* it can be at most"):
        us.rolling_sum(np.broadcast_to(np.float32(1), 2**24), 2**23, **ON)


@pytest.mark.parametrize(
    ("argument", "call"),
    [
        ("the input is float64", lambda: us.cumsum([0.5], **ON)),
        ("the input is complex128", lambda: us.rolling_sum([1j], 1, **ON)),
        ("dtype is float64", lambda: us.cumsum([1], dtype=float, **ON)),
        ("out is float64", lambda: us.cumsum([1], out=np.empty(1), **ON)),
    ],
)
def test_doubles_are_refused_by_name(argument, call):
    with pytest.raises(TypeError, match=f"{argument}.*webgpu.*cpu, reference, cuda, wasm"):
        call()


def test_a_refusal_leaves_out_as_it_was():
    out = np.zeros(3)
    with pytest.raises(TypeError, match="float64, which the webgpu"):
        us.cumsum(np.ones(3), backend="webgpu", out=out)
    assert not out.any()


def test_gradients():
    x = torch.tensor([3.0, 0, 5, 2], requires_grad=True)
    equal(torch.autograd.grad(us.cumprod(x, **ON).sum(), x)[0], [1, 48, 0, 0])
    equal(torch.autograd.grad(us.rolling_max(x, 2, valid=True, **ON).sum(), x)[0], [1, 0, 2, 0])


def test_a_missing_driver_is_named():
    code = "import upsweep as us; print(us.backends()['webgpu'].reason)"
    assert "mesa-vulkan-drivers" in python(
        code, WGPU_BACKEND_TYPE="Vulkan", VK_ICD_FILENAMES="none"
    )


@LINUX
@pytest.mark.slow
def test_the_call_after_one_that_ran_out_of_memory_works():
    code = """
        import contextlib, resource, numpy as np, psutil, upsweep as us, wgpu
        from upsweep._backends.webgpu import device
        x, for_the_host, held = np.ones(2 * 10**7, "i4"), np.empty(16 * 10**7, "i1"), []
        us.cumsum(x, backend="webgpu")
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**27, -1))
        with contextlib.suppress(wgpu.GPUError):
            while True:
                held.append(device.default()._device.create_buffer(size=2**25, usage="STORAGE"))
        del for_the_host
        try: us.cumsum(x, backend="webgpu")
        except MemoryError as error: print(error)
        # Destroying `held` would not do: the driver's allocator keeps its address space.
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        print(us.cumsum(x, backend="webgpu")[-1])
    """
    error, result = python(code).splitlines()
    assert "too little memory" in error
    assert result == "20000000"


@pytest.mark.gpu
def test_the_adapter_is_no_software_driver():
    assert device._adapter().info["adapter_type"] != "CPU"
