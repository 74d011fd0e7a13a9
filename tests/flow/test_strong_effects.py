"""Default settings keep a table's strongest effect, however small, wide or gappy the table is."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine

import spacefill as sf


def correlated(count, width, rng):
    rows = rng.standard_normal((count, 3)) @ rng.standard_normal((3, width))
    return pd.DataFrame(rng.normal(rows), columns=[f"c{j}" for j in range(width)])


def samples_of(frame, rng, count=10_000):
    result = sf.gaussianize(frame, rng=rng)
    assert result.success, result.message
    return result.network.sample(count, rng, as_frame=True)


def test_wines_keep_the_alcohol_of_their_class(rng):
    wine = load_wine(as_frame=True)
    frame = wine.data.assign(kind=wine.target_names[wine.target])
    means = [rows.groupby("kind").alcohol.mean() for rows in (samples_of(frame, rng), frame)]
    np.testing.assert_allclose(*means, atol=0.2)


def test_a_labels_means_and_a_bend_survive_among_many_columns(rng):
    label, x, means = rng.integers(0, 4, 3000), rng.standard_normal(3000), [1.5, -1.5, -1.5, 1.5]
    frame = correlated(3000, 30, rng).assign(
        label=np.array(list("abcd"))[label],
        y=rng.normal(np.take(means, label)),
        square=rng.normal(x * x, 0.5),
        x=x,
    )
    drawn = samples_of(frame, rng)
    np.testing.assert_allclose(drawn.groupby("label").y.mean(), means, atol=0.2)
    assert drawn.square.corr(drawn.x**2) > 0.75  # The table has 0.94.


@pytest.mark.parametrize("order", ["xy", "yx"])
def test_gaps_do_not_weaken_a_correlation(order, rng):
    x, y = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500).T
    frame = pd.DataFrame({"x": np.where(rng.random(500) < 0.4, np.nan, x), "y": y})[list(order)]
    filled = sf.gaussianize(frame, rng=rng).network.impute(frame, draw=True, rng=rng)
    assert filled.x.corr(filled.y) == pytest.approx(np.corrcoef(x, y)[0, 1], abs=0.05)


def test_labels_that_never_meet_seldom_do_in_samples(rng):
    """The counts are those of the Palmer penguins."""
    counts = [44, 56, 52, 68, 124]
    species, island = np.repeat([0, 0, 0, 1, 2], counts), np.repeat([0, 1, 2, 1, 0], counts)
    frame = correlated(344, 6, rng).add(2 * species, axis=0)
    frame = frame.assign(species=[f"s{s}" for s in species], island=[f"i{i}" for i in island])
    drawn = samples_of(frame, rng)
    assert (drawn.species + drawn.island).isin(frame.species + frame.island).mean() > 0.98


def test_unseen_rows_of_a_small_real_table_score_no_lower_than_at_the_start(rng):
    seen, unseen = np.split(rng.permutation(load_breast_cancer().data), [450])
    net = sf.gaussianize(seen, rng=rng).network
    gains = net.log_density(unseen) - sf.Flow(net.maps, net.layers).log_density(unseen)
    assert gains.mean() >= -3 * gains.std() / np.sqrt(len(gains)) - 1e-3


def test_training_is_stable_beside_a_gap_that_a_label_decides(rng):
    """No single applicant has a partner's income, so the map all but rules that out."""
    is_joint, x = rng.random(2000) < 0.15, rng.standard_normal((4, 2000))
    rows = pd.DataFrame({"kind": np.where(is_joint, "joint", "single"), "income": x[0]})
    rows["checked"] = np.where(is_joint, rng.choice(["yes", "no"], 2000), None)
    rows["partner"] = np.where(is_joint, x[0] + x[1], np.nan)
    rows["debt"] = np.where(is_joint, x[1] + x[2], np.nan)
    losses = sf.gaussianize(rows, steps=1500, rng=0).history["loss"]
    assert losses[-100:].mean() < losses[:20].mean()


def test_a_column_that_is_mostly_blank_keeps_its_slope(rng):
    x = rng.standard_normal(400)
    rows = np.column_stack([x, np.where(np.arange(400) < 35, rng.normal(x, 0.1), np.nan)])
    filled = sf.gaussianize(rows, rng=0).network.impute(rows, rng=0)
    assert np.std(filled[35:, 1] - x[35:]) < 0.6  # The mean would miss by 1.


def test_fills_do_not_turn_back_where_a_column_was_never_known(rng):
    x = rng.standard_normal(300)
    rows = np.column_stack([x, np.where(x < 0, rng.normal(x, 0.3), np.nan)])
    filled = sf.gaussianize(rows, rng=0).network.impute([[1, np.nan], [2, np.nan]], rng=0)
    assert filled[:, 1].min() > -0.6  # It is 0 at the edge of what was seen, and -0.8 on average.


def test_a_total_outranks_the_range_of_its_parts(rng):
    net = sf.gaussianize(rng.dirichlet([9, 9, 9], 300), steps=100, rng=0).network
    assert net.impute([[0.1, 0.1, np.nan], [0.1, np.nan, 0.1]]).sum(axis=1) == pytest.approx(1)
