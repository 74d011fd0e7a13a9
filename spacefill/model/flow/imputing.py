"""Filling gaps from the known cells of their rows."""

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.kernels.flow.inverse import COMPLETE
from spacefill.model.network import normal_draws

from .contexts import contexts_for, uncertain_cells
from .particles import Particles
from .walks import Walkable, Walker
from .wiring import latin_hypercube

PARTICLES = 128
CHUNK_CELLS = 2**20


def imputed(
    net: Walkable, given: np.ndarray, quantile: float | None, draw: bool, seed: int
) -> np.ndarray:
    """The `given` rows, with a value in each gap."""
    if draw and quantile is not None:
        raise ValueError("give quantile or draw, not both")
    share = 0.5 if quantile is None else checks.real("quantile", quantile, 0, 1)
    labels = np.array([len(column.labels) for column in net.schema.used])
    rows, rng = given.copy(), np.random.default_rng(key(seed, "impute"))
    needy = np.flatnonzero(np.isnan(rows).any(axis=1))
    size = max(CHUNK_CELLS // (PARTICLES * net.inputs + len(net.maps.lookups)), 1)
    spread = _stratified(net.inputs, rng)
    for start in range(0, len(needy), size):
        own = needy[start : start + size]
        cells = rows[own]
        # A label that was never seen says nothing, but is no gap either.
        contexts = contexts_for(
            net.maps, cells, ~np.isnan(cells) & ((cells < labels) | (labels == 0))
        )
        shape = len(own), PARTICLES, net.inputs
        z = (
            normal_draws(key(seed, f"draws {start}"), *shape)
            if draw
            else np.tile(spread, (len(own), 1, 1))
        )
        cloud = Particles(
            Walker(net, COMPLETE, contexts), uncertain_cells(net.maps, contexts), z, rng
        )
        cloud.temper()
        weights = cloud.weights()
        drawn = _first_reaching(weights, rng.random((len(own), 1)))
        for j in np.flatnonzero(np.isnan(cells).any(axis=0)):
            empty = np.flatnonzero(np.isnan(cells[:, j]))
            values = cloud.rows[empty, :, j]
            if draw:
                rows[own[empty], j] = values[np.arange(len(empty)), drawn[empty]]
            elif labels[j]:
                rows[own[empty], j] = _modes(values, weights[empty])
            else:
                rows[own[empty], j] = _quantiles(values, weights[empty], share)
    return rows


def _stratified(width: int, rng: np.random.Generator) -> np.ndarray:
    """Normal points that lie more evenly than draws do, so quantiles have less noise."""
    from scipy.special import ndtri

    return np.ascontiguousarray(ndtri(latin_hypercube(PARTICLES, width, rng)), np.float32)


def _first_reaching(weights: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    sums = np.cumsum(weights, axis=1)
    return ((sums >= share * sums[:, -1:]) & (sums > 0)).argmax(axis=1)


def _sorted(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(values, axis=1)
    return np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1)


def _quantiles(values: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    values, weights = _sorted(values, weights)
    # The quantiles of n random draws lie (share - 1/2) / n too far in. Those of stratified draws do
    # not, so only the part of 1 / n that comes from uneven weights counts.
    unevenness = np.square(weights).sum(axis=1, keepdims=True) - 1 / PARTICLES
    shares = np.clip(share + (share - 0.5) * unevenness, 0, 1)
    return values[np.arange(len(values)), _first_reaching(weights, shares)]


def _modes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values, weights = _sorted(values, weights)
    sums, starts_run = np.cumsum(weights, axis=1), np.diff(values, axis=1, prepend=-1) > 0
    in_run = sums - np.maximum.accumulate((sums - weights) * starts_run, axis=1)
    return values[np.arange(len(values)), in_run.argmax(axis=1)]
