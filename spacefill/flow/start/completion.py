"""The moments that the regressors would have if no cell were missing, by stochastic EM.

Each round fits a joint normal law to the rows as they stand, and draws their unknown regressors
from it again. Those moments are right whatever the true law, if cells are missing at random.
"""

import numpy as np

from .design import Design
from .ridge import Moments, ridge

# The fewer rows are whole, the more rounds are needed, for as long as WORK multiply-adds allow.
FEWEST_ROUNDS, MOST_ROUNDS, WORK = 4, 60, 2e10


def covariance(values: np.ndarray) -> np.ndarray:
    means = values.mean(axis=0)
    return values.T @ values / len(values) - np.outer(means, means)


def completed_covariance(design: Design, rows: float, rng: np.random.Generator) -> np.ndarray:
    """Also leave the last draws in `design.values`. `rows` counts those that are independent."""
    values, gaps = (
        design.values,
        [gap for gap in design.missing.values() if len(gap[0]) and len(gap[1])],
    )
    if not gaps:
        return covariance(values)
    incomplete = len(np.unique(np.concatenate([gap[0] for gap in gaps]))) / len(values)
    affordable = WORK / values.shape[1] ** 2 / (len(values) + 20 * values.shape[1])
    rounds = max(int(min(MOST_ROUNDS * incomplete**2, affordable)), FEWEST_ROUNDS)
    used, known = np.flatnonzero(design.scales == 1), design.known_shares()
    latest, precision = covariance(values), np.zeros((values.shape[1],) * 2)
    mean_gram = np.zeros_like(precision)
    for number in range(rounds):
        gram, stops = latest[np.ix_(used, used)], np.arange(len(used))
        fit = ridge(Moments(gram, gram, np.diag(gram), stops, rows, known[used]))
        whitening = (np.eye(len(used)) - fit.slopes) / np.sqrt(fit.variances)
        precision[np.ix_(used, used)] = whitening @ whitening.T
        means = values.mean(axis=0)
        for missing, unknown, _ in gaps:  # One sweep of Gibbs sampling.
            pull = (values[missing] - means) @ precision[:, unknown]
            root = np.linalg.inv(np.linalg.cholesky(precision[np.ix_(unknown, unknown)]))
            step = (rng.standard_normal(pull.shape) - pull @ root.T) @ root
            values[np.ix_(missing, unknown)] += step
        latest = covariance(values)
        if number >= rounds - rounds // 4:  # The last few are averaged, to cancel the draws' noise.
            mean_gram += latest / (rounds // 4)
    return mean_gram
