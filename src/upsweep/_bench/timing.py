"""Timing contenders fairly: in turn, in a quiet process, and by the best of several rounds."""

import math
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

Contender = Callable[[], Any]  # does the work, and returns its output
Contenders = dict[str, Contender]  # upsweep first, and then its peers
Functions = dict[str, Callable[..., Any]]  # the same, before they are given their input

_ROUND_SECONDS = 0.02
_SAMPLE_SECONDS = 2e-4  # shorter calls are timed in batches of about this long
_NAP_SECONDS = 0.005


def _let_threads_sleep() -> None:
    """Another library's workers may spin for a while after its last call."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 5:
            return


def _round(call: Contender) -> float:
    _let_threads_sleep()
    timer, best = timeit.Timer(call), math.inf
    seconds, end = timer.timeit(1), time.perf_counter() + _ROUND_SECONDS  # a warm-up
    while best == math.inf or time.perf_counter() < end:
        calls = math.ceil(_SAMPLE_SECONDS / seconds)
        seconds = timer.timeit(calls) / calls
        best = min(best, seconds)
    return best


def best_seconds(contenders: Mapping[str, Contender], rounds: int) -> dict[str, float]:
    """The time of one call of each."""
    times = [{name: _round(call) for name, call in contenders.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in contenders}


def best_seconds_on_new_inputs(
    contenders: Mapping[str, Callable[..., Any]], warm_up: Sequence[Any], batches: Sequence[Any]
) -> dict[str, float]:
    """The mean time of a call in the best batch. Each meets each of its inputs only once."""

    def mean(function: Callable[..., Any], batch: Sequence[Any]) -> float:
        _let_threads_sleep()
        for arguments in warm_up:
            function(*arguments)
        for x, *_ in batch:  # so that the first contender does not fetch them for the others
            np.asarray(x).sum()
        start = time.perf_counter()
        for arguments in batch:
            function(*arguments)
        return (time.perf_counter() - start) / len(batch)

    times = [{name: mean(f, batch) for name, f in contenders.items()} for batch in batches]
    return {name: min(each[name] for each in times) for name in contenders}
