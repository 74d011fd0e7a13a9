"""Gaps in linear normal tables, whose conditional law has a closed form."""

import numpy as np
import pytest

import spacefill as sf

FACTORS = 5


def exact_means(covariance, holed):
    means = holed.copy()
    for row in means:
        known = ~np.isnan(row)
        weights = np.linalg.solve(covariance[known][:, known], row[known])
        row[~known] = covariance[~known][:, known] @ weights
    return means


@pytest.fixture(scope="module", params=[(5, 1000), (30, 150), (100, 50)], ids=str)
def case(request):
    """A map, new rows, the same with half of their cells blank, and the true covariance."""
    (width, count), rng = request.param, np.random.default_rng(0)
    loadings = rng.standard_normal((width, FACTORS))
    covariance = loadings @ loadings.T + 0.25 * np.eye(width)
    rows = rng.multivariate_normal(np.zeros(width), covariance, 4000 + count)
    net, new = sf.gaussianize(rows[count:], steps=20, rng=rng).network, rows[:count]
    return net, new, np.where(rng.random(new.shape) < 0.5, np.nan, new), covariance


def test_intervals_cover_what_they_claim(case, rng):
    net, new, holed, _ = case
    low, high = (net.impute(holed, quantile=share, rng=rng) for share in (0.05, 0.95))
    assert ((low < new) & (new < high))[np.isnan(holed)].mean() == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [({}, 0.98, 1.07), ({"mean": True}, 0.98, 1.07), ({"draw": True}, 1.3, 1.55)],
    ids=["median", "mean", "draw"],
)
def test_errors_are_those_of_the_exact_law(case, options, least, most, rng):
    """A draw has twice the squared error of the mean."""
    net, new, holed, covariance = case
    error = np.linalg.norm(net.impute(holed, rng=rng, **options) - new)
    assert least < error / np.linalg.norm(exact_means(covariance, holed) - new) < most
