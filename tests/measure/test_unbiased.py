"""Property tests that the estimators are unbiased, and that their intervals cover.

Cases with an exact SF go through `spacefill.testing`. Other networks are compared with a second
estimate: a *measure* takes a seed and an effort, and returns a gap that should average zero, with
its standard error. `is_biased` wants 4 standard errors, twice, which is a chance of 4e-9.
"""

import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import spacefill as sf
from spacefill.testing import Case, assert_unbiased, exact
from spacefill.testing.__main__ import ESTIMATORS

CASES = json.loads((Path(__file__).parents[1] / "data" / "exact-sf.json").read_text())
CASES = {case["name"]: case for case in CASES}
QUICK_COVERAGE = ("constant_1_2_r1_heavy_clip", "monotone_1_1_1_n20_r2_unclipped")
LIMIT, TARGETS = 4, 65_536
both_methods = pytest.mark.parametrize("method", ["shared", "fresh"])

seeds = st.integers(0, 2**32)
counts = st.integers(1, 8) | st.integers(9, 130)


def problems(n=counts):
    clips = st.none() | st.floats(0.3, 1.5)
    return st.builds(sf.Problem, n, st.sampled_from([1, 2]), st.floats(0.1, 1), clips)


@st.composite
def networks(draw):
    layers = draw(st.lists(st.integers(1, 6), min_size=2, max_size=4))
    names = st.sampled_from(tuple(reference.ACTIVATIONS))
    bias = draw(st.sampled_from(["zero", "random"]))
    return sf.Network.random(layers, draw(names), draw(names), bias=bias, rng=draw(seeds))


def is_biased(measure, seed):
    def stands_out(seed, effort):
        gap, error = measure(seed, effort)
        return not abs(gap) <= LIMIT * error

    return stands_out(seed, 1) and stands_out(seed + 2**33, 8)


def estimator(net, problem, method, **options):
    def run(seed, effort):
        estimate = sf.estimate_sf(net, problem, method, TARGETS * effort, seed, **options)
        return estimate.value, estimate.stderr

    return run


def exactly(value):
    return lambda seed, effort: (value, 0.0)


def difference(first, second, most=math.inf):
    """The measure first - second, on independent draws. `most=0` objects only to a shortfall."""

    def measure(seed, effort):
        (a, a_error), (b, b_error) = first(seed, effort), second(seed + 2**34, effort)
        return min(a - b, most), math.hypot(a_error, b_error)

    return measure


def stored(name):
    case = CASES[name]
    net = sf.Network.from_arrays(
        case["weights"], case["biases"], case["activation"], case["output_activation"]
    )
    problem = sf.Problem(case["n"], case["power"], case["scale"], case["clip"])
    return Case(net, problem, case["value"])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_are_unbiased_on_exact_cases(name, thorough):
    effort = {"examples": 500, "rng": None} if thorough else {"examples": 20}
    assert_unbiased(ESTIMATORS[name], seconds=3600, **effort)


@both_methods
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("n_targets", [None, 2**17])
def test_stored_cases_are_within_four_standard_errors(n_targets, name, method):
    net, problem, value = stored(name)
    estimate = sf.estimate_sf(net, problem, method, n_targets, 0)
    assert abs(estimate.value - value) < 4 * estimate.stderr


@given(networks(), problems(), seeds)
def test_the_methods_agree(net, problem, seed):
    shared, fresh = (estimator(net, problem, method) for method in ("shared", "fresh"))
    assert not is_biased(difference(shared, fresh), seed)


@both_methods
@given(networks(), problems(st.integers(1, 40)), seeds)
def test_estimates_agree_with_the_reference(method, net, problem, seed):
    def plain(seed, effort):
        return reference.sf(net, problem, 2000 * effort, np.random.default_rng(seed))

    assert not is_biased(difference(estimator(net, problem, method), plain), seed)


@both_methods
@given(networks(), problems(), counts, seeds)
def test_sf_falls_as_n_grows(method, net, problem, more, seed):
    larger = dataclasses.replace(problem, n=problem.n + more)
    fall = difference(estimator(net, problem, method), estimator(net, larger, method), most=0)
    assert not is_biased(fall, seed)
    curve = sf.sf_curve(net, larger, method=method, n_targets=512, rng=seed)
    assert (np.diff(curve.value) <= 0).all()


@given(
    networks(), st.sampled_from([1, 20, 100]), st.sampled_from([1, 2]), st.booleans(), seeds
)  # A bound is slow next to an estimate, so problems repeat.
def test_sf_stays_above_the_bound(shape, n, power, spread, seed):
    problem, layers = sf.Problem(n, power), (*shape.layers[:-1], 2 + 3 * (shape.outputs > 3))
    init = "spread" if spread else "original"
    net = sf.Network.random(layers, shape.activation, init=init, problem=problem, rng=seed)
    bound = exactly(sf.lower_bound(net.outputs, problem))
    assert not is_biased(difference(estimator(net, problem, "shared"), bound, most=0), seed)


@both_methods
def test_rtol_leaves_no_bias_on_skewed_terms(method):
    def estimate(net, problem, rng):
        return sf.estimate_sf(net, problem, method, 2, rng, rtol=0.05)

    assert_unbiased(estimate, cases=st.just(stored("monotone_n10_r2")))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("method", "n_targets"), [("shared", None), ("shared", 4096), ("fresh", 4096)]
)  # 4,096 is also the default of fresh.
def test_intervals_cover(name, method, n_targets, thorough, record_property):
    if not thorough and name not in QUICK_COVERAGE:
        pytest.skip("runs in the thorough profile")
    net, problem, value = stored(name)
    # With 2,000 repeats, 93% and 97% are each four standard errors from 95%.
    share = coverage(net, problem, value, method, n_targets, 2000)
    record_property("coverage", float(share))
    assert 0.93 <= share <= 0.97


@both_methods
@pytest.mark.parametrize("clip", [None, 1.0])
def test_intervals_cover_when_sf_lies_in_the_tails(method, clip):
    net, problem = sf.Network((1, 1), [0.4, 0], "identity"), sf.Problem(100, 2, clip=clip)
    line = net.weights, net.biases, "identity", "identity"
    value = exact.monotone_sf(*line, n=100, power=2, scale=0.3, clip=clip)
    assert coverage(net, problem, value, method, 4096, 1500) > 0.915  # Unweighted, 0.85 and 0.89.


@both_methods
@pytest.mark.parametrize("power", [1, 2])
def test_intervals_cover_with_one_wild_cell(method, power, rng):
    data = rng.standard_normal((200_000, 2))
    data[777, 1] = 1000
    problem = sf.Problem(1, power, data=data, standardize=False)
    value = np.mean(np.linalg.norm(data, axis=1) ** power)
    assert coverage(sf.Network((1, 2)), problem, value, method, 4096, 1000) > 0.91


def coverage(net, problem, value, method, n_targets, repeats):
    runs = (sf.estimate_sf(net, problem, method, n_targets, seed) for seed in range(repeats))
    return np.mean([low <= value <= high for low, high in (run.interval() for run in runs)])
