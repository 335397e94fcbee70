"""PyTorch's threads: those that run its backward passes, and those that scans borrow."""

from functools import partial

import pytest
import torch
from support import LINUX, equal, python
from torch._vmap_internals import _vmap as older_vmap
from torch.autograd import functional

import upsweep as us

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated:DeprecationWarning")
X = torch.tensor([3.0, 0, 5, 2], dtype=torch.float64)
FUNCTIONS = {
    "sums": (us.cumsum, lambda x: x.cumsum(0)),
    "products": (us.cumprod, lambda x: torch.stack([x[: i + 1].prod() for i in range(4)])),
    "windows": (partial(us.rolling_sum, window=2, valid=True), lambda x: x[1:] + x[:-1]),
}


@pytest.fixture(params=["calling thread", "another thread"])
def backward_thread(request):
    if request.param == "another thread":
        request.getfixturevalue("backward_elsewhere")


@pytest.mark.usefixtures("backward_thread")
@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_vectorized_jacobians_and_hessians(name, strategy):
    ours, theirs = FUNCTIONS[name]
    found = functional.jacobian(ours, X, vectorize=True, strategy=strategy)
    equal(found.detach(), functional.jacobian(theirs, X))
    options = {"vectorize": True, "outer_jacobian_strategy": strategy}
    found = functional.hessian(lambda x: ours(x).square().sum(), X, **options)
    equal(found.detach(), functional.hessian(lambda x: theirs(x).square().sum(), X))


@pytest.mark.usefixtures("backward_thread")
@pytest.mark.parametrize("batch", [(3,), (1,), (2, 3), (2, 1, 3)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_batched_cotangents_at_nested_levels(name, batch):
    ours, theirs = FUNCTIONS[name]
    y = ours(x := X.clone().requires_grad_())

    def pull(cotangents):
        return torch.autograd.grad(y, x, cotangents, retain_graph=True, is_grads_batched=True)[0]

    for _ in batch[1:]:
        pull = older_vmap(pull)
    cotangents = torch.randint(9, (*batch, len(y)), generator=torch.manual_seed(0)).double()
    equal(pull(cotangents), cotangents @ functional.jacobian(theirs, X))


def test_each_array_at_a_level_of_its_own():
    gains, items = torch.tensor([[0.0], [2]]), torch.ones(3, 4).cumsum(0)
    found = older_vmap(lambda a: older_vmap(lambda b: us.linear_recurrence(a, b))(items))(gains)
    equal(found, torch.stack([items, items * torch.tensor([1, 3, 7, 15])]))


@pytest.mark.usefixtures("backward_thread")
@pytest.mark.parametrize(
    ("scan", "expected"),
    [
        (partial(us.cumsum, reverse=True), torch.ones(4, 4).tril()),
        (lambda y: us.cumsum(y, out=torch.zeros_like(y)), torch.ones(4, 4).triu()),
        (
            partial(us.rolling_sum, window=3, center=True, min_periods=1, segments=[0, 0, 1, 1]),
            torch.block_diag(*torch.ones(2, 2, 2)),
        ),
    ],
)
def test_a_scan_in_a_users_backward_is_vectorized(scan, expected):
    class Scanning(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, cotangent):
            return scan(cotangent)

    equal(functional.jacobian(Scanning.apply, X, vectorize=True), expected)


def threads_started(*settings):
    """By a long scan of a tensor, once ours exist. OpenMP starts its team when it is first used."""
    code = f"""
        import os, numpy as np, torch, upsweep as us
        os.environ.pop("UPSWEEP_BORROW_THREADS", None)
        torch.set_num_threads(5)
        us.cumsum(x := np.ones(2**20))
        before, errors = len(os.listdir("/proc/self/task")), []
        for setting in {settings}:
            if setting: os.environ["UPSWEEP_BORROW_THREADS"] = setting
            try: assert us.cumsum(torch.from_numpy(x))[-1].item() == 2**20
            except ValueError as error: errors.append(error), print(error)
            else: print(len(os.listdir("/proc/self/task")) - before)
    """
    return python(code, UPSWEEP_NUM_THREADS="3").splitlines()


@LINUX
def test_pytorchs_threads_are_borrowed():
    assert threads_started(None) == ["4"]


@LINUX
@pytest.mark.slow
def test_a_bad_setting_is_refused_each_time_and_0_borrows_nothing():
    refusal = "UPSWEEP_BORROW_THREADS must be 0 or 1, not 'no'"
    assert threads_started("no", "no", "0") == [refusal, refusal, "0"]
