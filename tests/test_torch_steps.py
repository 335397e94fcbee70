"""Plain functions under `torch.compile`: in the graph, and never stale."""

from functools import partial
from types import SimpleNamespace

import models_table
import numpy as np
import pytest
import torch
from support import INDUCTOR, equal

import upsweep as us

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated:DeprecationWarning")
GAIN = 1.0


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def whole(function, backend="aot_eager", **options):
    """The compiled function, and a list of its graphs."""
    graphs = []

    def compiler(graph, examples):
        graphs.append(graph)
        return torch._dynamo.lookup_backend(backend)(graph, examples)

    return torch.compile(function, fullgraph=True, backend=compiler, **options), graphs


def agree(compiled, function, *xs):
    """Forward and backward. Each gives a tuple of tensors."""
    results = compiled(*xs), function(*xs)
    torch.testing.assert_close(*results)
    wanted = [x for x in xs if x.requires_grad]
    losses = (sum(y.square().sum() for y in ys) for ys in results)
    torch.testing.assert_close(*(torch.autograd.grad(loss, wanted) for loss in losses))


def affine(p, q):
    return p[0] * q[0], q[0] * p[1] + q[1]


def leaky(s, x):
    return np.tanh(s) * GAIN + x


@pytest.mark.parametrize("compiler", ["aot_eager", INDUCTOR])
def test_a_step_with_tuples_params_and_an_output(compiler, rng):
    model = models_table.kalman(3, 2)

    def filtered(*xs):
        return model.scanned(*xs)

    xs = [torch.tensor(x, requires_grad=True) for x in model.arrays(rng, (2, 5), "f8")]
    agree(whole(filtered, compiler)[0], filtered, *xs)


@pytest.mark.slow
def test_every_way_to_give_a_function_at_any_length():
    start, shift = np.float32([1, 2]), np.float32([3, 4])

    def calls(a, b):
        return (
            *us.scan(affine, (a, b), 0),
            *us.scan(op=affine, xs=(a, b), axis=0, identity=(1, 0), exclusive=True),
            *us.rolling(affine, (a, b), 3, 0, valid=True),
            us.reductions(step=leaky, xs=a, axis=0, initial=np.float32(1), output=leaky),
            us.reductions(leaky, a, item_ndim=1, state_ndim=1, initial=start),
            us.reductions(lambda s, x, p: s * p[0] + x * p[1], a, 0, params=(0.5, b[0, 0])),
            us.reductions(lambda s, x: leaky(s, x) + shift, a, item_ndim=1),
        )

    compiled, graphs = whole(calls, dynamic=True)
    for length in (5, 6, 9):
        agree(compiled, calls, *(torch.randn(length, 2, requires_grad=True) for _ in range(2)))
    assert len(graphs) == 1


@pytest.mark.slow
def test_selective_scan_at_any_batch_and_length():
    def calls(x, delta, B, C, A, D, reset):
        y, last = us.selective_scan(x, delta, A, B, C, D=D, reset=reset, return_state=True)
        return y, us.selective_scan(x, delta, A, B, C, initial=last, reverse=True)

    compiled, graphs = whole(calls, dynamic=True)
    for batch, length in ((2, 5), (6, 7), (3, 11)):
        shapes = [(batch, length, n) for n in (3, 3, 4, 4)] + [(3, 4), (3,)]
        xs = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
        agree(compiled, calls, *xs, torch.rand(batch, length) < 0.3)
    assert len(graphs) == 1


@pytest.mark.parametrize("compiler", ["eager", "aot_eager"])
def test_whatever_a_step_captures_may_change(compiler, monkeypatch):
    number, table, options = 1.0, np.ones(2, "f4"), SimpleNamespace(shift=0, finish=np.abs)

    def step(s, x):
        return options.finish(leaky(s, x) * number + table.sum() + options.shift) * table

    def scanned(x):
        return us.reductions(step, x, item_ndim=1)

    x, (compiled, graphs) = torch.randn(4, 2), whole(scanned, compiler)

    def check(count):
        equal(compiled(x), scanned(x))
        equal(compiled(x), scanned(x))
        assert len(graphs) == count

    check(1)
    number = 2.0
    check(2)
    table[0] = 3
    check(3)
    options.shift = 4
    check(4)
    options.finish = np.sin
    check(5)
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    check(6)


def test_another_function_compiles_again_only_if_it_does_something_else():
    def scaled(gain):
        return lambda s, x: s * gain + x

    compiled, graphs = whole(lambda step, x: us.reductions(step, x), "eager")
    x = torch.arange(4.0)
    steps = scaled(2.0), scaled(2.0), scaled(3.0), partial(lambda k, s, x: s * k - x, 2.0), leaky
    for step in steps:
        equal(compiled(step, x), us.reductions(step, x))
    assert len(graphs) == 4


class Cell(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.cap = 1.0, 9.0

    def step(self, s, x):
        return s * self.gain + x

    def forward(self, x):
        return us.reductions(self.step, x, output=lambda s, x: np.minimum(s, self.cap))


def test_a_method_and_a_lambda_follow_their_module():
    cell = Cell()
    compiled, _ = whole(cell)
    for cell.gain, cell.cap, expected in ((1.0, 9.0, 3), (2.0, 9.0, 7), (2.0, 5.0, 5)):
        equal(compiled(torch.ones(3))[-1], expected)


def test_a_change_that_no_step_can_see_breaks_no_graph():
    seen = []

    def scanned(x):
        seen.append(x.add_(1))
        return us.reductions(leaky, x)

    equal(whole(scanned)[0](torch.zeros(3)), us.reductions(leaky, torch.ones(3)))


@pytest.mark.parametrize("kind", ["cell", "global", "attribute", "list", "array", "tensor"])
def test_a_capture_that_the_compiled_function_changes(kind, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 0.0)
    cell, holder, items = 0.0, Cell(), [0.0]
    holder.gain = 0.0
    array, tensor = np.zeros(1), torch.zeros(1)

    def step(s, x):
        read = tensor.tolist()[0] if kind == "tensor" else 0
        return s + x * (cell + GAIN + holder.gain + items[0] + array[0] + read)

    def scanned(x):
        global GAIN
        nonlocal cell
        if kind == "cell":
            cell += 1
        elif kind == "global":
            GAIN += 1
        elif kind == "attribute":
            holder.gain += 1
        else:
            {"list": items, "array": array, "tensor": tensor}[kind][0] += 1
        return us.reductions(step, x, initial=0)

    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"has changed|reads a tensor"):
        whole(scanned)[0](torch.ones(2))
    compiled = torch.compile(scanned, backend="aot_eager")
    for count in (1, 2, 3):
        equal(compiled(torch.ones(2)), [count, 2 * count])


def test_what_works_only_outside_a_graph_still_does():
    def scanned(x):
        identity = np.eye(2, dtype="f4")
        return us.scan(lambda a, b: a @ b, x, item_ndim=2, identity=identity, exclusive=True)

    x = torch.randn(3, 2, 2)
    equal(torch.compile(scanned, backend="aot_eager")(x), scanned(x))


def test_a_faulty_step_gets_its_own_error():
    compiled = torch.compile(lambda x: us.reductions(lambda s, x: max(s, x), x), backend="eager")
    with pytest.raises(TypeError, match="cannot branch"):
        compiled(torch.ones(3))


def test_a_numpy_initial_follows_the_tensors_to_their_device():
    start = np.zeros(2, "f4")
    compiled, _ = whole(lambda x: us.reductions(leaky, x, 0, initial=start))
    assert compiled(torch.ones(3, 2, device="meta")).is_meta
