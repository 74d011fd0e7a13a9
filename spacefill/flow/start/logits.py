"""Turning linear predictions of a column's levels into logits, by logistic regression."""

import numpy as np

# The prior's deviation, for the slope of a standardised predictor and for a bias.
SLOPE_PRIOR, BIAS_PRIOR = 5.0, 5.0
MOST_STEPS, CONVERGED = 15, 0.3


def fit_logits(
    predictors: np.ndarray, owners: np.ndarray, levels: np.ndarray, log_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A slope for each column of `predictors`, in the logit of its owner, and each level's bias.

    The predictors are centred, and the biases add to `log_shares`. It is Newton's method.
    """
    count, spreads = len(log_shares), predictors.std(axis=0) + 1e-9
    inputs = np.column_stack([predictors / spreads, np.ones((len(levels), count))])
    owners = np.r_[owners, np.arange(count)]
    is_owner, is_same = owners[:, None] == np.arange(count), owners[:, None] == owners
    precisions = np.repeat([SLOPE_PRIOR**-2, BIAS_PRIOR**-2], [len(spreads), count])

    def evaluated(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ (is_owner * weights[:, None]) + log_shares
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        observed = np.log(probabilities[np.arange(len(levels)), levels] + 1e-300)
        return precisions @ weights**2 / 2 - observed.sum(), probabilities

    weights, observed = np.zeros(len(owners)), (inputs * (levels[:, None] == owners)).sum(axis=0)
    loss, probabilities = evaluated(weights)
    for _ in range(MOST_STEPS):
        expected = inputs * probabilities[:, owners]
        gradient = expected.sum(axis=0) - observed + precisions * weights
        hessian = expected.T @ inputs * is_same - expected.T @ expected + np.diag(precisions)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < CONVERGED:
            break
        while (tried := evaluated(weights - step))[0] > loss:
            step /= 2
        weights, (loss, probabilities) = weights - step, tried
    return weights[: len(spreads)] / spreads, weights[len(spreads) :]
