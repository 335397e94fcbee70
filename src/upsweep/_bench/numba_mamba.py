"""Mamba's scan, fused by hand in Numba: the limit that a compiled step is held against.

Lanes go across 128 channels, `exp` is a polynomial, and the forward pass keeps a checkpoint every
32 steps. It takes one batch, a multiple of those sizes, and no NaN or large exponent.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic

_LANES, _SECTION = 128, 32
_F32 = np.float32
_LOG2_E, _LN2 = _F32(1 / math.log(2)), _F32(math.log(2))
_C2, _C3, _C4, _C5, _C6 = (_F32(1 / math.factorial(n)) for n in range(2, 7))

_inlined: Any = numba.njit(fastmath=True, inline="always")
_threaded: Any = numba.njit(fastmath=True, parallel=True)
_compiled: Any = numba.njit(fastmath=True)


def _typed_power(context: Any, exponent: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        biased = builder.add(arguments[0], ir.Constant(ir.IntType(32), 127))
        return builder.bitcast(builder.shl(biased, ir.Constant(ir.IntType(32), 23)), ir.FloatType())

    return numba.float32(numba.int32), build


_power_of_two = intrinsic(_typed_power)


@_inlined  # type: ignore[untyped-decorator]
def _exp(x: Any) -> Any:
    x = max(x, _F32(-87))
    k = np.floor(x * _LOG2_E + _F32(0.5))
    r = x - k * _LN2
    tail = _C2 + r * (_C3 + r * (_C4 + r * (_C5 + r * _C6)))
    return (_F32(1) + r * (_F32(1) + r * tail)) * _power_of_two(np.int32(k))


@_compiled  # type: ignore[untyped-decorator]
def _forward_strip(
    x: Any, delta: Any, A: Any, B: Any, C: Any, y: Any, kept: Any, first: Any
) -> None:
    h, total = np.zeros(A.shape, _F32), np.empty(_LANES, _F32)
    for t in range(len(x)):
        if t % _SECTION == 0:
            kept[t // _SECTION] = h
        u, d = x[t, first : first + _LANES], delta[t, first : first + _LANES]
        total[:] = 0
        for n in range(len(A)):
            b, c, rates, row = B[t, n], C[t, n], A[n], h[n]
            for i in range(_LANES):
                row[i] = _exp(d[i] * rates[i]) * row[i] + d[i] * u[i] * b
                total[i] += c * row[i]
        for i in range(_LANES):
            y[t, first + i] = total[i]


@_compiled  # type: ignore[untyped-decorator]
def _backward_strip(inputs: Any, kept: Any, dy: Any, gradients: Any, first: Any) -> None:
    (x, delta, A, B, C), (dx, ddelta, dA, dB, dC) = inputs, gradients
    states, decays = np.empty((_SECTION + 1, *A.shape), _F32), np.empty((_SECTION, *A.shape), _F32)
    carried, last = np.zeros(A.shape, _F32), first + _LANES
    of_product, of_delta = np.empty(_LANES, _F32), np.empty(_LANES, _F32)
    for start in range(len(x) - _SECTION, -1, -_SECTION):
        states[0] = kept[start // _SECTION]
        for s in range(_SECTION):
            u, d = x[start + s, first:last], delta[start + s, first:last]
            for n in range(len(A)):
                b, rates, decay = B[start + s, n], A[n], decays[s, n]
                before, after = states[s, n], states[s + 1, n]
                for i in range(_LANES):
                    decay[i] = _exp(d[i] * rates[i])
                    after[i] = decay[i] * before[i] + d[i] * u[i] * b
        for s in range(_SECTION - 1, -1, -1):
            t = start + s
            u, d, g = x[t, first:last], delta[t, first:last], dy[t, first:last]
            of_product[:], of_delta[:] = 0, 0
            for n in range(len(A)):
                b, c, rates, decay, own = B[t, n], C[t, n], A[n], decays[s, n], carried[n]
                before, after, of_rates = states[s, n], states[s + 1, n], dA[n]
                of_b, of_c = _F32(0), _F32(0)
                for i in range(_LANES):
                    dh = own[i] + c * g[i]
                    of_b += dh * d[i] * u[i]
                    of_c += g[i] * after[i]
                    of_product[i] += dh * b
                    own[i] = dh * decay[i]
                for i in range(_LANES):
                    of_exponent = own[i] * before[i]
                    of_delta[i] += of_exponent * rates[i]
                    of_rates[i] += of_exponent * d[i]
                dB[t, n], dC[t, n] = of_b, of_c
            for i in range(_LANES):
                dx[t, first + i] = of_product[i] * d[i]
                ddelta[t, first + i] = of_product[i] * u[i] + of_delta[i]


@_threaded  # type: ignore[untyped-decorator]
def _forward(x: Any, delta: Any, A: Any, B: Any, C: Any, y: Any, kept: Any) -> None:
    for strip in numba.prange(len(A)):
        _forward_strip(x, delta, A[strip], B, C, y, kept[strip], strip * _LANES)


@_threaded  # type: ignore[untyped-decorator]
def _backward(x: Any, delta: Any, A: Any, B: Any, C: Any, kept: Any, dy: Any, *found: Any) -> None:
    dx, ddelta, dA, dB, dC = found
    for strip in numba.prange(len(A)):
        gradients = dx, ddelta, dA[strip], dB[strip], dC[strip]
        _backward_strip((x, delta, A[strip], B, C), kept[strip], dy, gradients, strip * _LANES)


class Fused(torch.autograd.Function):  # type: ignore[misc]
    """`apply(x, delta, A, B, C)` is `selective_scan` with no `D`."""

    @staticmethod
    def forward(ctx: Any, *tensors: Any) -> Any:
        x, delta, A, B, C = (each.detach().numpy() for each in tensors)
        strips = np.ascontiguousarray(A.reshape(-1, _LANES, A.shape[1]).swapaxes(1, 2))
        ctx.inputs, y = (x[0], delta[0], strips, B[0], C[0]), np.empty_like(x)
        ctx.kept = np.empty((len(strips), x.shape[1] // _SECTION, *strips.shape[1:]), _F32)
        _forward(*ctx.inputs, y[0], ctx.kept)
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx: Any, dy: Any) -> Any:
        x, _, strips, B, _ = ctx.inputs
        dx, ddelta, dA = np.empty_like(x), np.empty_like(x), np.zeros_like(strips)
        dB, dC = np.empty((2, len(strips), *B.shape), _F32)
        _backward(*ctx.inputs, ctx.kept, dy.contiguous().numpy()[0], dx, ddelta, dA, dB, dC)
        dA = dA.swapaxes(1, 2).reshape(x.shape[1], -1)
        return tuple(
            map(torch.from_numpy, (dx[None], ddelta[None], dA, dB.sum(0)[None], dC.sum(0)[None]))
        )
