import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from spacefill_cli.main import commands

import spacefill as sf


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, code=0):
    result = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def cells(line):
    return list(csv.reader(io.StringIO(run(line).stdout)))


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

    def read(line):
        return pd.read_csv(io.StringIO(run(line).stdout), engine="pyarrow")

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
        ("", "say which with --header or --no-header, or drop it with --skip 1"),
        ("--out in.csv", "overwrite it with --force"),
    ],
)
def test_refusals_name_the_options(options, message):
    save_sum()
    Path("in.csv").write_text("0,1\n1.5,2\n")
    assert message in run(f"apply net.npz in.csv {options}", code=2).stderr
