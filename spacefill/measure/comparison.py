"""Several networks' SF on the same draws, so that the targets' noise cancels in a difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill.model.network import Network
from spacefill.spec.problem import Problem, as_problem

from .estimate import Callback, Estimate, estimates_from, sample_size, sizes_of, terms_of
from .terms import Advance, Terms


@dataclass(frozen=True)
class Comparison:
    """What `compare_sf` returns.

    Attributes
    ----------
    estimates : tuple of Estimate
        Each network's SF.
    differences : tuple of Estimate
        Each network's SF less the first's, with the standard error of that difference.
    """

    estimates: tuple[Estimate, ...]
    differences: tuple[Estimate, ...]


def compare_sf(
    nets: Sequence[Network],
    problem: Problem | None = None,
    method: str = "shared",
    n_targets: int | None = None,
    rng: Any = None,
    *,
    rtol: float | None = None,
    callback: Callback | None = None,
) -> Comparison:
    """Estimate the SF of several networks on the same targets.

    Parameters
    ----------
    nets : sequence of Network
        They must have the same number of outputs. Those with as many inputs share those too.
    problem, method, n_targets, rng, rtol, callback
        As for `estimate_sf`. `rtol` is for the first network's SF.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> nets = [sf.Network((1, 10, 2)), sf.Network.random((1, 10, 2), init="spread", rng=0)]
    >>> sf.compare_sf(nets).differences[1].value < 0
    True
    """
    if len(widths := {net.outputs for net in nets}) != 1:
        raise ValueError(f"the networks must have the same outputs, but have {sorted(widths)}")
    problem = as_problem(problem)
    sizes, largest = sizes_of(problem), max(nets, key=lambda net: len(net.params))
    per_term, count = sample_size(largest, problem, sizes, method, n_targets, rtol is not None)
    sources = [terms_of(net, problem, sizes, method, per_term) for net in nets]

    def draw(seed: int, stream: int, out: np.ndarray, advance: Advance) -> None:
        scores = np.empty((len(nets), len(out), 1))
        for source, terms in zip(sources, scores, strict=True):
            source.draw(seed, stream, terms, lambda done: advance(done / len(nets)))
        out[:] = np.hstack([*scores, *(scores - scores[0])])

    paired = Terms(draw, 2 * len(nets), min(source.per_call for source in sources))
    found = estimates_from(paired, per_term, count, problem, method, rng, rtol, callback)
    return Comparison(tuple(found[: len(nets)]), tuple(found[len(nets) :]))
