"""The planners that the web export writes in JavaScript give the plans that Python's do."""

import contextlib
import json
import math

import pytest
from exporting import HERE, output_of

from upsweep._core.window import Window
from upsweep._export.choices import Choices
from upsweep._export.web import functions, planners, webgl, webgpu
from upsweep._export.web.formulas import Function

pytestmark = pytest.mark.needs("node")
KERNELS = ["cumsum_f32", "cumargmax_i32", "linearRecurrence_f32", "rollingSum_i32", "ffill_f32"]
KERNELS += ["hashed_i32"]  # it has loops, so it needs more passes and more levels


def results_in_node(function, calls):
    """What a JavaScript function gives for each list of arguments, or the error that it throws."""
    script = f"""
        const planner = {function};
        function attempt(given) {{
          try {{ return planner(...given); }} catch (error) {{ return String(error); }}
        }}
        console.log(JSON.stringify({json.dumps(calls)}.map(attempt)));
    """
    return json.loads(output_of("node", input=script.encode()))


def jobs_of(kernel, gpu):
    with contextlib.chdir(HERE):
        exported = functions.exported(Choices(["exported:hashed"], only=[kernel]))
    ((function, (dtype,)),) = exported.items()
    return {key: variant.job for key, variant in function.variants(dtype, gpu).items()}


def random_launch(rng, jobs, gpu):
    """For WebGPU, Python drops a window's batch axes of one item, so there it is given none."""
    variant = str(rng.choice(list(jobs)))
    windowed, shape = jobs[variant].windowed, [2**26]
    extra = windowed and gpu == "webgpu"
    while math.prod(shape) > 2**25:
        outer, length, inner = (int(2 ** (most * rng.random() ** 2)) for most in (17, 25, 17))
        shape = [outer + extra, length + 3, inner + extra]
    launch = {"variant": variant, **dict(zip(("outer", "length", "inner"), shape, strict=True))}
    if windowed:
        size = int(rng.integers(2, max(shape[1] >> rng.integers(1, 12), 3)))
        outputs = shape[1] - int(rng.integers(2)) * min(size - 1, shape[1] - size - 1)
        launch["window"] = {"size": size, "lead": int(rng.integers(size)), "outputs": outputs}
    return [launch, [4096 * i for i in range(1, 5)], bool(rng.random() < 0.25)]


def planned_in_python(planner, jobs, shaders, launch, starts, is_software):
    shape, window = [launch[size] for size in ("outer", "length", "inner")], launch.get("window")
    window = window and Window(window["size"], window["lead"], shape[1] - window["outputs"])
    problem = planners.staged(jobs[launch["variant"]], shape, window, starts)
    return json.loads(json.dumps(planner(problem, is_software, shaders)))


def without_walks(plan, specs):
    """Python's kernels share the strides that happen to agree, so each field is given its own."""
    for step in plan["passes"]:
        spec = specs[step["shader"]]
        named = dict(zip(spec.parameters, step["parameters"], strict=True))
        walks = [access and f"walk{access.walk}_" for access in spec.accesses]
        step["shader"] = spec._replace(accesses=[x and x._replace(walk=0) for x in spec.accesses])
        step["parameters"] = [x for name, x in named.items() if not name.startswith("walk")]
        step["strides"] = [
            [x for name, x in named.items() if name.startswith(w)] for w in walks if w
        ]
    return plan


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("gpu", "planner"), [("webgpu", webgpu.plan), ("webgl", webgl.plan)])
def test_plans_are_those_of_python(kernel, gpu, planner, rng):
    jobs, shaders = jobs_of(kernel, gpu), {}
    function, exported = planners.in_javascript(jobs, planner, shaders), len(shaders)
    calls = [random_launch(rng, jobs, gpu) for _ in range(200)]
    used = set()
    for call, actual in zip(calls, results_in_node(function, calls), strict=True):
        expected = planned_in_python(planner, jobs, shaders, *call)
        used.update(step["shader"] for step in actual.get("passes") or actual["draws"])
        if gpu == "webgpu":
            actual, expected = (without_walks(x, list(shaders)) for x in (actual, expected))
        assert actual == expected, call
    assert len(used) > 0.7 * exported


def test_a_refusal_of_some_sizes_is_made_in_javascript():
    function = Function("n")

    def halved(n):
        if n > 10:
            raise ValueError('"n" is too large')
        return [n // 2]

    text = function.returning(lambda: halved(function.given("n")))
    assert results_in_node(text, [[7], [11]]) == [[3], 'RangeError: "n" is too large']
