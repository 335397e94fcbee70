"""`upsweep export c`: an object file, its header, and Rust wrappers."""

from pathlib import Path

from upsweep._codegen.llvm import compiler
from upsweep._export import targets
from upsweep._export.c import bindings, entries, functions
from upsweep._export.choices import Choices
from upsweep._export.directory import Directory

_FILES = ["upsweep.h", "upsweep.rs", "upsweep.o"]


def export(root: Path, choices: Choices, triple: str | None, cpu: str | None) -> None:
    directory, target = Directory(root, "c", _FILES), targets.chosen(triple, cpu)
    exported = functions.exported(choices)
    contents = (
        bindings.header(exported, target).encode(),
        bindings.rust(exported).encode(),
        compiler.object_file(entries.module(exported, target), target),
    )
    directory.write(dict(zip(_FILES, contents, strict=True)))
