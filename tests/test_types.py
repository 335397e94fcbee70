"""What type checkers and `help` see of the public functions."""

import os
import pickle
import pydoc
import subprocess
import sys
from pathlib import Path

import pytest

import upsweep as us


@pytest.mark.slow
def test_what_goes_in_comes_out():
    command = sys.executable, "-m", "mypy", f"--cache-dir={os.devnull}", "cases.py"
    done = subprocess.run(
        command, cwd=Path(__file__).parent / "typing_cases", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_help_shows_the_whole_signature():
    shown = "".join(pydoc.render_doc(us.ffill, renderer=pydoc.plaintext).split())
    assert "ffill(x,axis=None,*,limit=None,reverse=False,reset=None,segments=None," in shown


def test_a_function_is_pickled_by_its_public_name():
    assert pickle.loads(saved := pickle.dumps(us.ffill)) is us.ffill
    assert b"_functions" not in saved


@pytest.mark.parametrize("name", ["cumargmax", "cumargmin", "ffill"])
def test_a_pickle_that_names_a_private_module_still_loads(name):
    assert pickle.loads(f"cupsweep._functions.moments\n{name}\n.".encode()) is getattr(us, name)
