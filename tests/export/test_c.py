"""`upsweep export c`, from C and Rust programs, here and on an emulated Arm."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import pytest
from exporting import EVERYTHING, HERE, export, options, output_of
from support import close, intervals

from upsweep._export.c import functions
from upsweep._export.choices import Choices

# Each schedule, on both sides of each choice between them.
SHAPES = [
    *((1, length, 1) for length in (1, 5, 127, 128, 161, 1057, 2100)),
    *((outer, length, 1) for outer in (7, 8, 19) for length in (3, 130, 399, 400)),
    *((2, length, inner) for length in (9, 128, 700) for inner in (2, 3, 8, 15, 16, 21)),
    (300, 7, 1),
    (2, 3, 4500),
    (0, 3, 2),
    (3, 0, 1),
]
UFUNCS = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}
TYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}
ALL = [
    f"{name}_{kind}{twin}"
    for name, kind, twin in itertools.product(UFUNCS, TYPES, ("", "_backward"))
    if kind[0] == "f" or not twin
]
SAMPLE = ["cumsum_f32", "cumsum_i64", "cumprod_f32", "cummax_f64"]
SAMPLE += ["cumprod_f32_backward"]
BUILTINS = ALL if EVERYTHING else SAMPLE
CUSTOMS = ["intervals_i32", "reservoir_f32", "reservoir_f32_backward"]
NAMES = BUILTINS + CUSTOMS
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


class Platform(NamedTuple):
    options: list[str]
    compiler: list[str]
    emulator: list[str]


PLATFORMS = {
    "host": Platform([], ["cc"], []),
    "aarch64": Platform(
        ["--triple", "aarch64-linux-gnu"], ["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]
    ),
}


class Call(NamedTuple):
    name: str
    flags: int
    inputs: list[np.ndarray]
    expected: list[np.ndarray]


def in_order(flags, *arrays):
    return [x[:, ::-1] if flags & 2 else x for x in arrays]


def scanned(ufunc, x, exclusive):
    y = ufunc.accumulate(x, 1, np.float64 if x.dtype.kind == "f" else x.dtype)
    low, high = (
        (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    identity = {np.maximum: low, np.minimum: high}.get(ufunc, ufunc.identity)
    return np.insert(y, 0, identity, 1)[:, :-1] if exclusive else y


def gradient(ufunc, x, dy, exclusive):
    """The chain rule, one item at a time. A tie goes to the later item."""
    before, dx = scanned(ufunc, x, exclusive=True), np.zeros(x.shape)
    takes = ufunc(before, x) == x
    by_item, by_state = {np.add: (1, 1), np.multiply: (before, x)}.get(ufunc, (takes, ~takes))
    by_item, by_state = np.broadcast_arrays(by_item, by_state, x)[:2]
    carried, dy = 0, dy.astype(float)
    for i in reversed(range(x.shape[1])):
        carried = carried if exclusive else carried + dy[:, i]
        dx[:, i] = carried * by_item[:, i]
        carried = carried * by_state[:, i] + (dy[:, i] if exclusive else 0)
    return dx


def builtin_calls(name, rng):
    function, kind, *backward = name.split("_")
    ufunc, dtype = UFUNCS[function], TYPES[kind]
    for shape, flags in itertools.product(SHAPES, range(4)):
        x = rng.integers(-99, 100, shape).astype(dtype)
        if ufunc is np.multiply:
            x = x | 1 if kind[0] == "i" else np.where(x == 0, rng.random(shape) > 0.1, 1 + x / 512)
        inputs = [x, *(rng.integers(1, 9, shape).astype(dtype) for _ in backward)]
        result = (gradient if backward else scanned)(ufunc, *in_order(flags, *inputs), flags & 1)
        yield Call(name, flags, inputs, in_order(flags, result.astype(dtype)))


def custom_calls(rng):
    for shape, flags in itertools.product(SHAPES, (0, 2)):
        starts, ends = intervals(shape, 1)
        joined = [np.broadcast_to(starts[:, :1], shape), ends]
        yield Call("intervals_i32", flags, in_order(flags, starts, ends), in_order(flags, *joined))
        x, levels = rng.integers(-4, 5, shape).astype(np.float32), np.zeros(shape, np.float32)
        for i in range(shape[1]):
            levels[:, i] = np.clip(levels[:, i - 1] + x[:, i], 0, 10) if i else x[:, 0]
        yield Call("reservoir_f32", flags, in_order(flags, x), in_order(flags, levels))
    x = np.float32([[[1], [2], [9], [-3]]])  # the third overflows, and so forgets the first two
    expected = np.float32([[[2], [1], [0], [1]]])
    yield Call("reservoir_f32_backward", 0, [x, np.ones_like(x)], [expected])


def hard_calls():
    def row(*values):
        return np.float32(values).reshape(1, -1, 1)

    big, long = 2.0**120, np.full((1, 2**21, 1), 0.1, np.float32)
    yield Call("cumsum_f32", 1, [row(1, np.inf, 2)], [row(0, 1, np.inf)])
    yield Call("cumsum_f32", 0, [long], [np.cumsum(long, 1, float).astype(np.float32)])
    yield Call("cumprod_f32", 0, [row(0, *[big] * 999)], [row(*[0] * 1000)])
    gaps = [row(4, np.nan, 9, 2).astype(float)], [row(4, np.nan, np.nan, np.nan).astype(float)]
    yield Call("cummax_f64", 0, *gaps)


def check(calls, command):
    """Each call, to a separate output and in place."""
    runs, message = list(itertools.product(calls, (0, 1))), []
    for (name, flags, inputs, expected), in_place in runs:
        words = [NAMES.index(name), len(inputs), len(expected), in_place, *inputs[0].shape, flags]
        message += [np.uint64(words + [x.nbytes for x in inputs + expected]), *inputs]
    reply, start = output_of(*command, input=b"".join(x.tobytes() for x in message)), 0
    for call, _ in runs:
        for expected in call.expected:
            actual = np.frombuffer(reply, expected.dtype, expected.size, start).reshape(
                expected.shape
            )
            start += expected.nbytes
            if call.name.startswith("cumprod_f"):
                close(actual, expected, rtol=2e-7 if "f32" in call.name else 1e-12)
            else:
                assert np.array_equal(actual, expected, equal_nan=True), (*call[:2], actual.shape)
    assert start == len(reply)


@pytest.mark.parametrize(
    "platform",
    [
        pytest.param("host", marks=pytest.mark.needs("g++", "rustc")),
        pytest.param("aarch64", marks=pytest.mark.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")),
    ],
)
@pytest.mark.slow
def test_programs(platform, tmp_path, rng):
    chosen, compiler, emulator = PLATFORMS[platform]
    users = ["--operator", "exported:intervals", "--step", "exported:reservoir"]
    assert export("c", tmp_path, *chosen, *users, *options("--only", NAMES)).exit_code == 0

    def built(*command):
        output_of(*command, "-I", tmp_path, tmp_path / "upsweep.o", "-o", tmp_path / "program")
        return [*emulator, tmp_path / "program"]

    listed = "-DFUNCTIONS=" + ",".join(f"ANY({name})" for name in NAMES)
    calls = [call for name in BUILTINS for call in builtin_calls(name, rng)]
    calls += [*custom_calls(rng), *hard_calls()]
    check(calls, built(*compiler, *STRICT, listed, HERE / "driver.c"))
    printed = b"7 7 2 0\n1 48 0 0\n"
    assert output_of(*built(*compiler, *STRICT, "-std=c99", HERE / "program.c")) == printed
    if platform == "host":
        assert output_of(*built("c++", *STRICT, HERE / "program.c")) == printed
        (small,) = built(*compiler, "-Wl,--gc-sections", HERE / "program.c")
        assert b"upsweep_cummax" not in small.read_bytes()
        check_rust(tmp_path)


def check_rust(directory):
    (directory / "main.rs").write_bytes((HERE / "program.rs").read_bytes())
    flags = ["--edition=2021", "-Dwarnings", "-Clink-arg=upsweep.o"]
    output_of("rustc", *flags, "main.rs", cwd=directory)
    lines = output_of(directory / "main").decode().splitlines()
    assert lines == ["[7.0, 7.0, 2.0, 0.0]", "[1.0, 48.0, 0.0, 0.0]", "[1, 2, 3, 5, 7, 9]"]


def test_by_default_it_has_every_function():
    assert {function.name for function in functions.exported(Choices())} == set(ALL)


def test_an_operator_has_the_types_it_takes_and_its_own_name_stays_out(tmp_path):
    chosen = ["--only", "xor_?32", "--cpu", "native"]
    assert export("c", tmp_path, "--operator", "exported:xor", *chosen).exit_code == 0
    header = (tmp_path / "upsweep.h").read_text()
    assert re.findall(r"upsweep_\w+", header) == ["upsweep_xor_i32"]
    assert not any(b"#error" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--operator", "exported"], "not module:name"),
        (["--operator", "exported:a;b"], "not module:name"),
        (["--operator", "exported:missing"], "cannot import"),
        (["--operator", "nowhere:xor"], "cannot import"),
        (["--operator", "exported:CEILING"], "must be an Operator"),
        (["--operator", "exported:subtract"], "not associative"),
        (["--operator", "exported:branching"], "np.where"),
        (["--operator", "exported:cumsum"], "already has"),
        (["--operator", "exported:upsweep_cumsum"], "prefix upsweep_"),
        (["--step", "exported:xor"], "must be a function"),
        (["--step", "exported:unlike"], "state starts as its first item"),
        (["--only", "cumsun*"], "matches none"),
        (["--triple", "abacus-linux-gnu"], "cannot compile"),
        (["--triple", "aarch64-linux-gnu*/"], "LLVM's names"),
        (["--cpu", "abacus"], "not a recognized processor"),
        (["--cpu", "native", "--triple", "aarch64-linux-gnu"], "does not go with"),
    ],
)
def test_bad_arguments_write_nothing(arguments, message, tmp_path):
    result = export("c", tmp_path / "out", *arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
