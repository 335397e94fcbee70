"""Every example in the manual, the docstrings and examples/ runs."""

import doctest
import inspect
import operator
import re
import runpy
from pathlib import Path

import numpy as np
import programs
import pytest

import upsweep as us

ROOT = Path(__file__).parent.parent
PAGES = [
    path for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if ">>>" in path.read_text()
]
NEEDS = {"backends.md": ["webgpu"], "interop.md": ["g++"]}
DOCUMENTED = [name for name in us.__all__ if ">>>" in (getattr(us, name).__doc__ or "")]


def check(text, name, names):
    examples = doctest.DocTestParser().get_doctest(text.replace("```", ""), names, name, name, 0)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_manual(page):
    programs.require(*NEEDS.get(page.name, ()))
    check(page.read_text(), page.name, {})


@pytest.mark.parametrize("name", DOCUMENTED)
def test_docstring(name):
    check(getattr(us, name).__doc__, name, {"us": us, "np": np})


def entries():
    """The text under each third-level heading of the page of functions."""
    text = (ROOT / "docs/functions.md").read_text()
    return re.findall(r"^### (\w+)\n(.*?)(?=^#)", text, re.MULTILINE | re.DOTALL)


def test_every_public_name_has_one_entry():
    assert sorted(name for name, _ in entries()) == sorted(us.__all__)
    assert all(f"`{name}`" in dict(entries())["ops"] for name in us.ops.__all__)


@pytest.mark.parametrize(
    "name", sorted({*us.__all__, "Stream.push"} - {"ops", "BackendUnavailable"})
)
def test_an_entry_has_the_whole_signature(name):
    parameters = inspect.signature(operator.attrgetter(name)(us)).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    expected = f" {name}{inspect.Signature(plain)} ".replace("'", '"')
    assert expected in " ".join(dict(entries())[name.partition(".")[0]].split())


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
@pytest.mark.slow
def test_example(script, tmp_path, monkeypatch, capsys):
    """Each checks its own result."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
