"""The order in which the map takes a table's columns."""

from collections.abc import Sequence

import numpy as np

from spacefill.flow.start.bends import bend_evidence

from .knots import Curve

MANY_LEVELS = 64  # Such columns go first, where their logits have little to read.
MOST_ROWS = 5000
STRONG_BEND = 0.15  # The share of a column's variance that is worth changing the order for.
MISSING_STEP = 0.1  # Columns whose shares of missing cells differ by less keep the table's order.


def column_order(
    curves: Sequence[Curve],
    residuals: np.ndarray,
    sources: Sequence[list[int]],
    given: Sequence[int],
) -> list[int]:
    """Given columns, then those of levels alone, then the rest. Fixed ones come last.

    Among those, columns with fewer missing cells come first. A column also follows its `sources`,
    and any column that it is a bent function of, since the other way round its law has two modes.
    """
    missing = np.ceil(np.isnan(residuals).mean(axis=1) / MISSING_STEP)
    causes = _causes(curves, residuals[:, :MOST_ROWS])

    def rank(j: int) -> tuple[bool, bool, bool, float]:
        is_late = not curves[j].all_levels or bool(sources[j])
        has_few_levels = is_late or curves[j].is_level.sum() <= MANY_LEVELS
        return j not in given, is_late, has_few_levels, missing[j]

    ranked = sorted(range(len(curves)), key=rank)
    preferred = _after(
        ranked, [[] if rank(j)[:2] != (True, True) else causes[j] for j in range(len(curves))]
    )
    return sorted(_after(preferred, sources), key=lambda j: curves[j].is_fixed)


def _after(ranked: list[int], earlier: Sequence[list[int]]) -> list[int]:
    """The ranked columns, each preceded by those that should come earlier, cycles apart."""
    order, seen, stack = [], set(), [(j, False) for j in reversed(ranked)]
    while stack:
        j, is_ready = stack.pop()
        if is_ready:
            order.append(j)
        elif j not in seen:
            seen.add(j)
            stack += [(j, True), *((k, False) for k in reversed(earlier[j]))]
    return order


def _causes(curves: Sequence[Curve], residuals: np.ndarray) -> list[list[int]]:
    """For each column, those whose bends explain much more of it than its bends do of them."""
    scores = np.array(
        [
            np.interp(cells - curve.origin, curve.x, curve.u)
            for curve, cells in zip(curves, residuals, strict=True)
        ]
    )
    scores[[curve.all_levels or curve.is_fixed for curve in curves]] = np.nan
    evidence, shares = bend_evidence(scores.T)
    is_cause = (evidence > 0) & (shares > 2 * shares.T + STRONG_BEND)
    return [np.flatnonzero(column).tolist() for column in is_cause.T]
