"""Jobs as text, and the graphs that carry them to other processes."""

import json
import pickle
import random
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from fuzzing.saved import STORED, mutated, run
from jax.experimental.serialize_executable import serialize
from saved_jobs import CASES, lowered
from support import close, equal, python, same

import upsweep as us
import upsweep.jax
import upsweep.torch
from upsweep import _saved
from upsweep._backends.cpu.xla import frames
from upsweep._containers.jax import serving
from upsweep._core import evaluate
from upsweep._core.expr import F64, var
from upsweep._core.job import Operands
from upsweep._core.program import CACHE_SIZE
from upsweep._core.window import Window
from upsweep._saved import allowed

UNCHECKED = [jax.export.DisabledSafetyCheck.custom_call(us.jax.TARGET)]


@pytest.fixture(autouse=True)
def default_precision():
    with jax.enable_x64(False):
        yield


def resealed(text, old, new):
    """As one who knew the format would change it."""
    content = text.partition('"content":')[2][:-1]
    assert old in content
    return _saved.sealed(content.replace(old, new))


@pytest.mark.parametrize("name", CASES)
def test_a_job_of_format_1_still_runs(name):
    *_, found = run(STORED[name], CASES[name].arrays)
    assert found.dtype == CASES[name].result.dtype
    equal(found, CASES[name].result)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_job_comes_back_as_it_was(case):
    (job, operands), (back, kept) = case.make(*case.arrays), _saved.loaded(case.text)
    assert (back, kept.window, kept.start) == (job, operands.window, operands.start)
    for found, number in zip(kept.numbers, operands.numbers, strict=True):
        same(found, number)


def test_defaults_are_left_out():
    _, record = json.loads(_saved.text_of(*lowered(us.cumsum, np.ones(2))))["content"]
    assert list(record["Saved"]) == ["job"]
    assert list(record["Saved"]["job"]["Job"]) == ["program", "sources", "results", "axis"]


def test_every_operation_of_the_ir_can_be_saved():
    assert set(allowed.OPERATIONS) >= set(evaluate._MEANINGS)


def test_a_deep_expression_does_not_recurse():
    job, operands = lowered(us.cumsum, np.ones(2))
    deep = var("left", 0, F64)
    for _ in range(5000):
        deep += 1
    job = replace(job, program=replace(job.program, project=(deep,)))
    equal(run(_saved.text_of(job, operands), operands.arrays, "reference")[0], [5001, 5002])


def test_damaged_text_is_refused():
    rng, texts = random.Random(1), list(STORED.values())
    for _ in range(2000):
        text = rng.choice(texts)
        at = rng.randrange(rng.choice([100, len(text)]))
        other = rng.choice('019af",:[]{} \n\0é\ud800'.replace(text[at], ""))
        head, tail = text[:at], text[at + 1 :]
        damaged = rng.choice([head, head + tail, head + other + tail, head + other + text[at:]])
        with pytest.raises(ValueError, match=r"^job (is damaged|was saved in format)"):
            _saved.loaded(damaged)


def test_a_newer_format_is_named():
    with pytest.raises(ValueError, match=r"job was saved in format 2, .* upgrade upsweep"):
        _saved.loaded('{"format":2,"anything":[]}')


@pytest.mark.parametrize(
    ("name", "old", "new", "fault"),
    [
        ("bfloat16", '"add"', '"system"', "no operation"),
        ("bfloat16", '"add","<f8"', '"add","<f4"', "no operation"),
        ("bfloat16", '"from_bfloat16"', '"add"', "no operation"),
        ("a centred window", '"amended"', '"; ret void"', "no operation"),
        ("bfloat16", '["item",0]', '["item",1]', "variable that it is not given"),
        ("bfloat16", '["item",0]', '["item",-1]', "variable that it is not given"),
        ("bfloat16", '["item",0]', '["x; y",0]', "variable that it is not given"),
        ("bfloat16", '"<bfloat16"', '"|O"', "unknown dtype"),
        ("bfloat16", '"<bfloat16"', '"<f8"', "sources do not give its inputs"),
        ("bfloat16", '"Slot"', '"Popen"', "sources cannot be"),
        ("bfloat16", '"axis"', '"tangent_of"', "field 'tangent_of'"),
        ("bfloat16", ',"axis":-1', "", "has no axis"),
        ("bfloat16", '"axis":-1', '"axis":-1,"windowed":true', "window is not of the kind"),
        ("bfloat16", '"lift"', '"lookup":[0],"lift"', "looks up addresses"),
        pytest.param("bfloat16", "-1", "[" * 10**5, "not a list of nodes", id="nested"),
        ("complex numbers, with finals", '"closing":[10,', '"closing":[9,', "closing reads a var"),
        ("matrices", '"item":[2,2]}}],"axis"', '"item":[2]}}],"axis"', "do not hold its outputs"),
        ("matrices", '"item":[2,2]', '"item":[4194304,4194304]', "an impossible shape"),
        ("a centred window", '"axis":-1', '"axis":-1,"reverse":true', "options of a scan"),
        ("a centred window", '"combine":[10,13]', '"combine":[10,15]', "its step does not"),
        ("a centred window", '"lead":1', '"lead":-1', "not made of counts"),
        ("windows by group and in time", '"back":2', '"back":NaN', "spans do not fit"),
        ("a recurrence with a number and resets", '"numbers":[', '"numbers":[{"bytes":""},', "num"),
    ],
)
def test_a_right_checksum_is_not_enough(name, old, new, fault):
    with pytest.raises(ValueError, match=f"^job is damaged.*{fault}"):
        _saved.loaded(resealed(STORED[name], old, new))


def test_changed_content_is_refused_or_else_runs():
    rng, faults, ran = random.Random(2), [], 0
    for name in rng.choices(list(CASES), k=2000):
        try:
            run(mutated(STORED[name], rng), CASES[name].arrays, "reference")
            ran += 1
        except (TypeError, ValueError) as error:
            faults.append(str(error))
    assert [fault for fault in faults if not fault.startswith(("job ", "times "))] == []
    assert 50 < ran < 500


def test_the_tables_of_texts_are_bounded():
    job, operands = lowered(us.rolling_sum, np.ones(9), 2)
    for size in range(1, CACHE_SIZE + 10):
        _saved.loaded(_saved.text_of(job, operands._replace(window=Window(size))))
    assert _saved.loaded.cache_info().currsize == _saved._text.cache_info().currsize == CACHE_SIZE


MATRICES = torch.ones(3, 2, 2, dtype=torch.int32)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("operands", "error", "message"),
    [
        ([MATRICES] * 2, ValueError, "takes 1 operands, but was given 2"),
        ([MATRICES.char()], TypeError, "takes int32 as operand 0, but was given int8"),
        ([MATRICES.double().requires_grad_()], TypeError, "takes int32 as operand 0"),
        ([MATRICES[:, :1]], ValueError, r"takes 1 axes of items of shape \(2, 2\)"),
        ([MATRICES[0]], ValueError, r"takes 1 axes .* the shape \(2, 2\)"),
    ],
)
def test_tensors_must_fit_the_job(device, operands, error, message):
    with pytest.raises(error, match=f"job {message}"):
        torch.ops.upsweep.run(STORED["matrices"], [x.to(device) for x in operands])


def test_sizes_must_fit_the_job():
    def call(text, *arrays):
        return torch.ops.upsweep.run(text, list(map(torch.from_numpy, arrays)))

    with pytest.raises(ValueError, match="must broadcast together"):
        call(STORED["a tangent"], np.ones(9), np.ones(2))
    seeded = lowered(us.cumsum, np.ones((2, 3)), 1, initial=np.ones(2), include_initial=True)
    with pytest.raises(ValueError, match="job takes an initial state"):
        call(_saved.text_of(*seeded), np.ones((2, 0)), np.ones((2, 0)))
    job, _ = lowered(us.linear_recurrence, 0.5, np.ones(2))
    with pytest.raises(ValueError, match="job was saved without its numbers"):
        call(_saved.text_of(job, Operands(())), np.ones(2))
    with pytest.raises(ValueError, match="job has windows that hold no item"):
        call(resealed(STORED["a centred window"], '"lead":1', '"lead":4'), np.ones(9))
    longest = resealed(STORED["a centred window"], '"size":3', f'"size":{2**63}')
    equal(call(longest, np.ones(9))[0], np.full(9, np.nan))


class Model(torch.nn.Module):
    def forward(self, x, by):
        decayed = us.linear_recurrence(0.75, us.cumprod(x, 1), 1)
        mixed = us.scan(lambda a, b: a + b + a * b / 64, decayed, 1)
        pair = {"initial": np.arange(2.0), "state_ndim": 1, "output": lambda h, x: h.sum()}
        mixed = us.reductions(lambda h, x: np.tanh(h[::-1] + x), mixed, 1, **pair)
        return us.rolling_mean(us.cumsum(mixed, 1, by=by), 3, 1, min_periods=1)


@pytest.mark.slow
def test_an_exported_torch_program_runs_in_another_process(tmp_path, rng):
    def given(rows, length):
        return torch.tensor(rng.uniform(0.5, 1.5, (rows, length))), torch.arange(length) % 2

    rows, length = torch.export.Dim("rows"), torch.export.Dim("length", min=3)
    shapes = {0: rows, 1: length}, {0: length}
    program = torch.export.export(Model(), given(2, 5), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((inputs := given(3, 11)), tmp_path / "inputs")
    code = f"""
        import os, sys, torch, upsweep as us
        os.chdir({str(tmp_path)!r})
        print(us.torch.__name__, sys.modules["torch"].__name__, "jax" in sys.modules)
        x, by = torch.load("inputs")
        y = torch.export.load("model.pt2").module()(x.requires_grad_(), by)
        torch.save((y, *torch.autograd.grad(y.square().sum(), x)), "results")
    """
    assert python(code, UPSWEEP_CACHE_DIR=str(tmp_path / "empty")) == "upsweep.torch torch False"
    y = Model()(inputs[0].requires_grad_(), inputs[1])
    expected = y, *torch.autograd.grad(y.square().sum(), inputs[0])
    for found, wanted in zip(torch.load(tmp_path / "results"), expected, strict=True):
        same(found.detach().numpy(), wanted.detach().numpy())


def selective(x, delta, A, B, start):
    return us.selective_scan(x, delta, A, B, B, initial=start, return_state=True)


class Selective(torch.nn.Module):
    def forward(self, x, delta, A, B, start):
        return selective(x, delta, A, B, start)


def selective_inputs(rng, length):
    shapes = (2, length, 3), (2, length, 3), (3, 5), (2, length, 5), (2, 3, 5)
    return [np.float32(rng.uniform(-1, 1, shape)) for shape in shapes]


@pytest.mark.parametrize("length", [0, 9])
def test_a_saved_last_state_and_its_gradient_hold_at_any_length(rng, length):
    def both_ways(function):
        given = [torch.tensor(x, requires_grad=True) for x in arrays]
        _, last = function(*given)
        return last.detach(), *torch.autograd.grad(last.square().sum(), given)

    arrays, sample = selective_inputs(rng, length), selective_inputs(rng, 4)
    along = {1: torch.export.Dim("length")}
    shapes = along, along, None, along, None
    program = torch.export.export(
        Selective(), tuple(map(torch.tensor, sample)), dynamic_shapes=shapes
    )
    (n,) = jax.export.symbolic_shape("n")
    types = [
        jax.ShapeDtypeStruct((2, n - 1, x.shape[2]) if axes else x.shape, x.dtype)
        for x, axes in zip(sample, shapes, strict=True)
    ]
    exported = jax.export.export(jax.jit(selective), disabled_checks=UNCHECKED)(*types)
    loaded = jax.export.deserialize(exported.serialize(vjp_order=1)).call
    last, back = jax.vjp(lambda *xs: loaded(*xs)[1], *arrays)
    expected = both_ways(selective)
    for found in (both_ways(program.module()), (last, *back(2 * last))):
        for actual, wanted in zip(found, expected, strict=True):
            close(np.asarray(actual), wanted.numpy(), 1e-5, 1e-6)
    if not length:
        same(expected[0].numpy(), arrays[-1])
        same(expected[-1].numpy(), 2 * arrays[-1])


def features(x, by):
    decayed = us.linear_recurrence(0.75, us.cumprod(x, 1), 1)
    return us.cumsum(decayed, 1, by=by) + us.cummax(x, 1, backend="reference")


def with_a_subnormal(x):
    """XLA's threads would read the constant as zero, if they compiled it."""
    return us.scan(us.Operator(np.maximum, project=lambda s: np.where(s > 0, s, 1e-40)), x)


X, BY = np.linspace(0.5, 1.5, 28, dtype="f4").reshape(4, 7), np.int32([0, 1, 1, 0, 2, 0, 1])
IN_EACH_PROCESS = """
    import collections, os, pathlib, pickle, jax, numpy as np, upsweep as us, upsweep.jax
    os.chdir({folder!r})
    events = collections.Counter()
    jax.monitoring.register_event_listener(lambda event, **details: events.update([event]))
    x, by = pickle.loads(pathlib.Path("inputs").read_bytes())
    cached = np.asarray(jax.jit(lambda x: us.ewma(x, 1, alpha=0.25, by=by) + us.cumsum(x, 1))(x))
    found = dict(cached=cached, hits=events["/jax/compilation_cache/cache_hits"])
"""
IN_THE_LAST = """
    from jax.experimental.serialize_executable import deserialize_and_load
    def loaded(name):
        return jax.export.deserialize(bytearray(pathlib.Path(name).read_bytes())).call
    found["exported"], back = jax.vjp(lambda x: loaded("features")(x, by), x)
    (found["gradient"],) = back(x)
    found["subnormal"] = loaded("subnormal")(np.float32([-1, 2]))
    mesh = jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Auto,))
    cut = loaded("sharded")(jax.device_put(x, jax.NamedSharding(mesh, jax.P("i"))))
    found["sharded"], found["shard"] = cut, cut.sharding.shard_shape(cut.shape)
    saved = pickle.loads(pathlib.Path("executable").read_bytes())
    found["executable"] = deserialize_and_load(*saved, execution_devices=jax.devices()[:1])(x, by)
    pathlib.Path("found").write_bytes(pickle.dumps(jax.device_get(found)))
"""


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """What a process finds, with no kernels, in what this one and one more have saved."""
    folder = tmp_path_factory.mktemp("jax")

    def export(name, function, *types, vjp_order=0):
        exported = jax.export.export(jax.jit(function), disabled_checks=UNCHECKED)(*types)
        (folder / name).write_bytes(exported.serialize(vjp_order))

    with jax.enable_x64(False):
        shape = jax.export.symbolic_shape("rows, length")
        types = jax.ShapeDtypeStruct(shape, "f4"), jax.ShapeDtypeStruct(shape[1:], "i4")
        export("features", features, *types, vjp_order=1)
        export("subnormal", with_a_subnormal, jax.ShapeDtypeStruct((2,), "f4"))
        mesh = jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Auto,))
        cut = jax.ShapeDtypeStruct(X.shape, "f4", sharding=jax.NamedSharding(mesh, jax.P("i")))
        export("sharded", lambda x: us.linear_recurrence(X[0], x, 1), cut)
        executable = serialize(jax.jit(features).lower(X, BY).compile())
    (folder / "executable").write_bytes(pickle.dumps(executable))
    (folder / "inputs").write_bytes(pickle.dumps((X, BY)))
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    code = IN_EACH_PROCESS.format(folder=str(folder))
    first = python(code + "    print(found['hits'])", **settings, UPSWEEP_NUM_THREADS="1")
    python(code + IN_THE_LAST, **settings, UPSWEEP_NUM_THREADS="2", UPSWEEP_CACHE_DIR="")
    return pickle.loads((folder / "found").read_bytes()) | {"first hits": int(first)}


@pytest.mark.slow
def test_an_exported_function_runs_elsewhere_with_its_gradient(elsewhere):
    y, back = jax.vjp(lambda x: features(x, BY), X)
    same(elsewhere["exported"], np.asarray(y))
    close(elsewhere["gradient"], back(X)[0], 1e-6)


@pytest.mark.slow
def test_an_exported_function_stays_sharded(elsewhere):
    same(elsewhere["sharded"], us.linear_recurrence(X[0], X, 1))
    assert elsewhere["shard"] == (2, 7)


@pytest.mark.slow
def test_a_kernel_that_is_compiled_during_a_run_keeps_its_constants(elsewhere):
    same(elsewhere["subnormal"], np.float32([1e-40, 2]))


@pytest.mark.slow
def test_an_executable_runs_elsewhere(elsewhere):
    same(elsewhere["executable"], features(X, BY))


@pytest.mark.slow
def test_the_persistent_cache_hits_with_any_count_of_threads(elsewhere):
    assert (elsewhere["first hits"], elsewhere["hits"]) == (0, 1)
    same(elsewhere["cached"], us.ewma(X, 1, alpha=0.25, by=BY) + us.cumsum(X, 1))


@pytest.mark.slow
def test_python_exits_while_scans_that_need_it_are_pending():
    code = """
        import jax, upsweep as us
        x, by = jax.numpy.ones(2**20), jax.numpy.arange(2**20) % 7
        step = jax.jit(lambda x: us.cummax(x.sort(), by=by))
        show = jax.jit(lambda x: jax.debug.print("{}", x[-1], ordered=True))
        show(step(x)), show(step(step(x)))
        for _ in range(4):
            x = step(x)
    """
    assert python(code) == "1.0\n1.0"


def test_a_window_needs_a_symbolic_length_that_holds_it():
    def export(constraint):
        shape = jax.export.symbolic_shape("n", constraints=[constraint])
        function = jax.jit(lambda x: us.rolling_sum(x, 7, valid=True))
        return jax.export.export(function, disabled_checks=UNCHECKED)(
            jax.ShapeDtypeStruct(shape, "f4")
        )

    equal(export("n >= 7").call(jnp.arange(8.0)), [21, 28])
    with pytest.raises(ValueError, match="window is longer than the axis"):
        export("n <= 3")


@pytest.fixture
def visits(monkeypatch):
    """The requests that the handler has had no plan for."""
    seen = []
    monkeypatch.setattr(
        serving.HANDLER, "_plan_for", lambda x: seen.append(x) or serving.plan_for(x)
    )
    return seen


def test_python_is_visited_only_for_a_plan_that_is_lacking(visits):
    function, x = jax.jit(lambda x: us.cummin(x, 1)), jnp.asarray(X[:, :5])
    for threads, expected in ((3, 0), (3, 0), (11, 1), (11, 1), (3, 1)):
        us.set_num_threads(threads)
        equal(function(x), np.minimum.accumulate(x, 1))
        assert len(visits) == expected


def bare_call(text, axes, result, *arrays, **changed):
    attributes = frames.Request(text, axes, (), ()).attributes | changed
    call = jax.ffi.ffi_call(us.jax.TARGET, jax.ShapeDtypeStruct(*result))
    return np.asarray(call(*arrays, **attributes))


def test_threads_may_lack_plans_at_once(visits):
    text = _saved.text_of(*lowered(us.cumsum, np.ones(2, "f4"), exclusive=True))

    def sums(length):
        equal(bare_call(text, "-,-", ((length,), "f4"), np.ones(length, "f4")), np.arange(length))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sums, [n for n in range(900, 912) for _ in range(3)]))
    assert len(visits) >= 12
    visits.clear()
    for length in range(900, 912):
        sums(length)
    assert not visits


def test_buffers_must_fit_the_job():
    (ones,), text, axes = CASES["matrices"].arrays, STORED["matrices"], "---,---"
    result = ones.shape, "i4"
    same(bare_call(text, axes, result, ones), CASES["matrices"].result)  # so that it has a plan
    for message, arguments, changed in [
        ("takes int32 as operand 0", (text, axes, result, ones.astype("i1")), {}),
        ("takes 1 axes of items", (text, axes, result, ones[:, :1]), {}),
        ("takes 1 arrays, and then 0", (text, "---,---,---", result, ones, ones), {}),
        ("was saved for buffers", (text, axes, result, ones[0]), {}),
        ("gives results of the types", (text, axes, ((2, 2, 2), "i4"), ones), {}),
        ("gives results of the types", (text, axes, (ones.shape, "i1"), ones), {}),
        ("is damaged", (text[:-9], axes, result, ones), {}),
        ("is damaged", (text, axes, result, ones), {"digest": "0"}),
        ("is missing", (text, axes, result, ones), {"digest": np.int64(1)}),
        ("is missing", (text, axes, result, ones), {"plans": np.int64(1)}),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=re.escape(f"job {message}")):
            bare_call(*arguments, **changed)


def test_a_fault_in_traced_times_keeps_its_text():
    function = jax.jit(lambda x, times: us.rolling_sum(x, 2, times=times))
    with pytest.raises(jax.errors.JaxRuntimeError, match="times decreases at position 2"):
        function(jnp.ones(3), jnp.array([0, 5, 4])).block_until_ready()
