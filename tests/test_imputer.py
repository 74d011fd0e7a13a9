"""scikit-learn's Imputer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from spacefill.sklearn import Imputer


def pairs(count, rng):
    """Two normal columns, correlated 0.8, and the same with 40% of the second blank."""
    rows = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], count)
    return rows, np.where(rng.random((count, 2)) < [0, 0.4], np.nan, rows)


@estimator_checks.parametrize_with_checks([Imputer()])
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_estimators_pickle,
        estimator_checks.check_methods_subset_invariance,
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_checks_on_frames_and_draws(check):
    check("Imputer", Imputer(draw=True))


def test_a_pipeline_fills_new_rows_with_their_means(rng):
    (rows, holed), (_, new) = pairs(1500, rng), pairs(300, rng)
    pipeline = make_pipeline(Imputer(random_state=0), LinearRegression()).fit(holed, rows @ [1, 2])
    means = np.where(np.isnan(new), 0.8 * new[:, :1], new)
    assert np.abs(pipeline.predict(new) - means @ [1, 2]).mean() < 0.12
    filled = pipeline[0].transform(new)
    assert np.array_equal(filled[~np.isnan(new)], new[~np.isnan(new)])
    assert np.array_equal(pipeline[0].transform(new[::7]), filled[::7])


def test_draws_keep_the_spread_and_follow_the_seed(rng):
    _, holed = pairs(1000, rng)
    first, again, other = (Imputer(True, seed).fit_transform(holed) for seed in (0, 0, 1))
    x, y = first[np.isnan(holed[:, 1])].T
    assert np.std(y - 0.8 * x) == pytest.approx(0.6, abs=0.12)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_copies_differ_by_the_uncertainty_of_the_fit_too(rng):
    """The mean of many filled cells varies between copies as an estimate from 40 rows does."""
    rows, blank = rng.standard_normal((40, 1)), np.full((500, 1), np.nan)
    means = [Imputer(True, seed).fit(rows).transform(blank).mean() for seed in range(40)]
    assert np.std(means) == pytest.approx(rows.std() * np.sqrt(1 / 40 + 1 / 500), rel=0.4)


@pytest.mark.parametrize("draw", [False, True])
@pytest.mark.parametrize("count", [30, 300])
@pytest.mark.filterwarnings("ignore:left out 1 column")
def test_a_mixed_frame_keeps_its_ids_types_and_known_cells(count, draw, rng):
    whole = pd.DataFrame({
        "age": pd.array(rng.integers(0, 80, count), "Int64"), "wage": rng.lognormal(size=count),
        "sex": pd.Categorical(rng.choice(["f", "m"], count)),
        "day": pd.to_datetime(rng.integers(19_000, 20_000, count), unit="D"),
    }, index=np.arange(count)[::-1])  # fmt: skip
    holed = whole.mask(rng.random(whole.shape) < 0.2).assign(id=[f"p{i}" for i in range(count)])
    filled = Imputer(draw, 0).fit_transform(holed)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)


def test_a_resampled_fit_still_takes_the_rows_that_it_missed(rng):
    """A third of the rows are not in a resample, and nor are the labels that only they have."""
    code = np.r_[:20, rng.integers(20, 23, 180)]
    holed = pd.DataFrame({"code": pd.Categorical(code), "size": rng.normal(size=200)})
    holed.loc[:40, "size"] = np.nan
    filled = Imputer(True, 0).fit_transform(holed)
    assert filled.code.equals(holed.code) and filled["size"].abs().max(skipna=False) < 6
