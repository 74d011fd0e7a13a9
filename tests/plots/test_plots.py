import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from PIL import Image, ImageSequence
from spacefill_cli import plot as plot_command
from spacefill_cli.main import commands

import spacefill as sf
from spacefill import plots

NAMES = ["cost in $ or $^", "_hidden"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def trained():
    return sf.descend((1, 10, 2), sf.Problem(n=10), steps=400, starts=2, rng=0)


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).exponential(size=(25_000, 2))


@pytest.fixture(scope="module")
def gaussianized(rows):
    return sf.gaussianize(rows, (2, 16, 2), columns=NAMES, steps=100, batch=128, rng=0)


def run(line):
    return CliRunner().invoke(commands, line, catch_exceptions=False)


def labelled(ax, start):
    (artist,) = (a for a in ax.get_children() if str(a.get_label()).strip().startswith(start))
    return artist


def titles(figure):
    return [ax.get_title() for ax in figure.axes]


def linear(matrix):
    return sf.Network.from_arrays([matrix], activation="identity")


def test_one_input_is_drawn_as_its_curve_on_the_given_axes():
    ax = Figure().subplots()
    assert plots.plot_range(linear([[1.0], [-2.0]]), ax=ax) is ax
    x, y = np.concatenate(ax.collections[0].get_segments()).T
    np.testing.assert_allclose(y, -2 * x, atol=1e-6)
    assert x.min() < -3 and x.max() > 3 and ax.get_ylim()[1] > 4


def test_a_curve_too_long_to_read_is_a_cloud_and_a_constant_is_a_dot():
    scribble = sf.Network.from_arrays([[[300.0], [421.0]]], activation="sine")
    assert len(labelled(plots.plot_range(scribble), "outputs").get_offsets()) > 1000
    dot = labelled(plots.plot_range(sf.Network((1, 3, 2))), "outputs, all at one point")
    assert dot.get_xydata().tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("view", "spreads"), [(None, [4, 3]), ("narrowest", [2, 1]), ((0, 3), [1, 3])]
)
def test_projections(view, spreads):
    ax = plots.plot_range(linear(np.diag([1.0, 4, 2, 3])), view=view)
    np.testing.assert_allclose(labelled(ax, "outputs").get_offsets().std(axis=0), spreads, rtol=0.1)


@pytest.mark.parametrize("view", ["best", (0, 0), (0, 2), (0,)])
def test_bad_views(view):
    with pytest.raises(ValueError, match="view"):
        plots.plot_range(linear(np.eye(2)), view=view)


def test_one_output_is_a_histogram_with_the_clipped_targets_piled_at_the_ends():
    ax = plots.plot_range(linear([[0.3]]), sf.Problem(clip=0.3))
    density, edges, _ = labelled(ax, "targets").get_data()
    shares = (density * np.diff(edges))[density > 0]
    assert shares.sum() == pytest.approx(1)
    assert shares[[0, -1]] == pytest.approx(0.16, abs=0.02)
    assert labelled(ax, "outputs").get_data().values.max() == pytest.approx(1.33, rel=0.1)


def test_data_targets_are_drawn_and_have_no_bound(rows):
    net, problem = linear(np.eye(2)), sf.Problem(data=rows[:50])
    dots = labelled(plots.plot_range(net, problem), "targets").get_offsets()
    np.testing.assert_array_equal(np.sort(dots, axis=0), np.sort(problem.data, axis=0))
    labels = plots.plot_sf_curve(net, problem).get_legend_handles_labels()[1]
    assert labels == ["SF", "collapsed network"]


def test_a_function_is_drawn_as_a_network_is():
    net = linear([[1.0], [-2.0]])
    own, wrapped = plots.plot_range(net), plots.plot_range(lambda x: x * [1, -2], inputs=1)
    np.testing.assert_allclose(*(ax.collections[0].get_segments() for ax in (own, wrapped)), 1e-6)
    curve = plots.plot_sf_curve(lambda x: 0 * x, sizes=[1, 2], inputs=3)
    assert labelled(curve, "SF").get_ydata() == pytest.approx(sf.collapsed_sf(3), rel=0.01)


def test_a_table_is_drawn_in_its_own_units_by_name_and_without_its_wild_row(rng):
    centre, spread, names = np.array([1.7e9, 0, 5]), np.array([50, 1e-3, 1]), [*NAMES, "c"]
    table = pd.DataFrame(centre + spread * rng.standard_normal((300, 3)), columns=names)
    table.iloc[7, 1] = 9999
    net = linear(np.diag(spread * [1, 0.5, 0.01]))
    net.output_offset, net.output_columns = centre, names
    problem = sf.Problem(data=table[names[::-1]])
    widest, narrowest = (plots.plot_range(net, problem, view=v) for v in ("widest", "narrowest"))
    assert [widest.get_xlabel(), widest.get_ylabel(), narrowest.get_ylabel()] == names
    assert widest.get_xlim() == pytest.approx([1.7e9 - 170, 1.7e9 + 170], abs=100)
    assert 0.002 < widest.get_ylim()[1] < 0.006
    assert plots.plot_range(net, problem, view=("c", NAMES[1])).get_xlabel() == "c"
    plots.save_figure(widest.figure, "a.svg")


def test_a_saved_run_on_a_table_needs_its_rows_for_all_but_the_training_curve(rows):
    table = pd.DataFrame(rows[:300] * [1, 1000], columns=["a", "b"])
    result = sf.descend((2, 8, 2), sf.Problem(n=10, data=table), steps=50, out="t.npz", rng=0)
    result.network.save("bare.npz")
    table[["b", "a"]].to_csv("t.csv", index=False)
    for line in ("plot t.npz --kind range", "plot bare.npz", "sf t.npz", "sf bare.npz"):
        assert (shown := run(line)).exit_code == 2 and "--data" in shown.stderr
    assert (shown := run("plot t.npz")).exit_code == 0 and "--data" in shown.stderr
    assert run("plot t.npz --data t.csv").exit_code == 0
    table[["b", "a"]][:20].to_csv("few.csv", index=False)
    facts = json.loads(run("sf t.npz --data few.csv --seed 0 --json").stdout)
    gaps = result.network.sample(20_000, 0).reshape(-1, 10, 1, 2) - table[:20].to_numpy()
    expected = np.linalg.norm(gaps / result.problem.units.scales, axis=-1).min(axis=1).mean()
    assert facts["rows"] == 20 and facts["sf"] == pytest.approx(expected, rel=0.04)


def test_runs_are_overlaid_by_time_and_distance_to_their_own_bounds(trained, gaussianized):
    other = sf.evolve((1, 4, 3), pop=8, generations=5, out="$b^$.npz", rng=0)
    ax = plots.plot_runs([trained, "$b^$.npz"])
    for result, name in ((trained, "gd 1,10,2"), (other, "$b^$.npz")):
        bound = sf.lower_bound(result.network.outputs, result.problem)
        expected = result.watch["seconds"], result.watch["sf"] / bound - 1
        np.testing.assert_allclose(labelled(ax, name).get_data(), expected)
    trained.save("a.npz")
    gaussianized.save("g.npz")
    assert json.loads(run("plot a.npz '$b^$.npz' --json").stdout)["out"] == "runs.png"
    for more, message in (
        ("g.npz", "g.npz"),
        ("a.npz --n 5", "--n"),
        ("a.npz --kind sf", "one run"),
    ):
        assert (shown := run(f"plot a.npz {more}")).exit_code == 2 and message in shown.stderr


def test_training_shows_the_gap_to_the_ideal(trained):
    ax, ideal = plots.plot_training(trained), sf.lower_bound(2, trained.problem)
    np.testing.assert_array_equal(labelled(ax, "SF").get_ydata(), trained.watch["sf"] - ideal)
    assert labelled(ax, "final").get_ydata()[0] == trained.sf.value - ideal


def test_the_spectrum_shows_a_linear_networks_singular_values():
    weights = np.zeros((30, 4))
    weights[[3, 9, 20, 25], range(4)] = 0.1, 0.4, 0.2, 0.3
    net = sf.Network.from_arrays([weights], activation="identity")
    ax = plots.summary(net).axes[1]
    shown = labelled(ax, "outputs").get_ydata()
    np.testing.assert_allclose(shown, [0.4, 0.3, 0.2, 0.1, 0, 0], rtol=0.06, atol=1e-6)
    assert labelled(ax, "last hidden").get_xdata()[0] == 4.5


def test_sf_against_n_has_the_bound_of_each_n(trained):
    ax = plots.plot_sf_curve(trained.network, trained.problem, sizes=[1, 10])
    assert labelled(ax, "SF").get_ydata()[1] == pytest.approx(trained.sf.value, rel=0.03)
    bounds = [sf.collapsed_sf(2), sf.lower_bound(2, trained.problem)]
    assert labelled(ax, "lower bound").get_ydata() == pytest.approx(bounds)


def test_qq_names_the_columns_furthest_from_normal(rng):
    values = rng.standard_normal((4000, 20))
    values[:, 17] *= 3
    ax = plots.plot_qq(values)
    assert np.polyfit(*labelled(ax, "column 18").get_data(), 1)[0] == pytest.approx(3, rel=0.05)
    assert len(ax.get_legend().get_texts()) == 7


def test_a_gaussianization_draws_raw_rows_and_names_as_written(gaussianized, rows):
    gaussianized.save("$a^$.npz")
    figure = plots.summary(dataclasses.replace(plots.Subject.of("$a^$.npz"), rows=rows[:2000]))
    before, after = (ax.collections[0].get_offsets() for ax in figure.axes[:2])
    np.testing.assert_allclose(after, gaussianized.network(before), atol=1e-5)
    generated = figure.axes[0].collections[1]
    assert generated.get_label() == "generated"
    assert np.isin(generated.get_offsets(), gaussianized.network.sample(len(before), 0)).all()
    assert [figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()] == NAMES
    assert [text.get_text().strip() for text in figure.axes[2].get_legend().texts][:2] == NAMES
    plots.save_figure(figure, "a.svg")  # As maths, the names would not parse.


def test_labels_dates_and_gaps_are_drawn_in_the_tables_own_words(rng):
    days = pd.to_datetime(rng.integers(19_000, 19_300, 300), unit="D")
    frame = pd.DataFrame({"kind": rng.choice(NAMES, 300), "day": days.where(np.arange(300) >= 60)})
    frame.to_csv("t.csv", index=False)
    net = sf.gaussianize(frame, steps=5, rng=0, out="g.npz").network
    (before, after), (quantiles, _) = plots.plot_gaussianization(net, frame)
    assert [tick.get_text() for tick in before.get_xticklabels()] == sorted(NAMES)
    gap, first, *_ = before.get_yticklabels()
    assert gap.get_text() == "gap" and first.get_text().startswith("2022-01")
    assert (labelled(before, "real").get_offsets()[:, 1] < first.get_position()[1]).sum() == 60
    assert len(after.collections[0].get_offsets()) == 300
    assert [text.get_text().strip() for text in quantiles.get_legend().texts] == ["day", "N(0, 1)"]
    assert run("plot g.npz --data t.csv --out g.svg").exit_code == 0


def test_summaries_show_what_applies(trained, rows):
    problem, whole = trained.problem, ["Range", "Training at n = 10, power 1", "SF against n"]
    sf.evolve((1, 4, 2), problem, pop=8, callback=lambda _: True, out="stopped.npz", rng=0)
    shown = titles(plots.summary("stopped.npz"))  # One generation may or may not gain.
    assert [title.removesuffix(": no gain") for title in shown] == whole
    assert "stopped at generation 1" in plots.summary("stopped.npz").get_suptitle()
    assert titles(plots.summary(plots.Subject(trained.network, problem))) == whole[::2]
    assert len(plots.summary(linear(np.eye(3)), "range").axes) == 2
    fitted = sf.descend((2, 4, 2), pairs=(rows[:64], rows[:64]), steps=5, rng=0)
    assert [ax.get_ylabel() for ax in plots.summary(fitted).axes] == ["training loss"]


def test_a_run_that_diverges_is_still_drawn_and_reported():
    shown = run("gd --activation relu --optimizer sgd --rate 1e9 --power 2 --seed 0 --plot --json")
    facts = json.loads(shown.stdout)
    assert shown.exit_code == 1 and "diverged" in facts["message"]
    assert Image.open(facts["plot"]).format == "PNG"


def test_outputs_that_overflow_leave_the_training_curve(trained):
    overflowing = dataclasses.replace(trained, network=linear([[3e38], [3e38]]))
    assert [ax.get_xlabel() for ax in plots.summary(overflowing).axes] == ["step"]


def test_plot_command_never_replaces_a_file_unasked(trained):
    trained.save("a.npz")
    Path("a.png").write_text("mine")
    assert json.loads(run("plot a.npz --kind training --json").stdout)["out"] == "a-2.png"
    assert run("plot a.npz --out a.png").exit_code == 2
    assert Path("a.png").read_text() == "mine"
    assert run("plot a.npz --kind range --force").exit_code == 0
    assert Image.open("a.png").format == "PNG"
    assert plot_command.KINDS == plots.KINDS


def test_plot_command_takes_data_as_targets_or_as_rows(trained, gaussianized, monkeypatch):
    drawn = []
    monkeypatch.setattr(plots, "save_summary", lambda subject, *_, **__: drawn.append(subject))
    trained.save("a.npz")
    gaussianized.network.save("g.npz")
    Path("t.csv").write_text(f"{NAMES[1]},{NAMES[0]}\n1,2\n3,5\n")
    run("plot a.npz --data t.csv")
    run("plot g.npz --data t.csv")
    assert (drawn[0].problem.n, drawn[0].problem.data.tolist()) == (10, [[1, 2], [3, 5]])
    assert drawn[1].rows.rows.tolist() == [[2, 1], [5, 3]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot g.npz", "--data"),
        ("plot g.npz --kind range", "takes rows"),
        ("plot g.npz --kind training", "without a training run"),
        ("plot g.npz --n 5", "does not apply"),
        ("gd --plot a.txt", ".png"),
        ("ga --plot nowhere/a.png", "cannot write"),
        ("animate --out a.png", ".gif"),
        ("animate --layers 1,4,3", "2 outputs"),
    ],
)
def test_refusals_come_before_any_work(line, message, gaussianized):
    gaussianized.network.save("g.npz")
    shown = run(line)
    assert shown.exit_code == 2 and shown.stderr.count("\n") == 1 and message in shown.stderr
    assert [path.name for path in Path().iterdir()] == ["g.npz"]


@pytest.mark.parametrize("line", ["gd --plot", "ga --plot a.png", "animate"])
def test_a_missing_extra_is_one_line_before_any_training(line, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    shown = run(line)
    assert shown.exit_code == 2 and shown.stderr.count("\n") == 1
    assert "pip install matplotlib" in shown.stderr and not list(Path().iterdir())


def test_animation_shows_the_run_that_descend_makes_and_changes_no_global_state():
    before = dict(dict.items(matplotlib.rcParams))
    facts = json.loads(run("animate --layers 1,8,2 --steps 200 --frames 4 --seed 0 --json").stdout)
    assert facts["sf"] == sf.descend((1, 8, 2), steps=200, starts=1, rng=0).sf.value
    with Image.open(facts["out"]) as gif:
        assert len({frame.convert("RGB").tobytes() for frame in ImageSequence.Iterator(gif)}) == 4
    assert dict(dict.items(matplotlib.rcParams)) == before


def test_matplotlib_is_imported_late_and_pyplot_never():
    script = (
        "import sys, spacefill as sf, spacefill.plots\n"
        "assert 'matplotlib' not in sys.modules\n"
        "sf.plots.save_summary(sf.Network.random((1, 3, 2)), 'a.pdf', kind='range')\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
