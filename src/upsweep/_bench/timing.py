"""Timing contenders fairly: in turn, in a quiet process, and by the best of several rounds."""

import math
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any

_ROUND_SECONDS = 0.01
_NAP_SECONDS = 0.005


def _let_threads_sleep() -> None:
    """Another library's workers may spin for a while after its last call."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 5:
            return


def best_seconds(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The time of one call of each. Each has been called before, so nothing is left to compile."""
    calls = dict.fromkeys(contenders, 1)
    best = dict.fromkeys(contenders, math.inf)
    for done in range(rounds + 1):
        for name, call in contenders.items():
            _let_threads_sleep()
            seconds = timeit.timeit(call, number=calls[name]) / calls[name]
            calls[name] = math.ceil(_ROUND_SECONDS / seconds)
            if done:  # the first round only finds how many calls fill one
                best[name] = min(best[name], seconds)
    return best
