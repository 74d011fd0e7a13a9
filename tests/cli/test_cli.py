import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from spacefill_cli.main import commands

import spacefill as sf
from spacefill.spec.activations import ACTIVATIONS
from spacefill.spec.initializers import INITIALIZERS

SPACEFILL = [sys.executable, "-m", "spacefill_cli"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(commands, line, catch_exceptions=False)


def facts(line):
    result = run(f"{line} --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_ga_saves_what_the_api_makes_and_reports_it():
    report = facts("ga --pop 20 --generations 10 --power 2 --layers 2,5,3")
    expected = sf.evolve((2, 5, 3), sf.Problem(power=2), pop=20, generations=10, rng=report["seed"])
    assert np.array_equal(sf.load(report["out"]).params, expected.network.params)
    assert (report["sf"], report["stderr"]) == (expected.sf.value, expected.sf.stderr)
    assert report["bound"] == sf.lower_bound(3, sf.Problem(power=2))
    assert report["above_bound"] == pytest.approx(report["sf"] / report["bound"] - 1)
    way = report["collapsed"] - report["bound"]
    assert (
        report["share"]
        == expected.share
        == pytest.approx((report["collapsed"] - report["sf"]) / way)
    )
    assert report["start_sf"] == expected.start_sf


def test_the_same_command_twice_keeps_both_results():
    names = [facts("gd --steps 5 --seed 4")["out"] for _ in range(2)]
    assert names == ["gd-4.npz", "gd-4-2.npz"]


def test_a_log_gets_plain_lines():
    result = run("gd --steps 50")
    assert "step 50/50  SF " in result.stderr
    assert "\r" not in result.stderr
    assert all(word in result.stdout for word in ("bound", "ideal ones", "collapsed", "seed"))


def test_sf_uses_the_saved_problem_unless_told_otherwise():
    facts("gd --steps 20 --power 2 --n 30 --out net.npz")
    saved, changed = facts("sf net.npz --curve"), facts("sf net.npz --n inf --power 1")
    assert (saved["n"], saved["power"], saved["curve"]["n"][-1]) == (30, 2, 30)
    assert (changed["n"], changed["upper_estimate"], changed["bound"]) == ("inf", True, None)


def test_a_wide_run_says_how_good_it_is_for_its_widths():
    lines = run("ga --layers 3,8,200 --power 2 --out wide.npz").stdout.splitlines()
    saved, ideal = facts("sf wide.npz"), facts("bound --layers 3,8,200 --power 2")
    assert lines[0].startswith("result      its 100 draws do as well as")
    assert any("last hidden layer's 8 units" in line for line in lines)
    assert ideal["bound"] < ideal["wider_ideal"] < ideal["ideal"] == saved["ideal"] < saved["sf"]
    assert 0.7 < saved["efficiency"] < 1


def test_sf_compares_networks_on_the_same_draws():
    facts("gd --steps 20 --init normal --out poor.npz")
    facts("gd --steps 500 --out good.npz")
    poor, good, same = facts("sf poor.npz good.npz poor.npz")["networks"]
    assert good["difference"] == pytest.approx(good["sf"] - poor["sf"]) and good["difference"] < 0
    assert (same["difference"], same["difference_stderr"]) == (0, 0)
    assert "from poor.npz" in run("sf poor.npz good.npz").stdout


def test_a_saved_network_can_be_trained_on_for_a_time():
    facts("gd --steps 5 --out net.npz")
    assert facts("gd --start net.npz --seconds 0.05")["success"]


def test_bound():
    assert facts("bound --dim 25 --power 2")["bound"] == pytest.approx(1.732, rel=0.005)


def test_data_targets_show_no_gaussian_bound():
    np.save("rows.npy", np.random.default_rng(0).uniform(5, 9, (200, 3)))
    trained = facts("gd --data rows.npy --steps 200 --out net.npz")
    assert trained["bound"] is None
    assert facts("sf net.npz --data rows.npy")["sf"] == pytest.approx(trained["sf"], rel=0.3)
    assert "--data" in run("sf net.npz").stderr


def test_gaussianize_then_apply_by_name():
    rows = np.random.default_rng(0).exponential(size=(500, 2))
    np.savetxt("in.csv", rows, delimiter=",", header="a,b", comments="")
    Path("other.csv").write_text("b;note;a\r\n0,5;hi;2\r\n\r\n1,25;x;3\r\n")
    assert facts("gaussianize in.csv --steps 300 --seed 0 --out map.npz")["sw"] < 2
    assert facts("apply map.npz other.csv --out z.tsv")["rows"] == 2
    expected = sf.load("map.npz")([[2, 0.5], [3, 1.25]])
    assert np.array_equal(np.loadtxt("z.tsv", np.float32, skiprows=1, usecols=(1, 2)), expected)


def test_a_generator_does_not_take_its_own_table_for_inputs():
    sf.Network((2, 2), output_columns=["a", "b"]).save("net.npz")
    Path("rows.csv").write_text("b,a\n1,2\n")
    refused = run("apply net.npz rows.csv")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "spacefill sample" in refused.stderr
    assert run("apply net.npz rows.csv --columns a,b").stdout == "a,b\n0,0\n"


def test_sample_writes_csv_to_stdout():
    net = sf.Network.random((2, 4, 3), rng=0)
    net.save("net.npz")
    lines = run("sample net.npz --count 5 --seed 1").stdout.splitlines()
    assert np.array_equal(np.loadtxt(lines[1:], np.float32, delimiter=","), net.sample(5, rng=1))


def test_pairs_from_a_table():
    x = np.linspace(-1, 1, 50)
    np.savetxt("pairs.csv", np.column_stack([x, 3 * x * x]), delimiter=",")
    assert (
        facts("gd --pairs pairs.csv --layers 1,16,1 --optimizer lipschitz --seed 0")["loss"] < 1e-3
    )


def test_divergence_exits_with_one():
    result = run("gd --activation identity --optimizer sgd --rate 1e6 --power 2 --json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["success"] is False


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ga --pop 1", "pop must be at least 2"),
        ("ga --pop many", "--pop"),
        ("ga --popp 3", "--pop"),
        ("gdd", "gdd"),
        ("--pop 3 ga", "--pop"),
        ("ga --layers 1,0,2", "width"),
        ("ga --layers 1;2", "such as 1,10,2"),
        ("ga --out nowhere/run.npz", "cannot write nowhere"),
        ("ga --out taken.npz", "--force"),
        ("ga --threads 0", "threads must be at least 1"),
        ("ga --n inf", "finite n"),
        ("ga --layers 1,9999999,9999999,2", "GiB"),
        ("gd --power 3", "power must be one of 1, 2"),
        ("gd --columns a", "none was given"),
        ("gd --no-standardize", "--standardize does not apply"),
        ("sf taken.npz", "damaged or not a spacefill file"),
        ("sf missing.npz", "does not exist"),
        ("resume taken.npz", "damaged"),
        ("bound --dim 0", "dim must be at least 1"),
        ("apply taken.npz taken.npz --out z.xlsx", "--out must end in"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(line, words):
    Path("taken.npz").write_text("mine")
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1
    assert words in result.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"taken.npz": "mine"}


def test_help_names_every_activation_and_initializer():
    text = run("gd --help").stdout
    assert [name for name in (*ACTIVATIONS, *INITIALIZERS) if name not in text] == []


@pytest.mark.parametrize("name", ["ga", "gd", "gaussianize"])
def test_help_leads_with_a_few_everyday_options(name):
    groups = re.split(r"^(\S.*):$", run(f"{name} --help").stdout, flags=re.MULTILINE)[1:]
    options = [re.findall(r"^  (--[\w-]+)", text, re.MULTILINE) for text in groups[1::2]]
    assert groups[0] == "Everyday"
    assert {"--layers", "--seconds", "--seed", "--out"} <= set(options[0])
    assert max(map(len, options)) <= 15


def test_help_does_not_import_numba():
    script = (
        "import sys; from spacefill_cli.main import commands\n"
        "for name in commands.commands: commands([name, '--help'], standalone_mode=False)\n"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_command_resumes_to_the_unbroken_result(stop):
    line = "ga --pop 50 --generations 1500 --sets 2 --seed 3 --out run.npz"
    saving = ["--checkpoint-seconds", "0"] if stop == "SIGKILL" else []
    with subprocess.Popen(
        [*SPACEFILL, *line.split(), *saving], stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        while not process.stderr.readline().startswith("generation"):
            assert process.poll() is None
        process.send_signal(getattr(signal, stop))
        farewell = process.stderr.read()
    if stop != "SIGKILL":
        assert process.returncode == 130
        assert "spacefill resume run.npz" in farewell
    assert sf.load_result("run.npz").nit < 1500
    unbroken = sf.evolve((1, 10, 2), pop=50, generations=1500, sets=2, rng=3)
    assert facts("resume run.npz")["sf"] == unbroken.sf.value
    assert np.array_equal(sf.load("run.npz").params, unbroken.network.params)
