"""PyTorch's transformations, alone and in pairs, with its own operations as the oracles.

A case and a transformation each draw their options from a seeded generator. A transformation turns
a function of one tensor into another such, so any two compose.
"""

import itertools
import math
import random
from functools import partial, reduce

import numpy as np
import pytest
import torch
from support import is_older
from torch import func
from torch.autograd import forward_ad, functional
from torch.utils.checkpoint import checkpoint

import upsweep as us

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*torch.jit.*deprecated:DeprecationWarning",
    "ignore:There is a performance drop:UserWarning",  # for an oracle that vmap must loop over
    "ignore:The .grad attribute:UserWarning",  # within the compiler, at a break in the graph
)
ROWS, LENGTH = 2, 5
HYPOT = us.Operator(np.hypot, 0)


def loop(step, items, state, reset=(False,) * LENGTH, fresh=None):
    states = []
    for i, item in enumerate(items):
        state = step(fresh if reset[i] else state, item)
        states.append(state)
    return torch.stack(states, 1)


def cumulative(name, draw):
    reverse, initial, cut = draw.random() < 0.5, draw.random() < 0.5, draw.randrange(LENGTH)
    options = {"reverse": reverse, "reset": torch.arange(LENGTH) == cut if cut else None}

    def ours(x):
        return getattr(us, name)(x, 1, initial=x[:, 2] * 0.9 if initial else None, **options)

    def scanned(x):
        return torch.cummax(x, 1).values if name == "cummax" else getattr(torch, name)(x, 1)

    def theirs(x):
        items = x.flip(1) if reverse else x
        split = LENGTH if not cut else LENGTH - 1 - cut if reverse else cut
        first = items[:, :split]
        first = (
            scanned(torch.cat([x[:, 2:3] * 0.9, first], 1))[:, 1:] if initial else scanned(first)
        )
        whole = torch.cat([first, scanned(items[:, split:])], 1) if cut else first
        return whole.flip(1) if reverse else whole

    return ours, theirs


def exclusive(draw):
    longer = draw.random() < 0.5
    options = {"include_initial": longer, "exclusive": not longer}

    def theirs(x):
        return torch.cat([x[1:], x], 0).cumprod(0)[: ROWS + longer]

    return lambda x: us.cumprod(x, 0, initial=x[1], **options), theirs


def windows(name, draw):
    size, ours = draw.randrange(2, LENGTH), getattr(us, f"rolling_{name}")
    theirs = getattr(torch, {"max": "amax"}.get(name, name))
    return lambda x: ours(x, size, 1, valid=True), lambda x: theirs(x.unfold(1, size, 1), 2)


def centred_windows(draw):
    cut = draw.randrange(1, LENGTH)
    segments = torch.arange(LENGTH) >= cut

    def theirs(x):
        parts = x[:, :cut], x[:, cut:]
        means = [p[:, max(i - 1, 0) : i + 2].mean(1) for p in parts for i in range(p.shape[1])]
        return torch.stack(means, 1)

    return lambda x: us.rolling_mean(x, 3, 1, min_periods=1, center=True, segments=segments), theirs


def recurrence(draw):
    """Its gains are constant or not, and broadcast or not, so that only some inputs vary."""
    constant = torch.linspace(-1, 1, LENGTH, dtype=torch.float64)
    gains = draw.choice([torch.cos, lambda x: x[0].cos(), lambda x: constant])
    reset = [draw.random() < 0.3 for _ in range(LENGTH)]
    flags = torch.tensor(reset)

    def theirs(x):
        items = zip(gains(x).unbind(-1), x.unbind(1), strict=True)
        return loop(lambda h, item: item[0] * h + item[1], items, x[:, 3], reset, 0)

    return lambda x: us.linear_recurrence(gains(x), x, 1, initial=x[:, 3], reset=flags), theirs


def weighted_mean(draw):
    alpha = draw.uniform(0.1, 0.9)

    def theirs(x):
        faded = partial(loop, lambda h, item: (1 - alpha) * h + item, state=0)
        return faded(x.unbind(1)) / faded(torch.ones_like(x).unbind(1))

    return lambda x: us.ewma(x, 1, alpha=alpha), theirs


def moments(draw):
    def theirs(x):
        return torch.stack([x[:, :n].var(1, correction=0) for n in range(1, LENGTH + 1)], 1)

    return lambda x: us.cumvar(x, 1, ddof=0), theirs


def own_operator(draw):
    return lambda x: us.scan(HYPOT, x, 1), lambda x: (x * x).cumsum(1).sqrt()


def steps(draw):
    def ours(x):
        return us.reductions(lambda h, item: np.sin(h) * item, x, 1, initial=x[:, 1])

    return ours, lambda x: loop(lambda h, item: h.sin() * item, x.unbind(1), x[:, 1])


def streamed(draw):
    cut = draw.randrange(1, LENGTH)

    def ours(x):
        stream = us.Stream(us.ops.mul, 1)
        return torch.cat([stream.push(x[:, :cut]), stream.push(x[:, cut:])], 1)

    return ours, lambda x: x.cumprod(1)


def positions(draw):
    return lambda x: x.gather(1, us.cumargmax(x, 1)), lambda x: x.cummax(1).values


CASES = {
    **{name: partial(cumulative, name) for name in ("cumsum", "cumprod", "cummax", "logcumsumexp")},
    **{f"rolling_{name}": partial(windows, name) for name in ("sum", "max", "var")},
    **{case.__name__: case for case in (exclusive, centred_windows, recurrence, weighted_mean)},
    **{case.__name__: case for case in (moments, own_operator, steps, streamed, positions)},
}


def loss(y):
    """It is not linear, so that a cotangent has derivatives of its own."""
    weights = torch.linspace(0.5, 1.5, math.prod(y.shape), dtype=y.dtype).reshape(y.shape)
    return (y.sin() * weights).sum()


def tracked(x):
    return x if x.requires_grad else x.clone().requires_grad_()


def vmap(f):
    return lambda x: func.vmap(f, 1)(torch.stack([x, 2 - x, x * x], 1))


def dual(f):
    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent

    return tangent


def backward(f):
    return lambda x: torch.autograd.grad(loss(f(x := tracked(x))), x, create_graph=True)[0]


TRANSFORMATIONS = {
    "grad": lambda f: func.grad(lambda x: loss(f(x))),
    "jvp": lambda f: lambda x: func.jvp(f, (x,), (x.cos(),))[1],
    "vmap": vmap,
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "vectorized": lambda f: partial(functional.jacobian, f, vectorize=True, create_graph=True),
    "vectorized_forward": lambda f: partial(
        functional.jacobian, f, vectorize=True, strategy="forward-mode"
    ),
    "dual": dual,
    "backward": backward,
    "checkpoint": lambda f: partial(checkpoint, f, use_reentrant=False),
    "compile": partial(torch.compile, backend="aot_eager"),
}


FORWARD = {"jvp", "jacfwd", "dual", "vectorized_forward"}
# The first gives wrong values past any break in the graph, and the others have no rule.
WRONG_IN_OLDER_PYTORCH = {("compile", "jacrev"), *((x, "checkpoint") for x in {"vmap", *FORWARD})}


def pytorch_can(outer, inner):
    """Whether the pair works on PyTorch's own operations."""
    if {outer, inner} <= FORWARD:
        return {outer, inner} <= {"jvp", "jacfwd"}
    refused = {
        "grad": {"vectorized", "vectorized_forward", "checkpoint"},
        "jacrev": {"vectorized", "vectorized_forward", "checkpoint"},
        "jvp": {"vectorized", "backward"},
        "jacfwd": {"vectorized", "backward"},
        "vmap": {"vectorized", "vectorized_forward", "dual", "backward"},
        "dual": {"vectorized"},
        "checkpoint": {"grad", "jacrev"},
    }
    return inner not in refused.get(outer, ())


def suits(case, pair):
    """PyTorch's own logcumsumexp has wrong second derivatives at a cotangent of zero."""
    return case != "logcumsumexp" or not {"vmap", "checkpoint", "compile"}.isdisjoint(pair)


def dealt():
    """Each pair with one case, and the cases in turn."""
    cases = itertools.cycle(random.Random(0).sample(list(CASES), len(CASES)))
    for pair in itertools.product(TRANSFORMATIONS, repeat=2):
        if pytorch_can(*pair):
            yield *pair, next(case for case in cases if suits(case, pair))


def transformed(f, names, x):
    def curved(x):
        """Every derivative of this varies. PyTorch batches only a contiguous graph's result."""
        return f(x).sin().contiguous()

    return reduce(lambda g, name: TRANSFORMATIONS[name](g), reversed(names), curved)(x)


def require_agreement(ours, theirs, names, draw):
    values = draw.sample(range(500, 1500), ROWS * LENGTH)  # distinct, so that no extreme is tied
    x = torch.tensor(values, dtype=torch.float64) / 1000
    x = x.reshape(ROWS, LENGTH) if draw.random() < 0.5 else x.reshape(LENGTH, ROWS).T
    if "compile" in names:
        torch.compiler.reset()
    expected = transformed(theirs, [name for name in names if name != "compile"], x)
    torch.testing.assert_close(transformed(ours, names, x), expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("name", TRANSFORMATIONS)
@pytest.mark.parametrize("case", CASES)
def test_alone(case, name):
    functions = CASES[case](random.Random(case))  # the same for each name, to share their kernels
    require_agreement(*functions, [name], random.Random(f"{case} {name}"))


@pytest.mark.parametrize(
    ("outer", "inner", "case"),
    [*dealt(), ("jvp", "jacfwd", "rolling_sum"), ("vectorized", "compile", "rolling_sum")],
)
@pytest.mark.slow
def test_in_pairs(outer, inner, case):
    if is_older("torch", "2.13") and (outer, inner) in WRONG_IN_OLDER_PYTORCH:
        pytest.skip("PyTorch's own operations fail under this pair")
    draw = random.Random(f"{outer} {inner} {case}")
    require_agreement(*CASES[case](draw), [outer, inner], draw)


@pytest.fixture(scope="module")
def exported():
    class Product(torch.nn.Module):
        def forward(self, x):
            return us.cumprod(x, 1)

    example = torch.ones(ROWS, LENGTH, dtype=torch.float64)
    return torch.export.export(Product(), (example,)).module()


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_an_exported_graph(exported, name):
    require_agreement(exported, lambda x: x.cumprod(1), [name], random.Random(name))


def test_an_exported_graph_is_functional(exported):
    x = torch.full((ROWS, LENGTH), 2, dtype=torch.float64)
    assert torch.equal(func.functionalize(exported)(x), x.cumprod(1))


def test_a_dual_level_within_a_graph_that_is_run_as_it_stands():
    torch.compiler.reset()
    tangent = torch.compile(dual(us.cumsum), fullgraph=True, backend="eager")
    assert tangent(torch.zeros(3)).tolist() == [1, 2, 3]


def test_the_compiler_leaves_the_library_alone_where_it_gives_up():
    """It gives up under an outer `func.grad`, and would compile the frames that launch kernels."""
    torch.compiler.reset()
    compiled = []
    with torch._dynamo.convert_frame.register_bytecode_hook(lambda code, _: compiled.append(code)):
        gradient = func.grad(torch.compile(lambda x: us.cumsum(x).sum(), backend="aot_eager"))
        assert gradient(torch.ones(3)).tolist() == [3, 2, 1]
    assert not [code for code in compiled if "/upsweep/" in code.co_filename]
