"""Filling gaps by chained forests. Rows are arrays, with codes for text and NaN for gaps."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

MISSFOREST_TREES, MISSFOREST_ROUNDS = 100, 10  # The R package's defaults.
MICE_ROUNDS = 5


def missforest(rows, is_text):
    """Stekhoven and Buehlmann (2012). It stops once a round changes more than the last."""
    is_gap = np.isnan(rows)
    modes = pd.DataFrame(rows).mode().iloc[0].to_numpy()
    filled = np.where(is_gap, np.where(is_text, modes, np.nanmean(rows, axis=0)), rows)
    deviations, last_change = np.nanstd(rows, axis=0) + 1e-300, np.inf
    for _ in range(MISSFOREST_ROUNDS):
        before = filled.copy()
        for j in np.argsort(is_gap.sum(axis=0)):
            if is_gap[:, j].any():
                kind = RandomForestClassifier if is_text[j] else RandomForestRegressor
                leaf = 1 if is_text[j] else 5
                forest = kind(
                    MISSFOREST_TREES, max_features="sqrt", min_samples_split=leaf + 1, n_jobs=-1
                )
                others = np.delete(filled, j, axis=1)
                forest.fit(others[~is_gap[:, j]], filled[~is_gap[:, j], j])
                filled[is_gap[:, j], j] = forest.predict(others[is_gap[:, j]])
        change = np.where(is_text, filled != before, ((filled - before) / deviations) ** 2).sum()
        if change >= last_change:
            return before
        last_change = change
    return filled


def miceforest(rows, is_text):
    """One completed table, with the package's defaults."""
    from miceforest import ImputationKernel

    frame = pd.DataFrame(rows, columns=[f"x{j}" for j in range(rows.shape[1])])
    frame = frame.astype(dict.fromkeys(frame.columns[is_text], "category"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kernel = ImputationKernel(frame, num_datasets=1, random_state=0)
        kernel.mice(MICE_ROUNDS)
    return kernel.complete_data().to_numpy(float)
