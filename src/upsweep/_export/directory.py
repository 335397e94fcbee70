"""Writing an export. It replaces only what an earlier export wrote and nobody has changed since."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from upsweep._export import temporary

Files = Mapping[str, bytes]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _unchanged(root: Path, receipt: Path) -> set[str]:
    """The files that the receipt lists, and that are as it describes them."""
    if not receipt.exists():
        return set()
    try:
        digests = dict(json.loads(receipt.read_bytes())["sha256"])
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{receipt} was not written by an export; move it away") from error
    return {
        name
        for name, digest in digests.items()
        if (path := root / name).resolve() == path  # so no link or `..` leads out of the directory
        and path.is_relative_to(root)
        and path.is_file()
        and _digest(path.read_bytes()) == digest
    }


def _is_free(root: Path, name: str) -> bool:
    path = root / name
    folders = all(parent.is_dir() or not parent.exists() for parent in path.parents)
    return folders and path.resolve() == path and not path.exists()


class Directory:
    """The directory that an export is written to.

    `expected` are files that the export is sure to have, so that a refusal comes at once.
    """

    def __init__(self, root: Path, kind: str, expected: list[str]) -> None:
        self._root, self._receipt = root.resolve(), f".upsweep-{kind}.json"
        self._replaceable(expected)

    def _replaceable(self, names: list[str]) -> set[str]:
        """The files of an earlier export. Raises if another is in the way of these names."""
        if self._root.exists() and not self._root.is_dir():
            raise ValueError(f"{self._root} is not a directory")
        ours = _unchanged(self._root, self._root / self._receipt)
        if foreign := [name for name in names if not (name in ours or _is_free(self._root, name))]:
            raise ValueError(
                f"{self._root / foreign[0]} was not written by an export, or was changed since; "
                "move it away, or choose another directory"
            )
        return ours

    def write(self, files: Files) -> None:
        root, stale = self._root, self._replaceable(list(files)) - set(files)
        digests = {name: _digest(content) for name, content in files.items()}
        files = {**files, self._receipt: json.dumps({"sha256": digests}, indent=2).encode()}
        root.mkdir(parents=True, exist_ok=True)
        # All is on the disk before anything is replaced.
        with temporary.hidden_folder(root) as folder:
            written = {name: folder / str(i) for i, name in enumerate(files)}
            for name, path in written.items():
                path.write_bytes(files[name])
            for name, path in written.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                path.replace(root / name)
        for name in stale:
            (root / name).unlink()
