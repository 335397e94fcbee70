"""What a result looks like must not depend on who watches its input, or on its having values."""

import inspect

import numpy as np
import pytest
import torch
from frameworks_table import HYPOT, TABLE, inputs, leaves

import upsweep as us

SHAPE = (40, 300)  # large enough that a kernel regroups along either axis
FUNCTIONS = [
    name
    for name in us.__all__
    if inspect.isfunction(function := getattr(us, name))
    and "axis" in inspect.signature(function).parameters
]


def called(name, x, axis, **options):
    arguments = {
        "scan": (HYPOT, x),
        "reductions": (lambda h, item: h / 2 + item, x),
        "linear_recurrence": (x / 2, x),
        "rolling": (HYPOT, x, 9),
        "rolling_cov": (x, x * x, 9),
        "rolling_corr": (x, x * x, 9),
    }.get(name, (x, 9) if name.startswith("rolling") else (x,))
    return getattr(us, name)(*arguments, axis, **options, **({"span": 9} if "ewm" in name else {}))


def values(transposed, dtype=torch.float64):
    x = torch.tensor(np.random.default_rng(0).uniform(0.5, 1.5, SHAPE)).to(dtype)
    return x.T if transposed else x


def on_meta(x):
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")


def layout(x):
    return x.shape, x.dtype, x.stride()


def require_alike(function, *xs):
    """The function gives one layout and the same bits: plain, with a gradient, and on meta."""

    def outcomes(xs, requires_grad):
        xs = [x.detach().requires_grad_(requires_grad and x.is_floating_point()) for x in xs]
        return [y for y in leaves(function(*xs)) if isinstance(y, torch.Tensor)]

    metas = [on_meta(x) for x in xs]
    plain, watched = outcomes(xs, False), outcomes(xs, True)
    assert plain
    for expected, found in zip(plain, watched, strict=False):  # a stream's state may be NumPy's
        assert layout(found) == layout(expected)
        assert found.detach().numpy().tobytes() == expected.numpy().tobytes()
    for requires_grad in (False, True):
        for expected, found in zip(watched, outcomes(metas, requires_grad), strict=True):
            assert found.is_meta
            assert layout(found) == layout(expected)
            assert found.requires_grad == (requires_grad and expected.requires_grad)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function(name, transposed):
    require_alike(lambda x: called(name, x, 1), values(transposed))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", TABLE)
def test_every_option(name, transposed):
    arrays = [x.copy("F" if transposed else "C") for x in inputs(name)]
    require_alike(TABLE[name][0], *map(torch.from_numpy, arrays))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.float16])
def test_other_dtypes(dtype):
    require_alike(lambda x: us.cumsum(x, 1), values(True, dtype))


def test_resets_and_segments_that_are_tensors():
    def windows(x, reset, labels):
        return us.rolling_sum(x, 9, 1, center=True, min_periods=1, reset=reset, segments=labels)

    require_alike(windows, values(True), values(False).T > 1.4, torch.arange(SHAPE[0]) // 7)


@pytest.mark.parametrize(
    "gains",
    [np.full(SHAPE, 0.7).T, np.broadcast_to(0.7, SHAPE[::-1]), np.full(SHAPE, 0.7)[::-1].T],
    ids=["transposed", "broadcast", "reversed"],
)
def test_a_numpy_array_beside_a_tensor(gains):
    require_alike(lambda x: us.linear_recurrence(gains, x, 1), values(True))


@pytest.mark.parametrize("name", TABLE)
def test_meta_tensors_have_gradients(name):
    xs = [on_meta(torch.tensor(x)).requires_grad_() for x in inputs(name)]
    loss = sum((y * y).sum() for y in leaves(TABLE[name][0](*xs)))
    for x, gradient in zip(xs, torch.autograd.grad(loss, xs), strict=True):
        assert gradient.is_meta
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)


def test_meta_tensors_take_no_memory_and_go_with_out_and_transformations():
    x = torch.empty(2**20, 2**20, device="meta")
    assert us.cumsum(x, 0, initial=torch.ones(()), out=x) is x
    assert torch.func.vmap(us.cummax)(x).shape == x.shape
    assert torch.func.jacrev(us.cumprod)(x[0]).shape == x.shape
    with torch.device("meta"):
        assert us.cumsum(torch.ones(3), segments=["a", "a", "b"]).is_meta
