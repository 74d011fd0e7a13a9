"""Filling gaps with scikit-learn's boosted trees. Rows are arrays, with codes for text."""

import numpy as np
from options import sized
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor


def _rounded_like(values, known):
    """Columns of whole numbers stay whole, which lowers the absolute error of flags and codes."""
    return np.where((np.nan_to_num(known) % 1 == 0).all(axis=0), values.round(), values)


def predictions(seen, held, is_text, column):
    """A column of the held rows, from their other columns: with defaults, then a variant."""
    seen = seen[~np.isnan(seen[:, column])]
    x, y = np.delete(seen, column, axis=1), seen[:, column]
    options = {"categorical_features": np.delete(is_text, column), "random_state": 0}
    options |= sized({}, {"max_iter": 2})
    if is_text[column]:
        # Early stopping needs two rows of each label. With no penalty, rare labels diverge.
        common = np.bincount(y.astype(int))[y.astype(int)] > 1
        x, y = x[common], y[common]
        models = [HistGradientBoostingClassifier(l2_regularization=l2, **options) for l2 in (0, 1)]
    else:
        losses = "squared_error", "absolute_error"
        models = [HistGradientBoostingRegressor(loss=loss, **options) for loss in losses]
    others = np.delete(held, column, axis=1)
    return [_rounded_like(model.fit(x, y).predict(others), y) for model in models]
