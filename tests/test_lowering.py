"""Expressions that call the C library, lowered to vectors of any width."""

import ctypes

import numpy as np
import pytest
from support import same

from upsweep._backends.cpu import jit
from upsweep._codegen.llvm.builder import POINTER, VOID, Module
from upsweep._codegen.llvm.lowering import lower, type_of
from upsweep._core.expr import F32, F64, I32, apply, variables


def source(root, lanes):
    fn = Module().function("apply", VOID, a=POINTER, b=POINTER, out=POINTER)
    *inputs, out = fn.parameters
    items = {i: address.load(type_of(root.dtype, lanes)) for i, address in enumerate(inputs)}
    out.store(*lower(fn, lanes, (root,), {"item": items}))
    fn.finish()
    return str(fn.module)


def computed(root, lanes, a, b):
    code, out = jit.Code((root, lanes), lambda: source(root, lanes)), np.empty_like(a)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(code.address("apply"))
    for start in range(0, a.size, lanes):
        function(*(x[start:].ctypes.data for x in (a, b, out)))
    return out


@pytest.mark.parametrize("dtype", [F32, F64, I32], ids=str)
def test_every_width_gives_the_same_bits(rng, dtype):
    x, y = variables("item", [dtype] * 2)
    a, b = rng.uniform(-99, 99, (2, 128)).astype(dtype)
    a[5:60:7] *= 2**20
    if dtype == I32:
        root = apply("gcd", x, y) - apply("gcd", y, 6)
    else:
        root = apply("arctan2", apply("sin", x), y) + apply("tan", apply("cos", x))
    expected = computed(root, 1, a, b)
    for lanes in (2, 8, 16, 64):
        same(computed(root, lanes, a, b), expected)


def test_wide_calls_share_one_loop_and_one_stack_slot():
    (x,) = variables("item", [F64])
    text = source(apply("tan", apply("sin", apply("tan", apply("sin", x)))), 64)
    assert text.count("call double @tan(") == text.count("call double @sin(") == 1
    assert source(apply("tan", apply("tan", x)), 64).count("alloca <64 x double>") == 1
