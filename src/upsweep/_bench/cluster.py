"""Dask's own `cumsum` and ours, on worker processes that already hold the input."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import upsweep as us
from upsweep._bench.results import Result

NAME, ITEMS, FLOOR = "Dask, cumsum, 2^28, on worker processes", 2**28, 1.5
_CHUNKS_PER_WORKER = 4


class Raced(NamedTuple):
    """Each contender's best round."""

    result: Result
    bytes_moved: dict[str, int]


def _sent(client: Any) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def _round(client: Any, cumsum: Callable[..., Any], x: Any) -> tuple[float, int]:
    from distributed import wait

    sent, start = _sent(client), time.perf_counter()
    result = cumsum(x, 0).persist()
    wait(result)
    measured = time.perf_counter() - start, _sent(client) - sent
    client.cancel(result)
    return measured


def race(client: Any, items: int, rounds: int) -> Raced:
    import dask.array as da

    chunks = items // (_CHUNKS_PER_WORKER * len(client.nthreads()))
    # Zeros and ones, in which Dask's float32 is exact within a chunk of up to 2^25 items.
    x = da.random.default_rng(0).random(items, np.float32, chunks=chunks).round().persist()
    contenders: dict[str, Callable[..., Any]] = {
        "upsweep": us.cumsum,
        "Dask": da.cumsum,
        "Dask, Blelloch": lambda x, axis: da.cumsum(x, axis, method="blelloch"),
    }
    total = x.sum(dtype=float).compute()
    for name, cumsum in contenders.items():
        if not np.isclose(cumsum(x, 0)[-1].compute(), total, 1e-3):
            raise AssertionError(f"{name} is wrong on {NAME}")
    tries = [{name: _round(client, f, x) for name, f in contenders.items()} for _ in range(rounds)]
    best = {name: min(each[name] for each in tries) for name in contenders}
    seconds, moved = ({name: best[name][i] for name in best} for i in range(2))
    return Raced(Result.of(NAME, seconds, FLOOR), {name: int(x) for name, x in moved.items()})


def run(rounds: int) -> Raced:
    """With a worker of one thread for each of our threads, and two at least."""
    from distributed import Client, LocalCluster

    workers = max(us.get_num_threads(), 2)
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        return race(client, ITEMS, rounds)
