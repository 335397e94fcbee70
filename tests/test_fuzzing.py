"""A few seeds by default. `pytest tests/test_fuzzing.py --seeds 0:5000` goes on for longer."""

import os
import sys

import pytest
from fuzzing import gradients, layouts, named, saved, steps, streams, tables
from support import GPUS, POSIX, python

OF_TORCH = [pytest.mark.needs("torch"), pytest.mark.slow]


def test_random_calls_agree_with_the_reference(compiled, seed):
    layouts.check(seed, compiled)


@pytest.mark.not_on("wasm", *GPUS)
@pytest.mark.parametrize(
    "check",
    [
        pytest.param(named.check, id="named"),
        pytest.param(steps.check, id="steps"),
        pytest.param(streams.check, id="streams"),
        pytest.param(streams.check_dask, id="dask", marks=pytest.mark.slow),
        pytest.param(tables.check, id="tables"),
        pytest.param(gradients.check_named, id="gradients-named", marks=OF_TORCH),
        pytest.param(gradients.check_steps, id="gradients-steps", marks=OF_TORCH),
    ],
)
def test_random_calls_agree_with_the_manual(compiled, check, seed):
    check(seed, compiled)


@pytest.mark.not_on(*GPUS)
def test_a_changed_job_is_refused_or_else_runs_within_its_arrays(compiled, seed):
    saved.check(seed, compiled)


@POSIX
def test_the_guards_end_a_process_that_touches_them():
    code = """
        import os, numpy as np
        from fuzzing.memory import guarded
        x = guarded(np.zeros(512), np.random.default_rng(0))
        for stride in (8, -8):
            if not os.fork():
                np.lib.stride_tricks.as_strided(x, (513,), (stride,)).sum()
                os._exit(0)
            print(os.WIFSIGNALED(os.wait()[1]))
    """
    assert python(code, PYTHONPATH=os.pathsep.join(sys.path)).split() == ["True", "True"]
