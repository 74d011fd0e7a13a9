"""Ridge regressions of many targets, each on the regressors before its own, from their moments.

A Cholesky factor of the regressors' products holds that of each leading block, so one factorisation
for each penalty serves every target.
"""

from typing import NamedTuple

import numpy as np

PENALTIES = 5.0 ** np.arange(3, -11, -1)  # For each row.
MOST_STRONG = 8
LEAST_VARIANCE = 1e-8


class Moments(NamedTuple):
    """Mean products of centred columns: of regressors, of those with targets, and of targets.

    Target t reads the first `stops[t]` regressors. There are `rows` independent rows, and missing
    cells leave each target the information of a share of them, `known`.
    """

    gram: np.ndarray
    cross: np.ndarray
    squares: np.ndarray
    stops: np.ndarray
    rows: float
    known: np.ndarray


class Fit(NamedTuple):
    """For each target: a column of slopes, the variance that they leave, the mean leverage of a
    row, and the log of the evidence over that of a constant."""

    slopes: np.ndarray
    variances: np.ndarray
    leverages: np.ndarray
    evidence: np.ndarray

    def variances_on_new_rows(self, known: np.ndarray) -> np.ndarray:
        """Generalised cross-validation, with more for the slopes' errors if cells were missing."""
        return self.variances / (1 - self.leverages) * (1 + self.leverages * (1 / known - 1))


def ridge(moments: Moments) -> Fit:
    """Each target gets the penalty with the highest marginal likelihood."""
    from scipy.linalg import cholesky, solve_triangular

    gram, cross, squares, stops, rows, known = moments
    identity, is_read = np.eye(len(gram)), np.arange(len(gram))[:, None] < stops
    squares, evidence, reads_any = np.maximum(squares, LEAST_VARIANCE), [], stops > 0
    left, wanted = squares.copy(), cross[:, reads_any]
    for penalty in PENALTIES:
        factor = cholesky(gram + penalty * identity, lower=True, check_finite=False)
        whitened = solve_triangular(factor, wanted, lower=True, check_finite=False)
        explained = np.einsum("ij,ij,ij->j", whitened, whitened, is_read[:, reads_any])
        left[reads_any] = np.maximum(squares[reads_any] - explained, LEAST_VARIANCE)
        complexity = np.r_[0, np.cumsum(np.log(np.diag(factor) ** 2 / penalty))][stops]
        evidence.append((np.maximum(rows * known - 2, 0) * np.log(squares / left) - complexity) / 2)
    chosen = np.argmax(evidence, axis=0)
    slopes, freedom = np.zeros(cross.shape), np.zeros(len(stops))
    for index in np.unique(chosen[reads_any]):
        penalty, targets = PENALTIES[index], (chosen == index) & reads_any
        factor = cholesky(gram + penalty * identity, lower=True, check_finite=False)
        inverse = solve_triangular(factor, identity, lower=True, check_finite=False)
        whitened = inverse @ cross[:, targets] * is_read[:, targets]
        found = slopes[:, targets] = inverse.T @ whitened
        left[targets] = squares[targets] - (whitened**2 + penalty * found**2).sum(axis=0)
        freedom[targets] = np.r_[0, np.cumsum(1 - penalty * (inverse**2).sum(axis=1))][
            stops[targets]
        ]
    leverages = np.minimum(freedom / rows, 1 - 1 / rows)
    variances = np.maximum(left / (1 - leverages), LEAST_VARIANCE)
    return Fit(slopes, variances, leverages, np.max(evidence, axis=0))


def ridge_about_strong_effects(moments: Moments) -> Fit:
    """As `ridge`, but shrunk toward a few strong effects and not toward 0, if the evidence agrees.

    Otherwise many idle regressors would make the penalty shrink the one that matters.
    """
    gram, cross, squares, stops, rows, known = moments
    strong = np.zeros(cross.shape)
    costs = np.log(np.maximum(stops, 1)) + np.log(rows) / 2  # Of naming and fitting an effect.
    for t, stop in enumerate(stops):
        least_gain = -np.expm1(-2 * costs[t] / (rows * known[t]))
        chosen = _selected(gram, cross[:stop, t], squares[t], least_gain)
        strong[chosen, t] = np.linalg.solve(gram[np.ix_(chosen, chosen)], cross[chosen, t])
    counts = np.count_nonzero(strong, axis=0)
    left = np.maximum(squares - np.einsum("ij,ij->j", strong, cross), LEAST_VARIANCE)
    # The second half of the targets is what the strong effects leave of the first.
    targets = np.c_[cross, cross - gram @ strong], np.r_[squares, left], np.tile(stops, 2)
    both = ridge(Moments(gram, *targets, rows, np.tile(known, 2)))
    plain, rest = (
        Fit(*half) for half in zip(*(np.split(part, 2, -1) for part in both), strict=True)
    )
    explained = rows * known / 2 * np.log(np.maximum(squares, LEAST_VARIANCE) / left)
    leverages = np.minimum(rest.leverages + counts / rows, 1 - 1 / rows)
    variances = rest.variances * (1 - rest.leverages) / (1 - leverages)
    sparse = Fit(
        strong + rest.slopes, variances, leverages, rest.evidence + explained - counts * costs
    )
    is_better = sparse.evidence > plain.evidence
    return Fit(*(np.where(is_better, *parts) for parts in zip(sparse, plain, strict=True)))


def _selected(gram: np.ndarray, cross: np.ndarray, left: float, least_gain: float) -> list[int]:
    """Forward selection. Each regressor must explain the share `least_gain` of what is left."""
    stop, chosen = len(cross), list[int]()
    basis, squares = np.zeros((MOST_STRONG, stop)), np.diag(gram)[:stop]
    least_square = 1e-4 * squares + LEAST_VARIANCE
    for count in range(MOST_STRONG if stop else 0):
        gains = cross**2 / np.where(squares > least_square, squares, np.inf)
        best = int(gains.argmax())
        if gains[best] <= max(least_gain * left, LEAST_VARIANCE):
            break
        basis[count] = (gram[best, :stop] - basis[:, best] @ basis) / np.sqrt(squares[best])
        cross = cross - basis[count] * cross[best] / np.sqrt(squares[best])
        squares, left = squares - basis[count] ** 2, left - gains[best]
        chosen.append(best)
    return chosen
