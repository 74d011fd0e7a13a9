"""How `estimate_sf` and `sf_curve` behave. test_unbiased.py checks their statistics."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import spacefill as sf
from spacefill.measure import terms
from spacefill.measure.terms import Mean, Terms
from spacefill.testing import exact

both_methods = pytest.mark.parametrize("method", ["shared", "fresh"])
both_powers = pytest.mark.parametrize("power", [1, 2])
ENDLESS = sf.Problem(n=math.inf)
RARE_OUTLIER = sf.Problem(n=1, power=2, data=[[0, 0, 0]] * 99 + [[99, 99, 99]])


@pytest.fixture
def net():
    return sf.Network.random((2, 6, 3), rng=0)


def linear(weights):
    return sf.Network.from_arrays([weights], None, "identity")


def assert_near(estimate, value):
    assert abs(estimate.value - value) < 4 * estimate.stderr


@both_methods
def test_the_recorded_seed_repeats_an_estimate(net, method):
    for rng in (None, 5, np.random.default_rng(0), [1, 2]):
        first = sf.estimate_sf(net, None, method, 100, rng)
        assert sf.estimate_sf(net, None, method, 100, first.seed) == first
        assert sf.estimate_sf(net, None, method, 100, first.seed + 1).value != first.value


def test_numpys_global_generator_is_left_alone(net):
    before = np.random.get_state()
    sf.estimate_sf(net, n_targets=10)
    np.testing.assert_equal(np.random.get_state(), before)


@both_methods
@pytest.mark.parametrize("count", [2, 3, 200, 4096, 5001, 100_001])
def test_targets_are_rounded_up_to_whole_sets(net, method, count):
    estimate = sf.estimate_sf(net, sf.Problem(n=3), method, count, 0)
    per_set, rest = divmod(estimate.n_targets, estimate.replicates)
    assert rest == 0 and count <= estimate.n_targets < count + per_set
    assert estimate.replicates >= min(count, 256)
    assert per_set == 1 or method == "shared"
    assert (estimate.method, estimate.upper) == (method, False)


def test_interval_is_students():
    estimate = sf.Estimate(2.0, 0.1, 80, 5, "shared", 0)
    assert estimate.interval() == pytest.approx(stats.t.interval(0.95, 4, 2.0, 0.1))
    assert estimate.interval(0.5) == pytest.approx(stats.t.interval(0.5, 4, 2.0, 0.1))
    assert (float(estimate), str(estimate)) == (2.0, "2 +- 0.1")
    with pytest.raises(ValueError, match="level"):
        estimate.interval(95)


def test_the_running_mean_keeps_its_precision_across_calls(rng):
    values = 1e6 + rng.standard_normal((1000, 2))
    rows = iter(values)

    def draw(seed, stream, out, advance):
        out[:] = [next(rows) for _ in out]

    mean = Mean(Terms(draw, 2, 64), 0).extend_to(70).extend_to(1000)
    assert_allclose(mean.value, values.mean(axis=0), rtol=1e-14)
    assert_allclose(mean.stderr, stats.sem(values), rtol=1e-9)


def test_shared_is_far_more_precise_for_the_same_forward_passes():
    net = linear(0.3 * np.eye(8, 4))
    shared = sf.estimate_sf(net, None, "shared", 64 * 1024, 0)
    fresh = sf.estimate_sf(net, None, "fresh", shared.replicates, 0)
    assert shared.stderr < fresh.stderr / 8


@both_methods
@pytest.mark.parametrize("rtol", [0.05, 0.002])
def test_rtol_is_reached_without_much_waste(net, method, rtol):
    estimate = sf.estimate_sf(net, sf.Problem(n=5), method, rng=0, rtol=rtol)
    assert estimate.stderr <= rtol * estimate.value
    assert rtol == 0.05 or estimate.stderr > 0.6 * rtol * estimate.value


def test_rtol_keeps_the_size_that_its_pilot_chose(net):
    with_rtol = sf.estimate_sf(net, None, "fresh", rng=0, rtol=0.002)
    assert with_rtol == sf.estimate_sf(net, None, "fresh", with_rtol.n_targets, 0)


@pytest.mark.parametrize("options", [{"rtol": 0.001}, {"n_targets": 10**5}], ids=str)
def test_progress_rises_to_its_total(net, options):
    calls = []
    common = {"problem": sf.Problem(n=5), "method": "fresh", "rng": 0, **options}
    estimate = sf.estimate_sf(net, callback=lambda *call: calls.append(call), **common)
    done, totals = np.array(calls).T
    assert (np.diff(done) > 0).all() and (done <= totals).all() and len(calls) > 1
    assert estimate.n_targets <= done[-1] == totals[-1]
    assert estimate == sf.estimate_sf(net, **common)


@both_methods
def test_huge_sets_are_scored_in_slices_that_report_progress(method, monkeypatch):
    monkeypatch.setattr(terms, "MOST_WORK_PER_CALL", 0)
    monkeypatch.setattr(terms, "MOST_ROWS_PER_SLICE", 16 * 20)
    calls, problem = [], sf.Problem(power=2, clip=None)
    curve = sf.sf_curve(
        linear(0.4 * np.eye(3, 2)), problem, [7, 20, 21, 130], method=method, n_targets=2048, rng=0,
        callback=lambda *call: calls.append(call),
    )  # fmt: skip
    expected = [exact.embedding_sf(2, 3, 0.4, n=n, power=2, scale=0.3) for n in curve.n]
    assert (np.abs(curve.value - expected) < 4 * curve.stderr).all()
    assert calls[-1] == (2048, 2048) and len(calls) > 7 * 16


@both_methods
def test_rtol_handles_an_sf_of_zero(method):
    problem = sf.Problem(data=np.zeros((3, 2)))
    estimate = sf.estimate_sf(sf.Network((1, 2)), problem, method, rng=0, rtol=0.01)
    assert (estimate.value, estimate.stderr) == (0, 0)


@both_methods
@both_powers
def test_curve_matches_exact_values(method, power):
    problem = sf.Problem(power=power, clip=None)
    net = linear(0.4 * np.eye(3, 2))
    curve = sf.sf_curve(net, problem, [40, 1, 7, 7, 130], method=method, rng=0)
    assert curve.n.tolist() == [1, 7, 40, 130]
    expected = [exact.embedding_sf(2, 3, 0.4, n=n, power=power, scale=0.3) for n in curve.n]
    assert (np.abs(curve.value - expected) < 4 * curve.stderr).all()


@both_methods
def test_default_curve_falls_from_one_to_the_estimate_at_n(net, method):
    curve = sf.sf_curve(net, method=method, n_targets=1000, rng=3)
    assert (curve.n[0], curve.n[-1]) == (1, 100) and (np.diff(curve.value) < 0).all()
    assert curve.value[-1] == pytest.approx(sf.estimate_sf(net, None, method, 1000, 3).value)


@both_powers
def test_infinite_n_measures_the_distance_to_a_plane(power):
    # The gain is so small that no likely input comes near most targets.
    problem = sf.Problem(n=math.inf, power=power, clip=None)
    estimate = sf.estimate_sf(linear(np.eye(5, 2) * [0.01, 0.05]), problem, n_targets=2000, rng=0)
    assert_near(estimate, exact.constant_sf(np.zeros(3), power=power, scale=0.3, clip=None))
    assert estimate.upper and "upper estimate" in str(estimate)


def test_infinite_n_is_zero_for_a_network_that_reaches_everything():
    assert sf.estimate_sf(linear([[1, 0.5], [0, 0.3]]), ENDLESS, n_targets=200, rng=0).value < 1e-5


def test_infinite_n_of_a_constant_network():
    estimate = sf.estimate_sf(sf.Network((2, 3)), ENDLESS, n_targets=1000, rng=0)
    assert_near(estimate, exact.constant_sf(np.zeros(3), power=1, scale=0.3, clip=1.0))


def test_infinite_n_matches_a_dense_search_along_a_curve(rng):
    net = sf.Network.random((1, 10, 2), bias="random", rng=1)
    targets = 0.3 * rng.standard_normal((1, 2), np.float32)
    curve = reference.forward(net, np.sinh(np.linspace(-8, 8, 100_001))[:, None])
    problem = sf.Problem(n="inf", data=targets, standardize=False)
    estimate = sf.estimate_sf(net, problem, n_targets=2, rng=0)
    assert estimate.value == pytest.approx(reference.nearest(curve, targets)[0][0] ** 0.5, rel=1e-4)


@both_powers
def test_a_callable_gets_the_same_draws_as_a_network(net, power):
    common = {"problem": sf.Problem(n=40, power=power), "n_targets": 2048, "rng": 0}
    wrapped = sf.sf_curve(lambda x: reference.forward(net, x), inputs=2, **common)
    assert_allclose(wrapped.value, sf.sf_curve(net, **common).value, rtol=1e-5)


@both_methods
def test_a_callable_may_return_a_flat_array(method):
    problem = sf.Problem(n=6, clip=None)
    estimate = sf.estimate_sf(lambda x: 0.4 * x[:, 0], problem, method, 2000, 0, inputs=1)
    assert_near(estimate, exact.embedding_sf(1, 1, 0.4, n=6, power=1, scale=0.3))


def test_a_callable_need_not_be_defined_at_zero():
    def sphere(x):
        return 0.5 * x / np.linalg.norm(x, axis=1, keepdims=True)

    estimate = sf.estimate_sf(sphere, sf.Problem(n=1, power=2, clip=None), rng=0, inputs=3)
    assert_near(estimate, 0.5**2 + 3 * 0.3**2)


@both_methods
@both_powers
def test_data_targets(method, power, rng):
    data = rng.exponential(size=(37, 3))
    problem = sf.Problem(4, power, data=data, standardize=False)
    estimate = sf.estimate_sf(sf.Network((1, 3)), problem, method, rng=0)
    assert_near(estimate, np.mean(np.linalg.norm(data, axis=1) ** power))


@pytest.mark.parametrize("n", [5, math.inf])
def test_data_is_scored_in_each_columns_spread_and_by_name(n, rng):
    centre, spread = np.array([1.7e9, 0.0]), np.array([50, 1e-4])
    rows = centre + spread * rng.standard_normal((500, 2))
    problem = sf.Problem(n, 2, data=pd.DataFrame(rows[:, ::-1], columns=["b", "a"]))
    scales = np.array(problem.units.scales[::-1])
    constant = sf.Network((1, 2), output_offset=centre + [100, 0], output_columns=["a", "b"])
    expected = np.mean(np.sum(((rows - centre - [100, 0]) / scales) ** 2, axis=1))
    assert_near(sf.estimate_sf(constant, problem, rng=0), expected)
    assert sf.collapsed_sf(2, problem) == pytest.approx((rows.var(axis=0) / scales**2).sum())
    if n < math.inf:
        unnamed = sf.estimate_sf(lambda x: constant(x)[:, ::-1], problem, rng=0, inputs=1)
        assert_near(unnamed, expected)


def test_a_problem_keeps_its_own_copy_of_the_data():
    data = np.eye(3, dtype=np.float32)
    problem = sf.Problem(data=data)
    data[:] = 0
    assert_array_equal(problem.data, np.eye(3))


@pytest.mark.parametrize("problem", [None, ENDLESS], ids=["finite", "endless"])
def test_nan_parameters_are_refused(net, problem):
    net.params[4] = np.nan
    with pytest.raises(ValueError, match=r"params\[4\]"):
        sf.estimate_sf(net, problem)


@pytest.mark.parametrize("problem", [None, ENDLESS], ids=["finite", "endless"])
def test_a_network_for_raw_data_has_no_sf(problem):
    with pytest.raises(ValueError, match="raw data"):
        sf.estimate_sf(sf.Network((1, 1), input_offset=[1e9]), problem, n_targets=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rtol", [None, 0.1])
@pytest.mark.parametrize(("method", "n"), [("shared", 100), ("fresh", 100), ("shared", math.inf)])
@pytest.mark.parametrize("gain", [1e-5, 3e38], ids=["distances", "outputs"])
def test_overflow_never_gives_a_finite_sf(gain, method, n, rtol):
    net = sf.Network.from_arrays([[[gain], [0]]], [[0, 1e30]], "identity")
    estimate = sf.estimate_sf(net, sf.Problem(n=n), method, 64, 0, rtol=rtol)
    assert not math.isfinite(estimate.value)


@both_methods
def test_one_overflowing_output_among_good_ones_is_not_skipped(method):
    net = sf.Network.from_arrays([[[1.2e38]], [[1e-38]]], None, "relu")
    assert math.isnan(sf.estimate_sf(net, None, method, 256, 0).value)


@both_methods
def test_memory_does_not_grow_with_the_targets(method):
    def peak(sets):
        tracemalloc.start()
        try:
            count = sets * (64 if method == "shared" else 1)
            sf.estimate_sf(sf.Network((1, 1)), sf.Problem(n=1), method, count, 0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    sf.estimate_sf(sf.Network((1, 1)), None, method, 2)
    assert peak(2**20) < 1.2 * peak(2**17)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "best"}, "method"),
        ({"n_targets": 1}, "n_targets"),
        ({"n_targets": 100.5}, "n_targets"),
        ({"n_targets": 10**13}, "n_targets"),
        ({"n_targets": 0, "rtol": 0.1}, "n_targets"),
        ({"rtol": 0}, "rtol"),
        ({"rtol": math.nan}, "rtol"),
        ({"rtol": 1e-6, "method": "fresh", "problem": RARE_OUTLIER}, "rtol"),
        ({"rng": -1}, "seed"),
        ({"rng": "seven"}, "rng"),
        ({"problem": sf.Problem(data=np.eye(4))}, "4 columns"),
        ({"net": "net.npz"}, "net must be"),
        ({"inputs": 3}, "takes 2"),
        ({"net": np.tanh}, "inputs"),
        ({"net": np.tanh, "inputs": 0}, "inputs"),
        ({"net": np.tanh, "inputs": 2, "problem": ENDLESS}, "finite n"),
        ({"net": lambda x: x[:1], "inputs": 2}, "1 rows"),
        ({"net": lambda x: np.where(x > 3, np.nan, x), "inputs": 2}, "not finite"),
    ],
)
def test_bad_arguments_are_named(net, arguments, message):
    with pytest.raises(ValueError, match=message):
        sf.estimate_sf(**{"net": net, "rng": 0, **arguments})


@pytest.mark.parametrize("sizes", [[], [0, 5], [2.5], [10**9]], ids=str)
def test_bad_sizes_are_named(net, sizes):
    with pytest.raises(ValueError, match="size"):
        sf.sf_curve(net, sizes=sizes)


def test_bad_problems_are_named(net):
    with pytest.raises(ValueError, match="finite n"):
        sf.sf_curve(net, ENDLESS)
    with pytest.raises(TypeError, match="problem"):
        sf.estimate_sf(net, 100)
