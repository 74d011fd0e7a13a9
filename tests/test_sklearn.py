import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import spacefill as sf
from spacefill.sklearn import Gaussianizer


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@estimator_checks.parametrize_with_checks([Gaussianizer(steps=20)])
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_gaussianize_with_names_kept(rng):
    frame = pd.DataFrame(rng.exponential(size=(500, 2)).cumsum(axis=1), columns=["b", "a"])
    model = Gaussianizer((8,), steps=100, random_state=3).set_output(transform="pandas")
    z, net = model.fit_transform(frame), sf.gaussianize(frame, (2, 8, 2), steps=100, rng=3).network
    assert list(z) == ["b", "a"] and np.array_equal(z, net(frame))
    np.testing.assert_allclose(model.inverse_transform(z), frame, atol=1e-3)
    assert model.score(frame) == net.log_density(frame).mean()
    assert np.array_equal(model.sample(5), net.sample(5, 3))
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[["a", "b"]])


def test_a_result_that_is_not_gaussian_warns(rng):
    a = rng.standard_normal(5000)
    with pytest.warns(ConvergenceWarning, match="not Gaussian"):
        Gaussianizer(steps=1).fit(np.column_stack([a, a * a + rng.normal(0, 0.1, 5000)]))


def test_a_classifier_keeps_its_accuracy():
    pipeline = make_pipeline(Gaussianizer(random_state=0), LogisticRegression())
    assert cross_val_score(pipeline, *load_breast_cancer(return_X_y=True)).mean() > 0.94
