"""Compiled code, kept on disk for later processes. Any fault here costs only a compilation.

An entry is a file named by the digest of its key. It holds a digest of its name and its code, and
then the code.
"""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from upsweep import _system
from upsweep._core.expr import Expr, walk
from upsweep._version import __version__

MOST_BYTES = 2**28
# Subfolders, by a name's first digit, so that a write looks over only a few entries.
_SHELVES = "0123456789abcdef"
_DIGEST_BYTES = hashlib.sha256().digest_size
_ENTRY = re.compile(f"[{_SHELVES}]{{{2 * _DIGEST_BYTES}}}")  # or the start of its draft's name
_GENERATORS = ("_core", "_codegen", "_backends")


def folder() -> Path | None:
    """Where the entries are, or None if none are to be kept."""
    chosen = os.environ.get("UPSWEEP_CACHE_DIR")
    if chosen is None:
        chosen = platformdirs.user_cache_dir("upsweep", appauthor=False)
    return Path(os.path.expanduser(chosen), "kernels") if chosen else None


def opened(path: Path) -> Path:
    """The folder, made if need be. Raises `OSError` if it cannot be, or is not private."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    # An entry is machine code, so whoever could write one could run anything as this user.
    if _system.others_can_write(path.stat()):
        raise PermissionError("other users can write to it")
    return path


def entries(path: Path, shelves: str = _SHELVES) -> list[tuple[float, int, str]]:
    """Each file's time of last use, size and path, oldest first."""
    found = []
    for name in shelves:
        with contextlib.suppress(FileNotFoundError), os.scandir(path / name) as listing:
            for entry in filter(lambda x: _ENTRY.match(x.name), listing):
                with contextlib.suppress(FileNotFoundError):  # another process removed it
                    status = entry.stat()
                    found.append((status.st_mtime, status.st_size, entry.path))
    return sorted(found)


@functools.cache
def _generator() -> str:
    """The version, and a digest of the code that writes kernels, which may change within one."""
    digest, package = hashlib.sha256(), Path(__file__).parent.parent
    for path in sorted(path for part in _GENERATORS for path in (package / part).rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{__version__} {digest.hexdigest()}"


def _spelt(value: Any, numbers: dict[Expr, int]) -> Any:
    """The same in every process. An expression is its number among `numbers`, which it joins."""
    if isinstance(value, Expr):
        for node in walk([value]) if value not in numbers else ():
            numbers.setdefault(node, len(numbers))
        return f"%{numbers[value]}"
    if dataclasses.is_dataclass(value):
        value = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    return [_spelt(member, numbers) for member in value] if isinstance(value, tuple) else value


def _name(key: Any) -> str:
    numbers: dict[Expr, int] = {}
    spelt = _spelt(key, numbers)
    nodes = [(x.op, x.dtype.str, [numbers[arg] for arg in x.args], x.detail) for x in numbers]
    return hashlib.sha256(repr((_generator(), spelt, nodes)).encode()).hexdigest()


def _seal(entry: Path, code: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + code).digest()


def _read(entry: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        content = entry.read_bytes()
        if content[:_DIGEST_BYTES] == _seal(entry, code := content[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                os.utime(entry)
            return code
    return None


def _write(entry: Path, code: bytes) -> None:
    entry.parent.mkdir(0o700, exist_ok=True)
    draft = entry.with_suffix(f".{os.urandom(8).hex()}")
    try:
        draft.write_bytes(_seal(entry, code) + code)
        draft.replace(entry)
    finally:
        draft.unlink(missing_ok=True)
    room = MOST_BYTES // len(_SHELVES)
    for _, size, path in reversed(entries(entry.parent.parent, entry.parent.name)):
        if (room := room - size) < 0:
            Path(path).unlink(missing_ok=True)


def fetch(key: Any, compile: Callable[[], bytes]) -> bytes:
    """The code for `key`: tuples and dataclasses of plain values and expressions.

    It must hold all that the code depends on, other than upsweep itself.
    """
    entry = None
    with contextlib.suppress(OSError):
        if path := folder():
            name = _name(key)
            entry = opened(path) / name[0] / name
    if entry and (code := _read(entry)) is not None:
        return code
    code = compile()
    with contextlib.suppress(OSError):
        if entry:
            _write(entry, code)
    return code
