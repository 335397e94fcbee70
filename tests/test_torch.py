import numpy as np
import pytest
import torch
from frameworks_table import HYPOT, TABLE, inputs, leaves
from support import INDUCTOR, close, equal, same
from torch import func
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx

import upsweep as us
from upsweep._calls import road

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated:DeprecationWarning")
nan, inf = np.nan, np.inf


def tensors(name, requires_grad=True):
    return [torch.tensor(x, requires_grad=requires_grad) for x in inputs(name)]


def gradient(loss, values, dtype=torch.float64):
    x = torch.tensor(values, dtype=dtype, requires_grad=True)
    loss(x).backward()
    assert x.grad.dtype == dtype
    return x.grad.double().numpy()


def without_state(name, result):
    return leaves(result)[:2] if name == "stream" else leaves(result)


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_values_are_those_of_numpy(name, requires_grad):
    function = TABLE[name][0]
    results = without_state(name, function(*tensors(name, requires_grad)))
    for result, expected in zip(results, leaves(function(*inputs(name))), strict=False):
        assert result.requires_grad == requires_grad
        close(result.detach().numpy(), expected)


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_first_and_second_derivatives(name):
    def function(*xs):
        return tuple(map(torch.as_tensor, leaves(TABLE[name][0](*xs))))

    assert gradcheck(function, tensors(name), check_forward_ad=True)
    assert gradgradcheck(function, tensors(name), check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", TABLE)
def test_vmap(name):
    function, xs = TABLE[name][0], tensors(name, False)
    batch = torch.stack([xs[0], 2 - xs[0]], -1)
    mapped = func.vmap(function, (-1, *[None] * len(xs[1:])))(batch, *xs[1:])
    for result, expected in zip(leaves(mapped), leaves(function(2 - xs[0], *xs[1:])), strict=True):
        close(result[1], expected)


def test_autograd_sees_all_of_a_call_that_took_a_shortcut(monkeypatch):
    x = torch.nn.Parameter(torch.tensor([2.0, 3.0, 5.0]))
    for _ in range(2):
        us.cumprod(x).sum().backward()
    monkeypatch.delattr(road, "lower")
    equal(x.grad, [38, 24, 12])
    (first,) = torch.autograd.grad(us.cumprod(x)[-1], x, create_graph=True)
    equal(torch.autograd.grad(first[0], x)[0], [0, 5, 3])
    rows = torch.autograd.grad(us.cumprod(x), x, torch.eye(3), is_grads_batched=True)[0]
    equal(rows, [[1, 0, 0], [3, 2, 0], [15, 10, 6]])
    equal(torch.autograd.grad(us.cumprod(x).mul_(2)[-1], x)[0], [30, 20, 12])
    result = us.cumprod(x)
    monkeypatch.undo()
    with torch.no_grad():
        assert not us.cumprod(x).requires_grad
        x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_each_backward_pass_keeps_the_numbers_of_its_own_call():
    x = torch.ones(3, requires_grad=True)
    results = [us.linear_recurrence(gain, x)[-1] for gain in (1.0, 2.0, 3.0, 4.0)]
    for gain, last in enumerate(results, 1):
        equal(torch.autograd.grad(last, x)[0], [gain**2, gain, 1])


def test_a_shortcut_tells_which_tensors_need_a_gradient():
    for wanted in 2 * [(False, False), (False, True), (True, False), (True, True)]:
        x, start = torch.tensor([[2.0, 3.0]]), torch.tensor([5.0])
        x.requires_grad, start.requires_grad = wanted
        result = us.cumprod(x, 1, initial=start)
        equal(result.detach(), [[10, 30]])
        assert result.requires_grad == any(wanted)
        if any(wanted):
            result.sum().backward()
        found = [None if each.grad is None else each.grad.tolist() for each in (x, start)]
        assert found == [[[20, 10]] if wanted[0] else None, [8] if wanted[1] else None]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_shortcut_saves_through_hooks_and_its_result_may_be_changed(dtype):
    x = torch.tensor([2, 3], dtype=dtype, requires_grad=True)
    for _ in range(3):
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda x: 2 * x):
            result = us.cumprod(x).mul_(2)
        assert torch.autograd.grad(result[-1], x)[0].tolist() == [12, 8]


def test_a_shortcut_reads_tensors_of_any_layout():
    x = torch.arange(24.0).reshape(2, 3, 4)
    for view in 3 * [x, x.mT, x[:, 1:, ::2], x[:1].expand(2, 3, 4), x[:, :0]]:
        equal(us.cumsum(view, 1), view.cumsum(1))
        equal(us.cumsum(view), view.flatten().cumsum(0))
    for _ in range(3):
        equal(us.cumsum(x[0, 0], by=torch.tensor([7, 8, 7, 8])), [0, 1, 2, 4])


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.uint8, torch.bfloat16])
def test_narrow_dtypes_give_what_pytorch_does_however_often_they_are_scanned(dtype):
    x = torch.tensor([100, 0, 100, 100]).to(dtype)
    for _ in range(3):
        torch.testing.assert_close(us.cumsum(x, 0), x.cumsum(0), rtol=0, atol=0)


def test_an_unsigned_array_beside_a_tensor_widens_to_int64():
    for _ in range(3):
        result = us.linear_recurrence(np.uint8([1, 2]), torch.tensor([True, True]))
        assert (result.dtype, result.tolist()) == (torch.int64, [1, 3])


def test_a_transformed_function_may_scan_a_tensor_that_it_captured():
    x = torch.tensor([2.0, 3.0], requires_grad=True)
    for _ in range(3):
        equal(func.grad(lambda w: (w * us.cumsum(x)).sum())(torch.ones(2)).detach(), [2, 5])


def test_a_product_has_gradients_at_zero():
    def loss(x):
        return us.cumprod(x).sum()

    x = torch.tensor([3.0, 0, 5, 2])
    equal(gradient(loss, x.tolist()), [1, 48, 0, 0])
    expected = func.hessian(lambda x: x.cumprod(0).sum())(x)
    equal(expected[0], [0, 16, 0, 0])
    equal(torch.autograd.functional.hessian(loss, x), expected)
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            equal(outer(inner(loss))(x), expected)
    _, moved = torch.autograd.functional.jvp(us.cumprod, x, torch.ones(4))
    equal(moved, [1, 3, 15, 30])


def test_ties_infinities_and_gaps():
    equal(gradient(lambda x: us.cummax(x).sum(), [2, 2, 1, 5]), [1, 2, 0, 1])
    equal(gradient(lambda x: us.cummax(x, reverse=True).sum(), [1, 2, 2]), [0, 2, 1])
    equal(gradient(lambda x: us.rolling_max(x, 2, valid=True).sum(), [2, 2, 2, 1]), [0, 1, 2, 0])
    close(gradient(lambda x: us.logcumsumexp(x)[-1], [-inf, -inf, 0, 0]), [0, 0, 0.5, 0.5])
    equal(gradient(lambda x: us.cumprod(x, skipna=True).sum(), [2, nan, 3]), [5, 0, 2])
    equal(gradient(lambda x: us.ffill(x).sum(), [1, nan, nan, 2]), [3, 0, 0, 1])
    equal(gradient(lambda x: us.cumstd(x)[1:].sum(), [1, 1, 1]), [0, 0, 0])
    close(gradient(lambda x: us.rolling_mean(x, 2)[3], [inf, nan, 1, 2]), [0, 0, 0.5, 0.5])


def test_a_long_maximum_has_the_gradient_that_pytorch_gives(rng):
    values, weights = rng.normal(0.1, size=3000).cumsum(), torch.tensor(rng.integers(-9, 9, 3000))
    expected = gradient(lambda x: (x.cummax(0)[0] * weights).sum(), values)
    equal(gradient(lambda x: (us.cummax(x) * weights).sum(), values), expected)


def test_a_coefficient_that_is_selected_need_not_be_zero_or_one():
    gains = np.where(np.arange(300) % 9, np.where(np.arange(300) % 4, 1.0, 2.0), 0.0)

    def step(state, gain, item):
        return np.where(gain > 0, state, 0) + np.where(gain > 1, state, 0) + item

    def by_steps(x):
        items = torch.tensor(gains), x
        return us.reductions(lambda s, item: step(s, *item), items, initial=0.0).sum()

    expected = gradient(lambda x: us.linear_recurrence(gains, x).sum(), np.ones(300))
    equal(gradient(by_steps, np.ones(300)), expected)


@pytest.mark.parametrize("length", [4, 3000])
@pytest.mark.parametrize("special", [inf, nan])
def test_nothing_leaks_across_a_reset(length, special):
    values, reset = np.ones(length), np.arange(length) == 2
    values[1] = special
    expected = np.append([0, 0], np.arange(length - 2, 0, -1))
    equal(gradient(lambda x: us.cumprod(x, reset=reset)[2:].sum(), values), expected)
    found = gradient(lambda x: us.cumprod(x.flip(0), reset=reset[::-1]).sum(), values)
    equal(found[3:], np.arange(1, length - 2))


@pytest.mark.parametrize(
    ("shape", "axis"), [((150_001,), 0), ((5000, 3), 0), ((300, 70), 0), ((70, 300), 1)]
)
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "cummax", "logcumsumexp"])
def test_gradients_in_every_schedule(name, shape, axis):
    x = (
        1 + 1e-3 * torch.randn(shape, generator=torch.manual_seed(0), dtype=torch.float64)
    ).requires_grad_()
    weights, theirs = torch.rand_like(x), getattr(torch, name)(x, axis)
    (expected,) = torch.autograd.grad(theirs[0] if name == "cummax" else theirs, x, weights)
    close(torch.autograd.grad(getattr(us, name)(x, axis), x, weights)[0], expected, 1e-8)


@pytest.mark.parametrize(
    "name", ["matrices", "ewma", "ewma unadjusted", "rolling_std", "reductions", "cumstd"]
)
@pytest.mark.slow
def test_regrouped_derivatives_agree_with_the_reference(name):
    function = {
        "matrices": lambda x, **k: us.scan(np.matmul, x.reshape(-1, 2, 2) / 2, 0, item_ndim=2, **k),
        "ewma": lambda x, **k: us.ewma(x, span=50, **k),
        "ewma unadjusted": lambda x, **k: us.ewma(x, span=50, adjust=False, **k),
        "rolling_std": lambda x, **k: us.rolling_std(x, 30, valid=True, **k),
        "reductions": lambda x, **k: us.reductions(lambda h, x: np.sin(h) + x / 9, x, **k),
        "cumstd": lambda x, **k: us.cumstd(x, **k)[1:],
    }[name]
    x = torch.tensor(np.random.default_rng(0).uniform(0.9, 1.1, 600))

    def derivatives(backend):
        y, pull = func.vjp(lambda x: function(x, backend=backend), x)
        return pull(y)[0], func.jvp(lambda x: function(x, backend=backend), (x,), (x * x,))[1]

    for ours, expected in zip(derivatives("cpu"), derivatives("reference"), strict=True):
        close(ours, expected, 1e-8, 1e-11)


@pytest.mark.slow
def test_every_function_of_an_operator_has_its_slope():
    unary = (
        "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh"
    )
    unary += " tanh arcsinh arctanh absolute negative square reciprocal floor"
    binary = "power arctan2 hypot fmod remainder copysign logaddexp divide fmax"

    def project(s):
        ones = (getattr(np, name)(s[0]) for name in unary.split())
        return *ones, *(getattr(np, name)(*s) for name in binary.split()), np.arccosh(s[1])

    op = us.Operator(lambda p, q: q, project=project)
    a, b = (
        torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([0.3, 0.8], [1.2, 2.1])
    )
    assert gradcheck(lambda a, b: us.scan(op, (a, b)), (a, b), check_forward_ad=True)


def test_complex_gradients():
    z = torch.tensor([1 + 2j, 0, -1j, 0.5], dtype=torch.complex128, requires_grad=True)
    assert gradcheck(lambda z: us.cumprod(z.conj()), z, check_forward_ad=True)
    assert gradgradcheck(us.cumprod, z)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_narrow_floats(dtype):
    x = torch.ones(600, 2, dtype=dtype)[:, 1]
    result = us.cumsum(x)
    assert result.dtype == dtype
    assert torch.equal(result, torch.arange(1.0, 601).to(dtype))
    equal(gradient(lambda x: us.cumprod(x).sum(), [3, 0, 5, 2], dtype), [1, 48, 0, 0])


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.int32])
def test_integers_widen_as_in_pytorch(dtype):
    x = torch.tensor([100, 100, 100]).to(dtype)
    for result in (us.cumsum(x), func.vmap(us.cumsum)(x[None])[0]):
        same(result.numpy(), x.cumsum(0).numpy())
    assert us.cummax(x).dtype == dtype
    assert us.cumsum(x, dtype=torch.float32).dtype == torch.float32


def test_views_are_not_copied_or_locked():
    from upsweep._containers.torch import memory

    x = torch.arange(24.0).reshape(4, 6)
    view = x[1:, ::2].T
    assert memory.view(view).ctypes.data == view.data_ptr()
    assert torch.equal(us.cumsum(view, 1), view.cumsum(1))
    assert x.untyped_storage().resizable()


@pytest.mark.parametrize("requires_grad", [False, True])
def test_numpy_arrays_and_tensors_go_together(requires_grad):
    one = torch.ones((), dtype=torch.float64, requires_grad=requires_grad)
    equal(us.cumsum(np.ones(3), initial=one).detach(), [2, 3, 4])
    options = {"segments": torch.tensor([nan, nan, 1, 1]), "reset": torch.arange(4) == 3}
    equal(us.cumsum(one.expand(4), **options).detach(), [1, 2, 1, 1])
    equal(us.cumsum(one.expand(4), reverse=True, **options).detach(), [2, 1, 2, 1])
    equal(us.cumargmax(one.expand(2)), [0, 1])
    equal(us.cumsum(one.expand(0), include_initial=True).detach(), [0])
    assert us.rolling_sum(one.expand(2), 5, valid=True).shape == (0,)
    assert us.cumsum(one).shape == (1,)


def test_out_keeps_the_version_counter_true():
    weight, out = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * out).sum()
    assert us.cumsum(torch.ones(3), out=out) is out
    equal(out, [1, 2, 3])
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with pytest.raises(ValueError, match="gradient is needed"):
        us.cumsum(weight, out=out)
    equal(out, [1, 2, 3])
    with torch.no_grad():
        equal(us.cumsum(weight, out=weight).detach(), [1, 2, 3])


def test_the_short_way_notices_memory_that_is_not_the_values():
    for _ in range(2):
        equal(us.cumsum(torch.ones(4)), [1, 2, 3, 4])
    equal(us.cumsum(torch._efficientzerotensor(4)), [0, 0, 0, 0])
    equal(us.cumsum(torch.ones(4)._neg_view()), [-1, -2, -3, -4])
    with pytest.raises(TypeError, match="sparse"):
        us.cumsum(torch.ones(4).to_sparse())


@pytest.mark.parametrize("function", [us.rolling_mean, us.rolling_max, us.rolling_var])
def test_no_derivative_passes_a_window_that_is_nan(function):
    x = torch.tensor([1, 2, 4, nan, 3, 5, 9], dtype=torch.float64)
    for jacobian in (func.jacrev, func.jacfwd):
        found = jacobian(lambda x: function(x, 3, center=True))(x)
        equal(found[[0, 2, 3, 4, 6]], np.zeros((5, 7)))
        assert found[[1, 5]].abs().sum(1).all()


def test_a_sum_saves_nothing_for_its_gradient():
    leaf = torch.ones(3, requires_grad=True)
    x = leaf * 1
    y = us.cumsum(x)
    x.zero_()
    y.add_(1).sum().backward()
    equal(leaf.grad, [3, 2, 1])


def test_dual_tensors():
    with forward_ad.dual_level():
        y = us.cumprod(forward_ad.make_dual(torch.tensor([2.0, 3]), torch.ones(2)))
        equal(forward_ad.unpack_dual(y).tangent, [1, 5])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            ValueError,
            "on meta and cpu",
            lambda: us.linear_recurrence(torch.ones(2, device="meta"), torch.ones(2)),
        ),
        (TypeError, "sparse", lambda: us.cumsum(torch.ones(2).to_sparse())),
        (TypeError, "float8", lambda: us.cumsum(torch.ones(2).to(torch.float8_e4m3fn))),
        (TypeError, "same library", lambda: us.cumsum(torch.ones(2), out=np.ones(2))),
        (
            ValueError,
            "not associative",
            lambda: us.scan(np.subtract, torch.arange(4.0).requires_grad_()),
        ),
        (
            np.exceptions.AxisError,
            "axis 2",
            lambda: us.cumsum(torch.ones(2, requires_grad=True), 2),
        ),
    ],
)
def test_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()


def model(a, b, done):
    h = us.linear_recurrence(a.sigmoid(), b, 1, reset=done, initial=b[:, 0])
    return us.rolling_mean(us.scan(HYPOT, h, 1), 3, 1, valid=True).sum() + us.cumprod(a, 0).sum()


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("compiler", ["eager", "aot_eager", INDUCTOR])
def test_compiled_whole(compiler):
    compiled = torch.compile(model, fullgraph=True, backend=compiler)
    for length in (6, 9):
        a, b = (torch.randn(2, length, requires_grad=True) for _ in range(2))
        done = torch.arange(length) == 4
        ours, expected = (torch.autograd.grad(f(a, b, done), (a, b)) for f in (compiled, model))
        torch.testing.assert_close(ours, expected)


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize(
    "name", sorted(set(TABLE) - {"lambda", "reductions", "stream", "large matrices"})
)
def test_every_built_in_compiles_whole(name):
    function, xs = TABLE[name][0], tensors(name)
    results = torch.compile(function, fullgraph=True, backend="aot_eager")(*xs), function(*xs)
    torch.testing.assert_close(*results)
    losses = (sum(y.sum() for y in leaves(result)) for result in results)
    torch.testing.assert_close(*(torch.autograd.grad(loss, xs) for loss in losses))


@pytest.mark.usefixtures("fresh_compiler")
def test_transforms_inside_the_compiler():
    def derivatives(x):
        return func.grad(lambda x: us.cumprod(x).sum())(x), func.jvp(
            us.cumprod, (x,), (x * 0 + 1,)
        )[1]

    found = torch.compile(derivatives, fullgraph=True, backend="aot_eager")(
        torch.tensor([3.0, 0, 5, 2])
    )
    equal(torch.stack(found), [[1, 48, 0, 0], [1, 3, 15, 30]])


@pytest.mark.usefixtures("fresh_compiler")
def test_nothing_is_stale_under_the_compiler():
    cap, x = [2.0], torch.ones(4)
    with_lambda = torch.compile(
        lambda x: us.scan(lambda a, b: np.minimum(a + b, cap[0]), x * 1), backend="aot_eager"
    )
    with_operator = torch.compile(us.scan, fullgraph=True, backend="aot_eager")
    with_number = torch.compile(
        lambda x, a: us.linear_recurrence(a, x), fullgraph=True, backend="aot_eager"
    )
    for cap[0] in (2.0, 3.0, 4.0):
        equal(with_lambda(x)[-1], cap[0])
        equal(with_operator(us.Operator(lambda a, b: np.minimum(a + b, cap[0])), x)[-1], cap[0])
        equal(with_number(x, cap[0])[1], cap[0] + 1)


@pytest.mark.usefixtures("fresh_compiler")
def test_one_graph_serves_every_length():
    graphs = []

    def compiler(graph, examples):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, examples)

    def with_segments(a, b, done):
        return model(a, b, done) + us.cumprod(a, 1, segments=done, initial=2, exclusive=True).sum()

    compiled = torch.compile(with_segments, fullgraph=True, dynamic=True, backend=compiler)
    for length in range(10, 22):
        a, b = (torch.randn(length - 6, length, requires_grad=True) for _ in range(2))
        done = torch.arange(length) == 4
        found = (torch.autograd.grad(f(a, b, done), (a, b)) for f in (compiled, with_segments))
        torch.testing.assert_close(*found)
    assert len(graphs) == 1


def test_a_graph_refuses_shapes_that_do_not_fit():
    graph = make_fx(lambda a, b: us.linear_recurrence(a, b))(torch.ones(5), torch.ones(5))
    with pytest.raises(ValueError, match="broadcast"):
        graph(torch.ones(5), torch.ones(4))


@pytest.mark.usefixtures("fresh_compiler")
def test_numpy_scalars_as_options_under_the_compiler():
    compiled = torch.compile(lambda x: us.rolling_sum(x, np.int64(2)), backend="aot_eager")
    equal(compiled(torch.ones(3)), [nan, 2, 2])


@pytest.mark.usefixtures("fresh_compiler")
def test_a_dtype_under_the_compiler():
    compiled = torch.compile(
        lambda x: us.cumsum(x, dtype=torch.float64), fullgraph=True, backend="eager"
    )
    same(compiled(torch.ones(2)).numpy(), np.array([1.0, 2]))


def test_an_exported_graph_keeps_its_gradient():
    class Product(torch.nn.Module):
        def forward(self, x):
            return us.cumprod(x) + x

    example = torch.ones(4, dtype=torch.float64)
    for graph in (torch.export.export(Product(), (example,)).module(), make_fx(Product())(example)):
        equal(gradient(lambda x, graph=graph: graph(x).sum(), [1, 2, 3, 4]), [34, 17, 11, 7])


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("name", TABLE)
def test_the_old_tracer_is_refused(name, requires_grad):
    with pytest.raises(TypeError, match=r"use torch\.export or torch\.compile"):
        torch.jit.trace(TABLE[name][0], tuple(tensors(name, requires_grad)))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_the_old_tracer_takes_what_shows_it_no_sizes():
    traced = torch.jit.trace(lambda a: us.linear_recurrence(a, np.ones(3)), torch.ones(()))
    equal(traced(torch.tensor(2.0)), [1, 3, 7])

    @torch.library.custom_op("upsweep_tests::totals", mutates_args=())
    def totals(x: torch.Tensor) -> torch.Tensor:
        return us.cumsum(x)

    equal(torch.jit.trace(lambda x: totals(x), torch.ones(2))(torch.ones(3)), [1, 2, 3])


def test_a_tensor_as_the_identity():
    def product(x, one):
        return us.scan(lambda p, q: p * q, x, identity=one, exclusive=True)

    x = torch.tensor([[2.0, 3]])
    equal(func.vmap(product, (0, None))(x, torch.ones(())), [[1, 2]])
    with pytest.raises(TypeError, match="identity cannot be traced"):
        func.vmap(product)(x, torch.ones(1))


def test_the_gradient_of_a_broadcast_half_is_summed_wide():
    def loss(a):
        return us.linear_recurrence(a, torch.ones(3)) @ torch.tensor([0, 1e5, -49995])

    equal(gradient(loss, 0.5, torch.float16), 10)


@pytest.mark.parametrize(
    ("scan", "position"), [(us.cummax, us.cumargmax), (us.cummin, us.cumargmin)]
)
def test_among_nans_the_gradient_goes_to_the_item_that_is_named(scan, position):
    x = torch.tensor([1, np.nan, 5, np.nan, 0])
    named = torch.eye(5)[position(x)]
    equal(torch.func.jacrev(scan)(x), named)
    equal(torch.func.jacfwd(scan)(x), named)


@pytest.mark.usefixtures("fresh_compiler")
def test_the_compiler_finds_a_tensor_after_plain_arguments():
    def both(x):
        return us.linear_recurrence(0.5, b=us.scan(us.ops.add, x))

    equal(both(np.ones(3)), [1, 2.5, 4.25])  # which leaves shortcuts
    equal(torch.compile(both, fullgraph=True, backend="eager")(torch.ones(3)), [1, 2.5, 4.25])


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.filterwarnings("ignore:Dynamo")
def test_a_call_on_arrays_in_a_compiled_function():
    weights = np.ones(3, np.float32)
    us.cumsum(weights)
    compiled = torch.compile(lambda x: x * torch.as_tensor(us.cumsum(weights)), backend="eager")
    equal(compiled(torch.ones(3)), [1, 2, 3])
