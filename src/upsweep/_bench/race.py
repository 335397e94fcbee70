"""One workload, run by upsweep, by every peer that can, and as a plain copy."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import upsweep as us
from upsweep._bench import answers
from upsweep._bench.peers import Peer, ours
from upsweep._bench.results import Result
from upsweep._bench.timing import Contenders, best_seconds
from upsweep._bench.workloads import Workload

_PAGE = 4096
_OUR_TOLERANCE = 1e-6
_PEER_TOLERANCE = 1e-2  # most accumulate in float32


def _copies(size: int, threads: int, pool: ThreadPoolExecutor) -> Contenders:
    # A whole number of pages apart: at some distances a copy is ten times slower.
    source, target = np.ones((2, -(-size // _PAGE) * _PAGE), np.uint8)[:, :size]
    parts = [np.array_split(x, threads) for x in (target, source)]
    return {
        "copy": lambda: np.copyto(target, source),
        "threaded copy": lambda: list(pool.map(np.copyto, *parts)),
    }


def race(workload: Workload, peers: Mapping[str, Peer], rounds: int) -> Result:
    arrays, threads = workload.arrays(), us.get_num_threads()
    out, agrees = workload.output(), answers.checker(workload, arrays)
    upsweep, rounding = ours(workload, arrays, out), 1e-3 * (out.dtype == np.float16)
    if not agrees(upsweep(), _OUR_TOLERANCE + rounding):
        raise AssertionError(f"upsweep's result is wrong for {workload.name}")
    rivals, wrong = {}, []
    for name, peer in peers.items():
        if contender := peer(workload, arrays, out, threads):
            out.fill(0)
            if agrees(contender(), _PEER_TOLERANCE):
                rivals[name] = contender
            else:
                wrong.append(name)
    with ThreadPoolExecutor(threads) as pool:
        copies = _copies(sum(x.nbytes for x in (*arrays, out)) // 2, threads, pool)
        seconds = best_seconds({"upsweep": upsweep, **rivals, **copies}, rounds)
    seconds["copy"] = min(map(seconds.pop, copies))
    return Result.of(workload.name, seconds, workload.floor)._replace(wrong=tuple(wrong))
