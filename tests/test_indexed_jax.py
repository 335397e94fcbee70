"""JAX's derivatives and transformations, by group and in time."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from indexed_table import BY, TABLE, TIMES, inputs, slopes
from jax.test_util import check_grads
from support import close, equal, same

import upsweep as us


@pytest.fixture(autouse=True)
def default_precision():
    with jax.enable_x64(False):
        yield


@pytest.mark.parametrize("name", ["cumprod", "ewmstd", "rolling_mean", "rolling_corr"])
def test_derivatives_with_traced_labels_and_times(name):
    with jax.enable_x64(True):
        compiled, xs = jax.jit(TABLE[name]), tuple(map(jnp.asarray, inputs()))
        for index in ((BY, TIMES), (BY * 0, TIMES // 2)):
            same(np.asarray(compiled(*xs, *index)), TABLE[name](*inputs(), *index))
        check_grads(
            lambda *xs: compiled(*xs, BY, TIMES), xs, order=1 + (name == "rolling_mean"), eps=1e-6
        )


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_gradients_without_64_bits(name):
    """Neither the labels nor the times differ in 32 bits of any kind."""
    by, times = 2**62 + (BY << 32), 2**62 - 3 + TIMES
    x, y = map(jnp.asarray, inputs())
    found = jax.jit(jax.grad(lambda x: TABLE[name](x, y, by, times).sum()))(x)
    assert found.dtype == np.float32
    close(found, slopes(name), 1e-4, 1e-5)


def test_nanoseconds_without_64_bits():
    times, x = (
        np.datetime64("2024-01-01", "ns") + np.array([0, 1, 2, 2**32 + 2]),
        jnp.arange(1.0, 5),
    )
    for wrap in (lambda function: function, jax.jit):
        equal(wrap(lambda x: us.rolling_sum(x, "2ns", times=times))(x), [1, 3, 5, 4])
        equal(
            wrap(lambda x: us.rolling_sum(x, "5s", times=times, by=list("abab")))(x), [1, 2, 4, 6]
        )
        equal(
            wrap(lambda x: us.ewma(x, halflife="1ns", times=times, adjust=False))(x),
            [1, 1.5, 2.25, 4],
        )
        equal(wrap(lambda x: us.rolling_argmin(x, "2ns", times=times))(x), [0, 0, 1, 3])


def test_each_member_of_a_batch_has_its_own_labels_and_times():
    def total(x, by, times):
        return us.rolling_sum(x, 2, by=by, times=times)

    by, times = jnp.array([[0, 1, 0], [5, 5, 5]]), jnp.array([[0, 1, 1.5], [0, 1, 2]])
    x = jnp.array([1.0, 2, 4])
    equal(jax.jit(jax.vmap(total, (None, 0, 0)))(x, by, times), [[1, 2, 5], [1, 3, 6]])
    slope = jax.grad(lambda *given: total(*given).sum())
    equal(jax.vmap(slope, (None, 0, 0))(x, by, times), [[2, 1, 1], [2, 2, 1]])


def test_times_that_decrease_are_refused():
    with pytest.raises(ValueError, match="times decreases at position 2"):
        us.rolling_sum(jnp.ones(3), 2, times=jnp.array([0, 2, 1]))
