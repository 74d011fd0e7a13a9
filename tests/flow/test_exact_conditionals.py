"""Conditional draws and filled gaps, against the map's own law, enumerated from its density."""

import itertools

import numpy as np
import pandas as pd
import pytest

import spacefill as sf

NAMES = ["kind", "x", "y", "flag", "grade"]
LEVELS = {"kind": 3, "flag": 2, "grade": 4}
CONTEXT = {"kind": 2, "x": 0.9, "y": 1.3, "flag": 1, "grade": 1}
PATTERNS = [known for size in range(5) for known in itertools.combinations(NAMES, size)]
GRID_POINTS, DRAWS, FILLS = 60, 4000, 500
FARTHEST = 3.0  # Over the root of their number. Independent draws exceed it once in 100,000 times.


def table(count, rng):
    """Each column says much about the others, and y bends, so x given y has two modes."""
    kind = rng.choice(3, count, p=[0.5, 0.3, 0.2])
    x = rng.normal(np.array([0, 1, -1])[kind], 0.8)
    y = 2 * np.tanh(x * x / 2) + 0.4 * (kind == 1) + rng.normal(0, 0.4, count)
    flag = rng.logistic(size=count) < 1.5 * x + 2.5 * (kind == 2) - 1.5
    grade = np.digitize(y + flag + rng.normal(0, 0.6, count), [0.5, 1.5, 2.5])
    labels = {"kind": np.array(["a", "b", "c"])[kind], "flag": np.where(flag, "yes", "no")}
    return pd.DataFrame({"x": x, "y": y, "grade": grade} | labels)[NAMES]


@pytest.fixture(scope="module", params=[None, ["y", "x"]], ids=["labels first", "numbers first"])
def net(request):
    rows = table(4000, np.random.default_rng(0))
    return sf.gaussianize(rows, given=request.param, steps=400, rng=0).network


class Law:
    """The probability of each cell of a grid over the unknown columns, given the known ones."""

    def __init__(self, net, known):
        self.row = np.array([CONTEXT[name] if name in known else np.nan for name in NAMES])
        self.unknown = np.flatnonzero(np.isnan(self.row))
        self.edges = [self._edges(net, j) for j in self.unknown]
        self.middles = [(edges[1:] + edges[:-1]) / 2 for edges in self.edges]
        mesh = np.stack(np.meshgrid(*self.middles, indexing="ij"), axis=-1)
        rows = np.tile(self.row, (*mesh.shape[:-1], 1))
        rows[..., self.unknown] = mesh
        densities = np.exp(net.log_density(rows))
        self.joint = densities / densities.sum()

    @staticmethod
    def _edges(net, j):
        if NAMES[j] in LEVELS:
            return np.arange(LEVELS[NAMES[j]] + 1) - 0.5
        least, most = net.maps.rules.bounds[:, net.maps.positions[j]]
        return np.linspace(least - 1e-6, most + 1e-6, GRID_POINTS + 1)

    def marginals(self):
        """For each unknown column: its index, its edges, its middles and their probabilities."""
        for axis, j in enumerate(self.unknown):
            shares = np.moveaxis(self.joint, axis, 0).reshape(self.joint.shape[axis], -1).sum(1)
            yield j, self.edges[axis], self.middles[axis], shares

    def distance(self, rows):
        """The Kolmogorov-Smirnov statistic, from the joint distribution functions."""
        difference = np.histogramdd(rows[:, self.unknown], self.edges)[0] / len(rows) - self.joint
        for axis in range(difference.ndim):
            difference = difference.cumsum(axis)
        return np.abs(difference).max() * np.sqrt(len(rows))


@pytest.fixture(scope="module", params=PATTERNS, ids=lambda known: "+".join(known) or "nothing")
def law(request, net):
    return Law(net, request.param)


def test_samples_follow_the_law(net, law, rng):
    values = CONTEXT | {"kind": "c", "flag": "yes"}
    given = {name: values[name] for j, name in enumerate(NAMES) if j not in law.unknown}
    drawn = net.sample(DRAWS, rng, given=given)
    assert ((drawn == law.row) | np.isnan(law.row)).all() and law.distance(drawn) < FARTHEST


def test_filled_draws_follow_the_law(net, law, rng):
    assert law.distance(net.impute(np.tile(law.row, (FILLS, 1)), draw=True, rng=rng)) < FARTHEST


def test_quantiles_means_and_likeliest_labels_are_the_laws(net, law, rng):
    def fills(**options):
        return np.vstack([net.impute(law.row[None], rng=rng, **options) for _ in range(10)])

    quantiles, means = {share: fills(quantile=share) for share in (0.1, 0.5, 0.9)}, fills(mean=True)
    for j, edges, middles, shares in law.marginals():
        below, mean = np.r_[0, shares.cumsum()], shares @ middles
        if NAMES[j] in ("kind", "flag"):
            assert shares[quantiles[0.5][:, j].astype(int)].mean() > shares.max() - 0.06
            continue
        # A whole number's quantile is any level that spans the share, and its mean is rounded.
        slack = 0.5 * (NAMES[j] == "grade")
        for share, rows in quantiles.items():
            low, high = (np.interp(rows[:, j] + s, edges, below).mean() for s in (-slack, slack))
            assert low - 0.06 < share < high + 0.06
        assert abs(means[:, j].mean() - mean) < slack + 0.2 * np.sqrt(
            shares @ (middles - mean) ** 2
        )
