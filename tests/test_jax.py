import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from frameworks_table import TABLE, inputs, leaves
from jax.test_util import check_grads
from support import close, equal, same

import upsweep as us
from upsweep._backends.cpu.xla import frames
from upsweep._containers.jax import versions

inf = np.inf


@pytest.fixture(autouse=True)
def default_precision():
    with jax.enable_x64(False):
        yield


def loss_of(function):
    return lambda *xs: sum((y * y).sum() for y in leaves(function(*xs)))


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_first_and_second_derivatives(name):
    function = TABLE[name][0]
    with jax.enable_x64(True):
        xs = tuple(map(jnp.asarray, inputs(name)))
        compiled = jax.jit(function)
        for result, expected in zip(
            leaves(compiled(*xs)), leaves(function(*inputs(name))), strict=True
        ):
            close(result, expected)
        check_grads(compiled, xs, order=2, eps=1e-6)


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_batched_gradients_without_64_bits(name):
    loss, xs = loss_of(TABLE[name][0]), inputs(name)
    batch = jnp.stack([2 - xs[0], xs[0]], -1)
    mapped = jax.jit(jax.vmap(jax.grad(loss), (-1, *[None] * len(xs[1:]))))(batch, *xs[1:])
    assert mapped.dtype == np.float32
    tensors = [torch.tensor(x, requires_grad=True) for x in xs]
    loss(*tensors).backward()
    close(mapped[1], tensors[0].grad, 1e-4, 1e-5)


def test_zeros_ties_and_infinities():
    def loss(x):
        return us.cumprod(x).sum()

    x = jnp.array([3.0, 0, 5, 2])
    equal(jax.grad(loss)(x), [1, 48, 0, 0])
    equal(jax.hessian(loss)(x)[0], [0, 16, 0, 0])
    equal(jax.grad(lambda x: us.cummax(x).sum())(jnp.array([2.0, 2, 1, 5])), [1, 2, 0, 1])
    close(
        jax.grad(lambda x: us.logcumsumexp(x)[-1])(jnp.array([-inf, -inf, 0, 0])), [0, 0, 0.5, 0.5]
    )


def test_states_stay_wide_without_64_bits(rng):
    x = (rng.integers(0, 8, 300) + 1e6).astype("f4")
    wide = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    us.cumvar(wide)[-1].backward()
    close(jax.grad(lambda x: us.cumvar(x)[-1])(jnp.asarray(x)), wide.grad, 1e-5)


def test_complex_gradients_follow_jaxs_convention():
    z = jnp.array([1 + 2j, 0.5, -1j])
    ours, theirs = (jax.grad(lambda z, f=f: f(z).sum().imag)(z) for f in (us.cumprod, jnp.cumprod))
    close(ours, theirs, 1e-6)


def test_a_linear_scan_transposes():
    (found,) = jax.linear_transpose(us.cumsum, jnp.ones(3))(jnp.ones(3))
    equal(found, [3, 2, 1])


def test_it_is_a_native_call_on_many_threads():
    x = jnp.ones(2**20)
    text = jax.jit(us.cumsum).lower(x).as_text()
    assert "custom_call @upsweep" in text
    assert "callback" not in text
    equal(jax.jit(us.cumsum)(x), np.arange(1, 2**20 + 1))
    equal(us.cumsum(x[:3], backend="reference"), [1, 2, 3])


@pytest.mark.needs("gcc")
def test_the_handler_follows_the_header_that_jaxlib_ships():
    offsets = {
        "CallFrame, extension_start": frames.EXTENSION,
        "CallFrame, api": frames.API,
        "CallFrame, args.size": frames.ARGUMENTS + frames.COUNT,
        "CallFrame, args.args": frames.ARGUMENTS + frames.BUFFERS,
        "CallFrame, rets.size": frames.RESULTS + frames.COUNT,
        "CallFrame, rets.rets": frames.RESULTS + frames.BUFFERS,
        "CallFrame, attrs.attrs": frames.ATTRIBUTES + frames.VALUES,
        "CallFrame, attrs.size": frames.ATTRIBUTES + frames.COUNT,
        "CallFrame, attrs.types": frames.ATTRIBUTES + frames.KINDS,
        "CallFrame, attrs.names": frames.ATTRIBUTES + frames.NAMES,
        "Buffer, dtype": frames.DTYPE,
        "Buffer, data": frames.DATA,
        "Buffer, rank": frames.RANK,
        "Buffer, dims": frames.DIMENSIONS,
        "ByteSpan, len": frames.LENGTH,
        "Metadata_Extension, extension_base.type": frames.EXTENSION_TYPE,
        "Metadata_Extension, metadata": frames.METADATA,
        "Metadata, api_version": frames.API_VERSION,
        "Metadata, traits": frames.TRAITS,
        "Api, XLA_FFI_Error_Create": frames.CREATE_ERROR,
    }
    facts = [f"offsetof(XLA_FFI_{field}) == {offset}" for field, offset in offsets.items()]
    facts.append("XLA_FFI_API_MAJOR == {} && XLA_FFI_API_MINOR >= {}".format(*versions.FFI_VERSION))
    facts.append(f"XLA_FFI_AttrType_STRING == {frames.STRING}")
    for name, code in frames.DTYPE_CODES.items():
        kind, bits = re.fullmatch(r"(\D+)(\d*)", name).groups()
        letters = {"bool": "PRED", "int": "S", "bfloat": "BF"}.get(kind, kind[0].upper())
        facts.append(f"XLA_FFI_DataType_{letters}{bits} == {code}")
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h")
    source = "\n".join(f'_Static_assert({fact}, "{fact}");' for fact in facts)
    command = ["gcc", "-fsyntax-only", "-include", header, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "bfloat16", "float16"])
def test_dtypes_are_those_of_jax(dtype):
    x = jnp.array([100, 100, 100]).astype(dtype)
    result = us.cumsum(x)
    assert isinstance(result, jax.Array)
    same(np.asarray(result), np.asarray(jnp.cumsum(x)))
    assert us.cumargmax(x).dtype == np.int32


def test_numpy_arrays_and_traced_options():
    def scan(x, labels):
        return us.linear_recurrence(np.full(4, 0.5), x, segments=labels, initial=np.float64(2))

    same(
        np.asarray(jax.jit(scan)(jnp.ones(4), jnp.array([7, 7, 8, 8]))), np.float32([2, 2, 1, 1.5])
    )
    assert us.cumsum(jnp.ones((0, 3)), 0).shape == (0, 3)


def test_a_streams_carry_stays_wide():
    stream = us.Stream(us.ops.add)
    results = [stream.push(jnp.array([value])) for value in (2.0**24, 1.0, 1.0)]
    assert isinstance(results[-1], jax.Array)
    equal(results[-1], [2**24 + 2])


def test_refused():
    x = jnp.ones(2)
    with pytest.raises(TypeError, match="cannot mix"):
        us.linear_recurrence(x, torch.ones(2))
    with pytest.raises(TypeError, match="immutable"):
        us.cumsum(x, out=x)
    with pytest.raises(us.BackendUnavailable, match="only on CPUs"):
        jax.jit(us.cumsum).trace(x).lower(lowering_platforms=("tpu",))


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_states_keep_their_range_without_64_bits(scale):
    x = jnp.array([1.0, 3, 2, 5])
    expected = jax.grad(lambda x: x.std(ddof=1))(x)
    for last in (lambda x: us.cumstd(x)[-1], lambda x: us.rolling_std(x, 4)[-1]):
        close(jax.grad(last)(x * scale), expected, 1e-5)


def test_a_product_may_pass_below_float32():
    found = jax.grad(lambda x: us.cumprod(x)[-1])(jnp.repeat(jnp.array([0.5, 2]), 200))
    equal(found, np.repeat([2, 0.5], 200))


def test_jit_does_not_change_dtypes():
    b = jnp.ones(3, jnp.bfloat16)
    assert (
        jax.jit(us.linear_recurrence)(0.5, b).dtype == us.linear_recurrence(0.5, b).dtype == b.dtype
    )
    same(np.asarray(us.Stream(np.add).push(jnp.uint8([250, 10]))), np.uint8([250, 4]))


def test_options_must_be_constants_that_fit():
    with pytest.raises(TypeError, match="window cannot be traced"):
        jax.jit(us.rolling_sum)(jnp.ones(3), 2)
    with pytest.raises(ValueError, match="initial holds"):
        us.cumsum(jnp.ones(2, int), initial=2**40)
