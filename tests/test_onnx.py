"""ONNX's own cases for the reference operators, and exported models in ONNX Runtime."""

import importlib

import models_table
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper
from onnx.backend.test.case.node import _NodeTestCases
from onnx.reference import ReferenceEvaluator
from support import INTERVALS, close, is_older, same
from torch.utils._pytree import keystr, tree_flatten_with_path

import upsweep as us
from upsweep._core.evaluate import LIBRARY_BINARY, LIBRARY_UNARY, ROUNDINGS

EXPORTS = pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")  # within the exporter


@pytest.mark.parametrize(("name", "count"), [("cumsum", 9), ("cumprod", 9), ("logcumsumexp", 22)])
def test_the_official_cases(name, count):
    if name != "cumsum" and is_older("onnx", "1.24"):
        pytest.skip("this ONNX has no such cases")
    # ONNX's loader would first make the cases of every operator, which takes ten seconds.
    importlib.import_module(f"onnx.backend.test.case.node.{name}")
    cases = [case for case in _NodeTestCases if case.name.startswith(f"test_{name}_")]
    assert len(cases) >= count
    ours = us.onnx.reference_ops()
    for case in cases:
        evaluator = ReferenceEvaluator(case.model, new_ops=ours)
        assert type(evaluator.rt_nodes_[0]) in ours or "_expanded" in case.name
        for inputs, (expected,) in case.data_sets:
            with np.errstate(all="ignore"):  # for ONNX's own operators, in the expanded cases
                (actual,) = evaluator.run(
                    None, dict(zip(evaluator.input_names, inputs, strict=True))
                )
            assert actual.dtype == expected.dtype, case.name
            close(actual.astype(float), expected.astype(float), case.rtol, case.atol)


def evaluated(x, axis, backend=None):
    node = helper.make_node("CumSum", ["x", "axis"], ["y"])
    evaluator = ReferenceEvaluator(node, opsets={"": 14}, new_ops=us.onnx.reference_ops(backend))
    return evaluator.run(None, {"x": x, "axis": axis})[0]


@pytest.mark.parametrize("axis", [np.array(1, "i4"), np.array([-1], "i8")])
@pytest.mark.parametrize("name", [None, "reference"])
def test_the_axis_is_an_input_and_sums_are_wide(axis, name):
    x = np.float32([[2**24, 1, 1]])
    same(evaluated(x, axis, name), np.float32([[2**24, 2**24, 2**24 + 2]]))


def test_refused():
    with pytest.raises(ValueError, match="one integer"):
        evaluated(np.ones((2, 2)), np.array([0, 1]))
    with pytest.raises(ValueError, match="needs an axis"):
        evaluated(np.array(1.0), np.array(0))
    with pytest.raises(ValueError, match="backend must be"):
        us.onnx.reference_ops("gpu")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.start = torch.nn.Parameter(torch.tensor([1.0, 2, 3]))

    def forward(self, x):
        weighted = x * self.start[:, None]
        return (
            us.cumsum(weighted, -1, exclusive=True, reverse=True),
            us.cumsum(x > 1),
            us.cumsum(x.to(torch.uint8) + 200, 1, dtype=torch.uint8, initial=7),
            us.cumsum(torch.where(x > 1, torch.nan, x), 1, skipna=True, include_initial=True),
            us.cumsum(x.double(), 1, initial=self.start, exclusive=True, reverse=True),
            us.cumprod(weighted, 1, exclusive=True),
            us.cumprod(x.int(), 1, reverse=True),
        )


@EXPORTS
@pytest.mark.slow
def test_an_exported_model_runs_at_any_length(rng):
    model, dynamic = Model().eval(), ({1: torch.export.Dim.DYNAMIC},)
    program = torch.onnx.export(model, (torch.ones(3, 5),), dynamic_shapes=dynamic, verbose=False)
    onnx.checker.check_model(program.model_proto, full_check=True)
    assert {node.domain for node in program.model_proto.graph.node} == {""}
    assert [node.op_type for node in program.model_proto.graph.node].count("CumSum") == 5
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for length in (0, 1, 5, 9):
        x = rng.integers(0, 4, (3, length)).astype("f4")
        for actual, expected in zip(
            session.run(None, {"x": x}), model(torch.tensor(x)), strict=True
        ):
            same(actual, expected.detach().numpy())


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, xs):
        return self.function(*xs)


def agrees(function, example, *others, dynamic=(), rtol=1e-5, atol=1e-6):
    """The exported model gives what the function does, whose results are named in a dict."""
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic]
    model = torch.onnx.export(
        Calling(function).eval(),
        (tuple(map(torch.tensor, example)),),
        dynamic_shapes=(tuple(shapes),) if shapes else None,
        verbose=False,
    ).model_proto
    onnx.checker.check_model(model, full_check=True)
    assert not model.functions
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [x.name for x in session.get_inputs()]
    for arrays in (example, *others):
        found = session.run(None, dict(zip(names, arrays, strict=True)))
        expected, _ = tree_flatten_with_path(function(*map(torch.tensor, arrays)))
        for actual, (path, x) in zip(found, expected, strict=True):
            options = {"err_msg": f"{keystr(path)} of {arrays[0].shape}", "strict": True}
            if x.is_floating_point():
                np.testing.assert_allclose(actual, x.numpy(), rtol, atol, **options)
            else:
                np.testing.assert_array_equal(actual, x.numpy(), **options)


@EXPORTS
@pytest.mark.slow
def test_every_option_at_any_batch_and_length(rng):
    def calls(x, done, labels):
        first, gaps, counts = x.sum(1), torch.where(done, torch.nan, x), (x * 9).int()
        return {
            "cummax": us.cummax(gaps, 1),
            "cummin": us.cummin(counts, 1, include_initial=True, reverse=True),
            "logcumsumexp": us.logcumsumexp(x, 1, exclusive=True, reset=done),
            "cummean": us.cummean(x, 1, reverse=True),
            "cumargmax": us.cumargmax(x, 1, reverse=True),
            "ewma": us.ewma(x, 1, alpha=0.3),
            "cumsum": us.cumsum(x, 1, segments=labels, initial=first),
            "recurrence": us.linear_recurrence(0.5, x, 1, segments=labels, reverse=True),
            "intervals": us.scan(INTERVALS, (labels, labels + 1), exclusive=True),
            "across": us.scan(lambda a, b: a | b, done, 0, initial=False, include_initial=True),
            "tiny": us.reductions(lambda s, x: s * 0.999999 + x + 1e-9, labels * 0.0, initial=0)
            * 1e9,
            "step": us.reductions(
                lambda s, x, p: np.clip(s * p + x, -1, 1),
                x,
                1,
                initial=first,
                params=0.7,
                reset=done,
                output=lambda s, x, p: (s > x, s),
                return_state=True,
            ),
        }

    def arrays(*shape):
        labels = np.cumsum(rng.random(shape[1]) < 0.7)
        return rng.normal(size=shape).astype("f4"), rng.random(shape) < 0.2, labels

    shapes = (3, 5), (2, 11), (1, 1), (4, 0), (0, 3)
    agrees(calls, *(arrays(*shape) for shape in shapes), dynamic=[(0, 1), (0, 1), (0,)])


@EXPORTS
@pytest.mark.slow
def test_selective_scan(rng):
    def calls(x, delta, B, C, A, reset, initial):
        options = {"D": A[:, 0], "initial": initial, "reset": reset, "return_state": True}
        return {"all": us.selective_scan(x, delta, A, B, C, reverse=True, **options)}

    def arrays(batch, length):
        shapes = [(batch, length, n) for n in (3, 3, 8, 8)] + [(3, 8), (batch, 3, 8)]
        *tokens, A, initial = (rng.random(shape, "f4") for shape in shapes)
        return *tokens, -A, rng.random((batch, length)) < 0.3, initial

    dynamic = [(0, 1)] * 4 + [(), (0, 1), (0,)]
    agrees(calls, arrays(2, 5), arrays(4, 7), arrays(3, 0), dynamic=dynamic)


@EXPORTS
@pytest.mark.slow
def test_states_that_are_arrays(rng):
    def solving(s, x):
        return (np.linalg.solve(x[0], s[0]),)

    models = [models_table.crf(8), models_table.attention(3, 4), models_table.shuffler(8)]
    models.append(models_table.Model(solving, ((3, 3),), ((3,),)))

    def calls(*arrays):
        remaining, found = iter(arrays), {}
        for i, model in enumerate(models):
            own = [next(remaining) for _ in model.items + model.state + model.params]
            found[i] = model.scanned(*own, reverse=i % 2 == 1)
        return found

    def arrays(*leading):
        return [x for model in models for x in model.arrays(rng, leading, "f8")]

    agrees(calls, arrays(2, 6), rtol=1e-11, atol=1e-13)


@EXPORTS
@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-6), ("f8", 1e-14)])
@pytest.mark.slow
def test_the_maths_library(dtype, rtol):
    unary = [getattr(np, name) for name in (*LIBRARY_UNARY, *ROUNDINGS, "sqrt")]
    binary = [getattr(np, name) for name in (*LIBRARY_BINARY, "copysign", "logaddexp")]

    if dtype == "f4":  # most others are computed in float64
        unary = [f for f in unary if f.__name__.removesuffix("h").endswith(("sin", "cos", "tan"))]
        unary, binary = [*unary, np.exp, np.log, np.log1p], [np.power]

    def output(state, x):
        return *(f(x[0]) for f in unary), *(f(*x) for f in binary), x[0].astype("i8")

    def calls(x, y):
        found = us.reductions(lambda s, x: s, (x, y), 0, initial=0, output=output)
        return dict(zip([f.__name__ for f in unary + binary] + ["cast"], found, strict=True))

    sizes = np.array([0, 1e-12, 1e-4, 0.3, 0.5, 1, 2.5, 8, 30, 1000, np.inf], dtype)
    values = np.concatenate([sizes, -sizes[1:], [np.nan]], dtype=dtype)
    agrees(calls, (values[:, None], values[None]), rtol=rtol, atol=np.finfo(dtype).tiny)


@EXPORTS
@pytest.mark.slow
def test_every_kind_of_dtype(rng):
    def integers(s, x):
        mixed = np.where(s > x, -s, np.fmod(s, x)) ^ (x >> 3) ^ (s << 1)
        return mixed + mixed @ x + mixed.max()

    def halves(x):
        rounded = us.reductions(lambda s, x: np.where(x > 1, x, s * x + x), x, 0)
        return rounded.float()

    def calls(x, n):
        turns = us.linear_recurrence(0.5j, torch.view_as_complex(x[:, :2] * 1))
        return {
            **{
                str(dtype): us.reductions(integers, n.to(dtype), item_ndim=1)
                for dtype in (torch.int16, torch.uint64)
            },
            "float16": halves(x.half()),
            "bfloat16": halves(x.bfloat16()),
            "complex": torch.view_as_real(turns),
            "bool": us.cumsum(x > 1, 0, dtype=torch.bool),
            "nan": us.reductions(lambda s, x: x + x.max(), x.log(), item_ndim=1),
        }

    n = rng.integers(-(2**63), 2**63, (9, 6)) >> rng.integers(0, 64, (9, 6))
    agrees(calls, (rng.normal(1.5, 1, (9, 6)).astype("f4"), n))


@EXPORTS
@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("no windows, and so not rolling_sum", lambda x: us.rolling_sum(x, 2)),
        ("by=", lambda x: us.cumsum(x, by=x > 0)),
        ("times=", lambda x: us.ewma(x, halflife=2, times=x)),
        ("out=", lambda x: us.cummax(x, out=x * 1)),
        ("no node for np.gcd", lambda x: us.scan(np.gcd, x.long())),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_exported_is_named(message, call):
    with pytest.raises(torch.onnx.OnnxExporterError, match=message):
        torch.onnx.export(Calling(call).eval(), ((torch.ones(3),),), verbose=False)
