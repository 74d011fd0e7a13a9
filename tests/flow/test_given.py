"""Rows given some of their cells, against laws whose conditionals are known."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp, norm

import spacefill as sf

SHARES = [0.05, 0.25, 0.5, 0.75, 0.95]
SLOPE, NOISE = 0.8, 0.6


def table(count, rng):
    """x and y are normal, each SLOPE times the other give or take NOISE. The rest follow them."""
    x = rng.standard_normal(count)
    y = SLOPE * x + NOISE * rng.standard_normal(count)
    side = np.where(x + 0.2 * rng.standard_normal(count) > 0, "right", "left")
    return pd.DataFrame({"x": x, "y": y, "side": side})


ROWS, NEW = table(12_000, np.random.default_rng(0)), table(1500, np.random.default_rng(1))


@pytest.fixture(scope="module")
def net():
    return sf.gaussianize(ROWS, steps=2000, rng=0).network


@pytest.mark.parametrize(("known", "other"), ["xy", "yx"])
@pytest.mark.parametrize("value", [-1.5, 0.7])
def test_quantiles_given_either_column(net, known, other, value, rng):
    drawn = net.sample(5000, rng, given={known: value}, as_frame=True)
    assert (drawn[known] == value).all() and drawn[other].nunique() > 4500
    expected = norm.ppf(SHARES, SLOPE * value, NOISE)
    np.testing.assert_allclose(drawn[other].quantile(SHARES), expected, atol=0.15)


def test_a_rare_context_gives_distinct_rows(net, rng):
    drawn = net.sample(500, rng, given={"y": 3.0}, as_frame=True)
    assert drawn.x.nunique() > 490 and drawn.x.mean() == pytest.approx(2.4, abs=0.4)


def test_a_frame_of_contexts_gives_rows_for_each_in_order(net, rng):
    contexts = NEW[["side", "y"]][:7]
    drawn = net.sample(3, rng, given=contexts, as_frame=True)
    assert drawn[["side", "y"]].values.tolist() == contexts.values.repeat(3, axis=0).tolist()
    assert drawn.x.nunique() == 21


def test_given_columns_come_first_and_outputs_keep_the_tables_order(rng):
    net = sf.gaussianize(ROWS[:3000], given=["y"], steps=300, rng=rng).network
    moved = NEW.assign(x=NEW.x + 1, side="left")
    assert np.array_equal(net(moved)[:, 1], net(NEW)[:, 1])
    drawn = net.sample(3000, rng, given={"y": 1.0})
    assert drawn[:, 0].mean() == pytest.approx(SLOPE, abs=0.15)


def test_a_given_total_is_kept_by_its_parts(rng):
    parts = rng.poisson([20, 40], (3000, 2))
    net = sf.gaussianize(np.column_stack([parts, parts.sum(axis=1)]), steps=200, rng=rng).network
    drawn = net.sample(1000, rng, given={3: 75})
    assert (drawn[:, :2].sum(axis=1) == 75).all() and drawn[:, 0].mean() == pytest.approx(25, abs=2)
    with pytest.raises(ValueError, match="impossible"):
        net.sample(5, rng, given={1: 20, 2: 40, 3: 75})
    np.testing.assert_allclose(net.impute([[np.nan, 41, 60]], rng=rng), [[19, 41, 60]])


def test_a_code_that_another_fixes_narrows_it_down(rng):
    town = rng.integers(0, 9, 2000)
    frame = pd.DataFrame({"town": town.astype(str), "region": town // 3, "size": rng.normal(town)})
    frame["town"] = "t" + frame.town
    net = sf.gaussianize(frame, steps=200, rng=rng).network
    assert set(net.sample(300, rng, given={"region": 1}, as_frame=True).town) == {"t3", "t4", "t5"}
    with pytest.raises(ValueError, match="impossible"):
        net.sample(5, rng, given={"region": 1, "town": "t0"})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"z": 1}, "no column.*'z'"),
        ({"side": "up"}, "no label 'up'"),
        ({"x": "many"}, "'many' is not"),
        ({"x": 1e6}, "impossible"),
        ({"x": None}, "impute"),
        ({"x": [1, 2], "y": [1, 2, 3]}, "differ in length"),
    ],
)
def test_a_wrong_context_is_refused_by_name(net, given, words):
    with pytest.raises(ValueError, match=words):
        net.sample(5, 0, given=given)


def test_impute_changes_only_the_gaps(net, rng):
    holed = NEW.mask(rng.random(NEW.shape) < 0.3).assign(note="kept").set_index(NEW.index[::-1])
    before, whole = holed.copy(), net.impute(holed, rng=rng)
    assert holed.equals(before) and not whole.isna().any(axis=None)
    pd.testing.assert_frame_equal(whole.mask(holed.isna()), holed)
    pd.testing.assert_frame_equal(net.impute(holed, rng=3), net.impute(holed, rng=3))


def test_medians_modes_intervals_and_draws(net, rng):
    holed = NEW.assign(x=np.nan, side=None)
    assert (net.impute(holed, rng=rng).x - SLOPE * NEW.y).abs().mean() < 0.1
    low, high = (net.impute(holed, quantile=share, rng=rng).x for share in (0.05, 0.95))
    assert NEW.x.between(low, high).mean() == pytest.approx(0.9, abs=0.04)
    drawn = net.impute(holed, draw=True, rng=rng)
    assert (drawn.x - SLOPE * NEW.y).std() == pytest.approx(NOISE, rel=0.12)
    assert ((drawn.x > 0) == (drawn.side == "right")).mean() > 0.9
    modes = net.impute(NEW.assign(side=None), rng=rng).side
    assert ((NEW.x > 0) == (modes == "right")).mean() > 0.96


def test_a_gap_that_training_had_is_filled_too(rng):
    holed = ROWS[:4000].mask(rng.random((4000, 3)) < 0.2)
    whole = sf.gaussianize(holed, steps=500, rng=rng).network.impute(holed, rng=rng)
    assert not whole.isna().any(axis=None)
    assert (whole.x - ROWS.x[:4000])[holed.x.isna() & holed.y.notna()].std() < NOISE


def test_a_given_flag_of_a_one_hot_group_clears_the_others(rng):
    code = rng.integers(0, 4, 1500)
    rows = np.column_stack([np.eye(4)[code], rng.normal(code)])
    net = sf.gaussianize(rows, steps=100, rng=rng).network
    for flag in (0, 2):
        assert (net.sample(50, rng, given={flag + 1: 1})[:, :4] == np.eye(4)[flag]).all()
    assert np.array_equal(net.impute([[0, 0, np.nan, 0, 1]], rng=rng), [[0, 0, 1, 0, 1]])


@pytest.mark.filterwarnings("ignore:.*new labels")
def test_a_label_that_was_never_seen_says_nothing_and_stays(rng):
    kind = rng.integers(0, 2, 2000)
    frame = pd.DataFrame({"kind": np.array(["a", "b"])[kind], "size": rng.normal(10 * kind)})
    net = sf.gaussianize(frame, steps=20, rng=rng).network
    filled = net.impute(frame.assign(kind="c", size=np.nan), draw=True, rng=rng)
    assert set(filled.kind) == {"c"} and ks_2samp(filled["size"], frame["size"])[0] < 0.1


def test_the_likeliest_of_very_many_labels_is_the_maps_own(rng):
    centres, code = rng.random((400, 2)), np.arange(4000) % 400
    frame = pd.DataFrame(rng.normal(centres[code], 0.006), columns=["east", "north"])
    net = sf.gaussianize(frame.assign(code=pd.Categorical(code)), steps=20, rng=rng).network
    holed = np.column_stack([rng.normal(centres[:100], 0.006), np.full(100, np.nan)])
    every = holed[:, None].repeat(400, axis=1)
    every[..., 2] = np.arange(400)
    likeliest = net.log_density(every).argmax(axis=1)
    assert np.mean(net.impute(holed, rng=rng)[:, 2] == likeliest) > 0.95


@pytest.fixture(scope="module")
def stays():
    rng = np.random.default_rng(0)
    arrival = rng.integers(0, 365, 3000)
    frame = pd.DataFrame({"arrival": arrival, "departure": arrival + 1 + rng.poisson(3, 3000)})
    return sf.gaussianize(frame, steps=200, rng=rng).network


def test_stays_given_their_last_day_are_as_long_as_in_filtered_samples(stays, rng):
    free = stays.sample(50_000, rng)
    free = free[(free[:, 1] > 100) & (free[:, 1] < 300)]
    drawn = stays.sample(1, rng, given={"departure": free[:5000, 1]})
    assert np.diff(drawn).mean() == pytest.approx(np.diff(free).mean(), abs=0.13)
    assert np.diff(drawn).mean() == pytest.approx(4, abs=0.25) and np.diff(drawn).min() >= 1


def test_a_context_that_breaks_an_order_is_refused(stays):
    with pytest.raises(ValueError, match="context 2 .* 'departure' is never below 'arrival'"):
        stays.sample(5, 0, given={"arrival": [100, 100], "departure": [103, 99]})


@pytest.mark.parametrize("options", [{}, {"mean": True}, {"draw": True}], ids=str)
def test_a_blank_one_hot_group_gets_one_flag(options, rng):
    code = rng.integers(0, 5, 1500)
    rows = np.column_stack([np.eye(5)[code], rng.normal(code, 3)])
    net = sf.gaussianize(rows, steps=20, rng=rng).network
    rows[:, :5] = np.nan
    assert (np.sort(net.impute(rows[:100], rng=rng, **options)[:, :5]) == np.eye(5)[-1]).all()


@pytest.mark.parametrize("options", [{}, {"mean": True}, {"draw": True}], ids=str)
def test_parts_that_exceed_their_total_leave_a_count_within_its_range(options, rng):
    parts = rng.poisson([20, 40, 2], (1500, 3))
    net = sf.gaussianize(np.column_stack([parts, parts.sum(axis=1)]), steps=20, rng=rng).network
    assert net.impute([[30, 50, np.nan, 50]], rng=rng, **options).tolist() == [[30, 50, 0, 50]]


def test_contexts_of_ties_gaps_lookups_and_totals_match_filtered_samples(rng):
    town = rng.integers(0, 6, 2000)
    x = rng.normal(town / 3)
    a, b = rng.poisson(3 * np.exp(x / 2)), rng.poisson(4 + town)
    rain = np.where(rng.normal(x) > 0.5, rng.lognormal(x), 0)
    extra = np.where(rng.normal(x) > 1, np.nan, rng.poisson(2 + town))
    rows = np.column_stack([town, x, a, town // 3, rain, b, a + b, extra])
    net = sf.gaussianize(rows, steps=100, rng=rng).network
    free, context = net.sample(100_000, rng), {4: 1, 5: 0, 6: 7, 7: 11, 8: np.nan}
    free[np.isnan(free)] = -1
    for known in itertools.combinations_with_replacement(context, 2):
        drawn = net.sample(1500, rng, given={position: context[position] for position in known})
        drawn[np.isnan(drawn)], indices = -1, np.subtract(known, 1)
        kept = free[(free[:, indices] == drawn[0, indices]).all(axis=1)][:5000]
        assert ks_2samp(drawn, kept, method="asymp").pvalue.min() > 1e-7, known


def test_draws_are_distinct_even_if_a_few_particles_hold_most_of_the_weight(rng):
    """Given the squares of six earlier columns, a row has 64 narrow modes."""
    roots = rng.standard_normal((2000, 6))
    frame = pd.DataFrame(np.c_[roots, rng.normal(roots**2, 0.1)], columns=list("abcdefABCDEF"))
    net = sf.gaussianize(frame, given=list("abcdef"), steps=100, rng=rng).network
    drawn = net.sample(32, rng, given=frame.iloc[:60, 6:])
    assert len(np.unique(drawn, axis=0)) == len(drawn)
