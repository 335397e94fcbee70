"""A repeated call skips the checks, so whatever differs from the first must be noticed."""

import pickle
import sys
import weakref

import numpy as np
import programs
import pytest
from support import python, same

import upsweep as us
from upsweep._backends import cpu
from upsweep._calls import lower, road
from upsweep._gradients import drafts
from upsweep._run import problems, shortcuts

CAP = 3.0
CALLS = {
    "plain": lambda x, **on: us.cumsum(x, **on),
    "a number as initial": lambda x, **on: us.cumprod(x, initial=2.0, **on),
    "a number as a": lambda x, **on: us.linear_recurrence(0.5, x, **on),
    "one array twice": lambda x, **on: us.linear_recurrence(x, b=x, **on),
    "reset": lambda x, **on: us.cummax(x, reset=x > 0, **on),
    "a function": lambda x, **on: us.scan(lambda a, b: a + b, x, **on),
    "a NumPy integer": lambda x, **on: us.cumsum(x, np.int64(0), include_initial=True, **on),
    "flattened": lambda x, **on: us.cumsum(x.reshape(3, 3), initial=1.0, **on),
    "no flat view": lambda x, **on: us.cumsum(x.reshape(3, 3).T, initial=1.0, **on),
    "complex": lambda x, **on: us.cumsum(x * 1j, initial=1.0, **on),
    "an identity": lambda x, **on: us.scan(np.hypot, x, identity=0, exclusive=True, **on),
    "a captured number": lambda x, **on: us.scan(lambda a, b: np.fmin(np.fmax(a, b), CAP), x, **on),
    "a window": lambda x, **on: us.rolling_mean(x, 3, center=True, **on),
}


@pytest.fixture(autouse=True)
def started():
    shortcuts.started()


@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_only_launches_and_reads_the_new_values(name, monkeypatch):
    first, second = np.random.default_rng(0).integers(-4, 5, (2, 9)).astype(float)
    expected = CALLS[name](second, backend="reference")
    CALLS[name](first)  # an operator's first call checks its values
    earlier = CALLS[name](first)
    monkeypatch.delattr(road, "lower")
    result = CALLS[name](second)
    same(result, expected)
    assert not np.shares_memory(result, earlier)


def test_dtypes_are_told_by_what_they_are(monkeypatch):
    for dtype in ("<i8", ">i8", "<u8", "<f8", ">f8", "m8[s]", "m8[ms]"):
        x = np.arange(250, 260).astype(dtype)
        same(us.cumsum(x), x.cumsum())
    copied = pickle.loads(pickle.dumps(np.arange(10.0)))
    monkeypatch.delattr(road, "lower")
    same(us.cumsum(copied), np.arange(10.0).cumsum())


def test_numbers_are_told_apart():
    x = np.array([-0.0, 2.0])
    scalars = [kind(i) for kind in (np.array, np.float32, np.float64, np.int32) for i in (3, 4)]
    for initial in (1, 1.5, 2**70, 2**71, 0.0, -0.0, *scalars):
        expected = np.cumsum([float(initial), *x])[1:]
        assert us.cumsum(x, initial=initial).tobytes() == expected.tobytes()
    for axis in (np.array(0), np.array(1), 0, 1):
        same(us.cumsum(np.eye(2), axis), np.eye(2).cumsum(axis))
    with pytest.raises(TypeError, match="axis"):
        us.cumsum(np.eye(2), True)


@pytest.mark.parametrize("dtype", ["f2", "c16"])
def test_numbers_that_a_script_cannot_convert_are_told_apart(dtype):
    for initial in (1.0, 2.5, 1.0, 3, 4):
        same(us.cumsum(np.ones(2, dtype), initial=initial), np.array([1, 2], dtype) + initial)


def test_an_operator_that_cannot_pass_its_check_yet_is_seldom_recorded():
    code = """
        import numpy as np, upsweep as us
        from upsweep._run import scripts
        recorded, script_for = [], scripts.script_for
        scripts.script_for = lambda *call: recorded.append(1) or script_for(*call)
        op = lambda a, b: abs(a - b)  # associative on two values, but not on three
        for _ in range(300):
            us.scan(op, np.arange(100) % 2)
        print(len(recorded) < 30)
        try: us.scan(op, np.arange(100))
        except ValueError as error: print("not associative" in str(error))
    """
    assert python(code).split() == ["True", "True"]


def test_a_script_that_was_being_recorded_does_not_outlive_a_new_setting(monkeypatch):
    planned, counts = cpu.planned, []

    def interrupted(problem, threads):
        counts.append(threads)
        us.set_num_threads(1) if threads == 3 else None
        return planned(problem, threads)

    before = us.get_num_threads()
    monkeypatch.setattr(cpu, "planned", interrupted)
    try:
        us.set_num_threads(3)
        us.cumsum(np.ones(5)), us.cumsum(np.ones(5))
    finally:
        us.set_num_threads(before)
    assert counts == [3, 1]


def test_an_array_that_is_also_the_labels_is_read_as_both():
    for labels, expected in (([1, 1, 2], [1, 2, 2]), ([1, 2, 2], [1, 2, 4])):
        x = np.array(labels)
        assert us.cumsum(x, segments=x).tolist() == expected


def test_a_function_is_known_by_what_it_captures():
    x = np.arange(1.0, 6)
    for cap in (4.0, 7.0):
        same(us.scan(lambda a, b: np.minimum(a + b, cap), x), np.minimum(x.cumsum(), cap))  # noqa: B023


def test_a_class_that_is_called_is_known_by_what_it_captures():
    class Capped:
        def __new__(cls, a, b):
            return np.minimum(a + b, cls.cap)

    x = np.arange(1.0, 6)
    for Capped.cap in (4.0, 8.0):
        same(us.scan(Capped, x), np.minimum(x.cumsum(), Capped.cap))


def test_arrays_that_start_at_one_address_are_told_apart():
    total = us.Operator(lambda p, q: p + q, project=lambda state: state[0] + state[1])
    for start in (1, 5):
        memory = np.arange(start, start + 12)
        pairs = memory.reshape(6, 2)
        shown = us.scan(total, pairs, item_ndim=1, identity=pairs[0], exclusive=True)
        assert shown[0] == pairs[0].sum()
        expected = pairs.T.cumsum()
        same(us.cumsum(pairs.T, out=memory), expected)


def test_each_overlap_of_the_output_is_its_own_case():
    for shift in (40, 0, 1, -1, 39, 0, 40, -39):
        memory = np.arange(120.0)
        x, out = memory[40:80], memory[40 + shift : 80 + shift]
        expected = x.cumsum()
        assert us.cumsum(x, out=out) is out
        same(out, expected)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        us.cumsum(x, out=out)


def test_no_array_is_kept_or_let_go():
    x, out = np.ones(5), np.ones(5)
    before = sys.getrefcount(x), sys.getrefcount(out)
    for _ in range(3):
        us.cumsum(x, out=out)
        result = weakref.ref(us.cumsum(x))
        assert result() is None
    after = sys.getrefcount(x), sys.getrefcount(out)
    assert after == before


def test_calls_past_the_size_of_a_key_go_the_whole_way():
    x = np.ones((1,) * 60 + (3,))
    for _ in range(2):
        same(us.linear_recurrence(x, x, -1, out=x.copy()), x.cumsum(-1))


def pushed(x, n):
    stream = us.Stream(us.ops.mean, 1)
    return np.hstack([stream.push(x), stream.push(x[:, n % 7 :])])


def with_gradient(function):
    def both_ways(x, n):
        programs.require("torch")
        import torch

        leaf = torch.tensor(x, requires_grad=True)
        return torch.autograd.grad(function(leaf, n).nansum(), leaf)[0].numpy()

    return both_ways


def of_tensor(x, n):
    programs.require("torch")
    import torch

    return us.cumsum(torch.from_numpy(x), 1).numpy()


# Each takes rows, and an integer from which it makes its numbers.
VARYING = {
    "cumsum": lambda x, n: us.cumsum(x, 1, initial=n, out=np.empty_like(x)),
    "columns": lambda x, n: us.cumprod(x.T, 0, reverse=True),
    "alpha": lambda x, n: us.ewma(x, 1, alpha=1 / n, adjust=False),
    "halflife": lambda x, n: us.ewma(x, 1, halflife=np.float32(n / 3)),
    "window": lambda x, n: us.rolling_std(x, 20 + n % 30, 1, ddof=n % 3, center=True),
    "min_periods": lambda x, n: us.rolling_max(x, np.int64(20 + n % 30), 1, min_periods=n % 9 + 2),
    "tuple": lambda x, n: us.scan(us.ops.affine, (1 / n, x), 1)[1],
    "no flat view": lambda x, n: us.cumsum(x.T, reset=x.T > 0.99),
    "stream": pushed,
    "tensor": of_tensor,
}
WITH_GRADIENTS = {
    "a sum's gradient": with_gradient(lambda x, n: us.cumsum(x, 1, reverse=True) ** 2),
    "a product's gradient": with_gradient(lambda x, n: us.cumprod(x, 1)),
    "with resets": with_gradient(lambda x, n: us.cumprod(x, axis=1, reset=x > 0.9)),
    "in bfloat16": with_gradient(lambda x, n: us.cummax(x.bfloat16(), 1)),
    "two gradients": with_gradient(lambda x, n: us.linear_recurrence(x, x * n, 1)),
    "alpha": with_gradient(lambda x, n: us.ewma(x, 1, alpha=1 / n)),
    "initial": with_gradient(lambda x, n: us.cumprod(x, 1, initial=n)),
    "a number first": with_gradient(lambda x, n: us.linear_recurrence(1 / n, x.float(), 1)),
    "an operator first": with_gradient(lambda x, n: us.scan(lambda a, b: a * b, x, 1)),
    "flattened": with_gradient(lambda x, n: us.cumprod(x)),
    "a summed seed": with_gradient(lambda x, n: us.cumprod(x, 1, initial=x[:, 0] * n)),
    "a summed gradient": with_gradient(lambda x, n: us.linear_recurrence(x[:1], x, 1)),
}
BY_THEIR_JOBS = {
    "segments": lambda x, n: us.cumsum(x, 1, segments=np.arange(x.shape[1]) // n),
    "window with a gradient": with_gradient(lambda x, n: us.rolling_mean(x, 20 + n % 30, 1)),
}


@pytest.mark.parametrize("name", VARYING | BY_THEIR_JOBS)
def test_new_sizes_and_numbers_are_not_planned_in_python(name, rng, monkeypatch):
    call = (VARYING | BY_THEIR_JOBS)[name]
    cases = [(rng.random((2 + n % 5, 500 + 3 * n)), n) for n in range(2, 40)]
    expected = []
    for case in cases:
        shortcuts.clear()  # so that these bits owe nothing to an earlier call
        expected.append(call(*case))
    shortcuts.clear()
    for case in cases[:2]:
        call(*case)
    monkeypatch.delattr(problems, "problems_of")
    if name in VARYING:
        monkeypatch.delattr(road, "lower")
    for case, wanted in zip(cases[2:], expected[2:], strict=True):
        assert call(*case).tobytes() == wanted.tobytes()


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_both_passes_of_a_gradient_have_shortcuts_for_new_sizes(name, rng, monkeypatch):
    call = WITH_GRADIENTS[name]
    cases = [(rng.random((2 + n % 5, 500 + 3 * n)), n + 2) for n in range(12)]
    with monkeypatch.context() as patch:
        patch.setattr(shortcuts, "recall", lambda *call: None)
        expected = [call(*case) for case in cases]
    for case in cases[:2]:
        call(*case)
    monkeypatch.delattr(road, "lower")
    monkeypatch.delattr(problems, "problems_of")
    if not name.startswith("a summed"):  # PyTorch adds up a few rows
        monkeypatch.delattr("upsweep._containers.torch.operation.pullback")
    for case, wanted in zip(cases[2:], expected[2:], strict=True):
        assert call(*case).tobytes() == wanted.tobytes()


@pytest.mark.parametrize("name", sorted(set(VARYING) - {"tensor"}))
def test_a_script_does_what_python_would_at_any_size(name, rng, monkeypatch):
    sizes = [0, 1, 2, 7, 8, 15, 16, 63, 64, 127, 128, 399, 400, 1100, 33_000, 70_000]
    shapes = [(a, b) for a in sizes for b in sizes if a * b < 300_000]
    cases = [(rng.random(shapes[i]), int(i) + 1) for i in rng.permutation(len(shapes))]
    found = [VARYING[name](*case) for case in cases]
    monkeypatch.setattr(shortcuts, "recall", nothing := lambda *call: None)
    monkeypatch.setattr(shortcuts, "started", lambda: nothing)
    for case, result in zip(cases, found, strict=True):
        expected = VARYING[name](*case)
        assert (result.shape, result.tobytes()) == (expected.shape, expected.tobytes())
        assert result.flags.f_contiguous == expected.flags.f_contiguous


@pytest.mark.parametrize(
    ("call", "good", "bad", "message"),
    [
        (lambda n: us.rolling_sum(np.ones(5), n), 2, 0, "at least 1, not 0"),
        (lambda n: us.rolling_sum(np.ones(5), 3, min_periods=n), 2, 4, "min_periods is 4"),
        (lambda n: us.ewma(np.ones(5), alpha=n), 0.5, 1.5, "at most 1, not 1.5"),
        (lambda n: us.ewma(np.ones(5), span=n), 2.0, np.nan, "finite, not nan"),
        (lambda n: us.cummax(np.ones(5, "i1"), initial=n), 127, 128, "initial holds 128"),
        (lambda n: us.cumsum(np.ones(5), out=np.ones(n)), 5, 6, r"out has shape \(6,\)"),
        (lambda n: us.linear_recurrence(np.ones(5), np.ones(n)), 5, 4, "must broadcast"),
        (lambda n: us.cumsum(np.ones((2, 2)), n), 1, 2, "axis 2 is out of bounds"),
    ],
)
def test_a_script_keeps_the_checks(call, good, bad, message):
    for _ in range(2):
        call(good)
        with pytest.raises(ValueError, match=message):
            call(bad)


def test_a_tuple_of_outputs_comes_back_itself():
    x = np.ones(4)
    for _ in range(2):
        out = np.empty(4), np.empty(4)
        assert us.scan(us.ops.affine, (x, x), out=out) is out


def test_an_empty_chunk_leaves_a_number_as_the_state():
    for initial in (1.5, 2, np.float32(3)):
        stream = us.Stream(np.add, initial=initial)
        stream.push(np.empty(0))
        assert (type(stream.state), stream.state) == (type(initial), initial)


@pytest.mark.needs("jax")
def test_a_new_number_derives_and_compiles_nothing_in_jax(monkeypatch):
    import jax

    def gradient(alpha):
        last = jax.grad(lambda x: us.ewma(x, alpha=alpha, adjust=False)[-1])
        return last(jax.numpy.ones(2, "float32"))

    same(np.asarray(gradient(0.5)), np.float32([0.5, 0.5]))
    monkeypatch.delattr(cpu, "prepare")
    monkeypatch.delattr(lower, "specialize")
    monkeypatch.delattr(drafts.Draft, "__init__")  # every derivative is made from a draft
    same(np.asarray(gradient(0.25)), np.float32([0.75, 0.25]))


@pytest.mark.parametrize("field", ["type", "data", "rank", "shape", "strides", "dtype", "flags"])
def test_where_an_offset_is_wrong_the_portable_call_is_used(field):
    code = f"""
        import sys, numpy as np, upsweep as us
        from upsweep._backends.cpu import structs
        assert structs.are_as_expected()
        offset, kind = structs.FIELDS[{field!r}]
        structs.FIELDS[{field!r}] = offset + 8, kind
        x = np.arange(300_000)
        print(all((us.cumsum(x[:n]) == x[:n].cumsum()).all() for n in (5, 5, 999, 300_000)))
        print("upsweep._backends.cpu.follower" in sys.modules)
    """
    assert python(code).split() == ["True", "False"]


@pytest.mark.filterwarnings("error")
def test_an_input_from_broadcast_arrays_gives_no_warning():
    x, _ = np.broadcast_arrays(np.ones(3, np.float16), np.ones((2, 1, 3)))
    for _ in range(3):
        same(us.cumsum(x, 2), np.cumsum(x, 2))
