"""A few seeds by default. `pytest tests/test_fuzzing.py --seeds 0:5000` goes on for longer."""

import os
import sys

import fuzzing
from support import POSIX, python


def test_random_calls_agree_with_the_reference(compiled, seed):
    fuzzing.check(seed, compiled)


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
