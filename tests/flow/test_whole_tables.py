"""Categories, dates, gaps and rules, through a default-shaped run of few steps."""

import numpy as np
import pandas as pd
import pytest

import spacefill as sf
from spacefill.flow.columns.fitting import fit_column_maps
from spacefill.flow.report.fidelity import column_distance, compare
from spacefill.flow.report.review import review
from spacefill.tables import Schema

COUNT = 3000


def people(count, rng):
    age, town = rng.integers(0, 80, count), rng.choice(12, count, p=np.arange(1, 13) / 78)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, count), "D")
    return pd.DataFrame({
        "id": [f"person-{i}" for i in range(count)],
        "age": age,
        "wage": np.where(age < 18, np.nan, rng.lognormal(3 + age / 80, 0.3)),
        "town": [f"town {t}" for t in town],
        "region": pd.Categorical(np.array(["north", "south", "west"])[town % 3]),
        "member": rng.random(count) < age / 100,
        "joined": joined,
        "left": joined + pd.to_timedelta(rng.integers(1, 400, count), "D"),
    })  # fmt: skip


PEOPLE, OTHERS = people(COUNT, np.random.default_rng(0)), people(500, np.random.default_rng(1))


@pytest.fixture(scope="module")
def mixed():
    with pytest.warns(UserWarning, match="left out 1 column.*'id'"):
        return sf.gaussianize(PEOPLE, steps=1200, rng=0)


def fitted(rows, rng, steps=300):
    result = sf.gaussianize(rows, steps=steps, rng=rng)
    assert result.success, result.message
    return result.network


def test_samples_have_the_tables_labels_types_and_gaps(mixed, rng):
    drawn = mixed.network.sample(20_000, rng, as_frame=True)
    assert mixed.success and drawn.dtypes.equals(PEOPLE.dtypes.drop("id"))
    assert drawn.age.between(0, 79).all() and (drawn.left > drawn.joined).all()
    assert (drawn.age < 18).mean() == pytest.approx(18 / 80, abs=0.04)
    assert ((drawn.age < 18) == drawn.wage.isna()).mean() > 0.97
    assert set(zip(drawn.town, drawn.region, strict=True)) == set(
        zip(PEOPLE.town, PEOPLE.region, strict=True)
    )
    shares = [frame.town.value_counts(normalize=True).sort_index() for frame in (drawn, PEOPLE)]
    np.testing.assert_allclose(*shares, rtol=0.15, atol=0.008)


def test_labels_dates_and_gaps_come_back_through_the_inverse(mixed, rng):
    net = mixed.network
    for z in (net(OTHERS), net(OTHERS, rng)):
        back = net.inverse(z, as_frame=True)
        pd.testing.assert_frame_equal(back, OTHERS.drop(columns="id"), rtol=1e-3)


def test_an_unseen_label_or_gap_scores_low_and_stops_nothing(mixed):
    net, usual = mixed.network, mixed.network.log_density(OTHERS)
    for changed in (OTHERS.assign(town="atlantis"), OTHERS.assign(member=None)):
        scores = net.log_density(changed)
        assert np.isfinite(net(changed)).all() and np.isfinite(scores).all()
        assert np.median(scores - usual) < -3


def test_the_probabilities_of_all_rows_of_levels_sum_to_one(rng):
    first = rng.integers(0, 3, COUNT)
    second = np.where(rng.random(COUNT) < 0.2, np.nan, rng.binomial(1, (first + 1) / 4))
    net = fitted(np.column_stack([first, second]), rng)
    cells = [[a, b] for a in range(3) for b in (0, 1, np.nan)]
    true = [0.2 / 3 if b != b else 0.8 / 3 * ((a + 1) / 4 if b else (3 - a) / 4) for a, b in cells]
    chances = np.exp(net.log_density(cells))
    np.testing.assert_allclose(chances, true, atol=0.035)
    assert chances.sum() == pytest.approx(1, abs=0.005)


def test_one_hot_columns_have_one_flag_each_in_even_shares(rng):
    drawn = fitted(np.eye(30)[rng.integers(0, 30, 2000)], rng, 50).sample(20_000, rng)
    assert (np.sort(drawn, axis=1) == np.eye(30)[-1]).all()
    np.testing.assert_allclose(drawn.mean(axis=0), 1 / 30, atol=0.022)


@pytest.mark.parametrize("zeros", [0, 0.3])
def test_shares_sum_to_their_total_and_keep_their_means(zeros, rng):
    parts = rng.exponential(size=(2000, 10)) * (rng.random((2000, 10)) >= zeros)
    rows = 100 * parts / parts.sum(axis=1, keepdims=True)
    net = fitted(rows, rng)
    drawn = net.sample(10_000, rng)
    assert drawn.min() >= 0 and np.allclose(drawn.sum(axis=1), 100)
    np.testing.assert_allclose(drawn.mean(axis=0), rows.mean(axis=0), atol=1)
    np.testing.assert_allclose(np.mean(drawn == 0, axis=0), zeros, atol=0.05)
    holed = np.where(np.arange(10) < 2, np.nan, rows[:20])
    np.testing.assert_allclose(net.impute(holed, draw=True, rng=rng).sum(axis=1), 100)


def test_the_density_of_shares_counts_their_room(rng):
    """Flat shares have one density everywhere, though each part's room differs from row to row."""
    rows = rng.dirichlet(np.ones(4), 4000)
    assert fitted(rows, rng, 20).log_density(rows).std() < 0.35


def test_a_rare_flag_keeps_its_share_and_its_amounts(rng):
    flag = np.arange(10_000) < 100
    rows = np.column_stack([rng.lognormal(0, 0.3, len(flag)) * np.where(flag, 12, 1), flag])
    amount, flag = fitted(rows, rng, 1500).sample(100_000, rng).T
    assert flag.mean() == pytest.approx(0.01, rel=0.2)
    assert np.median(amount[flag == 1]) == pytest.approx(12, rel=0.25)


def test_a_value_stays_near_the_range_of_its_code(rng):
    code = rng.integers(0, 8, COUNT)
    low = 10.0 * rng.permutation(8)
    rows = np.column_stack([low[code] + 3 * rng.random(COUNT), code])
    value, code = fitted(rows, rng, 1000).sample(5000, rng).T
    assert np.mean(np.abs(value - low[code.astype(int)] - 1.5) < 1.65) > 0.95
    np.testing.assert_allclose(np.bincount(code.astype(int)) / 5000, 1 / 8, atol=0.04)


def test_a_start_and_an_end_keep_their_durations(rng):
    start = 1.7e12 + rng.integers(0, 3e10, 2000)
    rows = np.column_stack([start, start + rng.integers(1, 1000, 2000)])
    net = fitted(rows, rng)
    durations = np.diff(net.sample(5000, rng))
    assert durations.min() >= 1 and durations.max() <= 1000 and durations.std() > 250
    assert np.abs(np.diff(net.inverse(net(rows))) - np.diff(rows)).max() <= 1


def test_prices_keep_their_order(rng):
    first = rng.lognormal(3, 0.2, 2000)
    last, (down, up) = first + rng.normal(0, 1, 2000), rng.exponential(1, (2, 2000))
    rows = np.column_stack(
        [np.minimum(first, last) - down, first, last, np.maximum(first, last) + up]
    )
    low, first, last, high = fitted(rows, rng).sample(5000, rng).T
    assert ((low <= np.minimum(first, last)) & (np.maximum(first, last) <= high)).all()


def test_steps_of_any_size_are_kept(rng):
    steps, offsets = np.array([500, 0.25, 5, 1, 0.5]), np.array([0, 0, 0, 0.99, 5.4e6])
    counts = np.column_stack([rng.lognormal(4, 0.7, (2000, 4)).round(), rng.integers(0, 5, 2000)])
    net = fitted(counts * steps + offsets, rng, 50)
    drawn = (net.sample(5000, rng) - offsets) / steps
    np.testing.assert_allclose(drawn, drawn.round(), atol=1e-6)
    assert set(drawn[:, 4]) == {0, 1, 2, 3, 4}


def test_nanoseconds_that_span_microseconds_are_modelled(rng):
    rows = 1.8e18 + rng.integers(0, 10_000, (500, 1)).astype(float)
    assert (fitted(rows, rng, 20).sample(2000, rng) - 1.8e18).std() == pytest.approx(2887, rel=0.2)


def test_float32_is_as_good_as_float64(rng):
    a, b = rng.gamma(2, 20, (2, 2000))
    rows = np.column_stack(
        [a, b, a + b, rng.gamma(2, 30, 2000).clip(max=99.9), rng.normal(5, 1, 2000).round(1)]
    )
    net = fitted(rows, rng, 50)
    np.testing.assert_allclose(net(rows.astype(np.float32)), net(rows), atol=0.02)
    scores = [
        fitted(some, 0, 50).log_density(some).mean()
        for some in (rows[:, 3:], rows[:, 3:].astype(np.float32))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.1)


@pytest.mark.parametrize("decimals", [2, 12])
def test_a_saved_map_holds_no_number_that_only_one_row_has(decimals, rng, tmp_path):
    rows = np.vstack([rng.lognormal(5, 1, (600, 3)), [98765.43, 87654.32, 76543.21]]).round(
        decimals
    )
    rows[0] = [1.37, 1.49, 1.53]
    sf.gaussianize(rows, steps=20, rng=rng).save(tmp_path / "map.npz")
    with np.load(tmp_path / "map.npz") as saved:
        numbers = np.concatenate([a.ravel() for a in saved.values() if a.dtype == np.float64])
    for multiple in (1, 2):
        assert np.abs(multiple * numbers[:, None] - rows[[0, -1]].ravel()).min() > 1e-6


def test_the_report_says_what_a_map_is_good_for(mixed):
    report = mixed.report
    good = ["densities", "mapping back", "Gaussian outputs with spread ties"]
    assert report.uses == dict.fromkeys(good, True) | {"Gaussian outputs": False}
    assert "Good for: densities" in str(report) and "'region' from 'town'" in str(report)
    assert list(report.columns) == list(PEOPLE.columns[1:]) and max(report.columns.values()) < 0.15


def test_a_column_that_samples_get_wrong_is_a_failure_that_names_it(mixed, rng):
    net = mixed.network
    rows = net.sample(2000, rng)
    rows[:, net.columns.index("member")] = 1
    outcome = review(net, net, rows[:500], rows[500:], 0)
    assert outcome.verdict == ("inadequate", "samples get 'member' wrong")


def test_a_failed_round_trip_is_a_failure_that_names_the_column(rng):
    rows = rng.standard_normal((600, 2))
    net = fitted(rows, rng, 20)
    net.inverse = lambda z, inverse=net.inverse: inverse(z) + [0, 0.01]
    assert review(net, net, rows[:200], rows[200:], 0).verdict.message.endswith("fails in 'x2'")


def test_copies_of_training_rows_are_nearer_than_new_rows_are(rng):
    training, held_out, new = rng.standard_normal((3, 1000, 4))
    for generated, nearer, told in (
        (new, 0.5, 0.5),
        (training + 1e-3, 1, 0.5),
        (new * 0.3, None, 0.85),
    ):
        found = compare(generated, held_out, training, np.zeros(4, bool), rng)
        assert found.told_apart.value == pytest.approx(told, abs=0.1)
        assert nearer is None or found.nearer == pytest.approx(nearer, abs=0.07)


def test_a_columns_distance_counts_its_gaps():
    assert column_distance(np.array([1, 2, 3, 4.0]), np.array([1, 2, np.nan, np.nan])) == 0.5


def test_rare_codes_leave_the_common_ones_their_values(rng):
    sku, prices = np.r_[rng.integers(0, 60, 3000), 60:70], rng.permutation(500)[:70] + 10.99
    frame = pd.DataFrame({"sku": [f"s{code}" for code in sku], "price": prices[sku]})
    net = fitted(frame, rng)
    drawn = net.sample(20_000, rng, as_frame=True)
    codes = drawn.sku.str[1:].astype(int)
    assert (
        set(codes) >= set(range(60)) and np.mean(np.abs(drawn.price - prices[codes]) > 1e-9) < 0.01
    )
    assert not np.isin(
        prices[60:], np.concatenate([a.ravel() for a in net.own_arrays().values()])
    ).any()


def test_a_lone_extreme_of_whole_numbers_is_rounded_outward(rng):
    ages = np.r_[7, 93, rng.integers(12, 85, 400)].astype(float)
    bounds = fit_column_maps(ages[:, None], Schema.of_numbers(None, 1)).rules.bounds[:, 0]
    assert 0 < bounds[0] < 7 and 93 < bounds[1] <= 110


def test_a_few_held_out_rows_vouch_for_no_outputs(rng):
    report = sf.gaussianize(rng.standard_normal((200, 3)), steps=10, rng=rng).report
    assert report.uses["Gaussian outputs"] is None and "Unsure of" in str(report)
