"""Filling gaps by chained forests. Rows are arrays, with codes for text and NaN for gaps."""

import warnings

import numpy as np
import pandas as pd
from miceforest import ImputationKernel
from options import sized
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

MISSFOREST_TREES, MISSFOREST_ROUNDS = 100, 10  # The R package's defaults.
MICE_ROUNDS = 5
# Unbounded, a leaf with a rare label gets a probability of 1, and outvotes all other trees.
MOST_LOGIT_STEP = 8


def missforest(rows, is_text):
    """Stekhoven and Buehlmann (2012). It stops once a round changes more than the last."""
    is_gap = np.isnan(rows)
    modes = pd.DataFrame(rows).mode().iloc[0].to_numpy()
    filled = np.where(is_gap, np.where(is_text, modes, np.nanmean(rows, axis=0)), rows)
    deviations, last_change = np.nanstd(rows, axis=0) + 1e-300, np.inf
    trees = sized(MISSFOREST_TREES, 3)
    for _ in range(sized(MISSFOREST_ROUNDS, 2)):
        before = filled.copy()
        for j in np.argsort(is_gap.sum(axis=0)):
            if is_gap[:, j].any():
                kind = RandomForestClassifier if is_text[j] else RandomForestRegressor
                leaf = 1 if is_text[j] else 5
                forest = kind(
                    trees, max_features="sqrt", min_samples_split=leaf + 1, n_jobs=-1,
                    random_state=0,
                )  # fmt: skip
                others = np.delete(filled, j, axis=1)
                forest.fit(others[~is_gap[:, j]], filled[~is_gap[:, j], j])
                filled[is_gap[:, j], j] = forest.predict(others[is_gap[:, j]])
        change = np.where(is_text, filled != before, ((filled - before) / deviations) ** 2).sum()
        if change >= last_change:
            return before
        last_change = change
    return filled


def miceforest(rows, is_text):
    """One table of best guesses. Mean matching would draw the values, slower and less exactly."""
    frame = pd.DataFrame(rows, columns=[f"x{j}" for j in range(rows.shape[1])])
    labels = frame.columns[is_text]
    frame = frame.astype(dict.fromkeys(labels, "category"))
    limits = {name: {"max_delta_step": MOST_LOGIT_STEP} for name in labels}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kernel = ImputationKernel(frame, num_datasets=1, mean_match_candidates=0, random_state=0)
        kernel.mice(sized(MICE_ROUNDS, 1), variable_parameters=limits)
    return kernel.complete_data().to_numpy(float)
