"""Other models of a table's joint law. Each maps, scores and samples its columns' normal scores."""

import copy
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

LOG_ROOT_TAU = np.log(2 * np.pi) / 2


class Model(NamedTuple):
    log_density: Callable
    sample: Callable
    forward: Callable | None = None
    inverse: Callable | None = None
    seconds: float | None = None  # If its best state came before the end of its fit.


class NormalScores:
    """Each column's rank as a normal quantile, with ties spread at random."""

    def __init__(self, rows):
        self.columns = np.sort(rows.T)

    def forward(self, rows, rng):
        pairs = zip(self.columns, rows.T, strict=True)
        ranks = [rng.uniform(c.searchsorted(x), c.searchsorted(x, "right") + 1) for c, x in pairs]
        return ndtri(np.transpose(ranks) / (self.columns.shape[1] + 1))

    def inverse(self, u):
        count = self.columns.shape[1]
        ranks = np.minimum(ndtr(u.astype(float)) * count, count - 1).astype(int)
        return np.take_along_axis(self.columns.T, ranks, axis=0)


def _normal_density(z):
    return -(z * z / 2 + LOG_ROOT_TAU).sum(axis=1)


def _from_map(forward, inverse, width):
    """`forward` returns the outputs and the log of the determinant."""
    rng = np.random.default_rng(0)

    def log_density(u):
        z, logs = forward(u)
        return _normal_density(z) + logs

    def sample(count):
        return inverse(rng.standard_normal((count, width)))

    return Model(log_density, sample, lambda u: forward(u)[0], inverse)


def copula(u):
    """Its covariance is shrunk toward I as far as cross-validation likes."""
    from sklearn.covariance import ShrunkCovariance
    from sklearn.model_selection import GridSearchCV

    grid = {"shrinkage": np.geomspace(1e-5, 0.3, 10)}
    best = GridSearchCV(ShrunkCovariance(assume_centered=True), grid).fit(u).best_estimator_
    matrix = np.linalg.inv(np.linalg.cholesky(best.covariance_)).T
    root, logs = np.linalg.inv(matrix), np.log(np.diag(matrix)).sum()
    return _from_map(lambda x: (x @ matrix, logs), lambda z: z @ root, u.shape[1])


def mixture(u, validation):
    from sklearn.mixture import GaussianMixture

    sizes = [size for size in (1, 3, 10, 40) if 20 * size <= len(u)]
    fits = [GaussianMixture(size, reg_covar=1e-4, random_state=0).fit(u) for size in sizes]
    best = max(fits, key=lambda fit: fit.score(validation))
    return Model(best.score_samples, lambda count: best.sample(count)[0])


def _piecewise(x, knots, values):
    """Linear between the knots and beyond them. Returns the values and the logs of the slopes."""
    piece = np.searchsorted(knots[1:-1], x)
    slope = (np.diff(values) / np.diff(knots))[piece]
    return values[piece] + slope * (x - knots[piece]), np.log(slope)


def rbig(u, validation=None, most=60):
    """Rotation-based iterative Gaussianization: make each column normal, rotate, and repeat.

    With validation rows, it keeps as many rounds as give them the highest density.
    """
    rng, width, stages, scores = np.random.default_rng(0), u.shape[1], [], []
    levels = np.sin(np.linspace(0, np.pi / 2, round(len(u) ** 0.5 / 3) + 2)) ** 2
    normal = ndtri((levels * (len(u) - 1) + 1) / (len(u) + 1))

    def through(x, logs, knots, rotation):
        mapped = np.array([_piecewise(c, k, normal) for c, k in zip(x.T, knots, strict=True)])
        return mapped[:, 0].T @ rotation, logs + mapped[:, 1].sum(axis=0)

    def forward(x):
        state = x, 0
        for stage in stages:
            state = through(*state, *stage)
        return state

    def inverse(z):
        for knots, rotation in reversed(stages):
            pairs = zip(rotation @ z.T, knots, strict=True)
            z = np.column_stack([_piecewise(c, normal, k)[0] for c, k in pairs])
        return z

    unseen = validation, 0
    for _ in range(most):
        rotation = np.linalg.qr(rng.standard_normal((width, width)))[0]
        stages.append((np.quantile(u, levels, axis=0).T, rotation))
        u = through(u, 0, *stages[-1])[0]
        if validation is not None:
            unseen = through(*unseen, *stages[-1])
            scores.append(np.mean(_normal_density(unseen[0]) + unseen[1]))
    del stages[np.argmax(scores) + 1 if scores else most :]
    return _from_map(forward, inverse, width)


def spline_flow(u, validation, seconds):
    """zuko's NSF on whitened rows, with a cosine schedule, at its best on the validation rows."""
    import torch
    import zuko

    torch.manual_seed(0)
    white, width = copula(u), u.shape[1]
    shift = white.log_density(validation[:1]) - _normal_density(white.forward(validation[:1]))
    flow = zuko.flows.NSF(width, transforms=4, hidden_features=(128, 128))
    optimizer = torch.optim.Adam(flow.parameters(), fused=True)

    def tensor(u):
        return torch.tensor(white.forward(u), dtype=torch.float32)

    @torch.no_grad()
    def forward(u):
        z, logs = flow().transform.call_and_ladj(tensor(u))
        return z.numpy(), logs.numpy() + shift

    @torch.no_grad()
    def inverse(z):
        return white.inverse(flow().transform.inv(torch.tensor(z, dtype=torch.float32)).numpy())

    model, began, checked = _from_map(forward, inverse, width), time.perf_counter(), 0
    best, training = (-np.inf, None, None), tensor(u)
    while checked < 20:
        share = min((time.perf_counter() - began) / seconds, 1)
        optimizer.param_groups[0]["lr"] = 3e-3 * min(50 * share, (1 + np.cos(np.pi * share)) / 2)
        optimizer.zero_grad()
        (-flow().log_prob(training[torch.randint(len(u), (256,))]).mean()).backward()
        torch.nn.utils.clip_grad_norm_(flow.parameters(), 1.0)
        optimizer.step()
        if int(20 * share) > checked:
            checked, score = int(20 * share), model.log_density(validation).mean()
            if score > best[0]:
                best = score, copy.deepcopy(flow.state_dict()), share * seconds
    flow.load_state_dict(best[1])
    return model._replace(seconds=best[2])
