"""The functions that the CPU and WebAssembly compute in vectors, against a wider float."""

import numpy as np
import pytest
from support import same

import upsweep as us

pytestmark = [
    pytest.mark.not_on("reference", "cuda", "webgpu", "webgl"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

WIDER = {np.float32: np.float64, np.float64: np.longdouble}
NOTHING_WIDER = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="no wider float")
DTYPES = [np.float32, pytest.param(np.float64, marks=NOTHING_WIDER)]
COUNT = 20_000


def in_kernel(function, backend, *arrays):
    op = us.Operator(lambda p, q: q, project=lambda state: function(*state))
    return us.scan(op, tuple(x[None] for x in arrays), 0, check=False, backend=backend)[0]


def assert_within(ulps, function, backend, *arrays):
    """Zeros, infinities, NaN and signs must be exactly right."""
    result, info = in_kernel(function, backend, *arrays), np.finfo(arrays[0].dtype)
    true = function(*(x.astype(WIDER[x.dtype.type]) for x in arrays))
    rounded = true.astype(info.dtype)
    ordinary, signed = np.isfinite(rounded) & (true != 0), ~np.isnan(true)
    same(result[~ordinary], rounded[~ordinary])
    same(np.signbit(result[signed]), np.signbit(true[signed]))
    exponent = np.maximum(np.frexp(true)[1] - 1, info.minexp)
    errors = np.where(ordinary, np.ldexp(abs(result - true), info.nmant - exponent), 0)
    worst = errors.argmax()
    assert errors[worst] <= ulps, [x[worst] for x in arrays]


def any_bits(rng, dtype, count=COUNT):
    return rng.integers(256, size=count * dtype().itemsize, dtype=np.uint8).view(dtype)


def around(values, dtype):
    """The values and their neighbours, with both signs."""
    x = np.array(values).astype(dtype)
    x = np.concatenate([x, np.nextafter(x, dtype(0)), np.nextafter(x, dtype(np.inf))])
    return np.concatenate([x, -x])


def special(dtype):
    info = np.finfo(dtype)
    limits = [info.smallest_subnormal, info.tiny, info.eps, info.max]
    return around([0, 0.5, 1, 2, 3, np.inf, np.nan, 2.0**info.nmant, 2 / info.eps, *limits], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p, np.tanh])
def test_exponentials_and_logarithms(backend, rng, function, dtype):
    info = np.finfo(dtype)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal], dtype=float)
    spans = [rng.uniform(-limit, limit, COUNT) for limit in (1e-6, 1, 3, 45, 1.4 * edges[0])]
    x = [any_bits(rng, dtype), *spans, special(dtype), around([*edges, 0.625], dtype)]
    assert_within(1.25 if function is np.exp else 2, function, backend, np.hstack(x, dtype=dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_sines(backend, rng, function, dtype):
    spans = [rng.uniform(-limit, limit, COUNT) for limit in (1e-6, 1, 10, 2**22)]
    # The reduction cancels most at the floats that lie nearest to a multiple of pi / 2.
    multiples = np.arange(1, 2**21) * np.arccos(np.longdouble(0))
    nearest = multiples[np.argsort(abs(multiples - multiples.astype(dtype)) / multiples)[:2000]]
    huge = [2.0 ** rng.uniform(21, 30, 200), any_bits(rng, dtype, 200), around([2**22], dtype)]
    x = [*spans, around([*multiples[:500], *nearest], dtype), *huge, special(dtype)]
    assert_within(2, function, backend, np.hstack(x, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_a_huge_angle_changes_no_other_item(backend, rng, function, dtype):
    x = rng.uniform(-9, 9, 600).astype(dtype)
    alone = in_kernel(function, backend, x)
    x[::2] = 1e30
    same(in_kernel(function, backend, x)[1::2], alone[1::2])


@pytest.mark.parametrize("dtype", DTYPES)
def test_powers(backend, rng, dtype):
    near_one = 1 + rng.normal(size=COUNT) * 10 ** rng.uniform(-16, -1, COUNT)
    x = np.hstack([abs(any_bits(rng, dtype)), rng.uniform(0.6, 1.5, COUNT), near_one], dtype=dtype)
    y = (rng.uniform(-1.2, 1.05, x.size) * np.log(np.finfo(dtype).max) / np.log(x)).astype(dtype)
    assert_within(2, np.power, backend, x, y)
    assert_within(2, np.power, backend, -x, np.rint(y))
    assert_within(2, np.power, backend, any_bits(rng, dtype), any_bits(rng, dtype))
    assert_within(2, np.power, backend, *map(np.ravel, np.meshgrid(*[special(dtype)] * 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_that_fits_is_exact(backend, rng, dtype):
    limit = 2 / np.finfo(dtype).eps
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(54) if abs(x**y) <= int(limit)]
    x, y, expected = np.array(cases, dtype).T.copy()
    same(in_kernel(np.power, backend, x, y), expected)
    x = any_bits(rng, dtype)
    same(in_kernel(np.power, backend, x, np.ones_like(x)), x)
