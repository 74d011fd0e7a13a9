"""The weights that undo the favour shown to far targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import spacefill as sf
from spacefill.measure.targets import draw_sets, sampling_law


def drawn(law, width):
    targets = np.empty((300, 50, width), np.float32)
    weights = draw_sets(law, 1, 0, np.empty((300, 0, 1), np.float32), targets)
    return targets.reshape(-1, width), weights.ravel()


@pytest.mark.parametrize(("width", "power"), [(1, 1), (1, 2), (3, 2)])
def test_gaussian_weights_are_the_ratio_of_densities(width, power):
    law = sampling_law(sf.Problem(power=power, clip=None), width, 50, False)
    targets, weights = drawn(law, width)
    wider = 0.3 * law.widen
    assert law.widen > 1.2 and targets.std() == pytest.approx(wider, rel=0.02)
    ratio = stats.norm.pdf(targets, scale=0.3) / stats.norm.pdf(targets, scale=wider)
    assert_allclose(weights, ratio.prod(axis=1), rtol=1e-5)


def test_every_row_keeps_its_share_and_a_wild_one_is_in_every_set(rng):
    data = rng.standard_t(2, (5000, 2))
    data[17] = 1e5
    law = sampling_law(sf.Problem(data=data), 2, 50, False)
    assert_allclose(np.bincount(law.rows, law.weights) / len(law.rows), 1 / 5000, rtol=1e-6)
    targets, weights = drawn(law, 2)
    assert (targets[:, 0] == 1e5).reshape(300, 50).any(axis=1).all()
    assert weights.max() <= 2 and weights.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("width", [2, 25])
def test_fresh_is_the_originals_estimator_on_its_problems(width, power):
    assert (drawn(sampling_law(sf.Problem(power=power), width, 1, True), width)[1] == 1).all()
