"""What is particular to WebGL: its limits, its work, and its context."""

from concurrent.futures import ThreadPoolExecutor

import moderngl
import numpy as np
import pytest
from support import equal, forget_plans, python

import upsweep as us
from upsweep._backends.webgl import context, draws

pytestmark = pytest.mark.needs("webgl")
ON = {"backend": "webgl"}


def test_a_long_row_takes_five_draws_and_few_more_fragments_than_items(monkeypatch):
    plans, run = [], context.default().run
    monkeypatch.setattr(context.default(), "run", lambda *a: plans.append(a[0]) or run(*a))
    forget_plans()
    equal(us.cumsum(np.ones(2**20, "i4"), **ON), np.arange(1, 2**20 + 1))
    (plan,) = plans
    assert len(plan.draws) == 5
    assert sum(draw.texels for draw in plan.draws) < 1.3 * 2**20


@pytest.mark.parametrize(("longest_log", "length"), [(5, 32), (8, 256)])
def test_the_longest_rows_that_the_levels_reach(monkeypatch, rng, longest_log, length):
    """Windows pad their rows past that. The second case adds a level."""
    monkeypatch.setattr(draws, "_RADIX_LOGS", (1, 1, 1, 2))
    monkeypatch.setattr(draws, "_LONGEST_LOG", longest_log)
    forget_plans()
    x = rng.integers(1, 99, length, np.int32)
    equal(us.cumsum(x, **ON), np.cumsum(x))
    equal(us.rolling_sum(x, 3, min_periods=1, **ON), np.convolve(x, [1, 1, 1])[:length])
    forget_plans()


def test_a_state_that_outgrows_the_draw_buffers_is_refused():
    with pytest.raises(ValueError, match="25 words, and WebGL's draw buffers hold 16"):
        us.scan(np.matmul, np.ones((2, 5, 5), "f4"), 0, item_ndim=2, **ON)


def test_a_draw_that_fails_is_an_error_and_the_next_call_works(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            moderngl.VertexArray, "render", lambda self, **_: self.mglo.render(99, 3, 0, 1)
        )
        with pytest.raises(RuntimeError, match="GL_INVALID_ENUM"):
            us.cumsum([1, 2], **ON)
    equal(us.cumsum([1, 2], **ON), [1, 3])


def test_any_thread_may_call():
    with ThreadPoolExecutor(3) as pool:
        totals = pool.map(lambda n: us.cumsum(np.ones(n, "i4"), **ON)[-1], range(1, 40))
        assert list(totals) == list(range(1, 40))


def test_a_missing_driver_is_named():
    code = "import upsweep as us; print(us.backends()['webgl'].reason)"
    assert "libegl-mesa0" in python(code, __EGL_VENDOR_LIBRARY_FILENAMES="none")


def test_the_callers_own_context_stays_current():
    own = moderngl.create_context(standalone=True, backend="egl")
    buffer = own.buffer(b"kept")
    us.cumsum([1], **ON)
    assert buffer.read() == b"kept"
    own.release()


@pytest.mark.gpu
def test_the_renderer_is_no_software_driver():
    assert "llvmpipe" not in context.default().name
