"""The kit passes a plain estimator, however noisy, and catches the faults planted in it."""

import re

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import spacefill as sf
from spacefill.testing import assert_unbiased, exact_cases, measure_bias
from spacefill.testing.__main__ import main
from spacefill.testing.cases import fixed_cases

EXACT = {(case.network.params.tobytes(), case.problem): case.sf for case in fixed_cases()}
FIXED_ONLY = {"cases": st.sampled_from(fixed_cases())}


def plain(net, problem, rng, targets=1, extra=0, clipped=True, resampled=False, widen=1.0):
    n = problem.n + extra
    x = rng.standard_normal((targets, n, net.inputs))
    if resampled:
        x = np.take_along_axis(x, rng.integers(n, size=(targets, n, 1)), axis=1)
    y = widen * problem.scale * rng.standard_normal((targets, 1, net.outputs))
    if clipped and problem.clip:
        y = y.clip(-problem.clip, problem.clip)
    return np.mean(np.linalg.norm(net(x) - y, axis=2).min(axis=1) ** problem.power)


def oracle(net, problem, rng):
    return EXACT[net.params.tobytes(), problem]


def too_high(net, problem, rng):
    return 1.01 * plain(net, problem, rng)


def failing_case(estimator, **options):
    with pytest.raises(AssertionError, match=r"expected \d.* got ") as caught:
        assert_unbiased(estimator, **options)
    names = {"sf": sf}
    exec(str(caught.value).partition("\n")[2], names)
    return names["net"], names["problem"], str(caught.value)


@pytest.mark.parametrize("targets", [1, 100])
def test_an_unbiased_estimator_passes(targets):
    assert_unbiased(lambda *given: plain(*given, targets), examples=10)


@pytest.mark.parametrize("targets", [1, 100])
@pytest.mark.parametrize(
    "fault", [{"extra": 1}, {"clipped": False}, {"resampled": True}, {"widen": 1.01}], ids=str
)
def test_planted_faults_are_caught(fault, targets):
    _, problem, _ = failing_case(lambda *given: plain(*given, targets, **fault))
    assert problem.n <= 3


@pytest.mark.parametrize("targets", [1, 16])
@pytest.mark.parametrize("order", [1, np.inf])
def test_picking_the_nearest_output_by_another_metric_is_caught(order, targets):
    def estimate(net, problem, rng):
        y = problem.scale * rng.standard_normal((targets, 1, net.outputs))
        y = y.clip(-problem.clip, problem.clip) if problem.clip else y
        offsets = net(rng.standard_normal((problem.n, net.inputs))) - y
        picked = offsets[range(targets), np.linalg.norm(offsets, order, axis=2).argmin(axis=1)]
        return np.mean(np.linalg.norm(picked, axis=1) ** problem.power)

    net, problem, _ = failing_case(estimate, examples=1)
    assert net.outputs > 1 and problem.n > 1


@pytest.mark.parametrize("factor", [0.99, 1.01])
def test_a_bias_of_one_percent_is_caught_from_single_terms_and_reported(factor):
    net, _, message = failing_case(lambda *given: factor * plain(*given))
    expected, got = map(float, re.search(r"expected (\S+) .* got (\S+)", message).groups())
    assert net.layers == (1, 1) and got / expected == pytest.approx(factor, abs=0.005)


def test_a_fault_outside_the_fixed_cases_is_found_and_shrunk():
    def faulty(net, problem, rng):
        return plain(net, problem, rng, 8) * (2 if 4 <= net.outputs < 16 else 1)

    net, problem, _ = failing_case(faulty, seconds=600)
    assert net.outputs <= 6 and problem.n == 1


def test_rounding_and_rare_large_results_raise_no_alarm():
    assert_unbiased(lambda *given: np.float32(oracle(*given)), **FIXED_ONLY)
    assert_unbiased(lambda *given: oracle(*given) * 100 * (given[2].random() < 0.01), **FIXED_ONLY)


@pytest.mark.parametrize(
    "estimator",
    [
        lambda *given: np.nan,
        lambda *given: np.inf,
        lambda *given: 1.001 * oracle(*given),
        lambda net, problem, rng: plain(net, problem, np.random.default_rng(0)),
    ],
    ids=["nan", "inf", "exact but for 0.1%", "a fixed seed"],
)
def test_results_without_noise_are_judged_too(estimator):
    failing_case(estimator)


@given(exact_cases())
def test_cases_agree_with_plain_sampling(case):
    net, problem, value = case
    mean, stderr = reference.sf(net, problem, 4000, np.random.default_rng(0))
    assert abs(mean - value) < 6 * stderr


def test_the_measured_bias_has_an_interval_around_the_truth():
    bias = measure_bias(lambda *given: oracle(*given) * given[2].normal(1.02, 0.01))
    assert bias.value == pytest.approx(0.02, abs=0.002)
    calls = 100 * len(fixed_cases())
    assert (bias.high - bias.low) / 2 == pytest.approx(1.98 * 0.01 / calls**0.5, rel=0.15)


def test_the_command_prints_each_bias_and_fails_on_a_biased_estimator(capsys):
    names = [f"{__name__}:plain", f"{__name__}:too_high"]
    assert main([*names, "--examples", "1", "--seed", "0"]) == 1
    good, bad, *_ = capsys.readouterr().out.splitlines()
    assert re.search(r"plain +bias \S+%, 95% interval \S+% to \S+%  passed", good)
    assert "too_high" in bad and "FAILED" in bad
