"""Each of JAX's transformations, alone and in pairs, with JAX's own operations as the oracles.

A function here takes a weight for each channel and an array of (batch, length, channels), and gives
an array of that shape. A transformation gives another such function, so any two can be nested.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax_meshes import AUTO, EXPLICIT, all_close, placed, square

import upsweep as us

RESET = np.arange(5) == 3
QUICKLY = {"xla_backend_optimization_level": 0}  # compiling takes nearly all of the time


@pytest.fixture(autouse=True)
def wide():
    with jax.enable_x64(True):
        yield


def affine(p, q):
    return p[0] * q[0], q[0] * p[1] + q[1]


def compounded(p, q):
    return p + q + p * q


def looped(step, start, x):
    """Each state of `lax.scan` along the length, which goes back to `start` at a reset."""

    def advance(state, item):
        state = step(jnp.where(item[1], start, state), item[0])
        return state, state

    start = start + 0 * x[:, 0]
    return lax.scan(advance, start, (x.swapaxes(0, 1), RESET))[1].swapaxes(0, 1)


def stacked(x):
    """The three items of each window that ends in `x`, whose first item is repeated before it."""
    return jnp.stack([led(x)[:, i : i + x.shape[1]] for i in range(3)])


def led(x):
    return jnp.concatenate([x[:, :1], x[:, :1], x], 1)


# Each is ours, and then JAX's.
FUNCTIONS = {
    "cumsum": (
        lambda w, x: w * us.cumsum(x, 1, initial=w),
        lambda w, x: w * (w + jnp.cumsum(x, 1)),
    ),
    "cumprod": (
        lambda w, x: us.cumprod(w * x, 1, reverse=True),
        lambda w, x: lax.cumprod(w * x, 1, reverse=True),
    ),
    "cummax": (lambda w, x: w * us.cummax(x, 1), lambda w, x: w * lax.cummax(x, 1)),
    "logcumsumexp": (
        lambda w, x: us.logcumsumexp(w * x, 1),
        lambda w, x: lax.cumlogsumexp(w * x, 1),
    ),
    "recurrence": (
        lambda w, x: us.linear_recurrence(w, x, 1),
        lambda w, x: lax.associative_scan(affine, (w + 0 * x, x), axis=1)[1],
    ),
    "operator": (
        lambda w, x: us.scan(compounded, w * x, 1),
        lambda w, x: lax.associative_scan(compounded, w * x, axis=1),
    ),
    "reductions": (
        lambda w, x: us.reductions(lambda h, x: np.tanh(h * x), x, 1, initial=w, reset=RESET),
        lambda w, x: looped(lambda h, x: jnp.tanh(h * x), w, x),
    ),
    "window": (
        lambda w, x: w * us.rolling_sum(led(x), 3, 1, valid=True),
        lambda w, x: w * stacked(x).sum(0),
    ),
}


def jit(f):
    return jax.jit(f)


def checkpoint(f):
    return jax.checkpoint(f)


def vmap(f):
    return lambda w, x: jax.vmap(f, (None, -1))(w, jnp.stack([x, x * x], -1)).sum(0)


def grad(f):
    def gradients(w, x):
        return sum(jax.grad(lambda w, x: jnp.log1p(f(w, x) ** 2).sum(), (0, 1))(w, x))

    return gradients


def jvp(f):
    return lambda w, x: jax.jvp(f, (w, x), (jnp.cos(w), jnp.cos(x)))[1]


def scan(f):
    return lambda w, x: lax.scan(lambda x, _: (jnp.tanh(f(w, x) / 9), None), x, length=2)[0]


def shard_map(f, check_vma=True):
    spec = P("i", None, "j")
    specs = {"in_specs": (P("j"), spec), "out_specs": spec, "check_vma": check_vma}
    return jax.shard_map(f, mesh=square(AUTO), **specs)


def unchecked_shard_map(f):
    return shard_map(f, check_vma=False)


def pmap(f):
    mapped = jax.pmap(f, in_axes=(None, 0), devices=jax.devices("cpu"))
    return lambda w, x: mapped(w, x[:, None])[:, 0]


def auto(f):
    sharding = jax.NamedSharding(square(AUTO), P("i", None, "j"))
    return jax.jit(lambda w, x: f(w, lax.with_sharding_constraint(x, sharding)))


def explicit(f):
    """The sharding is in the types of the arguments, which `check` places."""
    return jax.jit(f)


LOCAL = [jit, checkpoint, vmap, grad, jvp, scan]
MESHES = [shard_map, unchecked_shard_map, pmap, auto, explicit]


def check(name, *transformations):
    """The transformations are listed from the outermost."""
    values = np.random.default_rng(11).permutation(np.linspace(0.4, 1.2, 84))
    w, x, functions = values[:4], values[4:].reshape(4, 5, 4), FUNCTIONS[name]
    for transformation in reversed(transformations):
        functions = map(transformation, functions)
    if explicit in transformations:
        w, x = placed(w, square(EXPLICIT), "j"), placed(x, square(EXPLICIT), "i", None, "j")
    all_close(*(jax.jit(function, compiler_options=QUICKLY)(w, x) for function in functions))


def named(value):
    return getattr(value, "__name__", value)


def with_functions(cases):
    """The cases take the functions in turn, since all of them with each would take minutes."""
    return [(name, *case) for name, case in zip(itertools.cycle(FUNCTIONS), cases)]


@pytest.mark.parametrize(("name", "only"), with_functions(zip(LOCAL + MESHES)), ids=named)
def test_alone(name, only):
    check(name, only)


# `check` puts `jit` outside each case, and one mesh does not go inside another.
PAIRS = [
    *itertools.product(LOCAL[1:], LOCAL + MESHES),
    *itertools.product(MESHES, LOCAL),
]


@pytest.mark.parametrize(("name", "outer", "inner"), with_functions(PAIRS), ids=named)
@pytest.mark.slow
def test_in_pairs(name, outer, inner):
    check(name, outer, inner)


@pytest.mark.parametrize("mesh", [shard_map, explicit], ids=named)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_functions_gradient_on_a_mesh(name, mesh):
    check(name, grad, mesh)


@pytest.mark.parametrize("mesh", MESHES, ids=named)
def test_second_derivatives_on_a_mesh(mesh):
    check("recurrence", grad, grad, mesh)


@pytest.mark.parametrize("mesh", MESHES, ids=named)
def test_gradients_through_a_loop_on_a_mesh(mesh):
    check("recurrence", grad, mesh, scan)
