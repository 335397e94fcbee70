"""Sequence models in PyTorch, against what is written for them where there is no CUDA toolchain."""

import importlib.util
import math
from functools import partial
from typing import Any

import numpy as np

import upsweep as us
from upsweep._bench.costs import Cost, in_new_processes
from upsweep._bench.frameworks import BOTH_WAYS, Duel, cumprod, in_pytorch
from upsweep._bench.timing import Contenders, Functions
from upsweep._core.expr import Shape

MAMBA, CRF, ATTENTION = (1, 1024, 1536, 16), (32, 256, 16), (8, 1024, 64)
_CHUNK = 64


def mamba_inputs(shape: Shape) -> list[Any]:
    (batch, length, channels, states), rng = shape, np.random.default_rng(0)
    x, (B, C) = rng.normal(size=shape[:3]), rng.normal(size=(2, batch, length, states))
    A = -np.tile(np.arange(1.0, states + 1), (channels, 1))
    return [x, rng.uniform(0.001, 0.1, x.shape), A, B, C]


def _mamba_loop(x: Any, delta: Any, A: Any, B: Any, C: Any) -> Any:
    import torch

    h, outputs = x.new_zeros(len(x), *A.shape), []
    for u, d, b, c in zip(*(each.unbind(1) for each in (x, delta, B, C)), strict=True):
        h = torch.addcmul((d * u)[..., None] * b[:, None], (d[..., None] * A).exp(), h)
        outputs.append(h @ c[..., None])
    return torch.stack(outputs, 1)[..., 0]


def _mambapy(x: Any, delta: Any, A: Any, B: Any, C: Any) -> Any:
    from mambapy.mamba import MambaBlock

    return MambaBlock.selective_scan(None, x, delta, A, B, C, 0)


def mamba_and_loop(shape: Shape, backward: bool) -> Contenders:
    functions: Functions = {"upsweep": us.selective_scan, "a loop": _mamba_loop}
    return in_pytorch(functions, mamba_inputs(shape), backward)


def _mamba(shape: Shape, backward: bool) -> Contenders:
    functions: Functions = {"upsweep": us.selective_scan, "a loop": _mamba_loop}
    if importlib.util.find_spec("mambapy"):
        functions["mambapy"] = _mambapy
    if importlib.util.find_spec("numba"):
        import numba

        from upsweep._bench.numba_mamba import Fused

        numba.set_num_threads(min(us.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
        functions["fused"] = Fused.apply
    return in_pytorch(functions, mamba_inputs(shape), backward)


def _crf_step(scores: Any, emitted: Any, transitions: Any) -> Any:
    return np.logaddexp.reduce(scores[:, None] + transitions, 0) + emitted


def log_partition(emissions: Any, transitions: Any) -> Any:
    shapes = {"item_ndim": 1, "state_ndim": 1, "initial": emissions[:, 0], "params": transitions}
    _, last = us.reductions(_crf_step, emissions[:, 1:], 1, return_state=True, **shapes)
    return last.logsumexp(1)


def _crf_inputs(shape: Shape) -> list[Any]:
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape), rng.normal(size=(shape[2], shape[2]))]


def _crf_loop(emissions: Any, transitions: Any) -> Any:
    scores, *others = emissions.unbind(1)
    for emitted in others:
        scores = (scores[..., None] + transitions).logsumexp(1) + emitted
    return scores.logsumexp(1)


def crf_and_loop(shape: Shape, backward: bool) -> Contenders:
    return in_pytorch({"upsweep": log_partition, "a loop": _crf_loop}, _crf_inputs(shape), backward)


def _crf(shape: Shape) -> Contenders:
    """Only the partition function is raced. pytorch-crf's public call adds a path's score."""
    import torch
    import torchcrf

    layer = torchcrf.CRF(shape[2])
    mask = torch.ones(shape[1::-1], dtype=torch.bool)
    del layer.start_transitions, layer.end_transitions, layer.transitions
    layer.start_transitions = layer.end_transitions = torch.zeros(shape[2])

    def theirs(emissions: Any, transitions: Any) -> Any:
        layer.transitions = transitions
        return layer._compute_normalizer(emissions.transpose(0, 1), mask)

    return in_pytorch({"upsweep": log_partition, "pytorch-crf": theirs}, _crf_inputs(shape), True)


def _attention_step(state: Any, item: Any) -> Any:
    gate, key, value, _ = item
    return gate * state + key[:, None] * value


def _attend(gate: Any, k: Any, v: Any, q: Any) -> Any:
    empty = np.zeros((k.shape[-1], v.shape[-1]), np.float32)
    shapes: Any = {"item_ndim": (0, 1, 1, 1), "state_ndim": 2, "initial": empty}
    return us.reductions(
        _attention_step, (gate, k, v, q), 1, output=lambda s, i: i[3] @ s, **shapes
    )


def _chunked(gate: Any, k: Any, v: Any, q: Any) -> Any:
    """Attention within each chunk, and one state carried from each to the next."""
    import torch

    k, v, q = (x.unflatten(1, (-1, _CHUNK)) for x in (k, v, q))
    decay = gate.log().unflatten(1, (-1, _CHUNK, 1)).cumsum(2)
    within = ((q @ k.mT) * (decay - decay.mT).tril().exp().tril()) @ v
    added, states = (
        (k * (decay[:, :, -1:] - decay).exp()).mT @ v,
        [k.new_zeros(len(k), k.shape[-1], v.shape[-1])],
    )
    for kept, own in zip(decay[:, :-1, -1:].exp().unbind(1), added.unbind(1), strict=False):
        states.append(torch.addcmul(own, kept, states[-1]))
    return (within + (q * decay.exp()) @ torch.stack(states, 1)).flatten(1, 2)


def _attention(shape: Shape, backward: bool) -> Contenders:
    rng = np.random.default_rng(0)
    arrays = rng.uniform(0.9, 1, shape[:2]), *rng.normal(size=(3, *shape))
    return in_pytorch({"upsweep": _attend, "chunked products": _chunked}, arrays, backward)


DUELS = (
    Duel("selective_scan, forward", "torch", partial(_mamba, backward=False), MAMBA, 5),
    Duel(f"selective_scan, {BOTH_WAYS}", "torch", partial(_mamba, backward=True), MAMBA, 6),
    Duel(f"a CRF, {BOTH_WAYS}", "torchcrf", _crf, CRF, 5),
    Duel("linear attention, forward", "torch", partial(_attention, backward=False), ATTENTION, 0.7),
    Duel(
        f"linear attention, {BOTH_WAYS}",
        "torch",
        partial(_attention, backward=True),
        ATTENTION,
        0.7,
    ),
    Duel(f"cumprod, (4096, 192), {BOTH_WAYS}", "torch", cumprod, (4096, 192), 2),
)

_PEAK_GROWTH = """
import torch, upsweep as us
from upsweep._bench.models import MAMBA
from upsweep._system import peak_memory
def inputs(batch, length, channels, states):
    shapes = *[(batch, length, channels)] * 2, (channels, states), *[(batch, length, states)] * 2
    return [torch.full(shape, -1e-3, requires_grad=True) for shape in shapes]
def train(inputs):
    y = us.selective_scan(*inputs)
    y.backward(torch.ones_like(y))
train(inputs(1, 2, *MAMBA[2:]))
given, before = inputs(*MAMBA), peak_memory()
train(given)
print(peak_memory() - before)
"""
_FIRST_CALL = """
import time, torch
from upsweep._bench.models import CRF, log_partition
given = [torch.randn(shape, requires_grad=True) for shape in ((*CRF[:2], {0}), ({0}, {0}))]
start = time.perf_counter()
log_partition(*given).sum().backward()
print(time.perf_counter() - start)
"""


def _share_of_states() -> float:
    return in_new_processes(_PEAK_GROWTH, 1)[0] / (4 * math.prod(MAMBA))


def _first_call(states: int) -> float:
    return in_new_processes(_FIRST_CALL.format(states), 2)[0]


COSTS = (
    Cost(
        f"selective_scan, {BOTH_WAYS}: peak memory, as a share of all its states",
        "x",
        0.5,
        _share_of_states,
        "torch",
    ),
    *(
        Cost(
            f"a CRF of {n} states, {BOTH_WAYS}: first call, with no cache",
            "s",
            3,
            partial(_first_call, n),
            "torch",
        )
        for n in (16, 64)
    ),
)
