"""The benchmarks' page has a place for each table, and a run survives a table that fails."""

import ast
import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest

BENCH = Path(__file__).parents[1] / "bench"
EMPTY_PAGE = "".join(
    f"<!-- {name} -->\nold\n<!-- /{name} -->\n" for name in ("first", "broken", "last")
)


@pytest.fixture
def run(monkeypatch):
    """The globals of bench/run.py, with fresh options."""
    monkeypatch.syspath_prepend(BENCH)
    yield runpy.run_path(str(BENCH / "run.py"))["main"].__globals__
    del sys.modules["options"]


@pytest.fixture
def main(run, monkeypatch, tmp_path):
    """Runs the command on a made-up part. Gives its exit message, and the page that it leaves."""
    page = tmp_path / "page.md"
    page.write_text(EMPTY_PAGE)

    def first():
        """First."""
        return "one"

    def broken():
        """Broken."""
        raise ValueError("a fault")

    def last():
        """Last."""
        return f"saw one: {'one' in page.read_text()}"

    part = ModuleType("made_up")
    part.SECTIONS = [first, broken, last]
    monkeypatch.setitem(sys.modules, "made_up", part)
    run.update(PAGE=page, PARTS=("made_up", "not_installed"), BLAS_LIMITS=())

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["run.py", *words])
        try:
            run["main"]()
        except SystemExit as stop:
            return stop.code, page.read_text()
        return None, page.read_text()

    return call


def sections_in(part):
    """Read from the source, since importing a part needs its peers."""
    for node in ast.parse((BENCH / f"{part}.py").read_text()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "SECTIONS":
            return [name.id for name in node.value.elts]


def test_each_table_has_one_place_on_the_page(run):
    places = re.findall(r"<!-- (\w+) -->\n.*?<!-- /\1 -->", run["PAGE"].read_text(), re.DOTALL)
    assert len(places) == len(set(places))
    assert sorted(places) == sorted(name for part in run["PARTS"] for name in sections_in(part))


def test_a_run_saves_as_it_goes_and_outlives_failures(main, capsys):
    message, page = main()
    assert message.endswith("not_installed made_up.broken")
    assert "saw one: True" in page and "<!-- broken -->\nold\n" in page
    assert "a fault" in capsys.readouterr().err


def test_one_table_can_be_run_alone(main):
    assert main("made_up.first") == (None, EMPTY_PAGE.replace("old", "First.\n\none", 1))


def test_a_trial_leaves_the_page_alone(main):
    assert main("made_up.first", "--quick") == (None, EMPTY_PAGE)
