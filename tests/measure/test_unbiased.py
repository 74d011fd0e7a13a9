"""Property tests that the estimators are unbiased, and that their intervals cover.

A *measure* takes a seed and an effort, and returns a gap that should average zero, with its
standard error. `is_biased` raises the alarm if the gap exceeds 4 standard errors, and again in an
independent sample 8 times as large. For normal errors that has a chance of (6.3e-5)^2 = 4e-9.
"""

import dataclasses
import json
import math
from pathlib import Path

import exact
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import spacefill as sf

CASES = json.loads((Path(__file__).parents[1] / "data" / "exact-sf.json").read_text())
CASES = {case["name"]: case for case in CASES}
QUICK_COVERAGE = ("constant_1_2_r1_heavy_clip", "monotone_1_1_1_n20_r2_unclipped")
LIMIT, TARGETS = 4, 65_536
both_methods = pytest.mark.parametrize("method", ["shared", "fresh"])

seeds = st.integers(0, 2**32)
counts = st.integers(1, 8) | st.integers(9, 130)
gains = st.floats(0.25, 1.5) | st.floats(-1.5, -0.25)


def problems(n=counts, clipped=True):
    clips = st.none() | st.floats(0.3, 1.5) if clipped else st.none()
    return st.builds(sf.Problem, n, st.sampled_from([1, 2]), st.floats(0.1, 1), clips)


@st.composite
def networks(draw, inputs=None, activations=tuple(reference.ACTIVATIONS)):
    widths = st.integers(1, 6)
    layers = [inputs or draw(widths), *draw(st.lists(widths, min_size=1, max_size=3))]
    names = st.sampled_from(activations)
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


def assert_unbiased(net, problem, method, value, seed):
    assert not is_biased(difference(estimator(net, problem, method), exactly(value)), seed)


def described(net):
    return net.weights, net.biases, net.activation, net.output_activation


def target(problem):
    return {"power": problem.power, "scale": problem.scale, "clip": problem.clip}


def stored(name):
    case = CASES[name]
    net = sf.Network.from_arrays(
        case["weights"], case["biases"], case["activation"], case["output_activation"]
    )
    return net, sf.Problem(case["n"], case["power"], case["scale"], case["clip"]), case["value"]


@both_methods
@given(
    arrays(np.float32, st.integers(1, 30), elements=st.floats(-1, 1, width=32)), problems(), seeds
)
def test_constant_networks(method, output, problem, seed):
    net = sf.Network.from_arrays([np.zeros((len(output), 2))], [output], "identity")
    assert_unbiased(net, problem, method, exact.constant_sf(output, **target(problem)), seed)


@both_methods
@given(networks(1, tuple(exact.ACTIVATIONS)), problems(st.just(1)), seeds)
def test_one_output_from_a_curve(method, net, problem, seed):
    assert_unbiased(net, problem, method, exact.single_sf(*described(net), **target(problem)), seed)


@both_methods
@given(networks(None, ("identity",)), problems(st.just(1), clipped=False), seeds)
def test_one_output_from_an_affine_map(method, net, problem, seed):
    assert_unbiased(net, problem, method, exact.single_sf(*described(net), **target(problem)), seed)


@both_methods
@given(
    st.lists(st.tuples(gains, st.floats(-0.5, 0.5)), min_size=1, max_size=3),
    st.sampled_from(["tanh", "identity"]),
    problems(),
    seeds,
)
def test_monotone_chains(method, layers, last, problem, seed):
    weights, biases = [[[w]] for w, _ in layers], [[b] for _, b in layers]
    net = sf.Network.from_arrays(weights, biases, "tanh", last)
    value = exact.monotone_sf(*described(net), n=problem.n, **target(problem))
    assert_unbiased(net, problem, method, value, seed)


@both_methods
@given(st.integers(1, 5), st.integers(0, 20), gains, problems(clipped=False), seeds)
def test_embeddings(method, inputs, spare, gain, problem, seed):
    outputs, gain = inputs + spare, gain * problem.scale
    net = sf.Network.from_arrays([gain * np.eye(outputs, inputs)], None, "identity")
    value = exact.embedding_sf(
        inputs, outputs, gain, n=problem.n, power=problem.power, scale=problem.scale
    )
    assert_unbiased(net, problem, method, value, seed)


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
    net, problem, value = stored("monotone_n10_r2")

    def mean_of_runs(seed, effort):
        runs = range(seed, seed + 300 * effort)
        values = [sf.estimate_sf(net, problem, method, 2, s, rtol=0.05).value for s in runs]
        return np.mean(values), np.std(values, ddof=1) / math.sqrt(len(values))

    assert not is_biased(difference(mean_of_runs, exactly(value)), 0)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("method", "n_targets"), [("shared", None), ("shared", 4096), ("fresh", 4096)]
)  # 4,096 is also the default of fresh.
def test_intervals_cover(name, method, n_targets, thorough, record_property):
    if not thorough and name not in QUICK_COVERAGE:
        pytest.skip("runs in the thorough profile")
    net, problem, value = stored(name)
    # With 2,000 repeats, 93% and 97% are each four standard errors from 95%.
    runs = (sf.estimate_sf(net, problem, method, n_targets, seed) for seed in range(2000))
    coverage = np.mean([low <= value <= high for low, high in (run.interval() for run in runs)])
    record_property("coverage", coverage)
    assert 0.93 <= coverage <= 0.97


@both_methods
@pytest.mark.parametrize("name", ["monotone_n2_r1", "monotone_n10_r2"])
def test_one_input_too_few_is_caught(name, method):
    net, problem, value = stored(name)
    planted = estimator(net, dataclasses.replace(problem, n=problem.n - 1), method)
    assert is_biased(difference(planted, exactly(value)), 0)


@both_methods
def test_a_missing_clip_is_caught(method):
    net, problem, value = stored("constant_1_2_r1_heavy_clip")
    planted = estimator(net, dataclasses.replace(problem, clip=None), method)
    assert is_biased(difference(planted, exactly(value)), 0)


@both_methods
@pytest.mark.parametrize("resampled", [True, False])
def test_resampled_inputs_are_caught_and_reordered_ones_pass(resampled, method, rng):
    net, problem, value = stored("monotone_n10_r2")

    def generator(x):
        if len(x) % problem.n:  # The call that finds the output width.
            return net(x)
        sets = x.reshape(-1, problem.n)
        picks = rng.integers(problem.n, size=sets.shape)
        return net(np.take_along_axis(sets, picks if resampled else picks.argsort(), 1).ravel())

    planted = estimator(generator, problem, method, inputs=1)
    assert is_biased(difference(planted, exactly(value)), 0) == resampled
