"""Gaussianization against simpler transforms, and against the same recipe in PyTorch."""

import datasets
import numpy as np
import peers_eager as eager
from quality import timed
from scipy.special import ndtri
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from timing import duration, table

import spacefill as sf

SEEDS = range(5)


def _whitening(rows, outputs, first=None):
    return make_pipeline(first or StandardScaler(), PCA(outputs, whiten=True)).fit(rows).transform


def _quantiles(rows, outputs):
    first = QuantileTransformer(n_quantiles=min(1000, len(rows)), output_distribution="normal")
    return _whitening(rows, outputs, first)


def _rbig(rows, outputs):
    """Rotation-based iterative Gaussianization: make each column normal, rotate, and repeat."""
    rng, levels, stages = np.random.default_rng(0), (np.arange(200) + 0.5) / 200, []

    def through(x, knots, rotation):
        columns = [np.interp(c, k, ndtri(levels)) for c, k in zip(x.T, knots.T, strict=True)]
        return np.column_stack(columns) @ rotation

    x = rows
    for _ in range(30):
        rotation = np.linalg.qr(rng.standard_normal((rows.shape[1],) * 2))[0]
        stages.append((np.quantile(x, levels, axis=0), rotation))
        x = through(x, *stages[-1])

    def transform(x):
        for stage in stages:
            x = through(x, *stage)
        return x[:, :outputs]

    return transform


def _ours(rows, outputs, **options):
    layers = None if outputs == rows.shape[1] else (rows.shape[1], 64, 64, outputs)
    return sf.gaussianize(rows, layers, rng=0, **options).network


METHODS = {
    "spacefill": _ours,
    "loss=moments": lambda rows, outputs: _ours(rows, outputs, loss="moments"),
    "whitening": _whitening,
    "QuantileTransformer": _quantiles,
    "RBIG": _rbig,
}


def _split(name, rng):
    if name == "breast cancer":
        rows = rng.permutation(load_breast_cancer().data)
        return rows[114:], rows[:114]
    return getattr(datasets, name)(10_000, rng), getattr(datasets, name)(2000, rng)


def gaussianization():
    """SW / NN on rows that no method saw, as the mean of 5 data sets. Ideal is about 1.1 / 0.5."""
    seconds = {name: [] for name in METHODS}

    def row(name, outputs):
        cells = []
        for method, fit in METHODS.items():
            scores = []
            for seed in SEEDS if method != "loss=moments" else SEEDS[:1]:
                rng = np.random.default_rng(seed)
                training, held = _split(name, rng)
                transform, spent = timed(fit, training, outputs)
                scores.append(datasets.scores(transform(held), rng))
                seconds[method].append(spent)
            cells.append("{:.2f} / {:.2f}".format(*np.mean(scores, axis=0)))
        return [f"{name}, to {outputs}", *cells]

    def rows():
        for case in ("banana", 2), ("moons", 2), ("ring", 2), ("skewed", 5), ("skewed", 2):
            yield row(*case)
        yield row("breast cancer", 30)
        yield ["median time", *(duration(np.median(spent)) for spent in seconds.values())]

    return table(["data", *METHODS], rows())


def gaussianization_speed():
    """The same loss, batch and steps in PyTorch, on the moons data, through 2,64,64,2."""
    rng = np.random.default_rng(0)
    training, held = _split("moons", rng)
    white = _whitening(training, 2)
    net = sf.Network.random((2, 64, 64, 2), "tanh", "identity", bias="random", rng=0)

    def row(batch, parts, steps):
        options = {"batch": batch, "parts": parts, "steps": steps, "rate": 0.01}
        _ours(training, 2, steps=2)
        ours, seconds = timed(_ours, training, 2, **options)
        peer, peer_seconds = timed(eager.gaussianize, net, white(training), **options)
        scores = [datasets.scores(outputs, rng)[0] for outputs in (ours(held), peer(white(held)))]
        times = duration(seconds), duration(peer_seconds), f"{peer_seconds / seconds:.1f}x"
        return [
            f"{steps:,} steps of {parts} x {batch:,} rows",
            *times,
            "{:.2f}, {:.2f}".format(*scores),
        ]

    header = ["recipe", "spacefill", "PyTorch", "ratio", "SW of each"]
    return table(header, (row(*case) for case in ((256, 1, 2000), (1024, 2, 2000))))


SECTIONS = [gaussianization, gaussianization_speed]
