"""The fused backward pass and its chunks, against the pass that stores every state."""

import functools
import tracemalloc

import jax
import jax.test_util
import models_table as models
import numpy as np
import pytest
import torch
from frameworks_table import TABLE, inputs, leaves
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from mambapy.mamba import MambaBlock
from support import close, forget_plans, same
from torch.autograd import gradcheck, gradgradcheck

import upsweep as us
from upsweep._bench.models import mamba_inputs
from upsweep._codegen.llvm.plans import loops
from upsweep._run import backward, host, shortcuts

# PyTorch's forward mode warns of its own use of this.
pytestmark = pytest.mark.filterwarnings("ignore:.torch.jit.script. is deprecated")


def tensors(arrays, dtype=None):
    return [torch.tensor(x, dtype=dtype, requires_grad=True) for x in arrays]


def gradients(function, given):
    results, rng = leaves(function(*given)), np.random.default_rng(1)
    cotangents = [torch.tensor(rng.normal(size=y.shape)).to(y.dtype) for y in results]
    return torch.autograd.grad(results, given, cotangents)


def all_close(actual, expected, tolerance):
    for found, wanted in zip(actual, expected, strict=True):
        wanted = np.asarray(wanted)
        close(np.asarray(found), wanted, tolerance, tolerance * abs(wanted).max())


@pytest.fixture
def planned_anew(monkeypatch):
    """No backward pass follows a script that was recorded before the test changed its plan."""
    shortcuts.started()
    monkeypatch.setattr(shortcuts, "recall", lambda *call: None)


@pytest.fixture
def fused_jobs(monkeypatch, planned_anew):
    """The fused jobs that were launched as they are."""
    seen, launched = [], host.Host.launched

    def noting(self, job, *others):
        seen.extend([job] if job.program.primal else [])
        return launched(self, job, *others)

    monkeypatch.setattr(host.Host, "launched", noting)
    return seen


STATEFUL = [
    *("cumprod exclusive reset", "cumprod include_initial", "cummin initial", "cumvar", "ewma"),
    *("logcumsumexp initial", "recurrence", "recurrence broadcast", "recurrence complex"),
    *("matrices", "stream", "rolling_max", "rolling broadcast"),
]


@pytest.mark.parametrize("name", STATEFUL)
def test_every_scan_gives_the_same_gradients_fused_and_in_chunks(name, monkeypatch, fused_jobs):
    function, given = TABLE[name][0], tensors(inputs(name))
    monkeypatch.setattr(backward, "takes_one_kernel", lambda *given: False)
    stored = gradients(function, given)
    monkeypatch.setattr(backward, "HOST_BYTES", 1)
    all_close(gradients(function, given), stored, 1e-12)
    assert not fused_jobs
    monkeypatch.setattr(backward, "takes_one_kernel", lambda *given: True)
    all_close(gradients(function, given), stored, 1e-12)
    assert fused_jobs


@pytest.mark.parametrize(
    "shape", [(3, 1, 530), (1, 700, 530), (3, 700, 1), (1, 1, 1), (3, 700, 530)]
)
def test_broadcast_gradients_are_summed_with_the_same_bits_on_any_threads(rng, shape, fused_jobs):
    arrays = rng.uniform(0.5, 1, shape), rng.normal(size=(3, 700, 530)), rng.normal(size=530)
    given = tensors(arrays, torch.float32)

    def scanned(a, b, h, widen=lambda a: a):
        return us.linear_recurrence(widen(a), b, 1, initial=h)

    found = gradients(scanned, given)
    assert [x.shape for x in found] == [x.shape for x in arrays]
    assert any(slot.summed for slot in fused_jobs[0].results)
    us.set_num_threads(1)
    for again, first in zip(gradients(scanned, given), found, strict=True):
        same(again.numpy(), first.numpy())
    wide = tensors(x.detach().double().numpy() for x in given)
    all_close(
        found, gradients(lambda *xs: scanned(*xs, lambda a: a.expand(3, 700, 530)), wide), 1e-6
    )


def by_a_loop(a, b, start):
    states = [start]
    for gain, item in zip(a, b, strict=True):
        states.append(gain * states[-1] + item)
    return torch.stack(states[1:])


@pytest.mark.parametrize(
    ("batch", "viewed"),
    [
        *(((width,), lambda x: x) for width in (2, 3, 7, 12, 24)),
        ((5, 2), lambda x: x.transpose(0, 1).contiguous().transpose(0, 1)),
        ((3,), lambda x: x.repeat_interleave(2, 1)[:, ::2]),
    ],
)
def test_a_few_columns_take_one_kernel(rng, batch, viewed, monkeypatch, fused_jobs):
    monkeypatch.setattr(loops, "_SECTION_BYTES", 1)
    forget_plans()
    arrays = rng.uniform(0.5, 1, (37, *batch)), rng.normal(size=(37, *batch)), np.ones(batch)
    arrays[0][20] = 0
    given = tensors(arrays, torch.float32)
    found = gradients(lambda a, b, h: us.linear_recurrence(viewed(a), b, 0, initial=h), given)
    forget_plans()
    assert fused_jobs
    all_close(found, gradients(by_a_loop, given), 1e-5)


def test_in_a_few_columns_zero_times_inf_has_no_gradient(fused_jobs):
    (x,) = tensors([[[2, 2, 2], [3, 3, 3], [5, np.inf, 0]]], torch.float32)
    (found,) = torch.autograd.grad(us.cumprod(x, 0)[1].sum(), x)
    assert fused_jobs
    assert found.tolist() == [[3, 3, 3], [2, 2, 2], [0, 0, 0]]


def test_columns_are_told_by_their_strides(rng, fused_jobs):
    (x,) = tensors([rng.normal(size=(4, 9))])
    gradients(lambda x: us.cumprod(x.T, 0), [x])
    assert not fused_jobs
    gradients(lambda x: us.cumprod(x.T, 1), [x])
    assert fused_jobs


def test_large_gradients_bypass_the_cache_with_the_same_bits(rng, monkeypatch):
    given = tensors(rng.uniform(0.5, 1, (2, 2, 70, 531)), torch.float32)
    recurrence = functools.partial(us.linear_recurrence, axis=1)
    expected = gradients(recurrence, given)
    monkeypatch.setattr(loops, "STREAMING_BYTES", 0)
    forget_plans()
    for found, wanted in zip(gradients(recurrence, given), expected, strict=True):
        same(found.numpy(), wanted.numpy())
    forget_plans()


MODELS = {
    "crf": models.crf(5),
    "viterbi": models.viterbi(19),
    "attention": models.attention(3, 20),
    "rnn": models.rnn(6, 3),
    "kalman": models.kalman(3, 2),
    "shuffler": models.shuffler(6),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_gradients_of_arrays(rng, name, monkeypatch, planned_anew):
    model, reset = MODELS[name], rng.random((70, 40)) < 0.1
    assert gradcheck(
        model.scanned,
        tensors(model.arrays(rng, (2, 4), "f8")),
        fast_mode=True,
        check_forward_ad=True,
    )
    arrays, options = model.arrays(rng, reset.shape, "f4"), {"reset": reset, "reverse": True}
    monkeypatch.setattr(backward, "HOST_BYTES", 1)
    wide = tensors(arrays, torch.float64)
    expected = gradients(lambda *xs: model.scanned(*xs, **options, backend="reference"), wide)
    all_close(gradients(lambda *xs: model.scanned(*xs, **options), tensors(arrays)), expected, 2e-5)


@pytest.mark.parametrize(
    "backend_name",
    [pytest.param(x, marks=pytest.mark.needs(x)) for x in ("wasm", "cuda", "webgpu")],
)
def test_gradients_on_other_back_ends(rng, backend_name, monkeypatch):
    model = models.rnn(5, 1)
    given = tensors(model.arrays(rng, (9, 11), "f4"))
    monkeypatch.setattr(backward, "HOST_BYTES", 1)
    found = gradients(lambda *xs: model.scanned(*xs, backend=backend_name), given)
    all_close(found, gradients(model.scanned, given), 1e-5)


@pytest.mark.slow
def test_second_derivatives_and_vmap(rng):
    model = models.crf(5)
    given = tensors(model.arrays(rng, (2, 4), "f8"))
    assert gradgradcheck(model.scanned, given, fast_mode=True, check_fwd_over_rev=True)
    assert gradcheck(model.scanned, given, fast_mode=True, check_batched_grad=True)

    def loss(transitions, x, start):
        return model.scanned(x[None], start[None], transitions)[1].square().sum()

    x, start, transitions = given
    each = torch.vmap(torch.func.grad(loss), (None, 0, 0))(transitions, x, start)
    alone = [
        torch.autograd.grad(loss(transitions, *row), transitions)[0]
        for row in zip(x, start, strict=True)
    ]
    all_close(each.detach(), alone, 1e-12)


def test_the_state_of_no_items_has_a_gradient(rng):
    given = tensors(MODELS["crf"].arrays(rng, (2, 0), "f8"))
    found = torch.autograd.grad(MODELS["crf"].scanned(*given)[1].sum(), given)
    for gradient, value in zip(found, (0, 1, 0), strict=True):
        assert (gradient == value).all()


def last_state(x, start):
    """Its only float result is the state, as in a pass of Viterbi's."""
    shown = {"output": lambda h, x: h > 0, "return_state": True}
    return us.reductions(lambda h, x: h * x, x, 1, initial=start, **shown)[1]


@pytest.mark.parametrize("length", [0, 3])
def test_forward_mode_of_a_last_state_alone(rng, length):
    x, start = np.float32(rng.normal(size=(2, length))), np.float32([7, 8])
    _, moved = torch.func.jvp(
        lambda h: last_state(torch.tensor(x), h), *[(torch.tensor(start),)] * 2
    )
    close(moved, start * x.prod(1), 1e-6)
    for jacobian in (jax.jacfwd, jax.jacrev):
        close(jacobian(last_state, 1)(x, start), np.diag(x.prod(1)), 1e-6)


def test_a_scalar_that_is_picked_many_times_gets_every_gradient(rng):
    picks = np.maximum(np.arange(2000) - 1000, 0)
    (x,) = tensors([rng.normal(size=(1, 2000))])

    def shifted(x):
        return us.reductions(lambda s, x: s, x, item_ndim=1, output=lambda s, x: x[picks])

    all_close(gradients(shifted, [x]), gradients(lambda x: x[:, picks], [x]), 1e-12)


def test_no_nan_leaks_across_a_reset_or_into_another_row(rng):
    model, reset = models.attention(3, 20), np.arange(6) == 3
    arrays = model.arrays(rng, (2, 6), "f4")

    def of_the_end():
        given = tensors(arrays)
        return torch.autograd.grad(model.scanned(*given, reset=reset)[0][:, 3:].sum(), given)

    clean = of_the_end()
    arrays[1][0, 1, 0], arrays[2][0, 2, 5] = np.inf, np.nan
    for found, expected in zip(of_the_end(), clean, strict=True):
        same(found.numpy(), expected.numpy())


def test_selective_scan_agrees_with_mambapy(rng):
    given = tensors([*mamba_inputs((2, 50, 70, 16)), rng.normal(size=70)], torch.float32)

    def ours(*xs):
        return us.selective_scan(*xs[:5], D=xs[5])

    def theirs(*xs):
        return MambaBlock.selective_scan(None, *xs)

    all_close([ours(*given).detach()], [theirs(*given).detach()], 1e-5)
    all_close(gradients(ours, given), gradients(theirs, given), 1e-5)


@pytest.mark.parametrize(
    ("function", "shapes", "states"),
    [
        (us.selective_scan, [x.shape for x in mamba_inputs((1, 512, 256, 64))], 4 * 512 * 256 * 64),
        (lambda x: us.cumvar(x, ddof=0), [(2**22,)], 3 * 8 * 2**22),
    ],
    ids=["fused", "in chunks"],
)
def test_the_states_are_not_all_stored(function, shapes, states):
    given = tensors((np.full(shape, -0.1) for shape in shapes), torch.float32)
    gradients(function, given)
    result = function(*given)
    cotangent = torch.ones_like(result)
    tracemalloc.start()
    torch.autograd.grad(result, given, cotangent)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(x.nbytes for x in given[:1]) < peak < states / 2


def test_jax(rng):
    model = models.attention(2, 5)
    with jax.enable_x64():
        given = list(map(jax.numpy.asarray, model.arrays(rng, (2, 4), "f8")))
        jax.test_util.check_grads(jax.jit(lambda *xs: model.scanned(*xs)), given, order=2)


def test_jax_in_chunks_without_64_bits(rng, monkeypatch):
    arrays = [np.float32(rng.uniform(0.5, 1, shape)) for shape in ((1, 2), (11, 2))]
    monkeypatch.setattr(backward, "DEVICE_BYTES", 1)
    for reverse in (False, True):

        def loss(a, b, reverse=reverse):
            return (us.linear_recurrence(a, b, 0, reverse=reverse) ** 2).sum()

        given = tensors(arrays)
        all_close(
            jax.grad(loss, (0, 1))(*map(jax.numpy.asarray, arrays)),
            torch.autograd.grad(loss(*given), given),
            1e-6,
        )


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_parameters_gradient_is_summed_over_a_mesh(rng, kind):
    model, mesh = MODELS["crf"], jax.make_mesh((4,), ("rows",), (kind,))
    arrays, given = (found := model.arrays(rng, (8, 5), "f4")), tensors(found)
    specs = PartitionSpec("rows"), PartitionSpec("rows"), PartitionSpec()

    def loss(*xs):
        return model.scanned(*xs)[1].sum()

    with jax.set_mesh(mesh):
        placed = [
            jax.device_put(x, NamedSharding(mesh, spec))
            for x, spec in zip(arrays, specs, strict=True)
        ]
        found = jax.jit(jax.grad(loss, (0, 1, 2)))(*placed)
    all_close(found, torch.autograd.grad(loss(*given), given), 1e-5)
