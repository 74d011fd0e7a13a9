import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import spacefill as sf
from spacefill.sklearn import Gaussianizer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@estimator_checks.parametrize_with_checks([Gaussianizer(steps=20)])
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_checks_on_frames(check):
    check("Gaussianizer", Gaussianizer(steps=20))


def test_it_is_gaussianize_with_outputs_of_their_own_names(rng):
    frame = pd.DataFrame(rng.exponential(size=(500, 2)).cumsum(axis=1), columns=["b", "a"])
    model = Gaussianizer(8, steps=100, random_state=3).set_output(transform="pandas")
    z, net = model.fit_transform(frame), sf.gaussianize(frame, (2, 8, 2), steps=100, rng=3).network
    assert list(z) == ["gaussianizer0", "gaussianizer1"] and np.array_equal(z, net(frame))
    for outputs in (z, z.iloc[:, ::-1], z.to_numpy()):
        np.testing.assert_allclose(model.inverse_transform(outputs), frame, atol=1e-3)
    assert model.score(frame) == net.log_density(frame).mean()
    assert np.array_equal(model.sample(5, 3), net.sample(5, 3))
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[["a", "b"]])
    with pytest.raises(ValueError, match="no column 'gaussianizer0'"):
        model.inverse_transform(frame)


def test_counts_and_flags_are_gaussian_only_with_spread_ties(rng):
    visits = rng.poisson(1, 6000)
    rows, new = np.split(np.column_stack([visits, rng.random(6000) < 0.1 + visits / 8]), [4000])
    plain, spread = (
        Gaussianizer(steps=20, spread_ties=spread_ties, random_state=0).fit(rows)
        for spread_ties in (False, True)
    )
    assert kstest(plain.transform(new), "norm")[0].min() > 0.12
    assert plain.report_.uses["Gaussian outputs"] is False
    z = spread.transform(new)
    assert kstest(z, "norm")[0].max() < 0.07 and abs(np.corrcoef(z.T)[0, 1]) < 0.1
    assert spread.report_.uses["Gaussian outputs with spread ties"]
    assert np.array_equal(spread.inverse_transform(z), new)
    assert np.array_equal(spread.transform(new), z)


def test_each_sample_is_new_and_a_new_fit_repeats_them(rng):
    model, rows = Gaussianizer(random_state=0), rng.standard_normal((30, 2))
    first, second = model.fit(rows).sample(20), model.sample(20)
    assert not np.isin(first, second).any()
    assert np.array_equal([model.fit(rows).sample(20), model.sample(20)], [first, second])


@pytest.mark.parametrize("count", [30, 300])
@pytest.mark.filterwarnings("ignore:left out 1 column")
def test_a_mixed_frame_comes_back_with_its_labels_types_and_gaps(count, rng):
    age = rng.integers(0, 80, count)
    frame = pd.DataFrame({
        "age": age, "sex": pd.Categorical(rng.choice(["f", "m"], count)),
        "wage": np.where(age < 30, np.nan, rng.lognormal(size=count)),
        "day": pd.to_datetime(rng.integers(19_000, 20_000, count), unit="D"),
    })  # fmt: skip
    with_ids = frame.assign(id=[f"p{i}" for i in range(count)])
    model = Gaussianizer(steps=20, random_state=0)
    z = model.fit_transform(with_ids)
    assert z.shape == (count, 4) and np.isfinite(z).all()
    pd.testing.assert_frame_equal(model.inverse_transform(z), frame, atol=1e-3)
    drawn = model.sample(200)
    assert drawn.dtypes.equals(frame.dtypes) and drawn["wage"].isna().any()
    assert model.score(drawn) > model.score(with_ids.assign(sex="never seen"))


@pytest.mark.parametrize("count", [20, 100])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps must"),
        ({"rate": "fast"}, "rate must"),
        ({"hidden_layer_sizes": (8, 2)}, "hidden_layer_sizes, for 3 columns"),
    ],
)
def test_wrong_settings_are_refused_however_few_the_rows(options, message, count, rng):
    with pytest.raises((ValueError, TypeError), match=message):
        Gaussianizer(**options).fit(rng.standard_normal((count, 3)))


def test_a_result_that_is_not_gaussian_warns(rng):
    a = rng.uniform(0, 2 * np.pi, 5000)
    with pytest.warns(ConvergenceWarning, match="see report_"):
        Gaussianizer(steps=1).fit(
            np.column_stack([np.cos(a), np.sin(a)]) + rng.normal(0, 0.02, (5000, 2))
        )


def test_a_classifier_keeps_its_accuracy():
    pipeline = make_pipeline(Gaussianizer(random_state=0), LogisticRegression())
    assert cross_val_score(pipeline, *load_breast_cancer(return_X_y=True)).mean() > 0.94
