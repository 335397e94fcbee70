"""Items, states and parameters that are arrays, against NumPy's own loop over the same step."""

import ml_dtypes
import models_table as models
import numpy as np
import pytest
from support import GPUS, close, equal, same

import upsweep as us

ON_CPUS = pytest.mark.not_on(*GPUS)
# Few rows have lanes along their arrays. Many have them across, in a last strip that is not full.
FEW, MANY = (2, 37), (131, 5)
LARGE = {
    "crf": models.crf(16),
    "viterbi": models.viterbi(19),
    "attention": models.attention(3, 37),
    "rnn": models.rnn(20, 7),
    "kalman": models.kalman(3, 2),
    "shuffler": models.shuffler(6),
    "cube": models.cube(3, 4, 5),
}


def agrees(model, rng, leading, backend, **options):
    arrays = model.arrays(rng, leading, "f4")
    found = model.scanned(*arrays, backend=backend, **options)
    for actual, expected in zip(found, model.looped(*arrays, **options), strict=True):
        assert actual.dtype == np.float32
        close(actual, expected, 2e-5, 2e-5)


@ON_CPUS
@pytest.mark.parametrize("name", LARGE)
def test_a_step_of_arrays(backend, rng, name):
    agrees(LARGE[name], rng, FEW, backend)
    agrees(LARGE[name], rng, MANY, backend, reverse=True, reset=rng.random(MANY) < 0.3)


@pytest.mark.parametrize("model", [models.crf(2), models.attention(2, 3)], ids=["crf", "attention"])
def test_small_arrays_run_anywhere(backend, rng, model):
    agrees(model, rng, (5, 9), backend, reset=rng.random((5, 9)) < 0.3)


@pytest.mark.not_on("webgl")
def test_a_gpu_takes_64_scalars_and_names_its_limit(backend, rng):
    agrees(models.attention(8, 8), rng, (2, 3), backend)
    if backend in GPUS:
        with pytest.raises(ValueError, match="at most 64 scalars in each item, not 72"):
            agrees(models.attention(8, 9), rng, (2, 3), backend)


@ON_CPUS
def test_the_largest_state_over_several_sections(backend, rng):
    agrees(models.attention(128, 128), rng, (1, 3), backend)
    agrees(models.attention(128, 128)._replace(output=None), rng, (1, 35), backend)


@ON_CPUS
def test_any_strides_and_axis(backend, rng):
    model = models.attention(5, 6)
    arrays = model.arrays(rng, (70, 21), "f8")
    expected = model.looped(*arrays)
    for order in (
        np.asfortranarray,
        lambda x: np.flip(np.flip(x).copy()),
        lambda x: x.repeat(2, 0)[::2],
    ):
        close(model.scanned(*map(order, arrays), backend=backend)[0], expected[0], 1e-11, 1e-13)
    moved = [x.swapaxes(0, 1) for x in arrays[:4]]
    found = model.scanned(*moved, arrays[4], axis=0, backend=backend)
    close(found[0].swapaxes(0, 1), expected[0], 1e-11, 1e-13)
    close(found[1], expected[1], 1e-11, 1e-13)


@ON_CPUS
def test_large_matrices_chain_with_every_option(backend, rng):
    m = np.eye(12, dtype="i4")[rng.random((9, 12)).argsort()] * np.int32(-3)
    on, expected = {"item_ndim": 2, "backend": backend}, [np.eye(12, dtype="i4")]
    for each in m:
        expected.append(expected[-1] @ each)
    same(us.scan(np.matmul, m, identity=np.eye(12), include_initial=True, **on), np.array(expected))
    same(us.scan(np.matmul, m, identity=np.eye(12), exclusive=True, **on), np.array(expected[:-1]))
    by = np.arange(9) % 2
    same(us.scan(np.matmul, m, by=by, **on)[1::2], us.scan(np.matmul, m[1::2], **on))
    same(
        us.scan(np.matmul, m, segments=[0] * 4 + [1] * 5, **on)[4:], us.scan(np.matmul, m[4:], **on)
    )
    assert us.scan(np.matmul, m, out=m, **on) is m
    same(m, np.array(expected[1:]))


FUNCTIONS = {
    "sum": lambda x: x.sum(0) + np.sum(x, 1, keepdims=True).T[0, :1],
    "extremes": lambda x: x.max(0) - np.min(x),
    "places": lambda x: np.stack([x.argmax(), *x.argmin(1), *np.argmax(x, 0)]),
    "flags": lambda x: np.hstack([(x > 0).any(0), (x != 2).all(1), (x > 1).sum(0)]),
    "folds": lambda x: np.hstack([x.prod(1), np.subtract.reduce(x), np.fmax.reduce(x, None)]),
    "logarithms": lambda x: np.logaddexp.reduce(np.where(x > 0, x, -np.inf), 0),
    "products": lambda x: (x[None] @ x.T @ x)[0].dot(x[0]) + np.trace(x[:, :3]),
    "gates": lambda x: np.hstack(np.split(x.copy().clip(0, 2), [1, 3], 1)[::-1]) + np.ones_like(x),
    "spreads": lambda x: np.stack(
        [np.linalg.norm(x, axis=0), x.var(0), np.std(x, 0), np.amax(x, 0)]
    ),
    "reachable": lambda x: (x > 0) @ (x < 0).T,
    "lists": lambda x: np.array([[x[0, 0], 1], [2, x[1, 1]]]) @ x[:2] * [1, 2, 3, 4, 5],
    "nothing joined": lambda x: np.concatenate([x[3:], x[::-1, ::-2].repeat(2, 1)[:, :5]]),
    "a constant": lambda x: np.eye(3) @ x + np.zeros_like(x),
    "inverse": lambda x: np.linalg.inv(np.eye(3)[::-1] * 20 + x[:, :3] * (1 - np.eye(3))),
    "complex": lambda x: np.linalg.solve(x[:, :3] + 9j * np.eye(3), x[:, 4] * 1j).sum(),
}


@ON_CPUS
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_arrays_is_numpys(backend, rng, name):
    x, function = np.float64(rng.integers(-3, 4, (6, 3, 5))), FUNCTIONS[name]
    x[0, :, 0] = -1
    if name in ("extremes", "places"):
        x[1, 1, 1:3] = np.nan
    shown = {"output": lambda s, x: function(x), "backend": backend}
    found = us.reductions(lambda s, x: s, x, item_ndim=2, initial=0, **shown)
    expected = np.array([function(each).tolist() for each in x])
    assert found.dtype == expected.dtype
    close(found, expected, 1e-12, 1e-15)


@ON_CPUS
@pytest.mark.parametrize("dtype", ["u1", "i2", ">i8", "f2", ml_dtypes.bfloat16, "c8", "m8[s]", "?"])
def test_every_dtype_in_loops(backend, rng, dtype):
    x = rng.integers(0, 3, (9, 17, 70)).astype(dtype)
    found = us.scan(np.add, np.asfortranarray(x), 1, item_ndim=1, dtype=dtype, backend=backend)
    equal(found, np.add.accumulate(x, 1, found.dtype.type))


def test_the_last_state_goes_on(backend, real):
    def run(x, initial, **options):
        shapes = {"state_ndim": 1, "params": (0.5, real([1, 2])), "return_state": True}
        return us.reductions(
            lambda h, x, p: p[0] * h + x * p[1],
            x,
            initial=initial,
            backend=backend,
            **shapes,
            **options,
        )

    x, start = real([4, 8, 2, 6]), real([8, 0])
    whole, last = run(x, start)
    same(last, whole[-1])
    same(run(x[2:], run(x[:2], start)[1])[0], whole[2:])
    backwards, first = run(x, start, reverse=True)
    same(first, backwards[0])
    nothing, unchanged = run(x[:0], start)
    same(nothing, whole[:0])
    same(unchanged, start)


def test_a_captured_array_is_never_stale(backend):
    def step(total, x):
        return total + (x * weights).sum()

    weights = np.int32([1, 2])
    for expected in ([3, 9], [6, 18]):
        found = us.reductions(step, np.int32([1, 2]), initial=0, backend=backend)
        equal(found, expected)
        weights *= 2


def test_a_lists_numbers_have_no_dtype_and_are_read_on_each_call(backend):
    x = np.arange(1, 7, dtype="u8").reshape(3, 2)
    for factor in (0x9E3779B97F4A7C15, 2**64 - 1):
        factors = np.uint64([factor, 31])

        def mixed(a, b, factor=factor):
            return a * [factor, 31] + b

        same(
            us.reductions(mixed, x, item_ndim=1, backend=backend)[-1],
            (x[0] * factors + x[1]) * factors + x[2],
        )


@ON_CPUS
def test_a_sum_of_arrays_accumulates_wide(fast):
    x = np.broadcast_to(np.float32(0.1), (10**5, 17))
    same(us.scan(np.add, x, item_ndim=1, backend=fast)[-1], np.float32(x.sum(0, "f8")))


def mamba(x, delta, A, B, C, D, initial, reset):
    h, y = np.float64(initial), np.empty(x.shape)
    for t in range(x.shape[1]):
        kept = np.exp(delta[:, t, :, None] * np.float64(A)) * h * ~reset[:, t, None, None]
        h = kept + np.float64(delta * np.float64(x))[:, t, :, None] * B[:, t, None]
        y[:, t] = (h * C[:, t, None]).sum(2) + D * np.float64(x[:, t])
    return y, h


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_selective_scan(backend, rng, dtype):
    shapes = (2, 9, 70), (2, 9, 70), (70, 5), (2, 9, 5), (2, 9, 5), (70,), (2, 70, 5)
    *given, D, initial = (rng.uniform(-0.5, 0.5, shape).astype(dtype) for shape in shapes)
    reset = rng.random((2, 9)) < 0.2
    y, last = us.selective_scan(
        *given, D=D, initial=initial, reset=reset, return_state=True, backend=backend
    )
    expected = mamba(*given, D, initial, reset)
    assert (y.dtype, last.dtype) == (dtype, np.float32)
    close(y, expected[0], 1e-5 + np.finfo(dtype).eps, 1e-6)
    close(last, expected[1], 1e-5, 1e-6)
    if dtype is np.float32:
        flipped = [x[:, ::-1] if x.ndim == 3 else x for x in given]
        plain, _ = mamba(*given, 0, np.zeros_like(initial), np.zeros_like(reset))
        close(
            us.selective_scan(*flipped, reverse=True, backend=backend)[:, ::-1], plain, 1e-5, 1e-6
        )
