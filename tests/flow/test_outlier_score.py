"""`outlier_score` ranks odd rows first, whatever their units, ties and gaps."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import spacefill as sf


def table(count, rng):
    """`rain` is tied at 0 in half of the rows, and `extra` is missing in a third."""
    x, kind = rng.standard_normal(count), rng.integers(0, 2, count)
    return pd.DataFrame({
        "kind": np.array(["small", "large"])[kind], "size": rng.normal(6 * kind),
        "x": x, "y": rng.normal(x, 0.3),
        "rain": rng.lognormal(5, 1, count) * (rng.random(count) < 0.5),
        "extra": np.where(rng.random(count) < 0.33, np.nan, rng.normal(0, 1e3, count)),
    })  # fmt: skip


ROWS, NEW = table(3000, np.random.default_rng(0)), table(1000, np.random.default_rng(1))


def fitted(rows):
    return sf.gaussianize(rows, rng=0).network


@pytest.fixture(scope="module")
def net():
    return fitted(ROWS)


def above(first, second):
    """The probability that one of the first scores is above one of the second."""
    return roc_auc_score(np.arange(len(first) + len(second)) < len(first), np.r_[first, second])


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(x=rows.x + 8, y=rows.y + 8),
        lambda rows: rows.assign(y=rows.y - 3 * np.sign(rows.y)),
        lambda rows: rows.assign(size=6 - rows["size"]),
        lambda rows: rows.assign(kind="never seen"),
    ],
    ids=["far values", "usual values that disagree", "the other label's size", "a new label"],
)
@pytest.mark.filterwarnings("ignore:.*new labels")
def test_odd_rows_score_higher(net, change):
    assert above(net.outlier_score(change(NEW)), net.outlier_score(NEW)) > 0.9


def test_units_do_not_matter(net):
    def converted(rows):
        return rows.assign(size=1.8 * rows["size"] + 32, rain=rows.rain / 1e6, x=rows.x * 1e4)

    scores = net.outlier_score(NEW), fitted(converted(ROWS)).outlier_score(converted(NEW))
    assert np.abs(scores[0] - scores[1]).mean() < 0.1 * scores[0].std()


def test_a_logarithm_hardly_changes_the_ranks(net):
    logged = fitted(ROWS.assign(rain=np.log1p(ROWS.rain)))
    scores = logged.outlier_score(NEW.assign(rain=np.log1p(NEW.rain)))
    assert spearmanr(scores, net.outlier_score(NEW))[0] > 0.95


def test_ties_and_gaps_make_a_row_neither_odd_nor_usual(net):
    """The density puts nearly all of these rows above the others."""
    scores = net.outlier_score(NEW)
    for is_special in NEW.rain == 0, NEW.extra.isna():
        assert above(scores[is_special], scores[~is_special]) == pytest.approx(0.5, abs=0.17)


@pytest.mark.parametrize("column", ["size", "rain", "kind", "x"])
def test_a_gap_in_a_column_that_had_none_is_not_odd(net, column):
    holed = net.outlier_score(NEW.assign(**{column: np.nan}))
    assert np.isfinite(holed).all() and above(holed, net.outlier_score(NEW)) < 0.68


def test_a_row_scores_alike_in_any_batch_and_after_saving(net, rng, tmp_path):
    rows = net.sample(12, rng)
    net.save(tmp_path / "map.npz")
    scores = sf.load(tmp_path / "map.npz").outlier_score(rows.reshape(3, 4, -1))
    assert np.array_equal(scores.ravel(), [net.outlier_score(row) for row in rows])
