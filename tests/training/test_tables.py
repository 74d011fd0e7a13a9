"""Runs on the user's own rows: units, names, honest scores, outliers, and what files keep."""

import dataclasses
import errno
import json
import stat

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.spatial import cKDTree
from spacefill_cli.main import commands

import spacefill as sf
from spacefill.stats.outliers import find_outliers
from spacefill.stats.scales import centre_and_scales
from spacefill.training.methods import prepared

NORMAL, UNSEEN = np.random.default_rng(0).standard_normal((2, 2000, 2))
FRAME = pd.DataFrame({"a": 1e4 * NORMAL[:, 0], "note": "x", "b": 7 + 0.01 * NORMAL[:, 1]})
LAYERS, QUICK = (2, 16, 2), {"steps": 400, "rng": 0}
T = np.linspace(0, 1, 200)


def true_sf(net, rows, power=1, n=100):
    sets = net.sample(40 * n, rng=1).reshape(40, n, -1)
    return np.mean([cKDTree(points).query(rows)[0] ** power for points in sets])


def facts(line):
    result = CliRunner().invoke(commands, f"{line} --json", catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_scales_ignore_outliers_and_suit_odd_columns(rng):
    flags, rain = rng.random(2000) < 0.05, rng.exponential(size=2000) * (rng.random(2000) < 0.3)
    rows = np.column_stack([NORMAL[:, 0], flags, rain, np.full(2000, 5.0)])
    spoilt = np.vstack([rows, np.full((2, 4), -9999)])
    np.testing.assert_allclose(centre_and_scales(spoilt)[1][:3], rows.std(axis=0)[:3], rtol=0.1)
    assert np.flatnonzero(find_outliers(spoilt)).tolist() == [2000, 2001]
    assert not find_outliers(np.append(np.zeros(2000), 1.0)[:, None]).any()


@pytest.mark.parametrize("train", [sf.descend, sf.evolve])
def test_a_run_is_the_same_in_any_units(train):
    options = QUICK if train is sf.descend else {"generations": 300, "rng": 0}
    scale, offset = np.array([1e-6, 30]), np.array([0, 1.7e9])
    plain = train(LAYERS, sf.Problem(data=NORMAL), **options)
    moved = train(LAYERS, sf.Problem(data=NORMAL * scale + offset), **options)
    # Rounding soon parts the two runs, so only their beginnings and their quality can agree.
    np.testing.assert_allclose(moved.history["loss"][:3], plain.history["loss"][:3], rtol=1e-3)
    assert moved.sf.value == pytest.approx(plain.sf.value, rel=0.2)
    spread = np.median(np.abs(moved.network.sample(2000, rng=0) - offset) / scale, axis=0)
    assert ((spread > 0.5) & (spread < 1.5)).all()


def test_a_rare_flag_is_not_flattened(rng):
    rows = np.column_stack([rng.standard_normal((4000, 5)), rng.random(4000) < 0.015])
    net = sf.descend((6, 32, 32, 6), sf.Problem(data=rows), steps=1500, rng=0).network
    assert net.sample(20_000, rng=0)[:, -1].std() > 0.5 * rows[:, -1].std()


def test_a_constant_column_comes_out_exactly():
    rows = np.column_stack([NORMAL[:, 0], np.full(2000, 2020.0)])
    assert (
        sf.descend(LAYERS, sf.Problem(data=rows), **QUICK).network.sample(9)[:, 1] == 2020
    ).all()


def test_rows_set_aside_are_not_trained_on():
    problem = sf.Problem(data=T, standardize=False)
    task = prepared("gd", {"layers": (1, 4, 1), "problem": problem}).task
    parts = [rows[:, 0] for rows in (task.y, task.validation, task.held_out)]
    assert [len(part) for part in parts] == [140, 30, 30]
    np.testing.assert_allclose(np.sort(np.concatenate(parts)), T, rtol=1e-6)


def test_every_part_gets_its_share_of_a_far_group():
    problem = sf.Problem(data=NORMAL + 50 * (np.arange(2000) < 16)[:, None], standardize=False)
    for seed in range(10):
        task = prepared("gd", {"layers": LAYERS, "problem": problem, "rng": seed}).task
        assert {(rows[:, 0] > 25).sum() for rows in (task.held_out, task.validation)} <= {2, 3}


def test_the_score_is_that_of_unseen_rows_and_memorising_is_stopped(rng):
    rows, unseen = rng.standard_normal((150, 10)), rng.standard_normal((2000, 10))
    problem = sf.Problem(data=rows, standardize=False)
    result = sf.descend((8, 64, 64, 10), problem, steps=6000, rng=0)
    assert abs(result.sf.value - true_sf(result.network, unseen)) < 4 * result.sf.stderr
    assert 0.04 < result.sf.stderr < 0.25  # Distances vary by about 0.5, over 22 rows.
    assert result.holdout.rows == 22
    assert result.sf.value < result.collapsed == pytest.approx(3.1, abs=0.6)
    assert result.success and result.nit < 6000 and "stopped gaining" in result.message


@pytest.mark.parametrize("power", [1, 2])
def test_an_outlier_is_named_and_costs_little(power):
    clean = sf.descend(LAYERS, sf.Problem(power=power, data=NORMAL), **QUICK)
    with pytest.warns(match="row 8;"):
        spoilt = sf.descend(
            LAYERS, sf.Problem(power=power, data=np.insert(NORMAL, 7, 9999, 0)), **QUICK
        )
    assert spoilt.wild_rows == (8,) and "row 8" in spoilt.message
    assert true_sf(spoilt.network, UNSEEN, power) < 1.1 * true_sf(clean.network, UNSEEN, power)


def test_the_scores_count_an_outlier_at_its_share_of_the_rows():
    problem = sf.Problem(data=np.insert(NORMAL, 7, [20_010, 0], 0), standardize=False)
    with pytest.warns(match="row 8;"):
        result = sf.descend(LAYERS, problem, **QUICK)
    usual = result.holdout.without_outliers
    assert usual == pytest.approx(true_sf(result.network, UNSEEN), rel=0.2)
    assert result.sf.value == pytest.approx(usual + 10, abs=0.01)
    assert result.sf.stderr == pytest.approx(10, rel=0.01)  # One such row might have been none.
    assert result.collapsed == pytest.approx(11.25, abs=0.2)
    assert result.real_rows_sf == pytest.approx(10.23, abs=0.1)
    assert 10.2 < result.start_sf < 10.5


def test_the_command_names_outliers_and_scores_without_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", np.insert(NORMAL, 7, 9999, 0))
    for line in "gd --data rows.npy --steps 5", "gd --pairs rows.npy --layers 1,4,1 --steps 5":
        summary = CliRunner().invoke(commands, line).stdout
        assert "as outliers: row 8;" in summary and "with them left out" in summary
    kept = facts("gd --data rows.npy --steps 5 --keep-wild")
    assert kept["wild_rows"] == [] and "sf_without_outliers" not in kept


@pytest.mark.parametrize(
    ("train", "length"), [(sf.descend, {"steps": 2000}), (sf.evolve, {"generations": 1000})]
)
def test_a_far_group_is_covered_and_scored_as_new_rows_would_be(train, length, rng):
    rows = rng.standard_normal((25_000, 2))
    rows[::125] = 30 + 0.1 * rows[::125]
    result = train((2, 32, 2), sf.Problem(data=rows[5000:], standardize=False), rng=0, **length)
    assert result.wild_rows == ()
    assert result.sf.value == pytest.approx(true_sf(result.network, rows[:5000]), rel=0.15)
    assert result.sf.value < 0.45  # Missing the group would cost 0.31, on top of 0.22.


@pytest.mark.parametrize(
    ("train", "length"), [(sf.descend, {"steps": 1}), (sf.evolve, {"generations": 100})]
)
def test_a_few_far_rows_do_not_blow_up_the_start(train, length):
    rows = NORMAL.copy()
    rows[:4, 0] = -9999
    result = train(LAYERS, sf.Problem(data=rows), rng=0, **length)
    assert result.wild_rows == () and result.settings["lead_in"] == 0
    assert true_sf(result.network, UNSEEN) < 1.25  # A constant's SF.


def test_repeated_rows_flatter_neither_the_score_nor_its_error(rng):
    rows, unseen = rng.standard_normal((60, 5)), rng.standard_normal((2000, 5))
    problem = sf.Problem(data=rows.repeat(10, axis=0), standardize=False)
    result = sf.descend((5, 32, 32, 5), problem, steps=1500, rng=0)
    assert abs(result.sf.value - true_sf(result.network, unseen)) < 4 * result.sf.stderr
    assert 0.05 < result.sf.stderr < 0.25  # Distances vary by about 0.35, over 9 distinct rows.


def test_rows_with_gaps_count(rng):
    frame = pd.DataFrame(NORMAL, columns=["a", "b"], copy=True)  # pandas 2 would share it.
    frame.loc[frame.a > 0, "b"] = np.nan
    with pytest.warns(match="filled the gaps"):
        result = sf.descend(LAYERS, sf.Problem(data=frame), **QUICK)
    assert result.holdout.rows == 300
    assert 0.35 < np.mean(result.network.sample(2000, rng=0)[:, 0] > 0) < 0.65


def test_pairs_with_gaps_count_unless_they_have_no_output():
    frame = pd.DataFrame({"a": T, "b": T**2, "y": 3 * T})
    frame.loc[::2, "b"], frame.loc[:19, "y"] = np.nan, np.nan
    with pytest.warns(match="filled the gaps"), pytest.warns(match="20 of 200 pairs"):
        result = sf.descend((2, 8, 1), pairs=(frame[["a", "b"]], frame[["y"]]), **QUICK)
    assert result.settings["n_pairs"] == 180
    assert result.network([[0.5, 0.25]]) == pytest.approx(1.5, abs=0.1)


@pytest.mark.filterwarnings("ignore:.*(left out|filled)")
def test_pairs_from_two_tables_stay_in_line_where_each_has_gaps(tmp_path):
    frame = pd.DataFrame({"a": NORMAL[:200, 0], "b": NORMAL[:200, 1], "y": NORMAL[:200, 0]})
    frame.loc[0, "b"] = frame.loc[199, "y"] = np.nan
    frame.to_csv(tmp_path / "pairs.csv", index=False)

    def fit(**options):
        sides = [sf.read_table(tmp_path / "pairs.csv", c, **options) for c in (["a", "b"], ["y"])]
        return sf.descend((2, 8, 1), pairs=sides, **QUICK)

    with pytest.raises(ValueError, match="different rows"):
        fit()
    assert fit(keep_gaps=True).holdout.loss < 0.05


def test_the_loss_of_pairs_counts_an_outlier_and_a_file_remembers_it(tmp_path):
    y, problem = np.where(np.arange(200) == 7, 1000, T), sf.Problem(power=1, standardize=False)
    with pytest.warns(match="row 8;"):
        sf.descend((1, 8, 1), problem, pairs=(T, y), out=tmp_path / "run.npz", **QUICK)
    result = sf.load_result(tmp_path / "run.npz")
    assert result.wild_rows == (8,) and result.holdout.without_outliers < 0.05
    assert result.holdout.loss == pytest.approx(1000 / 200, abs=0.05)


@pytest.mark.parametrize(("power", "expected"), [(1, 3), (2, 21)])
def test_the_best_constant_suits_the_power(power, expected):
    rows = np.repeat([0.0, 10.0], [21, 9])
    result = sf.descend((1, 1), sf.Problem(power=power, data=rows, standardize=False), steps=1)
    assert result.collapsed == pytest.approx(expected, rel=1e-3)


def test_pairs_with_a_rare_flag_are_fitted(rng):
    x = np.column_stack([rng.standard_normal(2000), np.arange(2000) < 16])
    result = sf.descend((2, 16, 1), pairs=(x, x @ [1, 50]), rng=0)
    assert result.wild_rows == ()
    np.testing.assert_allclose(result.network([[0, 1], [0, 0]]), [[50], [0]], atol=1)


def test_noisy_pairs_are_not_memorised_and_report_the_loss_of_new_ones(rng):
    x = rng.standard_normal((3000, 10))
    y = x[:, 0] + rng.standard_normal(3000)
    problem = sf.Problem(power=2, standardize=False)
    runs = [sf.descend((10, 32, 1), problem, pairs=(x[:200], y[:200]), rng=s) for s in range(5)]
    losses = [np.mean((run.network(x[200:])[:, 0] - y[200:]) ** 2) for run in runs]
    assert np.mean(losses) < 1.4  # The noise alone gives 1, and a constant 2.
    assert 0.5 < np.mean([run.holdout.loss for run in runs]) < 2
    assert all(run.holdout.rows == 30 and "stopped gaining" in run.message for run in runs)


@pytest.mark.filterwarnings("ignore:not trained on")
@pytest.mark.parametrize("column", [None, 0, 1, 2])
def test_pairs_are_fitted_in_every_column(column):
    both = np.column_stack([1e6 + T, 1.7e9 + 50 * np.sin(6 * T), 0.01 * np.cos(4 * T)])
    given = both.copy()
    if column is not None:
        given[50, column] = 1e12
    result = sf.descend((1, 16, 2), pairs=(given[:, :1], given[:, 1:]), rng=0)
    errors = (result.network(both[:, :1]) - both[:, 1:]).std(axis=0)
    assert (errors < 0.05 * both[:, 1:].std(axis=0)).all()
    assert result.wild_rows == (() if column is None else (51,))
    tuned = sf.descend(result.network, pairs=(both[:, :1], both[:, 1:]), rate=1e-4, steps=20)
    assert (np.abs(tuned.network(both[:, :1]) - both[:, 1:]) < 0.2 * both[:, 1:].std(axis=0)).all()


@pytest.mark.filterwarnings("ignore:.*left out")
def test_new_rows_are_matched_by_name_and_measured_in_the_saved_scales(tmp_path):
    result = sf.descend(LAYERS, sf.Problem(data=FRAME), out=tmp_path / "run.npz", **QUICK)
    net, saved = sf.load_with_problem(tmp_path / "run.npz")
    assert net.output_columns == ("a", "b")
    with pytest.raises(ValueError, match="give `data`"):
        sf.estimate_sf(net, saved)
    narrow = FRAME[FRAME.a.abs() < 5000][["b", "a"]]
    again = dataclasses.replace(saved, data=narrow)
    assert again.units == result.problem.units
    np.testing.assert_allclose(again.data, narrow[["a", "b"]], rtol=1e-6)
    turned, straight = (sf.Problem(data=FRAME[names]) for names in (["b", "a"], ["a", "b"]))
    assert sf.estimate_sf(net, turned, rng=0) == sf.estimate_sf(net, straight, rng=0)
    assert sf.estimate_sf(net, straight).value == pytest.approx(result.sf.value, rel=0.2)


def test_commands_match_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME[["a", "b"]].to_csv("ab.csv", index=False)
    FRAME[["b", "a"]].to_csv("ba.csv", index=False)
    run = facts("gd --data ab.csv --layers 2,16,2 --steps 200 --out run.npz")
    assert run["held_out_rows"] == 300
    assert max(run["sf"], run["real_rows_sf"]) < 0.3 < run["collapsed"]
    scores = [facts(f"sf run.npz --seed 0 --data {name}.csv")["sf"] for name in ("ab", "ba")]
    assert scores[0] == scores[1] < 0.3
    assert facts("gd --start run.npz --data ba.csv --steps 1")["start_sf"] < 0.35
    assert facts("gd --data ab.csv --no-standardize --steps 1")["sf"] > 10
    fit = sf.load(facts("gd --pairs ba.csv --layers 1,4,1 --steps 5")["out"])
    assert (fit.columns, fit.output_columns) == (("b",), ("a",))


RUNS = {
    "gd": lambda **c: sf.descend(LAYERS, sf.Problem(data=NORMAL), steps=60, rng=0, **c),
    "pairs": lambda **c: sf.descend(LAYERS, pairs=(NORMAL, UNSEEN), steps=60, rng=0, **c),
    "gaussianize": lambda **c: sf.gaussianize(NORMAL, steps=60, rng=0, **c),
}


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_only_a_private_checkpoint_holds_rows_and_it_needs_every_entry(run, tmp_path):
    path = tmp_path / "run.npz"
    run(out=path, callback=lambda progress: progress.step == 5)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    content = dict(np.load(path))
    for lost in content:
        np.savez(tmp_path / "cut.npz", **{name: a for name, a in content.items() if name != lost})
        with pytest.raises(ValueError, match="damaged"):
            sf.resume(tmp_path / "cut.npz")
    sf.resume(path)
    assert not [name for name in np.load(path) if name.startswith(("job", "data", "held_out"))]


def test_failed_writes_warn_and_lose_nothing(tmp_path, monkeypatch):
    def fail(file, **arrays):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = RUNS["gd"]()
    monkeypatch.setattr(np, "savez", fail)
    with pytest.warns(match="run.npz") as caught:
        result = RUNS["gd"](out=tmp_path / "run.npz", checkpoint_seconds=0)
    assert "checkpoint" in str(caught[0].message) and "not saved" in str(caught[-1].message)
    assert (result.sf, result.path) == (expected.sf, None)


def test_the_command_rescues_a_result_whose_folder_is_gone(tmp_path, monkeypatch):
    folder = tmp_path / "gone"
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(
        "spacefill_cli.progress.Display.__call__", lambda *_: folder.exists() and folder.rmdir()
    )
    result = CliRunner().invoke(
        commands, ["gd", "--steps", "5", "--json", "--out", folder / "a.npz"]
    )
    assert result.exit_code == 2 and "a.npz" in result.stderr
    assert sf.load_result(json.loads(result.stdout)["out"]).nit == 5
