"""Networks and problems whose SF is known exactly."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spacefill.base import checks
from spacefill.model.network import Network
from spacefill.spec.problem import Problem

from . import exact

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# Past this n, squared distances in one or two dimensions are too skewed for a test of their mean.
MOST_SKEWED_N = 6


class Case(NamedTuple):
    """A network and a problem whose SF is known. `print(case)` gives code that makes them.

    Attributes
    ----------
    network : Network
    problem : Problem
    sf : float
        The exact SF, to about seven digits.
    """

    network: Network
    problem: Problem
    sf: float

    def __str__(self) -> str:
        """Code that makes the network and the problem."""
        net, problem = self.network, self.problem
        params = f"[{', '.join(map(str, net.params))}]" if net.params.any() else None
        activations = f"{net.activation!r}, {net.output_activation!r}"
        settings = {"n": problem.n, **_target(problem)}
        return (
            f"net = sf.Network({net.layers}, {params}, {activations})\n"
            f"problem = sf.Problem({', '.join(f'{k}={v}' for k, v in settings.items())})"
        )


def _target(problem: Problem) -> dict[str, Any]:
    return {"power": problem.power, "scale": problem.scale, "clip": problem.clip}


def _described(net: Network) -> tuple[Any, Any, str, str]:
    return net.weights, net.biases, net.activation, net.output_activation


def _without_heavy_skew(problem: Problem, outputs: int) -> Problem:
    skewed = outputs <= 2 and problem.n > MOST_SKEWED_N
    return dataclasses.replace(problem, power=1) if skewed else problem


def constant(output: Sequence[float], problem: Problem) -> Case:
    """A network that always gives `output`."""
    net = Network.from_arrays([np.zeros((len(output), 1))], [output], "identity")
    return Case(net, problem, exact.constant_sf(net.biases[0], **_target(problem)))


def chain(units: Sequence[tuple[float, float]], last: str, problem: Problem) -> Case:
    """Single units, each a weight and a bias, so that the output is monotone in the input."""
    net = Network.from_arrays([[[w]] for w, _ in units], [[b] for _, b in units], "tanh", last)
    problem = _without_heavy_skew(problem, 1)
    return Case(net, problem, exact.monotone_sf(*_described(net), n=problem.n, **_target(problem)))


def embedding(inputs: int, spare: int, gain: float, problem: Problem) -> Case:
    """x -> (gain x, 0, ..., 0), with the gain in units of the targets' scale, and no clip."""
    outputs = inputs + spare
    net = Network.from_arrays([gain * problem.scale * np.eye(outputs, inputs)], None, "identity")
    problem = dataclasses.replace(_without_heavy_skew(problem, outputs), clip=None)
    size = {"n": problem.n, "power": problem.power, "scale": problem.scale}
    return Case(net, problem, exact.embedding_sf(inputs, outputs, net.params[0].item(), **size))


def single(widths: Sequence[int], activation: str, seed: int, problem: Problem) -> Case:
    """A random network at n = 1: a curve if it is tanh, and else an affine map with no clip."""
    affine = activation == "identity"
    layers = widths if affine else (1, *widths[1:])
    net = Network.random(layers, activation, bias="random", rng=seed)
    problem = dataclasses.replace(problem, n=1, clip=None if affine else problem.clip)
    return Case(net, problem, exact.single_sf(*_described(net), **_target(problem)))


def exact_cases() -> "SearchStrategy[Case]":
    """A Hypothesis strategy of cases whose SF is known, which shrinks to small ones.

    The networks have tanh and identity layers, the targets are Gaussian, with or without a clip,
    and n is from 1 to 130.

    Returns
    -------
    hypothesis.strategies.SearchStrategy of Case

    Examples
    --------
    >>> from spacefill.testing import exact_cases
    >>> unclipped = exact_cases().filter(lambda case: case.problem.clip is None)
    """
    st = checks.extra("hypothesis.strategies", "testing")

    def tenths(least: int, most: int) -> Any:
        return st.integers(least, most).map(lambda count: count / 10)

    counts = st.integers(1, 8) | st.integers(1, 130)
    problems = st.builds(
        Problem, counts, st.integers(1, 2), tenths(1, 10), st.none() | tenths(3, 15)
    )
    gains, names = tenths(3, 15) | tenths(-15, -3), st.sampled_from(["identity", "tanh"])
    units = st.lists(st.tuples(gains, tenths(-5, 5)), min_size=1, max_size=3)
    widths = st.lists(st.integers(1, 6), min_size=2, max_size=4)
    return st.one_of(
        st.builds(constant, st.lists(tenths(-30, 30), min_size=1, max_size=30), problems),
        st.builds(chain, units, names, problems),
        st.builds(embedding, st.integers(1, 5), st.integers(0, 25), gains, problems),
        st.builds(single, widths, names, st.integers(0, 999), problems),
    )


@functools.cache
def fixed_cases() -> tuple[Case, ...]:
    """Cases in which a usual fault stands far out of the noise of even one term, smallest first."""
    line, far = [(1.0, 0.0)], [(0.2, 20.0)]
    return (
        # Far from the targets, all distances are alike, so any factor in the result shows.
        constant([20.0], Problem(1, 1, clip=None)),
        constant([20.0], Problem(1, 2)),
        # Most targets are clipped.
        constant([0.0], Problem(1, 1, 1.0, 0.5)),
        # With few outputs, their number and their independence matter most.
        chain(line, "identity", Problem(1, 1, 0.1, None)),
        chain(line, "identity", Problem(2, 1, 0.1)),
        chain(line, "tanh", Problem(4, 2, 1.0, 0.5)),
        chain(far, "identity", Problem(5, 1)),
        chain(far, "identity", Problem(40, 1, clip=None)),
        embedding(2, 1, 3.0, Problem(3, 2)),
        # In many dimensions, all targets have like norms, so a fault in their scale shows.
        constant([0.0] * 256, Problem(3, 2)),
        # Among many outputs in many dimensions, another metric often picks another as the nearest.
        embedding(16, 0, 3.0, Problem(100, 1)),
    )
