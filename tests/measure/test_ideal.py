"""The ideal for a width, efficiency, and comparisons on the same draws."""

import dataclasses
import math

import numpy as np
import pytest

import spacefill as sf
from spacefill.measure.ideal import efficiency
from spacefill.testing import exact


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("width", "outputs"), [(1, 3), (2, 3), (4, 50), (12, 300)])
def test_the_ideal_is_just_under_the_best_gaussian_in_the_subspace(width, outputs, power):
    problem = sf.Problem(20, power, clip=None)
    best = min(
        exact.embedding_sf(width, outputs, gain, n=20, power=power, scale=0.3)
        for gain in np.linspace(0.15, 0.5, 8)
    )
    ideal, collapsed = sf.ideal_sf((3, width, outputs), problem), sf.collapsed_sf(outputs, problem)
    assert 0.9 < (collapsed - best) / (collapsed - ideal) < 1


@pytest.mark.parametrize(
    ("layers", "value", "ideal", "share"),
    [((5, 10, 25), 1.817, 1.811, 0.93), ((2, 16, 16, 400), 35.564, 35.463, 0.41)],
)
def test_values_from_an_independent_simulation(layers, value, ideal, share):
    problem = sf.Problem(power=2)
    assert sf.ideal_sf(layers, problem) == pytest.approx(ideal, abs=0.004)
    assert efficiency(layers, problem, value) == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("layers", [(1, 10, 2), (3, 6, 80)])
@pytest.mark.parametrize("draws", [2, 30, 90])
def test_an_ideal_for_fewer_draws_has_their_share_as_efficiency(layers, draws):
    problem = sf.Problem()
    value = sf.ideal_sf(layers, dataclasses.replace(problem, n=draws))
    assert efficiency(layers, problem, value) == pytest.approx(draws / 100, rel=0.02)


def test_the_ends_of_the_scales():
    problem = sf.Problem(power=2, clip=None)
    assert sf.ideal_sf((1, 10, 2), problem) == sf.lower_bound(2, problem)
    assert sf.ideal_sf((1, 2, 5), sf.Problem(n=1)) == sf.collapsed_sf(5)
    assert sf.ideal_sf((1, 2, 5), sf.Problem(math.inf, 2, clip=None)) == pytest.approx(3 * 0.09)
    assert [efficiency((1, 2, 5), problem, value) for value in (0, 9, math.nan)] == [1, 0, 0]


def test_a_table_has_no_ideal(rng):
    problem = sf.Problem(data=rng.normal(size=(100, 2)))
    result = sf.descend((1, 4, 2), problem, steps=5)
    assert result.ideal is result.efficiency is None
    with pytest.raises(ValueError, match="Gaussian targets"):
        sf.ideal_sf((1, 4, 2), problem)


def test_a_comparison_resolves_what_separate_estimates_cannot():
    # Two constant outputs, whose SF at power 2 differs by the square of the shift.
    nets = [sf.Network((1, 40), None, "identity"), sf.Network((3, 7, 40), None, "identity")]
    nets[1].biases[-1][0] = 0.01
    found = sf.compare_sf(nets, sf.Problem(power=2), rng=0)
    difference = found.differences[1]
    assert difference.value == pytest.approx(1e-4, abs=4 * difference.stderr)
    assert difference.stderr < 1e-5 < found.estimates[0].stderr
    with pytest.raises(ValueError, match="same outputs"):
        sf.compare_sf([sf.Network((1, 2)), sf.Network((1, 3))])
