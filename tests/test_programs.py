"""What the suite does about a program that is missing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHOSEN = "tests/test_package.py::test_it_runs_outside_the_checkout[git]"


@pytest.mark.parametrize(
    ("ci", "status", "outcome"), [("", 0, "1 skipped"), ("true", 1, "1 error")]
)
def test_it_is_skipped_with_its_remedy_but_fails_in_ci(ci, status, outcome, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", CHOSEN],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"PATH": str(tmp_path), "CI": ci, "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, outcome in done.stdout) == (status, True), done.stdout
    assert "missing git: apt install git" in done.stdout
