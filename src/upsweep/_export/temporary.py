"""Where files are written before they are moved into place."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from upsweep import _system


@contextmanager
def hidden_folder(parent: Path) -> Iterator[Path]:
    """A new folder that lasts for the block. `tempfile`'s would be private on Windows too."""
    (folder := parent / f".upsweep-{os.urandom(6).hex()}").mkdir(_system.STAGING_MODE)
    try:
        yield folder
    finally:
        for file in folder.iterdir():
            file.chmod(0o600)  # Windows removes no read-only file
        shutil.rmtree(folder)
