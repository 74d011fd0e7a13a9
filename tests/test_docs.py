"""The docs' examples run, their commands and links hold, and the reference is fresh."""

import doctest
import importlib
import re
import runpy
import shlex
from pathlib import Path

import click
import numpy as np
import pytest
from spacefill_cli.main import commands

import spacefill as sf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs" / "reference"
EXTRAS = ("torch", "sklearn")
MODULES_WITH_EXAMPLES = (
    "measure.bounds", "measure.estimate", "model.mlp", "model.network", "model.storage",
    "flow.network",
    "plots.ranges", "testing.cases", "testing.unbiased",
)  # fmt: skip


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(pattern):
    pages = [page for page in PAGES if re.search(pattern, page.read_text(), re.MULTILINE)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("^```python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        for extra in EXTRAS:
            if re.search(rf"^(import|from) (spacefill\.)?{extra}", block, re.MULTILINE):
                pytest.importorskip(extra, reason=f"the rest of {page.name} needs {extra}")
        exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(f"spacefill.{name}")
    names = {"np": np, "sf": sf}  # All that the reference tells its readers to import.
    failed, tried = doctest.testmod(module, globs=names, optionflags=doctest.ELLIPSIS)
    assert tried and not failed


def test_the_reference_shows_a_docstrings_sections_as_markdown():
    markdown = runpy.run_path(str(REFERENCE / "write.py"))["markdown"]
    docstring = (
        "Scale by 2 * x.\n\nParameters\n----------\nx : float\n    One line,\n    and more.\n"
        "**options\n\nExamples\n--------\nTwice one:\n\n>>> 2 * 1\n2"
    )
    assert markdown(docstring).split("\n\n") == [
        r"Scale by 2 \* x.",
        "**Parameters**",
        "- `x` (float): One line, and more.\n- `**options`",
        "**Examples**",
        "Twice one:",
        "```pycon\n>>> 2 * 1\n2\n```",
    ]


@pages_with("^spacefill ")
def test_commands_parse(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *context: value)
    lines = re.findall(r"^spacefill (.*)", page.read_text().replace("\\\n", " "), re.MULTILINE)
    shown = [
        line
        for line in lines
        if any(line in block.replace("\\\n", " ") for block in blocks(page, r"\w+"))
    ]
    for name, *arguments in (shlex.split(line, comments=True) for line in shown):
        commands.commands[name].make_context(name, arguments).close()


@pages_with(r"\]\(")
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_changelog_starts_with_this_version():
    versions = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert versions[0] == sf.__version__


def test_the_reference_is_fresh():
    pages = runpy.run_path(str(REFERENCE / "write.py"))["pages"]()
    stale = [name for name, text in pages.items() if (REFERENCE / name).read_text("utf-8") != text]
    assert not stale, "run: python docs/reference/write.py"


def test_the_reference_has_every_name_that_python_sees():
    api, options = (REFERENCE / "api.md").read_text(), (REFERENCE / "settings.md").read_text()
    members = [name for name in dir(sf.Network) if name[0] != "_" and name != "kind"]
    for name in {*sf.__all__, *sf.kernels.__all__, *sf.plots.__all__, *members}:
        assert re.search(rf"[`. ]{name}(\(|`|$)", api, re.MULTILINE), name
    for settings in (sf.GASettings, sf.GDSettings, sf.GaussianizeSettings):
        assert [name for name in vars(settings()) if f"`{name}`" not in options] == []
