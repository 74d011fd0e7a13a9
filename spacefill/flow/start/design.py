"""Choosing a map's regressors, and the matrix of their values in some rows."""

from dataclasses import dataclass

import numpy as np

from spacefill.flow.maps import ColumnMaps
from spacefill.flow.wiring import wire_start
from spacefill.kernels.flow.layout import BENDS

from .bends import bend_evidence, bends_of

# These bound the matrix. With more values than MOST_UNORDERED, a number's score stands for them.
MOST_BENT, MOST_INDICATORS, MOST_UNORDERED = 64, 1500, 12
# Whether a cell is missing seldom matters, so its effect gets a narrow prior unless it is strong.
MISSING_SCALE = 0.1
FEWEST_BEYOND = 0.03  # The share of the rows that a bend needs on each side.


@dataclass(frozen=True)
class Design:
    """A row of `values` for each of the table's, with a column for each regressor.

    Attributes
    ----------
    levels
        Each cell's level.
    starts
        Each column's first regressor, and then their number.
    scales
        For each regressor, the width of its slopes' prior. It is 0 if the regressor means nothing.
    missing
        For each column with missing cells: their rows, the regressors that they leave unknown, and
        the regressor that marks them.
    """

    values: np.ndarray
    levels: np.ndarray
    starts: np.ndarray
    scales: np.ndarray
    missing: dict[int, tuple[np.ndarray, np.ndarray, int]]

    def known_shares(self) -> np.ndarray:
        """For each regressor, the share of rows in which it is known."""
        shares = np.ones(self.starts[-1])
        for rows, unknown, _ in self.missing.values():
            shares[unknown] = 1 - len(rows) / (len(self.values) + 1)
        return shares


def _is_ordinal(maps: ColumnMaps) -> np.ndarray:
    return maps.curves.all_levels & maps.has_score & (maps.curves.atoms > MOST_UNORDERED)


def with_bends(maps: ColumnMaps, scores: np.ndarray) -> ColumnMaps:
    """Give bends to the columns that later ones depend on in a curved way."""
    evidence = np.triu(bend_evidence(np.where(maps.has_score, scores, np.nan))[0], 1).max(axis=1)
    evidence[maps.curves.all_levels & ~_is_ordinal(maps)] = 0
    least = np.sort(np.r_[np.zeros(MOST_BENT + 1), evidence])[-MOST_BENT - 1]
    return maps.with_start(has_bends=evidence > least)


def with_indicators(maps: ColumnMaps, shares: np.ndarray) -> ColumnMaps:
    """Give an indicator to each common level, and to the missing cells of each column."""
    curves, owners = maps.curves, np.repeat(np.arange(maps.width), maps.curves.levels)
    level = np.arange(len(owners)) - curves.level_starts[owners]
    is_atom = (level < curves.atoms[owners]) & ~_is_ordinal(maps)[owners]
    commonest = np.argsort(-shares * is_atom, kind="stable")[:MOST_INDICATORS]
    is_used = (is_atom & np.isin(np.arange(len(owners)), commonest)) | (
        level > curves.atoms[owners]
    )
    before = np.cumsum(is_used) - is_used
    indicators = np.where(is_used, before - before[curves.level_starts[owners]], -1)
    return maps.with_start(shares=shares, indicators=indicators)


def design_of(maps: ColumnMaps, scores: np.ndarray, levels: np.ndarray) -> Design:
    """The regressors that a missing cell leaves unknown get their means."""
    starts, is_scored = wire_start(maps).regressors, maps.has_score
    values, scales, missing = np.zeros((len(scores), starts[-1])), np.ones(starts[-1]), {}
    for j in range(maps.width):
        block = values[:, starts[j] : starts[j + 1]]
        block[:] = regressors_of(maps, j, np.nan_to_num(scores[:, j]), levels[:, j])
        scales[starts[j]] = is_scored[j]
        if maps.curves.has_gap[j]:
            is_missing, marker = np.isnan(scores[:, j]), starts[j + 1] - 1
            known = block[~is_missing, :-1]
            block[is_missing, :-1] = known.sum(axis=0) / max(len(known), 1)
            unknown = np.arange(starts[j] + (not is_scored[j]), marker)
            scales[marker], missing[j] = (
                MISSING_SCALE,
                (np.flatnonzero(is_missing), unknown, marker),
            )
    return Design(values, levels, starts, scales, missing)


def unseen_bends(maps: ColumnMaps, design: Design, rows: np.ndarray) -> np.ndarray:
    """Which regressors are the bends of a column that these rows cover only on one side.

    A curve that is fitted there could turn anywhere in the other rows, while a line cannot.
    """
    firsts, is_unseen = design.starts[:-1][maps.start.has_bends], np.zeros(len(design.scales), bool)
    below = (design.values[np.ix_(rows, firsts)][..., None] < np.array(BENDS)).mean(axis=0)
    is_one_sided = np.minimum(below, 1 - below).min(axis=1) < FEWEST_BEYOND
    is_unseen[firsts[is_one_sided, None] + 1 + np.arange(len(BENDS))] = True
    return is_unseen


def regressors_of(maps: ColumnMaps, j: int, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Column j's, as the kernels make them."""
    indicators = np.r_[maps.start.indicators[maps.curves.levels_of(j)], -1]
    bends = bends_of(scores)[:, : len(BENDS) * maps.start.has_bends[j]]
    marked = indicators[np.maximum(levels, -1), None] == np.arange(indicators.max() + 1)
    return np.column_stack([scores, bends, marked])
