"""Every Python example in the docs runs, and every command in them is one that the CLI accepts."""

import re
import shlex
from pathlib import Path

import click
import pytest
from spacefill_cli.main import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXTRAS = ("torch", "sklearn")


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
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
