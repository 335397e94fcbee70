"""The package as a user installs and imports it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import python

ROOT = Path(__file__).parent.parent


def test_only_what_is_used_is_imported():
    code = """
        import sys, upsweep as us
        us.cumsum([1, 2], backend="reference")
        print({"llvmlite", "torch", "jax", "pandas", "typer", "rich"} & set(sys.modules))
    """
    assert python(code) == "set()"


def test_a_missing_package_is_named():
    code = """
        import sys, upsweep as us
        sys.modules["llvmlite"] = None
        try: us.cumsum([1])
        except us.BackendUnavailable as error: print(error)
    """
    assert python(code).endswith("pip install llvmlite")


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.needs("git"))])
@pytest.mark.slow
def test_it_runs_outside_the_checkout(source, tmp_path):
    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "src", project / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    pip, offline = (
        (sys.executable, "-m", "pip"),
        ("--no-deps", "--no-build-isolation", "--no-index"),
    )
    if source == "wheel":
        run(*pip, "wheel", *offline, project)
        (requirement,) = tmp_path.glob("*-py3-none-any.whl")
    else:
        git = (
            "git",
            "-C",
            project,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        )
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            run(*git, *step)
        requirement = f"git+{project.as_uri()}"
    run(*pip, "install", *offline, "--target", site, requirement)
    code = "import upsweep as us; print(us.__file__, us.cumsum([1, 2]))"
    assert python(code, PYTHONPATH=str(site)) == f"{site / 'upsweep' / '__init__.py'} [1 3]"
    assert (site / "upsweep" / "py.typed").exists()
    assert "cpu: available" in run(sys.executable, site / "bin" / "upsweep", "info")
