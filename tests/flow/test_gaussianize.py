from pathlib import Path

import numpy as np
import pytest
from maps import start_of
from scipy.spatial import cKDTree
from scipy.stats import kstest, norm

import spacefill as sf
from spacefill.flow.training import method
from spacefill.flow.training.raw_rows import RawRows
from spacefill.formats.archive import group
from spacefill.migrations.runs import migrated
from spacefill.model import storage
from spacefill.training import methods
from spacefill.training.stopping import validated

LOSSES = ["likelihood", "sliced"]


def banana(count, rng):
    a, b = rng.standard_normal((2, count))
    return np.column_stack([a, a * a - 1 + b / 2])


def messy(count, rng):
    """Counts, a flag, rain, a capped size, and three columns that add nothing."""
    need = rng.gamma(2, 1, count)
    visits, other = rng.poisson([need, need / 2])
    rain = rng.exponential(need) * (rng.random(count) < 0.4)
    size = np.minimum(need * rng.lognormal(0, 0.3, count), 4.5)
    flag, constant = visits + rng.random(count) > 2.5, (7.31 * need) / need
    return np.column_stack([visits + other, visits, other, flag, rain, size, constant, rain])


NAMES = ["total", "visits", "other", "flag", "rain", "size", "rate", "twin"]
ROWS, UNSEEN = banana(8000, np.random.default_rng(0)), banana(4000, np.random.default_rng(1))
TABLE, NEW = messy(4000, np.random.default_rng(2)), messy(2000, np.random.default_rng(3))


@pytest.fixture(scope="module")
def smooth():
    return sf.gaussianize(ROWS, rng=0)


@pytest.fixture(scope="module")
def real():
    return sf.gaussianize(TABLE, columns=NAMES, steps=800, rng=0)


def own_kind(rows, others):
    both = np.vstack([rows, others])
    nearest = cKDTree(both).query(both, 2)[1][:, 1]
    return np.mean((nearest < len(rows)) == (np.arange(len(both)) < len(rows)))


def test_unseen_rows_come_out_gaussian_and_samples_look_real(smooth, rng):
    net = smooth.network
    assert smooth.success and smooth.report.gaussian
    assert own_kind(net(UNSEEN), rng.standard_normal(UNSEEN.shape)) < 0.54
    assert own_kind(net.sample(len(UNSEEN), rng), UNSEEN) < 0.54


def test_a_known_density_is_recovered_and_integrates_to_one(smooth):
    a, b = UNSEEN.T
    true = norm.logpdf(a) + norm.logpdf(b, a * a - 1, 0.5)
    assert -0.005 < np.mean(true - smooth.network.log_density(UNSEEN)) < 0.03
    mesh = np.stack(np.meshgrid(np.arange(-6, 6, 0.04), np.arange(-5, 30, 0.1)), axis=-1)
    assert np.exp(smooth.network.log_density(mesh)).sum() * 0.004 == pytest.approx(1, abs=0.01)


def test_the_reports_gain_is_over_the_start_on_unseen_rows(smooth, rng):
    start = start_of(ROWS, rng)
    gain = np.mean(smooth.network.log_density(UNSEEN) - start.log_density(UNSEEN))
    report = smooth.report
    assert gain > 0.1 and abs(report.gain - gain) < 5 * report.gain_error < 0.3
    assert report.returned == 1 and "over the start" in str(report) and "round trip" in str(report)


def test_moved_rows_score_low_and_far_ones_come_back_in_order(smooth):
    net = smooth.network
    low = np.quantile(net.log_density(UNSEEN), 0.01)
    for column, move in enumerate(np.diag(ROWS.std(axis=0))):
        assert np.mean(net.log_density(UNSEEN + 10 * move) < low) > 0.95
        far = UNSEEN[0] + np.outer([-1e9, -1e3, -10, 0, 10, 1e3, 1e9], move)
        assert (np.diff(net(far)[:, column]) > 0).all()
        np.testing.assert_allclose(net.inverse(net(far)), far, rtol=5e-3, atol=5e-3)


def test_tied_and_derived_values_come_back_exactly(real, rng):
    net = real.network
    assert own_kind(net(NEW, rng), rng.standard_normal(NEW.shape)) < 0.55
    for z in (net(NEW), net(NEW, rng)):
        back = net.inverse(z)
        assert np.mean((back[:, :4] == NEW[:, :4]).all(axis=1)) >= 0.999
        assert np.array_equal(back[:, 4] == 0, NEW[:, 4] == 0)
        np.testing.assert_allclose(back, NEW, atol=1e-3, rtol=1e-3)


def test_a_row_maps_alike_in_any_batch_and_infinity_stays_in_its_row(real):
    net, holed = real.network, NEW[:40].copy()
    for way, wrong in (net, np.inf), (net.log_density, np.inf), (net.inverse, np.nan):
        holed[3, 5] = wrong
        together = way(holed)
        assert np.array_equal(way(holed[7]), together[7])
        assert np.isnan(together[3]).all() and np.isfinite(np.delete(together, 3, 0)).all()


def test_samples_keep_to_the_tables_rules(real, rng):
    total, visits, other, flag, rain, size, rate, twin = real.network.sample(20_000, rng).T
    assert np.array_equal(total, visits + other) and np.array_equal(rain, twin)
    assert np.array_equal(visits, visits.round()) and set(flag) == {0, 1}
    assert min(visits.min(), other.min(), rain.min()) == 0 < size.min() and size.max() == 4.5
    assert np.mean(rain == 0) == pytest.approx(np.mean(TABLE[:, 4] == 0), abs=0.03)
    assert np.mean(flag[visits > 2]) > 0.95 and np.allclose(rate, 7.31)


def test_columns_that_add_nothing_are_named_and_ignore_a_nudge(real):
    for words in (
        "Constant: 'rate'",
        "'twin' from 'rain'",
        "'total' from 'visits', 'other'",
    ):
        assert words in str(real.report)
    net, nudge = real.network, np.isin(NAMES, ["rate", "total", "twin"])
    assert np.array_equal(net(NEW + 1e-9 * nudge), net(NEW))
    assert (net.log_density(NEW + nudge) < net.log_density(NEW) - 20).all()


@pytest.mark.parametrize("name", ["map.npz", "map.safetensors"])
def test_a_saved_map_works_whole(real, name, tmp_path):
    (real if name.endswith("npz") else real.network).save(tmp_path / name)
    net, loaded = real.network, sf.load(tmp_path / name)
    assert loaded.columns == tuple(NAMES)
    assert np.array_equal(loaded.log_density(NEW), net.log_density(NEW))
    assert np.array_equal(loaded.sample(50, 1), net.sample(50, 1))
    if name.endswith("npz"):
        assert sf.load_result(tmp_path / name).report == real.report


def test_a_few_huge_values_spoil_nothing(rng):
    def draw(count):
        rows = rng.gamma(2, 1, (count, 2)).cumsum(axis=1)
        rows[rng.random(count) < 0.002, 0] *= 1e6
        return rows

    net = sf.gaussianize(draw(8000), steps=1000, rng=rng).network
    assert own_kind(net(draw(3000)), rng.standard_normal((3000, 2))) < 0.54


@pytest.mark.parametrize("shape", [(60, 3), (300, 30), (120, 200)])
def test_small_and_wide_tables_end_no_worse_than_the_start(shape, rng):
    mixing = np.eye(shape[1]) + rng.standard_normal((shape[1],) * 2) / shape[1] ** 0.5
    rows, unseen = (np.exp(rng.standard_normal((n, shape[1])) @ mixing) for n in (shape[0], 500))
    result = sf.gaussianize(rows, rng=rng)
    start = start_of(rows[: -shape[0] // 5], rng)
    scores = [net.log_density(unseen).mean() for net in (result.network, start)]
    assert scores[0] > scores[1] - 0.2 * shape[1]
    assert result.report.gaussian is not True


def trainer_for(rows, **given):
    job = methods.prepared("gaussianize", {"rows": rows, "rng": 0, **given})
    return validated(method.trainer(methods.settled("gaussianize", job, given), None))


@pytest.mark.parametrize("loss", LOSSES)
def test_held_out_rows_change_the_report_and_nothing_else(loss):
    rows, options = ROWS[:2000].copy(), {"loss": loss, "steps": 200, "batch": 64, "rng": 0}
    first = sf.gaussianize(rows, **options)
    held = np.isin(rows[:, 0], first.held_out[:, 0])
    rows[held, 1] = np.roll(rows[held, 1], 1)  # Each column keeps its values, and so its curve.
    second = sf.gaussianize(rows, **options)
    assert held.sum() == first.report.rows == 200
    assert np.array_equal(first.network(UNSEEN), second.network(UNSEEN))
    assert second.status == "inadequate" and "NOT Gaussian" in str(second.report)


@pytest.mark.parametrize("loss", LOSSES)
def test_validation_rows_get_no_steps_and_reject_a_worse_network(loss):
    trainer = trainer_for(ROWS[:2000], loss=loss, steps=400, batch=64)
    assert len(trainer.job.task.training) == 1600
    start = trainer.start()
    good = trainer.advance(start, 0, 400).state
    assert not np.array_equal(good["checked/kept"], start["checked/kept"])
    worse = good | {name: 3 * good[name] for name in ("slots", "average") if name in good}
    assert np.array_equal(trainer.best(worse).flat, good["checked/kept"])


def test_a_run_that_only_overfits_stops_early(rng):
    result = sf.gaussianize(rng.standard_normal((200, 20)), steps=4000, rng=rng)
    assert result.nit < 4000 and result.success


def test_one_wild_row_is_no_failure(smooth):
    rows = ROWS.copy()
    rows[rows[:, 0] == smooth.held_out[0, 0]] = 9999
    result = sf.gaussianize(rows, rng=0)
    assert result.success and result.report.gaussian


@pytest.mark.parametrize("layers", [(2, 2), (2, 9, 2), (2, 16, 2, 7, 2)])
def test_given_layers_are_honoured(layers):
    net = sf.gaussianize(ROWS[:1000], layers, steps=100, rng=0).network
    assert net.layers == layers
    np.testing.assert_allclose(net.inverse(net(UNSEEN)), UNSEEN, atol=1e-3)


def test_one_column_and_a_table_of_constants(rng):
    net = sf.gaussianize(rng.exponential(size=3000), steps=50, rng=rng).network
    assert kstest(net(rng.exponential(size=3000))[:, 0], "norm")[0] < 0.07
    net = sf.gaussianize(np.ones((60, 2)), steps=5, rng=rng).network
    assert (net.sample(9, rng) == 1).all()


def test_another_activation_gives_a_map_with_no_inverse():
    result = sf.gaussianize(ROWS[:500], activation="relu", steps=5, rng=0)
    assert result.settings["loss"] == "sliced" and "no inverse" in str(result.report)
    with pytest.raises(ValueError, match="no inverse"):
        result.network.inverse(UNSEEN)


@pytest.mark.parametrize(
    ("rows", "layers", "loss", "words"),
    [
        (ROWS[:20], None, None, "too few rows: got 20"),
        (np.vstack([ROWS, [0, np.inf]]), None, None, "row 8001, column 2"),
        (ROWS, (3, 8, 2), None, "data has 2 columns"),
        (ROWS, (2, 8, 3), None, "3 outputs cannot be Gaussian"),
        (ROWS, (2, 8, 1), "likelihood", "as many outputs as columns"),
        (ROWS[:, [0, 1, 0]], (3, 8, 3), "sliced", "column 3 constant or derived"),
    ],
)
def test_tables_that_cannot_work_are_refused(rows, layers, loss, words):
    with pytest.raises(ValueError, match=words):
        sf.gaussianize(rows, layers, loss=loss)


def test_a_format_2_checkpoint_goes_on_from_its_own_rows_and_weights():
    saved = storage.read(Path(__file__).parents[1] / "data/format-2/gaussianize-checkpoint.npz")
    new = migrated(saved)
    start = storage.network_from(new.meta["start"], group("start", new.arrays))
    rows = new.arrays["job/held_out"]
    kept = start.with_flat(new.arrays["state/checked/kept"])
    np.testing.assert_allclose(kept(rows), saved.network(rows), atol=1e-4)
    intervals = start.passes.packed_intervals(new.arrays["job/training"])
    np.testing.assert_allclose(
        intervals[..., :2] / 2**32, saved.arrays["job/ties"] / 2**32, atol=1e-5
    )
    assert set(new.arrays["state/slots"][0]) <= set(saved.arrays["state/slots"][0])


def test_a_format_2_map_has_the_density_and_inverse_that_its_release_gave():
    net = sf.load(Path(__file__).parents[1] / "data/format-2/gaussianize.npz")
    found = net.log_density([[1000000000.5, 2, 1.25], [999999999, 0, 3]])
    np.testing.assert_allclose(found, [-4.0684086, -6.3888550], atol=1e-5)
    np.testing.assert_allclose(
        net.inverse([0.5, -1, 2]) - [1e9, 0, 0], [0.45129, 0, 16.00966], atol=1e-3
    )


def test_outputs_that_spread_too_wide_on_validation_rows_are_narrowed(smooth):
    wide = smooth.network.copy()
    wide.weights[-1][1] *= 2
    wide.biases[-1][1] *= 2
    rows = RawRows(training=ROWS, validation=UNSEEN, held_out=UNSEEN)
    np.testing.assert_allclose(rows.restored(wide)(ROWS).std(axis=0), 1, atol=0.06)
