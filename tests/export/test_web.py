"""`upsweep export web`, in Node and in headless Chromium.

Exporting and starting the browser take seconds, so one test does both and the checks are subtests.
"""

import base64
import functools
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.image
import numpy as np
import pytest
from exporting import EVERYTHING, HERE, export, options, output_of
from web_cases import STEPS, cases_for_hardware, cases_of, special_cases

ROOT = HERE.parent.parent
BACKENDS = ["wasm", "webgl", "webgpu"]
SAMPLE = ["cumsum_*32", "cumprod_*32", "linearRecurrence_f32", "rollingMean_f32"]
SAMPLE += ["cumargmax_i32", "rollingMax_f64", "intervals_i32", "wobble_f32", "tally_i32"]
SAMPLE += ["capped_f32", "cumvar_f64", "fanned_i32"]
SAMPLE += ["ewma_f64", "ewmstd_f32", "ffill_f32", "rollingCov_f32", "rollingArgmax_i32"]
USERS = options("--operator", ["exported:intervals", "exported:capped", "exported:fanned"])
USERS += options("--step", [f"exported:{name}" for name in STEPS])


class Job(NamedTuple):
    """What `run.js` is to do, and the check of its outcome."""

    given: dict[str, Any]
    check: Callable[[Any], None]


def encoded(x):
    return {
        "dtype": x.dtype.name,
        "shape": x.shape,
        "base64": base64.b64encode(x.tobytes()).decode(),
    }


def decoded(fields):
    if "base64" not in fields:
        return fields
    return np.frombuffer(base64.b64decode(fields["base64"]), fields["dtype"]).reshape(
        fields["shape"]
    )


def agrees(actual, expected, rtol):
    """`rtol` is for float32."""
    if isinstance(actual, list):
        pairs = zip(actual, expected, strict=True)
        return all(agrees(*pair, rtol) for pair in pairs)
    if isinstance(actual, dict) or actual.shape != np.shape(expected):
        return False
    if actual.dtype == np.int32:
        return np.array_equal(actual, np.asarray(expected).astype(np.int32))
    rtol = 1e-11 if actual.dtype == np.float64 else rtol
    return np.allclose(actual, expected, rtol, 0, equal_nan=True)


def tolerance(name, backend):
    """One ulp where the state is wide. A step's is not, and its sine is the host's."""
    return 2**-23 if backend == "wasm" and name not in STEPS else 2e-6


def calling(backend, calls, check, **settings):
    return Job(
        {"module": str(HERE / "calls.js"), "backend": backend, "calls": calls, **settings}, check
    )


def values(backend, cases, **settings):
    def check(outcomes):
        wrong = [
            f"{name}{[getattr(x, 'shape', x) for x in given]}: {str(actual)[:200]}"
            for ((name, *given), expected), actual in zip(cases, outcomes, strict=True)
            if not agrees(actual, expected, tolerance(name, backend))
        ]
        assert not wrong, "\n".join(wrong)

    return calling(backend, [case.call for case in cases], check, **settings)


def errors(backend, calls, messages, **settings):
    def check(outcomes):
        for message, outcome in zip(messages, outcomes, strict=True):
            assert outcome["error"].startswith(message)

    return calling(backend, calls, check, **settings)


def bad_arguments():
    x = np.zeros((2, 3), np.float32)
    expected = [
        (["cumsum", [1, 2]], "TypeError: x must be a Float32Array"),
        (["cumsum", encoded(x) | {"shape": [4, 2]}], "RangeError: x has shape [4,2]"),
        (["cumsum", encoded(x) | {"shape": [-2, -3]}], "TypeError: the shape of x"),
        (["cumsum", x, {"axis": 2}], "RangeError: axis must be from -2 to 1"),
        (["cumsum", x, {"axis": 0.5}], "TypeError: axis must be an integer"),
        (["cumsum", x, 1], "TypeError: the options of cumsum must be an object"),
        (["cumsum", x, {"exclusive": "no"}], "TypeError: exclusive must be true or false"),
        (["cumsum", x, {"exclusiv": True}], "TypeError: cumsum has no option exclusiv"),
        (["rollingMean", x, 2], "TypeError: the input has 2 axes"),
        (["rollingMean", x, 2, {"axis": None}], "TypeError: the input has 2 axes"),
        (["load", {"backned": "webgl"}], "TypeError: load takes { backend }"),
        (["rollingMean", x[0], 0], "RangeError: window must be from 1"),
        (["rollingMean", x[0], 2, {"minPeriods": 3}], "RangeError: minPeriods must be from 0 to 2"),
        (["linearRecurrence", x, x.T], "RangeError: the shapes [[2,3],[3,2]] do not broadcast"),
        (["linearRecurrence", 1, x[0], {"initial": "1"}], "TypeError: initial must be a number"),
        (["cumvar", x[0], {"ddof": [0, 3]}], "TypeError: ddof must be a finite number"),
        (["ewma", x[0]], "TypeError: pass exactly one of alpha, span, halflife and com"),
        (["ewma", x[0], {"span": 2, "com": 1}], "TypeError: pass exactly one of"),
        (["ewma", x[0], {"alpha": 0}], "RangeError: alpha must be more than 0 and at most 1"),
        (["ewma", x[0], {"span": 0.5}], "RangeError: span must be at least 1"),
        (["ewma", x[0], {"halflife": 0}], "RangeError: halflife must be more than 0"),
        (["ewma", x[0], {"com": -1}], "RangeError: com must be at least 0"),
        (["ewma", x[0], {"halflife": "5min"}], "TypeError: halflife must be a finite number"),
        (["ewma", x[0], {"com": 1, "minPeriods": -1}], "RangeError: minPeriods must be from 0"),
        (["ewma", x[0], {"com": 1, "bias": True}], "TypeError: ewma has no option bias"),
        (["ewmstd", x[0], {"com": 1, "bias": 1}], "TypeError: bias must be true or false"),
        (["ffill", x[0], {"limit": -1}], "RangeError: limit must be from 0"),
        (["ffill", x[0], {"limit": 1.5}], "TypeError: limit must be an integer"),
        (["rollingCov", x[0], 2, 2], "TypeError: y must be a Float32Array"),
        (["rollingCov", x, x.T, 2], "RangeError: the shapes [[2,3],[3,2]] do not broadcast"),
        (["intervals", x[0]], "TypeError: intervals takes an array of 2 inputs"),
        (["wobble", x[0], {"exclusive": True}], "TypeError: wobble has no option exclusive"),
    ]
    return errors("wasm", *zip(*expected, strict=True))


def a_weak_gpu():
    def check(outcomes):
        too_long, starved, after = outcomes
        assert too_long["error"].endswith("the GPU's limit is 4096")
        assert starved["error"].startswith("Error: WebGL failed")
        assert after.tolist() == [1, 2]

    x = np.ones(4097, np.float32)
    calls = [["cumsum", x], ["starve", x[:2]], ["cumsum", x[:2]]]
    return calling("webgl", calls, check, viewportRows=2)


def plug_in(backends, isolated=False):
    def check(failed):
        assert failed == []

    given = {"tfjs": True, "backends": backends, "isolated": isolated}
    return Job({"module": str(HERE / "tfjs.js"), **given}, check)


def demo(picture, backends):
    def check(text):
        assert re.findall(r"(\w+)\t3,162\t\d", text) == backends
        chart = matplotlib.image.imread(picture)[200:450, 50:950]
        assert (chart[..., 0] - chart[..., 2] > 0.8).any(0).all()  # orange in every column

    return Job({"picture": str(picture), "backends": backends}, check)


def run(host, package, jobs, subtests):
    message = json.dumps([job.given for job in jobs.values()], default=encoded).encode()
    reply = output_of("node", HERE / "run.js", host, package, input=message)
    for name, outcome in zip(jobs, json.loads(reply, object_hook=decoded), strict=True):
        with subtests.test(f"{name} in {host}"):
            assert not isinstance(outcome, dict), outcome["crash"]
            jobs[name].check(outcome)


def check_installed(package, project):
    project.mkdir()
    (project / "package.json").write_text('{"type": "module"}')
    (project / "main.ts").write_bytes((HERE / "program.ts").read_bytes())
    output_of("npm", "install", "--offline", "--install-links", package, cwd=project)
    flags = ["--strict", "--module", "nodenext", "--target", "es2023"]
    output_of(ROOT / "node_modules/.bin/tsc", *flags, "main.ts", cwd=project)
    assert output_of("node", "main.js", cwd=project) == b"1,3,6 3 function\n"


@pytest.mark.slow
@pytest.mark.needs("node", "chromium")
def test_the_package(tmp_path, rng, subtests):
    package, x = tmp_path / "package", np.zeros(3, np.float32)
    only = [] if EVERYTHING else options("--only", SAMPLE)
    assert export("web", package, *USERS, *only).exit_code == 0
    of_kernel = functools.cache(lambda kernel: list(cases_of(kernel, rng)))

    def cases(backend):
        kernels = sorted(path.stem for path in (package / "kernels" / backend).iterdir())
        return [*special_cases(), *(case for kernel in kernels for case in of_kernel(kernel))]

    in_node = {
        "wasm": values("wasm", cases("wasm")),
        "bad arguments": bad_arguments(),
        "disposal": errors(
            "wasm", [["dispose"], ["cumsum", x]], ["Error: this back end was disposed"]
        ),
        "an unknown back end": errors("cuda", [], ["TypeError: load takes { backend }"]),
        **{
            f"no {gpu}": errors(gpu, [], [f"Error: the {gpu} back end is unavailable"])
            for gpu in BACKENDS[1:]
        },
        "TensorFlow.js": plug_in(["cpu", "wasm"]),
    }
    run("node", package, in_node, subtests)

    # A software driver takes seconds to compile each kernel that is meant for a real GPU.
    shared = ["cumsum_f32", "cumargmax_i32", "rollingMean_f32"] if EVERYTHING else []
    for_hardware = [*cases_for_hardware(rng), *(x for name in shared for x in of_kernel(name))]
    lost = [["lose"], ["cumsum", x]]
    in_chromium = {
        **{backend: values(backend, cases(backend)) for backend in BACKENDS},
        "a lost context": errors("webgl", lost, ["Error: the WebGL context was lost"]),
        "a weak GPU": a_weak_gpu(),
        "a lost device": errors("webgpu", lost, ["Error: the WebGPU device was lost"]),
        "a type that it lacks": errors(
            "webgl",
            [["rollingMax", x.astype(float), 2]],
            ["TypeError: webgl has no rollingMax for float64; use wasm"],
        ),
        "a real GPU's schedules": values("webgpu", for_hardware, asHardware=True),
        "TensorFlow.js, with threads": plug_in(BACKENDS, isolated=True),
        "the demo": demo(tmp_path / "demo.png", BACKENDS if EVERYTHING else ["wasm"]),
    }
    run("chromium", package, in_chromium, subtests)
    check_installed(package, tmp_path / "project")


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("hashed", ["wasm/hashed_i32", "webgl/hashed_i32", "webgpu/hashed_i32"]),
        ("fanned", ["wasm/fanned_i32", "webgl/fanned_i32", "webgpu/fanned_i32"]),
        ("constant", ["wasm/constant_i32", "webgl/constant_i32", "webgpu/constant_i32"]),
        ("wide", ["wasm/wide_i32", "webgpu/wide_i32"]),
        ("least", ["wasm/least_f32", "webgl/least_f32", "webgpu/least_f32"]),
    ],
)
def test_an_operator_has_the_kernels_that_it_fits(name, kernels, tmp_path):
    only = f"{name}_?32" if name == "least" else f"{name}_i32"
    assert export("web", tmp_path, "--operator", f"exported:{name}", "--only", only).exit_code == 0
    written = sorted((tmp_path / "kernels").glob("*/*.js"))
    assert [f"{path.parent.name}/{path.stem}" for path in written] == kernels


@pytest.mark.parametrize(("name", "taken"), [("then", "then"), ("rollingsum", "rollingSum")])
def test_a_name_that_is_taken_in_any_case_is_refused(name, taken, tmp_path):
    result = export("web", tmp_path / "out", "--operator", f"exported:{name}")
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert f"already has a {taken}" in result.stderr
