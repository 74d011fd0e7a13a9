import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from spacefill_cli import mapping, progress
from spacefill_cli.main import commands

import spacefill as sf
from spacefill.flow.draws import imputing


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, code=0):
    result = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def cells(line):
    return list(csv.reader(io.StringIO(run(line).stdout)))


def read(line):
    return pd.read_csv(io.StringIO(run(line).stdout), engine="pyarrow")


def save_sum(**attributes):
    net = sf.Network.from_arrays([[[1, 10]]], None, "tanh", "identity")
    for name, value in {"columns": ("a", "b"), **attributes}.items():
        setattr(net, name, value)
    net.save("net.npz")


def test_each_row_gives_one_row_with_its_other_cells():
    save_sum()
    Path("in.csv").write_text('id,b,note,a\n007,1,=1+1,2\n,,,\n1e3,NA,"x,\ny",1\n-5,3,NA,0.5\n')
    assert cells("apply net.npz in.csv") == [
        ["id", "note", "z1"], ["007", "'=1+1", "12"], ["", "", ""],
        ["1e3", "x,\ny", ""], ["-5", "NA", "30.5"],
    ]  # fmt: skip
    assert cells("apply net.npz in.csv --outputs-only") == [["z1"], ["12"], [""], [""], ["30.5"]]
    assert run("apply net.npz in.csv --out z.npy").stderr.startswith(
        "Note: an input is missing in 2"
    )
    np.testing.assert_array_equal(np.load("z.npy"), [[12], [np.nan], [np.nan], [30.5]])


def test_parquet_keeps_the_types_of_carried_columns():
    save_sum()
    frame = pd.DataFrame({"id": [2**60 + 1, 2], "day": pd.to_datetime(["2024-01-02"] * 2)})
    frame.assign(a=[1, None], b=2).to_parquet("in.parquet")
    run("apply net.npz in.parquet --out z.parquet")
    expected = frame.assign(z1=np.float32([21, np.nan]))
    pd.testing.assert_frame_equal(pd.read_parquet("z.parquet"), expected)
    assert cells("apply net.npz in.parquet")[1][0] == str(2**60 + 1)


def test_outputs_keep_their_names_and_digits():
    save_sum(output_columns=("y",), output_offset=[1.7e12])
    Path("in.csv").write_text("a,b,y,y_given\n1,2,old,older\n")
    assert cells("apply net.npz in.csv") == [
        ["y_given_given", "y_given", "y"], ["old", "older", "1700000000021"],
    ]  # fmt: skip
    (name,), *rows = cells("sample net.npz --count 9 --seed 1")
    assert name == "y"
    assert np.array_equal(np.array(rows, float), sf.load("net.npz").sample(9, rng=1))


def test_a_gaussianizer_maps_both_ways_and_samples(rng):
    frame = pd.DataFrame({"count": rng.poisson(3, 400), "time": 1.7e9 + rng.normal(0, 50, 400)})
    net = sf.gaussianize(frame, steps=20, rng=0, out="map.npz").network
    frame.assign(id=range(400)).to_csv("in.csv", index=False)
    run("apply map.npz in.csv --out z.csv")
    back = read("apply map.npz z.csv --inverse")
    assert list(back) == ["id", "count", "time"] and back["count"].equals(frame["count"])
    np.testing.assert_allclose(back["time"], frame["time"], rtol=0, atol=0.05)
    densities = read("apply map.npz in.csv --log-density")["log_density"]
    assert np.array_equal(densities, net.log_density(frame))
    spread = read("apply map.npz in.csv --spread-ties --seed 3 --outputs-only")
    assert np.array_equal(spread.to_numpy(np.float32), net(frame, rng=3))
    drawn = read("sample map.npz --count 50 --seed 2")
    assert list(drawn) == ["count", "time"] and np.array_equal(drawn, net.sample(50, rng=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--inverse", "has no inverse"),
        ("--inverse --log-density", "only one"),
        ("--seed 1", "only with --spread-ties"),
        ("--impute", "fill gaps"),
        ("--outlier-score", "plain MLP"),
        ("--outlier-score --impute", "--outlier-score and --impute"),
        ("--mean", "only with --impute"),
        ("--impute --mean --draw", "--mean and --draw"),
        ("--draw", "only with --impute"),
        ("--impute --draw --quantile 0.1", "--quantile and --draw"),
        ("", "say which with --header or --no-header, or drop it with --skip 1"),
        ("--out in.csv", "overwrite it with --force"),
    ],
)
def test_refusals_name_the_options(options, message):
    save_sum()
    Path("in.csv").write_text("0,1\n1.5,2\n")
    assert message in run(f"apply net.npz in.csv {options}", code=2).stderr


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rng, count = tmp_path_factory.mktemp("people"), np.random.default_rng(0), 400
    age = rng.integers(0, 80, count)
    frame = pd.DataFrame({
        "age": age, "id": [f"p{i:03}" for i in range(count)],
        "sex": rng.choice(["Female", "Male"], count),
        "wage": np.where(age < 18, np.nan, rng.lognormal(3, 0.3, count).round(1)),
        "day": np.datetime64("2020-01-01") + rng.integers(0, 900, count),
        "member": rng.random(count) < 0.3,
    })  # fmt: skip
    frame.to_csv(folder / "people.csv", index=False)
    line = ["gaussianize", folder / "people.csv", "--out", folder / "map.npz", "--given", "sex,age"]
    CliRunner().invoke(commands, [*map(str, line), "--steps", "20", "--seed", "0"])
    return folder


@pytest.fixture
def people(trained, tmp_path):
    """The text of people.csv, which is in the folder with its map."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return pd.read_csv("people.csv", dtype=str)


def texts(line):
    return pd.read_csv(io.StringIO(run(line).stdout), dtype=str)


def test_only_the_likelihood_reads_categories_and_dates(people):
    net = sf.load("map.npz")
    assert net.columns == ("age", "sex", "wage", "day", "member")
    assert list(net.maps.order[:2]) == [1, 0]
    CliRunner().invoke(commands, "gaussianize people.csv --layers 3,4,1 --steps 1 --out plain.npz")
    assert sf.load("plain.npz").columns == ("age", "wage", "member")


def test_a_mixed_table_comes_back_in_its_own_words(people):
    assert not run("apply map.npz people.csv --out z.csv").stderr.startswith("Note")
    assert pd.read_csv("z.csv").notna().all(axis=None)
    back = texts("apply map.npz z.csv --inverse")[list(people)]
    pd.testing.assert_frame_equal(back.astype({"wage": float}), people.astype({"wage": float}))


def test_gaps_and_new_labels_have_a_density(people):
    rows = people.iloc[:30].astype({"age": int, "wage": float})
    rows.loc[0, "sex"], rows.loc[1, "day"] = "Other", None
    rows.to_csv("in.csv", index=False)
    assert "'sex' has new labels" in run("apply map.npz in.csv --log-density").stderr
    found = read("apply map.npz in.csv --log-density")
    expected = sf.load("map.npz").log_density(rows)
    assert np.isfinite(expected).all() and list(found["id"]) == list(rows["id"])
    np.testing.assert_array_equal(found["log_density"], expected)


def test_the_oddest_row_has_the_highest_outlier_score(people):
    rows = people.astype({"age": int, "wage": float})
    rows.loc[7, ["age", "wage"]] = 40, 5000
    rows.to_csv("in.csv", index=False)
    found = read("apply map.npz in.csv --outlier-score")
    assert list(found) == ["id", "outlier_score"] and found.outlier_score.idxmax() == 7
    np.testing.assert_array_equal(found.outlier_score, sf.load("map.npz").outlier_score(rows))


def test_a_long_impute_counts_its_rows(people, monkeypatch):
    monkeypatch.setattr(mapping, "Display", lambda delay: progress.Display())
    monkeypatch.setattr(imputing, "CHUNK_ROWS", 10)
    people[:25].assign(sex=None).to_csv("in.csv", index=False)
    said = run("apply map.npz in.csv --impute").stderr
    assert "row 10/25" in said and "row 25/25" in said


def test_columns_are_declared_on_the_command_line(people):
    kinds = "--kind age=category --kind wage=skip"
    CliRunner().invoke(commands, f"gaussianize people.csv {kinds} --steps 1 --out kinds.npz")
    columns = sf.load("kinds.npz").schema.columns
    declared = {column.name: column.kind for column in columns if column.declared}
    assert declared == {"age": "category", "wage": "left out"}
    assert "NAME=KIND" in run("gaussianize people.csv --kind age", code=2).stderr
    assert "--kind must be one of" in run("gaussianize people.csv --kind age=old", code=2).stderr


def test_samples_have_the_given_values(people):
    drawn = texts("sample map.npz --count 40 --given sex=Female --given age=30 --seed 1")
    assert set(drawn["sex"]) == {"Female"} and set(drawn["age"]) == {"30"}
    assert set(drawn["member"]) <= {"True", "False"} and set(drawn["day"].str.len()) == {10}
    Path("contexts.csv").write_text("age,id,sex\n30,007,Male\n41,008,Female\n")
    drawn = texts("sample map.npz --count 2 --given contexts.csv")
    expected = [["007", "30", "Male"]] * 2 + [["008", "41", "Female"]] * 2
    assert drawn.iloc[:, :3].to_numpy().tolist() == expected
    run("sample map.npz --count 9 --seed 2 --out rows.parquet")
    assert pd.read_parquet("rows.parquet").dtypes[["age", "member"]].tolist() == [np.int64, bool]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("sex=Femal", "did you mean 'Female'"),
        ("sex=Male --given sex=Female", "names 'sex' twice"),
        ("nowhere.csv", "NAME=VALUE, or else one table's file"),
        ("misspelt.csv", "pick with --columns; the table: has no column 'sx'"),
    ],
)
def test_a_wrong_context_is_refused(people, given, message):
    Path("misspelt.csv").write_text("age,sx\n30,Male\n")
    assert message in run(f"sample map.npz --given {given}", code=2).stderr


@pytest.mark.parametrize(
    ("option", "arguments"),
    [
        ("", {}),
        ("--quantile 0.1", {"quantile": 0.1}),
        ("--mean", {"mean": True}),
        ("--draw", {"draw": True}),
    ],
)
def test_imputing_changes_only_the_gaps(people, option, arguments):
    gapped = people.iloc[:40, ::-1].copy()
    gapped.loc[::3, "sex"], gapped.loc[::4, "day"] = None, None
    gapped.to_csv("in.csv", index=False)
    found = texts(f"apply map.npz in.csv --impute --seed 1 {option}")
    assert found.notna().all(axis=None)
    pd.testing.assert_frame_equal(found.where(gapped.notna()), gapped)
    expected = sf.load("map.npz").impute(pd.read_csv("in.csv"), rng=1, **arguments)
    pd.testing.assert_frame_equal(found.astype({"wage": float})[["sex", "wage", "day"]],
                                  expected[["sex", "wage", "day"]])  # fmt: skip


def test_imputing_keeps_a_new_label_when_other_columns_are_dropped(people):
    Path("in.csv").write_text("id,member,day,wage,sex,age\n007,True,2020-02-02,,Other,40\n")
    names, (*before, wage, sex, age) = cells("apply map.npz in.csv --impute --outputs-only")
    assert names == ["member", "day", "wage", "sex", "age"] and float(wage) > 0
    assert [*before, sex, age] == ["True", "2020-02-02", "Other", "40"]
