"""Test the installed estimators for bias, or your own, and print each one's with its interval."""

import argparse
import dataclasses
import pkgutil
import sys
from typing import Any

from spacefill.base.seeds import seed_from
from spacefill.measure.estimate import estimate_sf, sf_curve
from spacefill.model.network import Network
from spacefill.spec.problem import Problem

from .unbiased import Estimator, assert_unbiased, measure_bias

TARGETS = 4096


def _from_curve(net: Network, problem: Problem, rng: Any) -> float:
    longer = dataclasses.replace(problem, n=2 * problem.n)
    return float(sf_curve(net, longer, [problem.n, longer.n], n_targets=TARGETS, rng=rng).value[0])


ESTIMATORS: dict[str, Estimator] = {
    "shared": lambda net, problem, rng: estimate_sf(net, problem, "shared", TARGETS, rng),
    "fresh": lambda net, problem, rng: estimate_sf(net, problem, "fresh", TARGETS, rng),
    "rtol": lambda net, problem, rng: estimate_sf(net, problem, "fresh", 2, rng, rtol=0.02),
    "curve": _from_curve,
    "function": lambda net, problem, rng: estimate_sf(
        net.__call__, problem, "shared", TARGETS, rng, inputs=net.inputs
    ),
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m spacefill.testing", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODULE:FUNCTION", help="your own estimators")
    parser.add_argument("--examples", type=int, default=50, help="cases to draw for each")
    parser.add_argument("--seconds", type=float, default=5, help="most time to draw cases for each")
    parser.add_argument("--seed", type=int, help="repeats a run; by default a new one is drawn")
    given, failed = parser.parse_args(arguments), False
    try:
        estimators = {name: pkgutil.resolve_name(name) for name in given.names} or ESTIMATORS
        seed, width = seed_from(given.seed), max(map(len, estimators))
    except (ImportError, AttributeError, ValueError) as error:
        parser.error(str(error))
    for name, estimator in estimators.items():
        try:
            assert_unbiased(estimator, examples=given.examples, seconds=given.seconds, rng=seed)
            verdict = "passed"
        except AssertionError as error:
            verdict, failed = f"FAILED: {error}", True
        print(f"{name:<{width}}  bias {measure_bias(estimator, rng=seed)}  {verdict}", flush=True)
    print(f"seed {seed}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
