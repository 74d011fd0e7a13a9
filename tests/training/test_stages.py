"""Training in the subspace of a narrow last hidden layer, and at a smaller n."""

import numpy as np
import pytest

import spacefill as sf
from spacefill.training.methods import job_for
from spacefill.training.stages.subspace import Subspace

both_trainers = pytest.mark.parametrize("train", [sf.descend, sf.evolve])


@both_trainers
@pytest.mark.parametrize("power", [1, 2])
def test_a_wide_network_comes_close_to_its_ideal(train, power):
    result = train((4, 12, 12, 500), sf.Problem(power=power), rng=0)
    assert result.settings["stages"].startswith("100x12:")
    assert result.gained and result.efficiency > 0.85
    # Progress is on the scale of the true problem in every stage.
    gain = result.collapsed - result.sf.value
    assert np.abs(result.watch["sf"][-3:] - result.sf.value).max() < 0.1 * gain
    assert abs(result.history["loss"][-100:].mean() - result.sf.value) < 0.1 * gain


@pytest.mark.parametrize("power", [1, 2])
def test_the_lifted_network_scores_what_its_stand_in_predicts(power):
    problem = sf.Problem(power=power)
    subspace = Subspace(job_for("gd", layers=(3, 9, 200), problem=problem, rng=0))
    small = subspace.network.redrawn("spread", None, subspace.problem, 0)
    predicted = subspace.whole_sf(sf.estimate_sf(small, subspace.problem, rng=0).value)
    found = sf.estimate_sf(subspace.lifted(small), problem, rng=0).value
    collapsed = sf.collapsed_sf(200, problem)
    assert collapsed - predicted == pytest.approx(collapsed - found, rel=0.03)


@both_trainers
@pytest.mark.parametrize("power", [1, 2])
def test_a_wide_table_is_covered_in_its_leading_components(train, power, rng):
    # Three factors hold all but a tenth of the deviation, so they are all there is to learn.
    factors = rng.normal(size=(1500, 3))
    rows = 50 + factors @ rng.normal(size=(3, 120)) + 0.15 * rng.normal(size=(1500, 120))
    length = {"steps" if train is sf.descend else "generations": 300}
    result = train((3, 6, 120), sf.Problem(power=power, data=rows), rng=0, **length)
    assert result.settings["stages"].startswith("100x6:")
    assert result.sf.value < 1.1 * result.real_rows_sf


def test_a_large_n_starts_from_a_smaller_one_only_while_draws_are_sparse():
    def stages(layers):
        return job_for("gd", layers=layers, problem=sf.Problem(10_000), rng=0).settings.stages

    assert stages((2, 32, 32, 100)).startswith("1000x32:")
    assert stages((1, 32, 32, 2)) == "none"


@both_trainers
def test_a_start_from_a_smaller_n_wins_when_the_last_stage_is_short(train):
    unit = "steps" if train is sf.descend else "generations"
    options = {"problem": sf.Problem(400, 2), "starts": 1, "rng": 0}
    grown = train((4, 12, 12), stages="40x12:600", **{unit: 606}, **options)
    assert grown.sf.value < 0.97 * train((4, 12, 12), **{unit: 6}, **options).sf.value


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stages": "100:8"}, "a list such as"),
        ({"stages": "100x7:10"}, r"each be one of \[8, 50\]"),
        ({"stages": "100x8:10", "output_activation": "sigmoid"}, r"each be one of \[50\]"),
        ({"stages": "100x8:40"}, "must leave some of the steps"),
    ],
)
def test_bad_stages_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        sf.descend((2, 8, 50), steps=40, **options)
