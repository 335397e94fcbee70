"""The cache of kernels on disk, from one process to the next."""

import contextlib
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import POSIX, python
from typer.testing import CliRunner

from upsweep._backends import cache
from upsweep._cli.main import app

COUNTED = """
import numpy as np, upsweep as us
from upsweep._codegen.llvm import compiler
optimized, count = compiler.optimized, []
compiler.optimized = lambda *given: count.append(1) or optimized(*given)
"""
CALLS = """
x = np.arange(1000.0)
assert us.cumsum(x)[-1] == us.cumsum(x, backend="wasm")[-1] == 499_500
assert us.rolling_mean(x, 9)[-1] == 995
"""


def compilations(folder, code=CALLS, before="", **environment):
    program = f"{before}{COUNTED}{code}print(len(count))"
    return int(python(program, UPSWEEP_CACHE_DIR=str(folder), **environment))


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("UPSWEEP_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_second_process_compiles_only_what_is_damaged(folder):
    compiled, entries = compilations(folder), files(folder)
    assert compiled == len(entries) >= 4
    assert compilations(folder) == 0
    flipped, cut, swapped, other = entries[:4]
    flipped.write_bytes((code := flipped.read_bytes())[:-50] + bytes([code[-50] ^ 1]) + code[-49:])
    cut.write_bytes(b"")
    swapped.write_bytes(other.read_bytes())
    assert compilations(folder) == 3
    assert compilations(folder) == 0


def test_an_entry_with_any_damage_is_made_again(folder):
    rng = random.Random(0)
    codes = {key: rng.randbytes(size) for key, size in enumerate([0, 1, 32, 33, 500, 500])}
    for key, code in codes.items():
        cache.fetch(key, lambda code=code: code)
    entries = {path: path.read_bytes() for path in files(folder)}
    for _ in range(200):
        (path, good), (_, other) = rng.sample(list(entries.items()), 2)
        at, made = rng.randrange(len(good)), []
        flipped = good[:at] + bytes([good[at] ^ 1 << rng.randrange(8)]) + good[at + 1 :]
        spliced = other[:32] + good[32:]
        path.write_bytes(rng.choice([good[:at], flipped, good + b"\0", other, spliced]))
        for key, code in codes.items():
            assert cache.fetch(key, lambda code=code, made=made: made.append(1) or code) == code
        assert (len(made), path.read_bytes()) == (1, good)
    path.unlink()
    path.mkdir()
    assert [cache.fetch(key, lambda key=key: codes[key]) for key in codes] == list(codes.values())


def test_the_key_covers_the_program_the_target_and_the_versions(folder):
    def scan(modulus=5, **changes):
        code = f"assert us.scan(lambda a, b: (a + b) % {modulus}, [3, 4])[1] == 7 % {modulus}\n"
        return compilations(folder, code, **changes)

    everything = scan()
    assert scan(6) == 1
    assert scan(UPSWEEP_CPU="baseline") == everything
    assert scan(before="import upsweep._version as v; v.__version__ += '.1'") == everything
    assert scan(before="import llvmlite.binding as b; b.llvm_version_info = 99,") == everything
    assert scan() == 0


@POSIX
def test_it_is_in_the_users_own_folder_unless_it_is_turned_off(tmp_path, monkeypatch):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert compilations("", **home)
    assert not list(tmp_path.iterdir())
    assert compilations("~/chosen", **home)
    shutil.rmtree(tmp_path / "chosen")
    monkeypatch.delenv("UPSWEEP_CACHE_DIR")
    python("import upsweep as us; us.cumsum([1])", **home)
    (kernels,) = tmp_path.rglob("upsweep/kernels")
    assert files(kernels)
    assert kernels.stat().st_mode & 0o777 == 0o700


@POSIX
def test_a_folder_that_cannot_be_written_costs_only_time(folder):
    (folder / "file").touch()
    assert compilations(folder / "file")
    no_room = "from resource import *; setrlimit(RLIMIT_FSIZE, (100, 100))"
    assert compilations(folder, before=no_room, PYTHONDONTWRITEBYTECODE="1")
    assert files(folder) == [folder / "file"]
    info = f"{no_room}; from upsweep._cli import info; print(info._cache())"
    assert "cannot be used" in python(info, PYTHONDONTWRITEBYTECODE="1")


@POSIX
def test_a_folder_that_others_can_write_is_not_read(folder):
    assert cache.fetch("key", lambda: b"first") == cache.fetch("key", lambda: b"again")
    (folder / "kernels").chmod(0o777)
    assert cache.fetch("key", lambda: b"again") == b"again"
    assert "other users can write" in CliRunner().invoke(app, ["info"]).stdout


def test_its_size_is_bounded_and_what_is_in_use_stays(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 64_000)
    cache.fetch("in use", lambda: b"first")
    (notes := files(folder)[0].with_name("notes.txt")).write_text("not an entry")
    for key in range(200):
        for path in files(folder):  # a file's time is coarser than this loop
            os.utime(path, (0, path.stat().st_mtime - 1))
        assert cache.fetch("in use", lambda: b"again") == b"first"
        cache.fetch(key, lambda: bytes(1000))
    assert 32_000 < sum(path.stat().st_size for path in files(folder)) <= 64_000
    assert notes.exists()


def test_a_reader_never_sees_half_an_entry(folder):
    code = bytes(range(256)) * 4000
    cache.fetch("key", lambda: code)
    (entry,) = files(folder)

    def write():
        with contextlib.suppress(*[PermissionError] * (os.name == "nt")):  # it is being read
            cache._write(entry, code)

    with ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(write) for _ in range(60)]
        while not all(write.done() for write in writes):
            assert cache._read(entry) in ([code, None] if os.name == "nt" else [code])
    assert [write.result() for write in writes] == [None] * 60
    assert files(folder) == [entry]


def test_threads_that_need_one_kernel_compile_it_once():
    alone = "us.cumsum(np.ones(999)), us.cumsum(np.ones(999), backend='wasm')"
    together = f"""
from concurrent.futures import ThreadPoolExecutor
import threading
start = threading.Barrier(32)
list(ThreadPoolExecutor(32).map(lambda _: (start.wait(), {alone}), range(32)))
"""
    assert compilations("", together) == compilations("", f"{alone}\n")


def test_info_shows_it(folder, monkeypatch):
    cache.fetch("key", lambda: bytes(2**20))
    line = f"cache: {folder / 'kernels'} (entries: 1, 1.0 of 256 MiB)"
    assert line in CliRunner().invoke(app, ["info"]).stdout
    monkeypatch.setenv("UPSWEEP_CACHE_DIR", "")
    assert "cache: off" in CliRunner().invoke(app, ["info"]).stdout
