"""Stands in for a GPU and its driver, so that the CUDA back end runs its own text on the host.

Only the compiler is replaced in the library. The driver is reached through cuda-bindings.
"""

import ctypes
import functools
import hashlib
import os
import subprocess
from pathlib import Path

from upsweep._backends.cuda import compiler

HERE = Path(__file__).parent
NVRTC = compiler.cubin
_ENTRY = 'extern "C" void enter(const pass0_parameters* p) { pass0(*p); }\n'
# Overflow, a bad shift or cast, and an index past an array's end all stop the process.
_CHECKED = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
_QUICK = ["-nostdlib", "-w", "-fno-exceptions", "-fno-asynchronous-unwind-tables"]


def _build(path, *arguments, text=None):
    """Test processes share the directory, so a library appears whole."""
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}")
        command = ["g++", "-shared", "-fPIC", "-pipe", "-o", partial, *arguments]
        subprocess.run(command, input=text, text=True, check=True)
        partial.rename(path)
    return path


def _compile(directory, text, architecture):
    path = directory / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    options = [*_QUICK, *_CHECKED, "-include", HERE / "kernel.h", "-x", "c++", "-"]
    return os.fsencode(_build(path, *options, text=text + _ENTRY)) + b"\0"


def install(directory):
    """Before anything looks for the real driver. Returns the stand-in."""
    sources = [HERE / "driver.cpp", HERE / "threads.cpp"]
    path = _build(directory / "libcuda.so.1", "-O2", "-Wl,-soname,libcuda.so.1", *sources)
    compiler.cubin = functools.partial(_compile, directory)
    return ctypes.CDLL(str(path), os.RTLD_GLOBAL)
