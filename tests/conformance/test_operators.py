"""Users' own functions."""

import operator
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from support import close, doubles, equal, loop, same, tolerance

import upsweep as us

nan, inf = np.nan, np.inf


def apply_in_kernel(function, a, b, backend):
    """`function(a, b)` for each pair, as the output of a scan of one item."""
    op = us.Operator(lambda p, q: q, project=lambda state: function(*state))
    return us.scan(op, (a[None], b[None]), 0, check=False, backend=backend)


def pairs(values):
    return (grid.ravel() for grid in np.meshgrid(values, values))


def agree(functions, a, b, backend, real, compare):
    results = apply_in_kernel(
        lambda p, q: tuple(f(p, q) for f in functions.values()), a, b, backend
    )
    for (name, function), result in zip(functions.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = function(a, b)
        assert result.dtype == (real if expected.dtype == float else expected.dtype), name
        compare(result[0], expected, err_msg=name)


def binary(names, module=np):
    return {name: getattr(module, name) for name in names.split()}


def unary(names):
    return {name: lambda a, _, name=name: getattr(np, name)(a) for name in names.split()}


SHARED = {
    **binary("add sub mul floordiv mod truediv lt le gt ge eq ne", operator),
    **binary("maximum minimum fmax fmin fmod logical_and logical_or logical_xor"),
    **unary("negative absolute sign square isnan isinf isfinite logical_not"),
    "where": lambda a, b: np.where(a < b, a, 3),
    "clip": lambda a, b: np.clip(a, 1, b),
    "reflected": lambda a, b: 2 - a * 3,
    "mixed": lambda a, b: a + 0.5 * (b > 0),
}


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
def test_integer_arithmetic_follows_numpy_and_never_traps(backend, real, dtype):
    info = np.iinfo(dtype)
    values = np.append(
        np.array([-7, -1, 0, 1, 3, 8, 64, 100]).astype(dtype), np.array([info.min, info.max], dtype)
    )
    functions = {**SHARED, **binary("and_ or_ xor lshift rshift", operator), **binary("gcd lcm")}
    functions |= {"invert": lambda a, _: ~a, "power": lambda a, b: a ** (b & 7)}

    def compare(actual, expected, err_msg):
        rounds = actual.dtype != expected.dtype  # a float64, where there are none
        check = (
            partial(np.testing.assert_allclose, rtol=3e-7)
            if rounds
            else np.testing.assert_array_equal
        )
        check(actual, expected, err_msg=err_msg)

    agree(functions, *pairs(values), backend, real, compare)


@pytest.mark.parametrize(("dtype", "rtol"), [("f2", 1e-3), ("f4", 5e-7), doubles("f8", 1e-15)])
@pytest.mark.slow
def test_float_arithmetic_follows_numpy(backend, real, dtype, rtol):
    values = np.array([-inf, -7, -1, -0.3, -0.0, 0, 1e-4, 0.5, 1, 2.5, 3, 40, inf, nan], dtype)
    functions = {
        **SHARED,
        **binary("power arctan2 hypot copysign logaddexp heaviside"),
        **unary("exp exp2 expm1 log log2 log10 log1p sqrt cbrt floor ceil trunc rint signbit"),
        **unary("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"),
    }

    def compare(actual, expected, err_msg):
        # With no float64 to work in, the error of a power grows with its exponent.
        allowed = rtol + 40 * 4e-8 * (err_msg == "power" and real is np.float32)
        np.testing.assert_allclose(actual * 1.0, expected * 1.0, allowed, rtol / 4, err_msg=err_msg)

    agree(functions, *pairs(values), backend, real, compare)


def test_complex_arithmetic_follows_numpy(backend, real):
    functions = {
        **binary("add sub mul truediv eq ne", operator),
        **unary("exp log reciprocal isinf absolute conj real imag"),
    }
    values = np.array([1 + 2j, -3j, 0.5, 2 - 1e-9j], np.result_type(real, 1j))
    compare = partial(np.testing.assert_allclose, rtol=tolerance(real, 1e-7, 5e-7))
    agree(functions, *pairs(values), backend, real, compare)


@pytest.mark.parametrize("function", [np.exp, np.log, np.log1p])
def test_exp_and_log_are_within_two_ulps(backend, real, rng, function):
    anywhere = rng.integers(0, 2**64, 50_000, np.uint64).view(real)
    spans = [rng.uniform(-limit, limit, 50_000) for limit in (1e-9, 1, 3, tolerance(real, 750, 90))]
    edges = tolerance(real, [5e-324, 1.7e308, 709.78, -745.13, -1], [3.4e38, 88.72, -87.3, -1])
    x = np.concatenate([anywhere, *map(real, spans), real(edges)])
    result = apply_in_kernel(lambda a, _: function(a), x, x, backend)[0]
    with np.errstate(all="ignore"):
        expected = function(x.astype(float)).astype(real)
        if real is np.float32:  # the web's GPUs may take subnormal numbers for zero
            normal = ~(np.fmin(abs(x), abs(expected)) < np.finfo(real).tiny)
            result, expected = result[normal], expected[normal]
    finite = np.isfinite(expected)
    same(result[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(result[finite], expected[finite], 2)


def test_tuples_broadcast_together(backend, rng):
    a, b = rng.integers(-3, 4, (4, 1)), rng.integers(-3, 4, (4, 500))
    gains, levels = us.scan(
        lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b), 1, backend=backend
    )
    same(gains, np.cumprod(np.broadcast_to(a, b.shape), 1))
    same(levels, loop(lambda h, x: a[:, 0] * h + x, b, 1))
    same(us.scan(us.ops.affine, (a, b), 1, backend=backend)[1], levels)


def test_lift_and_project(backend, real, rng):
    spread = us.Operator(
        lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
        lift=lambda x: (x, x),
        project=lambda s: s[1] - s[0],
        name='"; any\ntext',
    )
    x = real(rng.normal(size=700))
    same(us.scan(spread, x, backend=backend), np.maximum.accumulate(x) - np.minimum.accumulate(x))
    equal(us.scan(spread, [1, 9], initial=(0, 5), backend=backend), [5, 9])


def test_state_dtypes_are_promoted_until_stable(backend, real):
    same(us.scan(lambda a, b: a + b + 0.5, np.int8([1, 2]), backend=backend), real([1, 3.5]))
    same(us.scan(lambda a, b: a + b, np.int8([100, 100]), backend=backend), np.int8([100, -56]))


def test_a_captured_number_is_never_stale(backend, real, rng):
    x = rng.integers(0, 5, 500)
    for modulus in (7, 11, 7, 13.0, 13):
        result = us.scan(lambda a, b: (a + b) % modulus, x, backend=backend)  # noqa: B023
        same(result, (np.cumsum(x) % modulus).astype(real if type(modulus) is float else int))


@pytest.mark.parametrize("check", [True, False])
def test_zero_and_negative_zero_are_different_numbers(backend, real, check):
    def signed_as(zero):
        return lambda a, b: np.copysign(b, zero)

    for zero in (0.0, -0.0):
        for op in (signed_as(zero), us.Operator(signed_as(zero))):
            assert us.scan(op, np.arange(4, dtype=real), check=check, backend=backend)[
                3
            ] == np.copysign(3, zero)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("reverse", [False, True])
def test_matrices_chain_in_order(backend, rng, size, reverse):
    m = rng.integers(-3, 4, (300, size, size), np.int32)
    result = us.scan(np.matmul, m, 0, item_ndim=2, reverse=reverse, backend=backend)
    same(result, loop(np.matmul, m, reverse=reverse))


def test_matrix_options_and_mixed_items(backend, real, rng):
    m = real(rng.normal(size=(3, 9, 2, 2)))
    bounds = tolerance(real, (1e-11, 0), (1e-5, 1e-5))
    result = us.scan(
        np.matmul, m, 1, item_ndim=2, identity=np.eye(2), exclusive=True, backend=backend
    )
    close(result[:, 1:], loop(np.matmul, m, 1)[:, :-1], *bounds)
    equal(result[0, 0], np.eye(2))
    start = real(rng.normal(size=(2, 2)))
    seeded = us.scan(lambda a, b: a @ b, m, 1, item_ndim=2, initial=start, backend=backend)
    close(seeded, loop(np.matmul, m, 1, initial=start), *bounds)


def test_tropical_matrices(backend, rng):
    def min_plus(a, b):
        return (a[..., :, :, None] + b[..., None, :, :]).min(axis=-2)

    m = rng.integers(0, 9, (200, 2, 2))
    same(us.scan(min_plus, m, 0, item_ndim=2, backend=backend), loop(min_plus, m))


@pytest.mark.parametrize(
    ("shape", "axis"), [((900,), 0), ((19, 450), 1), ((50, 21), 0), ((200, 3), 0)]
)
def test_reductions_run_in_order(backend, rng, shape, axis):
    def step(level, x):
        return np.clip(level + x, 0, 10)

    x = rng.integers(-6, 7, shape)
    same(us.reductions(step, x, axis, backend=backend), loop(step, x, axis))
    result = us.reductions(step, x, axis, initial=5, reverse=True, backend=backend)
    same(result, loop(step, x, axis, initial=5, reverse=True))


def test_reductions_with_a_state_unlike_the_item(backend, real):
    def step(state, x):
        return state[0] + 1, state[1] / 2 + x[0] * x[1]

    xs = ([1, 2, 3], 2)
    counts, levels = us.reductions(step, xs, initial=(0, 8), include_initial=True, backend=backend)
    same(counts, np.arange(4))
    same(levels, real([8, 6, 7, 9.5]))
    equal(
        us.reductions(step, xs, initial=(0, 8), segments=[0, 0, 1], backend=backend)[1], [6, 7, 10]
    )


def test_reductions_across_threads(compiled, rng):
    x = rng.integers(-6, 7, (700, 300))
    for axis in (0, 1):
        same(
            us.reductions(operator.sub, x, axis, backend=compiled), np.subtract.accumulate(x, axis)
        )


def test_a_ufunc_on_items_with_axes(backend):
    x = np.arange(6).reshape(3, 2)
    same(us.scan(np.add, x, 0, item_ndim=1, backend=backend), np.cumsum(x, 0))


def test_reductions_from_a_date(backend):
    start, steps = np.datetime64("2020-01-01"), np.array([1, 2], "m8[D]")
    same(us.reductions(operator.add, steps, initial=start, backend=backend), start + steps.cumsum())


def test_scalars_can_be_stacked(backend, rng):
    def swapped_sums(a, b):
        return np.stack([np.stack([a[0] + b[0], 0]), np.stack([0, a[1] + b[1]])]).sum(0)

    x = rng.integers(0, 9, (200, 2))
    for op in (lambda a, b: np.stack([a[0] + b[0], a[1] + b[1]]), swapped_sums):
        same(us.scan(op, x, 0, item_ndim=1, backend=backend), x.cumsum(0))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_function_of_half_floats_rounds_only_its_outputs(backend, dtype):
    def add(a, b):
        return a + b

    x, counts = np.ones(4096, dtype), np.arange(1, 4097, dtype="f4")
    same(us.scan(add, x, backend=backend), counts.astype(dtype))
    same(us.rolling(add, x, 3001, backend=backend), np.minimum(counts, 3001).astype(dtype))
    stream = us.Stream(add, initial=2048, backend=backend)
    pushed = [stream.push(x[:1]) for _ in range(17)]
    same(np.concatenate(pushed), (2048 + counts[:17]).astype(dtype))
    same(stream.state, np.float32(2065))


def test_a_step_of_half_floats_rounds_as_its_loop_does(backend):
    x = np.ones(2100, np.float16)
    assert us.reductions(lambda a, b: a + b, x, backend=backend)[-1] == 2048


def test_a_literal_beside_half_floats_is_one_too(backend):
    x = np.float16([1, 0.1, 2])
    filled = us.scan(lambda a, b: np.where(b == 0.1, a, b), x, backend=backend)
    same(filled, np.float16([1, 1, 2]))


def test_a_half_float_is_rounded_where_the_function_asks(backend):
    op = us.Operator(lambda a, b: a + b, project=lambda s: (s / 3).astype("f2").astype("f4"))
    same(us.scan(op, np.ones(2, "f2"), backend=backend), np.float32(np.float16([1, 2]) / 3))
