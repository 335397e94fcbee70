"""JAX arrays on a mesh: the right values and gradients, with no needless collective."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax_meshes import AUTO, EXPLICIT, MIXED, all_close, collectives, placed, square
from support import close, equal, is_older, same

import upsweep as us
from upsweep._containers.jax import native
from upsweep._containers.jax.versions import manual_axes

RESET = np.arange(6) == 4
KINDS = {"auto": AUTO, "explicit": EXPLICIT}
on_each_kind = pytest.mark.parametrize("types", KINDS.values(), ids=KINDS)


@pytest.fixture(autouse=True)
def wide():
    with jax.enable_x64(True):
        yield


@functools.cache
def grids():
    """Two arrays of (batch, length, channels), with distinct values."""
    values = np.random.default_rng(5).permutation(np.linspace(0.5, 1.5, 384))
    return tuple(values.reshape(2, 4, 6, 8))


def with_gradients(function):
    def both(*xs):
        result, back = jax.vjp(function, *xs)
        return result, back(result)

    return both


def streamed(x, y):
    stream = us.Stream(us.ops.mul, 1)
    return stream.push(x) + stream.push(y)


def matrices(x, y):
    chain = jnp.stack([jnp.stack([x, y], -1), jnp.stack([y, -x], -1)], -1)
    return us.scan(np.matmul, chain, 1, item_ndim=2).sum((-1, -2))


CALLS = {
    "recurrence": lambda x, y: us.linear_recurrence(x, y, 1),
    "number": lambda x, y: us.linear_recurrence(0.5, x, 1, initial=2.0, reverse=True),
    "broadcast": lambda x, y: us.linear_recurrence(np.linspace(0, 1, 8), x, 1, reset=RESET),
    "initial": lambda x, y: us.cumprod(x, 1, initial=y.sum(1), include_initial=True),
    "segments": lambda x, y: us.cummax(x, 1, segments=jnp.arange(6) // 4),
    "window": lambda x, y: us.rolling_max(x, 3, 1, valid=True),
    "matrices": matrices,
    "stream": streamed,
    "vmap": jax.vmap(lambda x, y: us.linear_recurrence(x, y, 0)),
}


@functools.cache
def unsharded(name):
    return jax.jit(with_gradients(CALLS[name]))(*grids())


@pytest.mark.parametrize("check_vma", [True, False])
def test_a_replicated_weight_gets_the_gradient_of_every_device(check_vma):
    mesh, x = jax.make_mesh((2,), ("i",), AUTO[:1]), np.array([[1.0, 2, 3], [4, 5, 6]])

    def gradient(term):
        def total(w, x):
            return lax.psum(term(w, x).sum(), "i")

        specs = {"in_specs": (P(), P("i")), "out_specs": P(), "check_vma": check_vma}
        return jax.jit(jax.grad(jax.shard_map(total, mesh=mesh, **specs)))(1.0, x)

    assert gradient(lambda w, x: w * us.cumsum(x, 1)) == 38
    assert gradient(lambda w, x: us.cumsum(w * x, 1)) == 38
    assert gradient(lambda w, x: us.cumsum(x, 1, initial=w)) == 6
    assert gradient(lambda w, x: us.linear_recurrence(w, x, 1)) == 22


def test_a_gradient_inside_shard_map_is_summed_over_the_devices():
    def gradient(w, x):
        return jax.grad(lambda w: lax.psum((w * us.cumsum(x, 1)).sum(), "i"))(w)

    mapped = jax.shard_map(gradient, mesh=square(AUTO), in_specs=(P(), P("i")), out_specs=P())
    assert jax.jit(mapped)(1.0, np.array([[1.0, 2, 3], [4, 5, 6]])) == 38


def test_shard_map_without_jit():
    def scan(w, x):
        return us.cumsum(x, 1, initial=w)

    mapped = jax.shard_map(scan, mesh=square(AUTO), in_specs=(P(), P("i")), out_specs=P("i"))
    result, back = jax.vjp(mapped, 1.0, np.array([[1.0, 2, 3], [4, 5, 6]]))
    equal(result, [[2, 4, 7], [5, 10, 16]])
    assert back(result)[0] == 44


def test_results_vary_over_the_axes_of_all_operands_and_no_others():
    def check(rows, columns, whole):
        for a, b, varying in [(rows, columns, "ij"), (whole, columns, "j"), (whole, whole, "")]:
            result = us.linear_recurrence(a, b, 1)
            assert manual_axes(jax.typeof(result))[0] == set(varying)

    specs = P("i"), P("j"), P()
    mapped = jax.shard_map(check, mesh=square(AUTO), in_specs=specs, out_specs=None)
    jax.eval_shape(mapped, np.ones((2, 3)), np.ones((2, 3)), np.ones((1, 3)))


@on_each_kind
@pytest.mark.parametrize("name", CALLS)
def test_sharded_rows_need_no_collective(name, types):
    xs = [placed(x, square(types), "i", None, "j") for x in grids()]
    compiled = jax.jit(with_gradients(CALLS[name])).lower(*xs).compile()
    assert not collectives(compiled)
    result, gradients = found = compiled(*xs)
    all_close(found, unsharded(name))
    assert all(x.sharding.is_equivalent_to(xs[0].sharding, 3) for x in (result, gradients[0]))


@pytest.mark.parametrize("types", [AUTO, EXPLICIT, MIXED], ids=[*KINDS, "mixed"])
@pytest.mark.parametrize("spec", [("i",), (None, None, ("i", "j")), ("j", "i"), ()], ids=str)
def test_any_sharding_is_right_and_only_the_scans_axis_is_gathered(spec, types):
    with jax.set_mesh(mesh := square(types)):
        xs = [placed(x, mesh, *spec) for x in grids()]
        compiled = jax.jit(with_gradients(CALLS["recurrence"])).lower(*xs).compile()
        found = compiled(*xs)
    all_close(found, unsharded("recurrence"))
    assert bool(collectives(compiled)) == (spec == ("j", "i"))


@on_each_kind
def test_operands_may_be_sharded_unlike_each_other(types):
    mesh, (x, y) = square(types), grids()
    for specs in [(("i",), ("j",)), (("i",), (None, None, "i")), ((), ("i", "j"))]:
        xs = placed(x, mesh, *specs[0]), placed(y, mesh, *specs[1])
        all_close(jax.jit(with_gradients(CALLS["recurrence"]))(*xs), unsharded("recurrence"))


@on_each_kind
def test_a_broadcast_operands_gradient_needs_only_a_sum(types):
    mesh, (x, y) = square(types), grids()
    function, gate = with_gradients(CALLS["recurrence"]), x[0, 0]
    xs = placed(gate, mesh, "j"), placed(y, mesh, "i", None, "j")
    compiled = jax.jit(function).lower(*xs).compile()
    assert collectives(compiled) == {"all-reduce"}
    all_close(compiled(*xs), function(gate, y))


@on_each_kind
def test_what_is_sliced_or_flattened_may_be_sharded_along_the_axis(types):
    def calls(x, reset, labels):
        centred = us.rolling_max(x, 4, 1, center=True, min_periods=1, reset=reset)
        return us.cumsum(x), us.cumsum(x, 1, segments=labels), centred

    mesh, x, labels = square(types), grids()[0], np.arange(6) // 4
    xs = placed(x, mesh, "i", "j"), placed(RESET, mesh, "j"), placed(labels, mesh, "i")
    all_close(jax.jit(calls)(*xs), calls(x, RESET, labels))


@on_each_kind
@pytest.mark.parametrize("name", ["broadcast", "stream"])
def test_eager_calls_keep_the_sharding(name, types):
    xs = [placed(x, square(types), "i", None, "j") for x in grids()]
    result = CALLS[name](*xs)
    all_close(result, unsharded(name)[0])
    assert result.sharding.is_equivalent_to(xs[0].sharding, 3)


@on_each_kind
def test_eager_gradients_of_a_sharded_array_beside_one_on_no_mesh(types):
    x, y = grids()
    found = with_gradients(CALLS["recurrence"])(jnp.asarray(x), placed(y, square(types), "i", "j"))
    all_close(found, unsharded("recurrence"))


@pytest.mark.skipif(is_older("jax", "0.10"), reason="JAX cannot sum an unreduced array")
def test_a_reduced_operand_gets_an_unreduced_gradient():
    gradient, (x, y) = jax.grad(lambda *xs: CALLS["recurrence"](*xs).sum()), grids()
    with jax.set_mesh(mesh := square(EXPLICIT)):
        found = jax.jit(gradient)(jax.device_put(x[0, 0], P(reduced={"i"})), placed(y, mesh, "i"))
        assert jax.typeof(found).sharding.spec.unreduced == {"i"}
        found = jax.reshard(found, P())
    all_close(found, gradient(x[0, 0], y))


def test_rows_that_the_devices_do_not_divide():
    def cut(x):
        x = lax.with_sharding_constraint(x, P("i", None, "j"))
        return us.linear_recurrence(np.linspace(0, 1, 5), x, 1, reset=RESET)

    x = grids()[0][:3, :, :5]
    with jax.set_mesh(square(AUTO)):
        found = jax.jit(cut)(x)
    all_close(found, us.linear_recurrence(np.linspace(0, 1, 5), x, 1, reset=RESET))


@on_each_kind
def test_shard_map_over_only_some_axes(types):
    specs = {"in_specs": P("i"), "out_specs": P("i"), "axis_names": {"i"}}
    with jax.set_mesh(mesh := square(types)):
        xs = [placed(x, mesh, "i", None, "j") for x in grids()]
        function = with_gradients(jax.shard_map(CALLS["broadcast"], **specs))
        compiled = jax.jit(function).lower(*xs).compile()
        found = compiled(*xs)
    all_close(found, unsharded("broadcast"))
    # JAX itself gathers the explicit axes that `shard_map` leaves, even around `jnp.sin`.
    assert types == EXPLICIT or not collectives(compiled)


@pytest.mark.parametrize("types", [AUTO, EXPLICIT, MIXED], ids=[*KINDS, "mixed"])
def test_other_back_ends_and_empty_arrays(types):
    x = np.arange(48).reshape(4, 3, 4).astype(jnp.bfloat16)
    with jax.set_mesh(mesh := square(types)):
        found = us.cumsum(placed(x, mesh, "i", None, "j"), 1, backend="reference")
        same(np.asarray(found), x.cumsum(1))
        if is_older("jax", "0.10") and types == EXPLICIT:
            pytest.skip("XLA cannot shard an empty result")
        empty = us.cumsum(placed(x[:, :0], mesh, "i", None, "j"), 1)
    assert empty.shape == (4, 0, 4)


@on_each_kind
def test_states_that_are_handed_over_in_32_bits(types):
    function = with_gradients(lambda x: us.cumprod(x, 1))
    with jax.enable_x64(False):
        x = (grids()[0] + 1j * grids()[1]).astype("c8")
        compiled = (
            jax.jit(function).lower(cut := placed(x, square(types), "i", None, "j")).compile()
        )
        assert not collectives(compiled)
        jax.tree.map(functools.partial(close, rtol=1e-6), compiled(cut), function(x))


def test_each_device_may_use_many_threads():
    x = placed(np.ones((4, 2**19), "f4"), square(AUTO), ("i", "j"))
    equal(us.cumsum(x, 1), np.broadcast_to(np.arange(1, 2**19 + 1), x.shape))


def test_one_device_gets_the_bare_call():
    text = jax.jit(CALLS["recurrence"]).lower(grids()[0][0, 0], grids()[1]).compile().as_text()
    assert text.count(" custom-call(") == 1
    assert not any(f" {name}(" in text for name in ("copy", "transpose", "broadcast", "fusion"))


def test_a_shard_that_was_not_foreseen_gets_its_own_plan(monkeypatch):
    monkeypatch.setattr(native, "_cuts", lambda devices, axes: [(1,) * axes])
    a, b = np.linspace(0, 1, 6), np.arange(132.0).reshape(2, 11, 6)
    cut = placed(b, square(AUTO), "i", None, "j")
    found = jax.jit(lambda b: us.linear_recurrence(a, b, 1))(cut)
    assert found.sharding.shard_shape(b.shape) == (1, 11, 3)
    all_close(found, us.linear_recurrence(a, b, 1))
