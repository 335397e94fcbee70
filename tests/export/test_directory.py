"""An export replaces only its own files."""

import os

import pytest

from upsweep._export.directory import Directory


def write(root, **files):
    named = {name.replace("_", "/"): text.encode() for name, text in files.items()}
    Directory(root, "test", []).write(named)


def contents(root):
    return {
        p.relative_to(root).as_posix(): p.read_text() for p in root.rglob("[!.]*") if p.is_file()
    }


def test_its_own_files_are_replaced_or_removed_and_others_kept(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, a="1", sub_b="2", c="3")
    (tmp_path / "c").write_text("edited")
    write(tmp_path, a="4")
    assert contents(tmp_path) == {"notes": "mine", "a": "4", "c": "edited"}


@pytest.mark.parametrize("obstacle", ["file", "edit", "link", "file for a folder"])
def test_nothing_is_written_if_anything_is_in_the_way(obstacle, tmp_path):
    if obstacle == "link" and os.name == "nt":
        pytest.skip("a link needs a privilege")
    write(tmp_path, a="1", **({"sub_b": "2"} if obstacle == "edit" else {}))
    if obstacle == "file for a folder":
        (tmp_path / "sub").write_text("mine")
    else:
        (tmp_path / "sub").mkdir(exist_ok=True)
        path = tmp_path / "sub" / "b"
        path.symlink_to(tmp_path / "elsewhere") if obstacle == "link" else path.write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="not written by an export"):
        write(tmp_path, a="3", sub_b="4")
    assert contents(tmp_path) == before


def test_a_refusal_comes_before_any_work(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(ValueError, match="not written by an export"):
        Directory(tmp_path, "test", ["a"])
    with pytest.raises(ValueError, match="not a directory"):
        Directory(tmp_path / "a", "test", [])
