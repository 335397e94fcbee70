"""PyTorch's derivatives and transformations, by group and in time."""

import numpy as np
import pytest
import torch
from indexed_table import BY, TABLE, TIMES, inputs, slopes
from support import close, equal, same
from torch import func
from torch.autograd import gradcheck, gradgradcheck
from windows_oracle import ticks

import upsweep as us

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated:DeprecationWarning")
nan, inf = np.nan, np.inf
INDEX = torch.tensor(BY), torch.tensor(TIMES)


def tensors():
    return [torch.tensor(x, requires_grad=True) for x in inputs()]


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_first_and_second_derivatives(name):
    def function(x, y):
        return TABLE[name](x, y, *INDEX)

    same(function(*tensors()).detach().numpy(), TABLE[name](*inputs(), BY, TIMES))
    assert gradcheck(function, tensors(), check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, tensors(), check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", ["recurrence", "ewma", "rolling_mean", "rolling_corr"])
def test_each_member_of_a_batch_has_its_own_labels_and_times(name):
    def loss(*given):
        return TABLE[name](*given).nansum()

    x, y = map(torch.tensor, inputs())
    batch = [torch.stack(pair) for pair in ((x, y), (y, x), (INDEX[0], INDEX[0] // 5))]
    batch.append(torch.stack((INDEX[1], INDEX[1] // 2)))
    for function in (TABLE[name], func.grad(loss)):
        expected = torch.stack([function(*member) for member in zip(*batch, strict=True)])
        close(func.vmap(function)(*batch), expected, atol=1e-14)


@pytest.mark.parametrize("name", ["cumprod", "ewmstd", "rolling_mean", "rolling_corr", "rolling"])
@pytest.mark.slow
def test_compiled_whole(name):
    torch.compiler.reset()
    compiled, (x, y) = torch.compile(TABLE[name], fullgraph=True, backend="aot_eager"), tensors()
    for by, times in ((BY * 0, TIMES // 2), (BY, TIMES)):
        found = compiled(x, y, torch.tensor(by), torch.tensor(times))
        same(found.detach().numpy(), TABLE[name](*inputs(), by, times))
    close(torch.autograd.grad(found.sum(), x)[0], slopes(name), 1e-6, 1e-7)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["recurrence", "ewma", "rolling_sum", "rolling"])
def test_the_same_bits_with_and_without_a_gradient(rng, name, dtype):
    x, y = rng.random((2, 2, 70_001)).astype(dtype)
    index = rng.integers(3, size=70_001), ticks(rng, 70_001) // 500
    expected = TABLE[name](x, y, *index)
    for wanted in (False, True):
        found = TABLE[name](*(torch.tensor(z, requires_grad=wanted) for z in (x, y)), *index)
        same(found.detach().numpy(), expected)


def gradient(loss, values):
    return func.grad(loss)(torch.tensor(values, dtype=torch.float64))


def test_a_tie_gives_its_gradient_to_the_latest_of_its_group():
    options = {"by": list("abab"), "times": [0, 1, 2, 3]}
    equal(gradient(lambda x: us.rolling_max(x, 9, **options)[2], [1, 1, 1, 1]), [0, 0, 1, 0])
    found = gradient(lambda x: us.rolling_max(x, 9, reverse=True, **options)[1], [1, 1, 1, 1])
    equal(found, [0, 1, 0, 0])


@pytest.mark.parametrize("odd", [nan, inf, 1e300])
def test_an_odd_item_spoils_no_gradient_outside_its_windows(odd):
    options = {"by": [0, 0, 1, 0, 0], "times": [0, 5, 5, 6, 7]}
    found = gradient(lambda x: us.rolling_var(x, 3, **options)[4], [odd, 1, odd, 2, 6])
    close(found, [0, -2, 0, -1, 3])


def test_gaps_and_short_windows_have_no_gradient():
    x = [1, nan, 4, nan, nan, 2]
    equal(gradient(lambda x: us.ffill(x, limit=1).nansum(), x), [2, 0, 2, 0, 0, 1])
    equal(
        gradient(lambda x: us.rolling_cov(x, x, 3, min_periods=2).nansum(), x), [-3, 0, 3, 0, 0, 0]
    )
    found = gradient(lambda x: us.ewmvar(x, alpha=0.5).nansum(), x[:3])
    close(found, [-3, 0, 3])


def test_float_times_have_a_gradient():
    """The weights are smooth in them, and every float result is differentiable in every input."""
    x, times = tensors()[0][0], torch.linspace(0, 5, 10, dtype=torch.float64, requires_grad=True)
    assert gradcheck(lambda times: us.ewma(x.detach(), halflife=2, times=times, by=BY), [times])


@pytest.mark.parametrize("silence", [790, 1030])
def test_a_spread_after_a_long_silence_has_a_finite_gradient(silence):
    x = torch.tensor([1.0, 2, 4, 3, 5], dtype=torch.float64, requires_grad=True)
    times = [0, 1, silence + 1, silence + 2, silence + 3]
    assert torch.autograd.gradcheck(lambda x: us.ewmvar(x, halflife=1, times=times).nansum(), x)
