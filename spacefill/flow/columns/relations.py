"""Finding rules between numbers: exact linear relations, small differences and orders.

Columns are rows of an array here, and a missing cell is NaN. The table's rows are in random order.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .atoms import robust_spread, tally
from .grids import Grid, decimal_scale, is_single, lower_bound

MOST_ROWS = 2000  # That a search looks at. What it finds is then checked on all.
# A relation must hold on this many more rows than it has terms, or it could be chance.
SPARE_ROWS = 10
# A column is checked for an exact relation if others leave under SUSPECT of its spread unexplained.
# A term that is under EXACT of that spread is dropped from the relation.
SUSPECT, EXACT = 1e-3, 1e-6
FIRST_LOOK = 64  # Rows on which a relation is checked before all of them.
# A difference is modelled in a column's place if nine in ten are within this share of its spread.
# The column's curve would blur a smaller one, and the network can learn a larger.
CLOSE = 0.1
# An order is a rule if this many rows would break it, were the two columns independent.
CONVINCING = 20
MOST_ORDERS = 8  # Each column is compared with this many of the largest columns below it.


class Relation(NamedTuple):
    """A column is `weights` @ columns plus `constant`, or plus a varying rest if that is None."""

    weights: np.ndarray
    constant: float | None

    def explained(self, columns: np.ndarray) -> np.ndarray:
        """A missing cell in a source counts as 0."""
        used = np.flatnonzero(self.weights)
        terms = (self.weights[j] * np.nan_to_num(columns[j]) for j in used)
        return sum(terms, np.zeros(columns.shape[1]))

    def is_complete(self, columns: np.ndarray) -> np.ndarray:
        return ~np.isnan(columns[self.weights != 0]).any(axis=0)


def _relative_error(column: np.ndarray) -> float:
    """The relative error that a little arithmetic leaves in values like these."""
    return 4e-7 if is_single(column) else 1e-15


def is_constant(column: np.ndarray) -> bool:
    """Whether values differ by their last bits at most, in float32 if they look like float32."""
    least, most = np.nanmin(column), np.nanmax(column)
    size = max(abs(least), abs(most))
    bit = 2 * np.spacing(size)
    if most - least < 1e-6 * size < 1e30 and is_single(column):
        bit = np.spacing(np.float32(size))
    return bool(most - least <= 2 * bit)


def find_relations(
    columns: np.ndarray,
    candidates: Sequence[int],
    first: Sequence[int] = (),
    peaked: Sequence[int] = (),
) -> dict[int, Relation]:
    """The candidates that are exact linear functions of others, such as totals and one-hot groups.

    Of the columns in a relation, the largest counts as derived, which picks a total over its parts.
    A `peaked` column is derived only if no plain one can be, since a sum would miss its peaks. A
    column in `first` is derived only if no other can be.
    """
    if len(candidates) < 2:
        return {}
    # The rows with the extremes keep a rare flag from looking constant.
    extremes = [pick(columns[j]) for j in candidates for pick in (np.nanargmin, np.nanargmax)]
    sample = columns[:, np.union1d(np.arange(min(MOST_ROWS, columns.shape[1])), extremes)]
    chosen = _mostly_complete(sample, candidates)
    sample = sample[:, ~np.isnan(sample[chosen]).any(axis=0)]
    if len(chosen) < 2:
        return {}
    chosen.sort(key=lambda j: (j not in first, j not in peaked, np.abs(sample[j]).mean()))
    spreads = np.array([robust_spread(sample[j]) or robust_spread(columns[j]) for j in chosen])
    scaled = (sample[chosen] - np.median(sample[chosen], axis=1, keepdims=True)) / spreads[:, None]
    found, errors = {}, np.array([_relative_error(column) for column in sample])
    for index, slopes in _dependent(scaled).items():
        weights, derived = np.zeros(len(columns)), chosen[index]
        weights[chosen] = slopes * (np.abs(slopes) > EXACT) * spreads[index] / spreads
        for candidate in _roundings(weights):
            terms = derived, candidate, spreads[index], errors
            is_likely = _constant(sample[:, :FIRST_LOOK], *terms) is not None
            if is_likely and (constant := _constant(columns, *terms)) is not None:
                found[derived] = Relation(candidate, constant)
                break
    return dict(sorted(found.items()))


def _mostly_complete(sample: np.ndarray, candidates: Sequence[int]) -> list[int]:
    """The columns with the fewest missing cells, for as long as enough rows have them all."""
    is_missing = np.isnan(sample)
    ranked = sorted(candidates, key=lambda j: is_missing[j].sum())
    complete = (~np.logical_or.accumulate(is_missing[ranked])).sum(axis=1)
    enough = np.minimum(np.arange(len(ranked)) + 3 * SPARE_ROWS, sample.shape[1])
    return sorted(j for j, keeps in zip(ranked, complete >= enough, strict=True) if keeps)


def _dependent(columns: np.ndarray) -> dict[int, np.ndarray]:
    """Each column that the earlier ones all but explain, with its slopes in the others."""
    design = np.vstack([np.ones(columns.shape[1]), columns])
    design /= np.abs(design).max(axis=0)  # Otherwise one wild row makes all columns look alike.
    triangle = np.asarray(np.linalg.qr(design.T, "r"))
    left = np.abs(np.diag(triangle))[: max(design.shape[1] - SPARE_ROWS, 0)]
    is_dependent = left < SUSPECT * np.linalg.norm(design[: len(left)], axis=1)
    dependent, basis = np.flatnonzero(is_dependent), np.flatnonzero(~is_dependent)
    if not len(dependent):
        return {}
    slopes = np.zeros((len(dependent), len(design)))
    slopes[:, basis] = np.linalg.lstsq(triangle[:, basis], triangle[:, dependent], rcond=None)[0].T
    slopes[np.arange(len(design)) > dependent[:, None]] = 0
    return dict(zip((dependent - 1).tolist(), slopes[:, 1:], strict=True))


def _roundings(weights: np.ndarray) -> Iterator[np.ndarray]:
    """The weights as whole numbers, to five digits, and as they are."""
    neat = weights.copy()
    neat[weights != 0] = [float(f"{weight:.5g}") for weight in weights[weights != 0]]
    return (candidate for candidate in (np.rint(weights), neat, weights) if candidate.any())


def _constant(
    columns: np.ndarray, derived: int, weights: np.ndarray, spread: float, errors: np.ndarray
) -> float | None:
    """What is left of a column in every row, to within rounding. None if that varies."""
    involved = np.r_[np.flatnonzero(weights), derived]
    cells, signed = columns[involved], np.r_[-weights[involved[:-1]], 1.0]
    cells = cells[:, ~np.isnan(cells).any(axis=0)]
    rest, noise = signed @ cells, np.abs(signed) * errors[involved] @ np.abs(cells)
    # `printed` allows for fractions that were written with few digits. Whole numbers are exact.
    printed = EXACT * spread if (cells % 1 > 0).any() else 0.0
    if printed and (scale := decimal_scale(cells[-1])):
        printed = min(printed, np.abs(signed).sum() / scale)
    middle = np.median(rest)
    if (np.abs(rest - middle) > printed + 2 * noise).any():
        return None
    neat = float(f"{middle:.6g}") if abs(middle) > printed + np.median(noise) else 0.0
    return neat if abs(neat - middle) <= printed + np.median(noise) else float(middle)


def _is_close(column: np.ndarray, source: np.ndarray, spread: float) -> bool:
    """Whether their difference is small, and modelling it keeps the column's levels and grid."""
    rest = column - source
    rest = rest[~np.isnan(rest)]
    if np.quantile(np.abs(rest - np.median(rest)), 0.9) > CLOSE * spread:
        return False
    # Where the source is missing, the rest is the whole value. A few such rows would be outliers.
    if 0 < (~np.isnan(column)).sum() - len(rest) < 3 * SPARE_ROWS:
        return False
    found = tally(column)
    steps = tally(source).grid.step / found.grid.step if found.grid.scale else 1.0
    is_on_grid = steps >= 0.999 and abs(steps - round(steps)) < 1e-6
    return is_on_grid and not (found.has_few_values() or found.peaks().any())


def find_differences(columns: np.ndarray, candidates: Sequence[int]) -> dict[int, Relation]:
    """The candidates that differ by little from an earlier one."""
    sample = columns[list(candidates), :MOST_ROWS]
    known = (~np.isnan(sample)).astype(np.float64)
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(sample - np.nansum(sample, 1)[:, None] / known.sum(1)[:, None])
        # Each pair of columns is judged on the rows that have both.
        both = known @ known.T
        means, squares = centred @ known.T / both, centred**2 @ known.T / both
        variances = squares + squares.T - 2 * centred @ centred.T / both - (means - means.T) ** 2
        is_near = np.tril((variances < squares / 2) & (both >= 3 * SPARE_ROWS), -1)
    found = {}
    for index in np.flatnonzero(is_near.any(axis=1)).tolist():
        nearest = int(np.where(is_near[index], variances[index], np.inf).argmin())
        j, source = candidates[index], candidates[nearest]
        if _is_close(columns[j], columns[source], robust_spread(sample[index])):
            found[j] = Relation(1.0 * (np.arange(len(columns)) == source), None)
    return found


def find_orders(columns: np.ndarray, candidates: Sequence[int]) -> list[tuple[int, int, float]]:
    """(a, b, margin) for each pair in which a is never below b + margin."""
    indices, found = np.array(candidates, np.int64), []
    sample = columns[indices, : MOST_ROWS // 10]
    sizes = np.nan_to_num(sample).sum(axis=1) / np.maximum((~np.isnan(sample)).sum(axis=1), 1)
    least, most = np.nanmin(columns[indices], axis=1), np.nanmax(columns[indices], axis=1)
    for index, a in enumerate(indices):
        lower = ~(sample[index] < sample).any(axis=1) & (most > least[index]) & (indices != a)
        for b in indices[lower][np.argsort(-sizes[lower], kind="stable")][:MOST_ORDERS]:
            rest = columns[a] - columns[b]
            known = ~np.isnan(rest)
            by_chance = (columns[a, known] < np.roll(columns[b, known], 1)).sum()
            if by_chance >= CONVINCING and rest[known].min() >= 0:
                found.append((int(a), int(b), _margin(rest[known])))
    return found


def _margin(differences: np.ndarray) -> float:
    """A little under the least difference, since sums of decimals are a hair off."""
    return lower_bound(*np.unique(differences, return_counts=True), Grid()) * (1 - 1e-6)
