"""Filled gaps: against exact laws, beside chained forests, and as multiple imputations."""

import datasets
import numpy as np
import pandas as pd
from datasets import fitted
from options import cached, sized
from peers import imputers
from scipy import stats
from timing import duration, table, timed

from spacefill.sklearn import Imputer

TABLES = "dry_bean", "housing", "adult", "credit_default", "shoppers", "randhie", "penguins_raw"
MOST_ROWS, BLANK = 4000, 0.3
PEERS = {"MissForest": imputers.missforest, "miceforest": imputers.miceforest}
LOST = []


def _exact_means(covariance, rows):
    filled = rows.copy()
    for row in filled:
        gaps = np.isnan(row)
        slopes = np.linalg.solve(covariance[np.ix_(~gaps, ~gaps)], covariance[np.ix_(~gaps, gaps)])
        row[gaps] = row[~gaps] @ slopes
    return filled


def linear_tables():
    """Normal columns from 5 factors and noise. The fit has 5,000 rows, and 500 others are filled.

    The fit's rows are whole, or have gaps like the others'. RMSE is over that of the exact law.
    """

    def row(width, share, has_gaps):
        rng = np.random.default_rng([width, round(100 * share)])
        loadings = rng.normal(size=(5, width))
        covariance = loadings.T @ loadings + np.diag(rng.uniform(0.3, 1, width))
        truth = rng.multivariate_normal(np.zeros(width), covariance, 5500)
        blanked = np.where(rng.random(truth.shape) < share, np.nan, truth)
        net, new = fitted((blanked if has_gaps else truth)[500:]), blanked[: sized(500, 20)]
        truth, is_gap = truth[: len(new)], np.isnan(new)
        low, high = (net.impute(new, quantile=quantile, rng=0) for quantile in (0.05, 0.95))
        middle, seconds = timed(net.impute, new, rng=0)
        errors = [np.std((x - truth)[is_gap]) for x in (middle, _exact_means(covariance, new))]
        cover = np.mean(((low <= truth) & (truth <= high))[is_gap])
        figures = f"{cover:.1%}", f"{errors[0] / errors[1]:.3f}", duration(seconds / len(new))
        return [width, f"{share:.0%}", "with gaps" if has_gaps else "whole", *figures]

    cases = [(5, 0.5), (30, 0.2), (30, 0.5), (100, 0.2), (100, 0.5)][: sized(None, 1)]
    header = ["columns", "blank", "fitted", "cover of 90% intervals", "RMSE", "time a row"]
    return table(header, (row(*case, gaps) for gaps in (False, True) for case in cases))


def _blanked_table(name):
    """The table's cells, which of them are blanked, and the frame with those blank."""
    frame = datasets.real_table(name)
    frame = frame.iloc[:, [2, 4, *range(9, 16)]] if name == "penguins_raw" else frame
    frame = frame.sample(min(MOST_ROWS, len(frame)), random_state=0).reset_index(drop=True)
    truth = datasets.codes(frame, frame)
    is_blank = (np.random.default_rng(0).random(truth.shape) < BLANK) & ~np.isnan(truth)
    return frame, is_blank, frame.mask(is_blank)


def _errors(filled, frame, is_blank):
    """The RMSE of numbers, in deviations of their columns, and the share of wrong labels."""
    truth, is_text = datasets.codes(frame, frame), datasets.is_text(frame)
    misses = ((filled - truth) / np.nanstd(truth, axis=0))[is_blank & ~is_text]
    wrong = (filled != truth)[is_blank & is_text]
    return np.sqrt(np.mean(misses**2)), wrong.mean() if len(wrong) else np.nan


def peer_fill(name, rows, is_text):
    return timed(PEERS[name], rows, is_text)


def chained_forests():
    """Of at most 4,000 rows, 30% of the cells are blanked at random. Each side fits and fills them.

    Ours is `spacefill.sklearn.Imputer`. MissForest is written on scikit-learn's forests, with the R
    package's defaults. miceforest runs 5 rounds without mean matching, so that it too gives its
    best guess, and with a limit on the logits of labels, which rare ones need. RMSE is in
    deviations of each column. Each cell has our figure, MissForest's and miceforest's.
    """

    def rows():
        ratios = []
        for name in datasets.real_tables(*TABLES):
            frame, is_blank, blanked = _blanked_table(name)
            Imputer().fit_transform(blanked[:100])  # Loads the kernels.
            ours, seconds = timed(Imputer(random_state=0).fit_transform, blanked)
            job = datasets.codes(blanked, frame), datasets.is_text(frame)
            fills = [(datasets.codes(pd.DataFrame(ours, columns=frame.columns), frame), seconds)]
            fills += [cached(peer_fill)(peer, *job) for peer in PEERS]
            rmse, wrong = np.transpose([_errors(rows, frame, is_blank) for rows, _ in fills])
            ratios.append([rmse[0] / rmse[1], fills[2][1] / seconds])
            times = [took for _, took in fills]
            for measure, figures in ("RMSE", rmse), ("labels", wrong), ("time", times):
                if winners := [peer for i, peer in enumerate(PEERS, 1) if figures[i] < figures[0]]:
                    LOST.append(f"{measure} on {name}, to {' and '.join(winners)}")
            yield [
                name,
                ", ".join(f"{x:.3f}" for x in rmse),
                "" if np.isnan(wrong[0]) else ", ".join(f"{x:.1%}" for x in wrong),
                ", ".join(map(duration, times)),
                *ratio_cells(*ratios[-1]),
            ]
        yield ["median", "", "", "", *ratio_cells(*np.median(ratios, axis=0))]

    def ratio_cells(error, speed):
        return f"{error:.2f}", f"{speed:.1f}x"

    header = ["table", "RMSE", "wrong labels", "time"]
    return table([*header, "RMSE over MissForest's", "speed over miceforest's"], rows())


def own_gaps():
    """A default fit on a wide, mixed table, and `impute` on the gaps that it came with."""
    frame = datasets.real_table("loans")
    net, fit_seconds = timed(fitted, frame)
    filled, seconds = timed(net.impute, frame, rng=0)
    count = frame.isna().sum().sum() - filled.isna().sum().sum()
    size = "{:,} x {}".format(*frame.shape)
    row = ["loans", size, f"{count:,}", duration(fit_seconds), duration(seconds)]
    return table(["table", "size", "cells filled", "fit", "fill"], [row])


def _pooled_cover(copies, truth):
    """Whether Rubin's 95% intervals hold the true mean of x, and the true slopes of y."""
    estimates, variances = [], []
    for rows in copies:
        design = np.column_stack([np.ones(len(rows)), rows[:, :2]])
        slopes, squares = np.linalg.lstsq(design, rows[:, 2])[:2]
        errors = np.diag(np.linalg.inv(design.T @ design)) * squares / (len(rows) - 3)
        estimates.append([rows[:, 0].mean(), *slopes[1:]])
        variances.append([rows[:, 0].var(ddof=1) / len(rows), *errors[1:]])
    within = np.mean(variances, axis=0)
    between = (1 + 1 / len(copies)) * np.var(estimates, axis=0, ddof=1)
    freedom = (len(copies) - 1) * (1 + within / between) ** 2
    margins = stats.t.ppf(0.975, freedom) * np.sqrt(within + between)
    return np.abs(np.mean(estimates, axis=0) - truth) <= margins


def pooled_intervals():
    """Cover of 95% intervals, pooled by Rubin's rules from 10 copies by `Imputer(draw=True)`.

    Each of 60 tables has 500 rows of x, w and y = 0.8 x + 0.5 w + noise. About 40% of x is blank.
    With so few tables, a cover of 95% is measured with a standard error of 3 points.
    """

    def covered(seed, by_y):
        rng = np.random.default_rng(seed)
        x, w = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 500).T
        y = 0.8 * x + 0.5 * w + 0.6 * rng.normal(size=500)
        is_gap = rng.random(500) < (1 / (1 + np.exp(0.5 - 1.2 * y)) if by_y else 0.4)
        rows = np.column_stack([np.where(is_gap, np.nan, x), w, y])
        copies = [Imputer(draw=True, random_state=k).fit_transform(rows) for k in range(10)]
        return _pooled_cover(copies, [0, 0.8, 0.5])

    def row(name, by_y):
        shares = np.mean([covered(seed, by_y) for seed in range(sized(60, 2))], axis=0)
        return [name, *(f"{share:.0%}" for share in shares)]

    cases = ("at random", False), ("more where y is high", True)
    return table(["gaps", "mean of x", "slope in x", "slope in w"], (row(*c) for c in cases))


SECTIONS = [linear_tables, chained_forests, own_gaps, pooled_intervals]
