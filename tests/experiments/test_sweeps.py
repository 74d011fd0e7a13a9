"""Sweeps: their rows, resuming, and what they refuse."""

import csv
import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from spacefill_cli.main import commands

import spacefill as sf
from spacefill.experiments import sweeps
from spacefill.experiments.records import RunLog

RATES = {"rate": [0.01, 0.03]}


@pytest.fixture(params=[".csv", ".jsonl"])
def out(request, tmp_path):
    return tmp_path / f"runs{request.param}"


@pytest.fixture
def started(monkeypatch):
    """The seed of each run that is really started."""
    seeds, run = [], sweeps._run
    monkeypatch.setattr(sweeps, "_run", lambda *task: seeds.append(task[2]) or run(*task))
    return seeds


def small(grid=RATES, seeds=2, **options):
    return sf.sweep("gd", grid, seeds, **{"steps": 20, **options})


def test_rows_and_networks_are_those_of_direct_calls(tmp_path):
    grid = {"layers": [(1, 4, 2), (2, 3)], "clip": [0.2, None]}
    rows = sf.sweep(sf.evolve, grid, [7], n=9, pop=8, generations=3, networks=tmp_path / "nets")
    cases = [(layers, clip) for layers in grid["layers"] for clip in grid["clip"]]
    for row, (layers, clip) in zip(rows, cases, strict=True):
        direct = sf.evolve(layers, sf.Problem(n=9, clip=clip), pop=8, generations=3, rng=7)
        assert (row["sf"], row["clip"], row["status"]) == (direct.sf.value, clip, "ok")
        saved = sf.load(tmp_path / "nets" / row["network"])
        assert np.array_equal(saved.params, direct.network.params)


def test_a_preset_brings_its_power_unless_one_is_given():
    grid = {"preset": [None, "original"]}
    assert [row["power"] for row in small(grid, 1)] == [1, 2]
    assert [row["power"] for row in small(grid, 1, problem=sf.Problem())] == [1, 1]


def test_every_start_of_the_trainers_can_be_swept():
    rows = small({"init": ["auto", "taught", "spread"]}, 1)
    assert [row["status"] for row in rows] == ["ok"] * 3


def test_gaussianize_is_scored_by_its_report(rng):
    data = rng.exponential(size=(300, 2))
    (row,) = sf.sweep("gaussianize", {"layers": [(2, 8, 2)]}, data=data, steps=20)
    assert row["sw"] == sf.gaussianize(data, (2, 8, 2), steps=20, rng=0).report.sw.value


def test_a_wider_grid_runs_only_what_is_new(out, started):
    first = small(out=out)
    before = out.read_bytes()
    assert small(out=out) == first and out.read_bytes() == before and len(started) == 4
    # Defaults that are now spelt out are the same runs.
    small({"power": [1, 2], "activation": ["tanh"], **RATES}, 3, out=out, clip=1, sets=4)
    assert len(started) == len(RunLog(out).rows) == 12
    assert out.read_bytes().startswith(before)


def test_identity_covers_fixed_settings_data_and_starting_weights(out, started, rng):
    data = rng.uniform(-0.5, 0.5, (40, 2))
    edited = data.copy()
    edited[-1, -1] += 0.01
    starts = [{"layers": sf.Network.random((1, 10, 2), rng=seed)} for seed in (0, 1)]
    changes = [{}, {"steps": 21}, {"scale": 0.2}, {"data": data}, {"data": edited}, *starts]
    for change in changes * 2:
        small({}, 1, out=out, **change)
    assert len(started) == len(changes)


@pytest.mark.parametrize("lost", [1, 5, 150])
def test_a_row_cut_short_is_run_again(out, started, lost):
    whole = small(out=out)
    out.write_bytes(out.read_bytes()[:-lost])
    again = small(out=out)
    assert len(started) == 5 and again[:3] == whole[:3] and again[3]["sf"] == whole[3]["sf"]
    assert list(RunLog(out).rows.values()) == again


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,2\n", b"run,trainer", b'{"run": "x"}', b'{"run": 1}\n', b"\xff\x00\n", b"3\n"],
)
def test_a_foreign_file_is_left_alone(out, started, content):
    out.write_bytes(content)
    with pytest.raises(ValueError, match="not a sweep's results"):
        small(out=out)
    assert out.read_bytes() == content and not started


def test_a_file_that_appears_during_the_first_run_is_left_alone(out):
    with pytest.raises(FileExistsError):
        small(out=out, callback=lambda done, total: out.write_text("mine"))
    assert out.read_text() == "mine"


def test_a_failure_is_recorded_and_retried_only_on_request(out, started):
    grid = {"n": [math.inf, 10]}
    failed, fine = small(grid, 1, out=out)
    assert (failed["status"], fine["status"]) == ("failed", "ok")
    assert "finite n" in failed["message"]
    assert small(grid, 1, out=out) == [failed, fine] and len(started) == 2
    small(grid, 1, out=out, retry=True)
    assert len(started) == 3 and out.read_text().count(failed["run"]) == 1


def test_asking_for_networks_later_makes_them(out, tmp_path):
    small(out=out)
    rows = small(out=out, networks=tmp_path / "nets")
    assert {path.name for path in (tmp_path / "nets").iterdir()} == {r["network"] for r in rows}


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    path, texts = tmp_path / "runs.csv", ["=1+1", "@A1", 'a,"b";c', "é", -1.5]
    rows = small({"rate": texts}, 1, out=path)
    with path.open(encoding="utf-8", newline="") as file:
        cells = [row["rate"] for row in csv.DictReader(file)]
    assert cells == ["'=1+1", "'@A1", 'a,"b";c', "é", "-1.5"]
    assert [row["rate"] for row in rows] == texts
    assert list(RunLog(path).rows.values()) == rows


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"rtae": [1]}, {}, "did you mean rate"),
        (RATES, {"pop": 3}, "no setting 'pop'"),
        ({"optimizer": ["adam", "adma"]}, {}, "adma"),
        ({"activation": "tanh"}, {}, "list of values"),
        ({"rate": []}, {}, "list of values"),
        ({"layers": (1, 10, 2)}, {}, "sequence of widths"),
        (RATES, {"rate": 1}, "both"),
        (RATES, {"seeds": []}, "empty"),
        ({"scale": [1]}, {"data": [[0.0, 0.1]]}, "`scale` does not apply"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, started, grid, options, message):
    with pytest.raises(ValueError, match=message):
        small(grid, out=tmp_path / "runs.csv", **options)
    assert not started and not list(tmp_path.iterdir())


def command(*words):
    return CliRunner().invoke(commands, ["sweep", *map(str, words)])


def test_the_command_parses_a_grid_and_resumes(out):
    words = ["gd", "layers=1,4,2/2,2", "clip=1,none", "steps=20", "forbid-flips=true", "--out", out]
    assert "4  (0 done before, 0 failed)" in command(*words, "--seed", 3).stdout
    facts = json.loads(command(*words, "--seed", 3, "--seeds", 2, "--json").stdout)
    rows = RunLog(out).rows.values()
    assert (facts["runs"], facts["skipped"]) == (8, 4)
    assert facts["best"]["sf"] == min(row["sf"] for row in rows)
    assert {(row["seed"], row["forbid_flips"]) for row in rows} == {(3, True), (4, True)}


@pytest.mark.parametrize("words", ["gd rate", "gd rate=x", "gd rat=1", "gaussianize steps=5"])
def test_the_command_refuses_in_one_line(tmp_path, words):
    result = command(*words.split(), "--out", tmp_path / "runs.csv")
    assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1


def test_the_command_fails_if_every_run_does(tmp_path):
    assert command("ga", "pop=1", "--out", tmp_path / "runs.csv").exit_code == 1
