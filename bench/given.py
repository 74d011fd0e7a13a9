"""Rows given what is known: filled gaps, intervals and candidates for a context."""

import functools
import tracemalloc
from typing import NamedTuple

import datasets
import numpy as np
import pandas as pd
from datasets import fitted
from options import cached, sized
from peers import boosting
from scipy.spatial import cKDTree
from timing import duration, race, table, timed

TABLES = "housing", "adult", "credit_default"
FILLED_ROWS, ARM_ROWS, CANDIDATES = 1000, 20_000, 16
# Errors under this share of a constant guess's count as equal, so that 0 over 0 is 1.
NEGLIGIBLE = 0.01
SHARES = np.array([0.05, 0.25, 0.75, 0.95])  # A median between two modes could lie anywhere.
LOST = []


class Filled(NamedTuple):
    """A column's error over each booster's, and its cover with and without intervals' ends."""

    name: str
    over_default: float
    over_better: float
    covered: float
    inside: float


def _error(guesses, truth, is_label):
    return np.mean(guesses != truth if is_label else np.abs(guesses - truth))


def _filled_columns(frame):
    seen, held = datasets.split(frame, 0)
    net, is_text = fitted(seen), datasets.is_text(frame)
    known, predictions = datasets.codes(seen, frame), cached(boosting.predictions)
    for j, name in enumerate(frame):
        rows = held[held[name].notna()][:FILLED_ROWS]
        whole = datasets.codes(rows, frame)
        truth, blanked = whole[:, j], rows.assign(**{name: rows[name].mask(rows[name].notna())})

        def fill(quantile=None, blanked=blanked, j=j):
            return datasets.codes(net.impute(blanked, quantile=quantile, rng=0), frame)[:, j]

        error = functools.partial(_error, truth=truth, is_label=is_text[j])
        constant = pd.Series(truth).mode()[0] if is_text[j] else np.median(truth)
        least = max(NEGLIGIBLE * error(constant), 1e-12)
        guesses = fill(), *predictions(known, whole, is_text, j)
        ours, *theirs = (max(error(guess), least) for guess in guesses)
        cover = np.nan, np.nan
        if not is_text[j]:
            low, high = fill(0.05), fill(0.95)
            cover = (
                np.mean((low <= truth) & (truth <= high)),
                np.mean((low < truth) & (truth < high)),
            )
        yield Filled(name, ours / theirs[0], ours / min(theirs), *cover)


def filled_columns():
    """Each column of 1,000 held-out rows is blanked in turn, and filled from one default fit.

    The error is the mean absolute one, or the share of wrong labels. It is given over that of a
    `HistGradientBoosting` model trained for that column. "The better" is the better of that model's
    defaults and of one with the absolute loss, or for labels an L2 penalty. A 90% interval is too
    narrow if it covers under 87%, and too wide if over 93% lie strictly between its ends.
    """

    def ratios(columns, field):
        values = [getattr(column, field) for column in columns]
        return f"{np.median(values):.2f}", f"{max(values):.2f} ({columns[np.argmax(values)].name})"

    def row(name, frame):
        columns = list(_filled_columns(frame))
        numbers = [c for c in columns if not np.isnan(c.covered)]
        narrow = [f"{c.name} {c.covered:.1%}" for c in numbers if c.covered < 0.87]
        wide = [f"{c.name} {c.inside:.1%}" for c in numbers if c.inside > 0.93]
        if lost := [f"{c.name} {c.over_better:.2f}" for c in columns if c.over_better > 1.05]:
            LOST.append(f"by over 5% on {name}, {', '.join(lost)}")
        return [
            name, *ratios(columns, "over_default"), *ratios(columns, "over_better"),
            f"{np.median([c.covered for c in numbers]):.1%}", ", ".join(narrow + wide) or "none",
        ]  # fmt: skip

    header = ["table", "median over the default", "worst", "median over the better", "worst"]
    header += ["median cover", "too narrow or wide"]
    return table(header, (row(*case) for case in datasets.real_tables(*TABLES).items()))


def _tips(angles):
    headings = np.cumsum(angles, axis=-1)
    return np.stack([np.cos(headings).sum(axis=-1), np.sin(headings).sum(axis=-1)], axis=-1)


def _arm_rows(count, rng):
    angles = rng.uniform(-np.pi / 2, np.pi / 2, (count, 3))
    return pd.DataFrame(np.hstack([angles, _tips(angles)]), columns=["a", "b", "c", "x", "y"])


def arm():
    """Joint angles for 500 new targets, from 20,000 random poses of three links of length 1.

    Each joint turns through half a circle. The miss is the tip's distance from its target, for the
    best of 16 candidates.
    """
    rng = np.random.default_rng(0)
    poses, targets = (
        _arm_rows(sized(ARM_ROWS, 500), rng),
        _arm_rows(sized(500, 10), rng)[["x", "y"]],
    )
    nearest = cKDTree(poses[["x", "y"]]).query(targets)[0].mean()

    def rows():
        yield ["the 16 nearest training rows", f"{nearest:.4f}", "1.00", ""]
        net, seconds = timed(fitted, poses, given=["x", "y"])
        angles = net.sample(CANDIDATES, 0, given=targets)[:, :3].reshape(-1, CANDIDATES, 3)
        misses = np.linalg.norm(_tips(angles) - targets.to_numpy()[:, None], axis=-1)
        miss = misses.min(axis=1).mean()
        yield ['`given=["x", "y"]`', f"{miss:.4f}", f"{miss / nearest:.2f}", duration(seconds)]

    return table(["candidates", "mean miss", "over the nearest rows'", "fit"], rows())


def _correlated(count, rng):
    a, b = rng.standard_normal((2, count))
    return np.column_stack([a, 0.8 * a + 0.6 * b])


def _correlated_log_density(rows):
    a, b = rows.T
    return -(a**2 + ((b - 0.8 * a) / 0.6) ** 2) / 2


def _true_quantiles(log_density, column, value):
    """The other column's quantiles and deviation, by quadrature."""
    grid = np.linspace(-10, 10, 20_001)
    weights = np.exp(log_density(np.insert(grid[:, None], column, value, axis=1)))
    quantiles = np.interp(SHARES, np.cumsum(weights) / weights.sum(), grid)
    return quantiles, np.sqrt(np.cov(grid, aweights=weights, ddof=0))


def known_laws():
    """The 5, 25, 75 and 95% quantiles of one column given the other, against the true ones.

    The fit has 20,000 rows, and the contexts are the given column's nine deciles. Errors are in
    deviations of the true conditional law: their mean, and then the worst.
    """
    laws = {
        "correlated normal": (_correlated, _correlated_log_density),
        "banana": (datasets.banana, datasets.banana_log_density),
    }

    def rows():
        for name, (draw, log_density) in laws.items():
            seen = pd.DataFrame(draw(sized(20_000, 500), np.random.default_rng(0)), columns=[*"ab"])
            net = fitted(seen)
            for column, given in enumerate(seen):
                values = seen[given].quantile(np.arange(1, 10) / 10).to_numpy()
                truths = [_true_quantiles(log_density, column, value) for value in values]
                truth, deviations = map(np.array, zip(*truths, strict=True))
                drawn = net.sample(sized(10_000, 100), 0, given={given: values})[:, 1 - column]
                sampled = np.quantile(drawn.reshape(len(values), -1), SHARES, axis=1)
                blanked = np.insert(values[:, None], 1 - column, np.nan, axis=1)
                filled = [net.impute(blanked, quantile=q, rng=0)[:, 1 - column] for q in SHARES]
                errors = [np.abs(found - truth.T) / deviations for found in (sampled, filled)]
                yield [name, given, *(f"{e.mean():.3f}, {e.max():.3f}" for e in errors)]

    return table(["law", "given", "`sample`", "`impute`"], rows())


def _peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def given_speed():
    """Rows a second on housing, from a fit that was given the two columns of the place.

    The growth is that of the time, and of NumPy's peak memory, from a quarter of the rows.
    """
    frame, place = datasets.real_table("housing"), ["longitude", "latitude"]
    net, many, few = fitted(frame, given=place), sized(200_000, 400), sized(4000, 40)
    contexts = frame.sample(many, replace=True, random_state=0)
    places, context = contexts[place], dict(frame[place].iloc[0])
    blanked = contexts[:few].mask(np.random.default_rng(0).random((few, frame.shape[1])) < 0.2)
    price = {"median_house_value": frame["median_house_value"].median()}
    jobs = {
        "plain `sample`": (many, lambda count: net.sample(count, 0)),
        "one place": (many, lambda count: net.sample(count, 0, given=context)),
        "a place for each row": (many, lambda count: net.sample(1, 0, given=places[:count])),
        "one price, which does not lead": (few, lambda count: net.sample(count, 0, given=price)),
        "`impute`, a fifth of the cells": (few, lambda count: net.impute(blanked[:count], rng=0)),
    }

    def rows():
        rates = []
        for name, (count, job) in jobs.items():
            calls = {size: functools.partial(job, size) for size in (count, count // 4)}
            whole, quarter = race({str(size): call for size, call in calls.items()}, 2).values()
            most, least = map(_peak_memory, calls.values())
            rates.append(count / whole)
            growth = f"{whole / quarter:.1f}x, {most / least:.1f}x"
            yield [name, f"{count:,}", f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.2g}", growth]

    return table(["given", "rows", "rows a second", "over plain", "growth"], rows())


SECTIONS = [filled_columns, arm, known_laws, given_speed]
