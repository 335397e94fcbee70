"""CUDA text to machine code, by NVRTC, which needs no device."""

from collections.abc import Callable
from typing import Any

from cuda.bindings import nvrtc

from upsweep import _system
from upsweep._backends import cache
from upsweep._backends.protocol import BackendUnavailable

# A product and a sum round separately, as they do in NumPy.
_OPTIONS = (b"--fmad=false", b"--std=c++17")


def version() -> tuple[int, ...]:
    try:
        return tuple(nvrtc.nvrtcVersion()[1:])
    except RuntimeError:
        raise BackendUnavailable("NVRTC was not found; pip install 'upsweep[cuda]'") from None


def require(architecture: int) -> None:
    own, supported = ".".join(map(str, version())), nvrtc.nvrtcGetSupportedArchs()[1]
    if architecture not in supported:
        raise BackendUnavailable(
            f"the GPU is sm_{architecture}, and NVRTC {own} compiles for sm_{min(supported)} to "
            f"sm_{max(supported)}; install a version that knows the GPU. Those of "
            "'upsweep[cuda12]' go back to sm_50"
        )


def _fetched(program: Any, size_of: Callable[..., Any], get: Callable[..., Any]) -> bytes:
    data = bytearray(size_of(program)[1])
    get(program, data)
    return bytes(data)


def _compiled(
    text: str, architecture: int, size_of: Callable[..., Any], get: Callable[..., Any]
) -> bytes:
    require(architecture)
    options = [*_OPTIONS, b"--gpu-architecture=sm_%d" % architecture]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"upsweep.cu", 0, [], [])
    try:
        with _system.thread_locale_kept():  # NVRTC 12.0 leaves it at "C", whose text is ASCII
            (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if failed:
            log = _fetched(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise RuntimeError(f"NVRTC refused a kernel:\n{log[:-1].decode()}")
        return _fetched(program, size_of, get)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cubin(text: str, architecture: int) -> bytes:
    """The text's machine code. A driver that is older than NVRTC would refuse PTX."""
    require(architecture)
    return cache.fetch(
        ("cuda", version(), architecture, text),
        lambda: _compiled(text, architecture, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
    )


def ptx(text: str, architecture: int) -> str:
    return _compiled(text, architecture, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)[:-1].decode()
