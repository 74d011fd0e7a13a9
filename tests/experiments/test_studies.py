"""Studies at their quick size: their findings, their tables and their figures."""

import csv
import functools
import json
import math
import sys

import matplotlib
import pytest
from click.testing import CliRunner
from spacefill_cli.main import commands

import spacefill as sf
from spacefill.experiments.studies import estimator
from spacefill.experiments.studies.design import Reading
from spacefill.experiments.studies.runner import STUDIES, summarise


@functools.cache
def quick(name):
    return sf.study(name, 2, quick=True)


def mean(name, measure, x, series=None, variant=None):
    key = {"measure": measure, "x": x, "series": series, "variant": variant}
    (row,) = (row for row in quick(name).rows if key.items() <= row.items())
    return row["mean"]


def no_work(done, total):
    raise AssertionError("the study started")


@pytest.mark.parametrize("name", STUDIES)
def test_every_row_is_drawn_with_a_bar_and_no_global_state_changes(name):
    before = dict(dict.items(matplotlib.rcParams))
    figure = quick(name).figure()
    bars = [container for axes in figure.axes for container in axes.containers]
    assert sum(len(bar.lines[2][0].get_segments()) for bar in bars) == len(quick(name).rows)
    assert all(axes.containers for axes in figure.axes)
    assert dict(dict.items(matplotlib.rcParams)) == before and figure.canvas.manager is None


def test_depth_collapses_the_original_start_but_not_the_spread_one():
    spread = functools.partial(mean, "depth", "spread, tanh", variant="random biases")
    assert spread(8, "original") < spread(1, "original") / 5
    assert spread(8, "spread") > spread(1, "spread") / 2


def test_the_proxy_task_is_a_trap():
    final = functools.partial(mean, "compare", "final SF, 1,10,2")
    assert 2 * final("descent, SF") < final("untrained") < final("full batch, proxy, 10x longer")


def test_only_the_shortcuts_are_biased():
    bias = functools.partial(mean, "estimator", estimator.BIAS)
    assert all(abs(bias(name)) < 3 for name in estimator.ESTIMATORS)
    assert bias("lowest of 20 such") < -10 and bias("stratified inputs") < -15


def test_only_the_absolute_loss_makes_l_grow():
    secant = functools.partial(mean, "lipschitz", "L across the loss's minimum")
    assert secant(0.001, "absolute loss") == pytest.approx(1000 * secant(1, "absolute loss"))
    assert secant(0.001, "squared loss") == pytest.approx(secant(1, "squared loss"))


def test_summaries_leave_out_overflows():
    (row,) = summarise(Reading("m", 1, value) for value in (1, 2, 6, math.inf))
    assert [row[name] for name in ("median", "mean", "least", "most", "seeds")] == [2, 3, 1, 6, 3]
    assert row["stderr"] == pytest.approx(math.sqrt(7 / 3))
    assert summarise([Reading("m", 1, 1)])[0]["stderr"] is None


def test_tables_hold_the_rows(tmp_path):
    result = quick("lipschitz")
    result.save_table(tmp_path / "a.json")
    result.save_table(tmp_path / "a.csv")
    assert json.loads((tmp_path / "a.json").read_text()) == result.rows
    with (tmp_path / "a.csv").open() as file:
        cells = [(row["measure"], float(row["mean"])) for row in csv.DictReader(file)]
    assert cells == [(row["measure"], row["mean"]) for row in result.rows]


@pytest.mark.parametrize(("option", "name"), [("out", "a.csv"), ("plot", "a.png")])
def test_files_are_checked_before_any_work(tmp_path, option, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError):
        sf.study("depth", callback=no_work, **{option: tmp_path / name})
    with pytest.raises(ValueError, match="suffix|must end in"):
        sf.study("depth", callback=no_work, **{option: tmp_path / "a.txt"})


def test_only_a_figure_needs_matplotlib(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        sf.study("depth", plot=tmp_path / "a.png", callback=no_work)
    assert sf.study("lipschitz", 1, quick=True, out=tmp_path / "a.csv").rows


def test_the_command_replaces_files_only_when_forced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words, mine = ["study", "lipschitz", "--quick", "--seeds", "2"], tmp_path / "lipschitz.csv"
    mine.write_text("mine")
    facts = json.loads(CliRunner().invoke(commands, [*words, "--json"]).stdout)
    assert facts["rows"] == quick("lipschitz").rows and facts["out"] == "lipschitz-2.csv"
    assert (tmp_path / facts["plot"]).read_bytes().startswith(b"\x89PNG")
    assert mine.read_text() == "mine"
    shown = CliRunner().invoke(commands, [*words, "--force", "--no-plot"]).stdout
    assert "step rules, spiral" in shown and mine.read_text().startswith("measure,")
