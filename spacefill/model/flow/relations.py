"""Finding the columns that others all but explain: linear relations, differences and orders.

Columns are rows of an array here, and a gap is NaN.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .atoms import robust_spread, tally
from .grids import Grid, decimal_scale, is_single, lower_bound

MOST_ROWS = 2000  # That a search looks at. What it finds is then checked on all.
# A relation must hold on this many more rows than it has terms, or it could be chance.
SPARE_ROWS = 10
# What is left of a column, for its spread: to be a rounding error at all, to be looked at closely,
# and to count as nothing.
ROUNDED, SUSPECT, EXACT = 0.3, 1e-2, 1e-6
# A difference is modelled in a column's place if nine in ten are within this share of its spread.
# The column's curve would blur a smaller one, and the network can learn a larger.
CLOSE = 0.1
# An order is a rule if this many rows would break it, were the two columns independent.
CONVINCING = 20
MOST_ORDERS = 8  # For each column, with those nearest below it.


class Relation(NamedTuple):
    """A column is near `weights` @ columns. It is that plus `constant`, unless that is None."""

    weights: np.ndarray
    constant: float | None

    def explained(self, columns: np.ndarray) -> np.ndarray:
        """A gap in a source counts as 0."""
        used = np.flatnonzero(self.weights)
        terms = (self.weights[j] * np.nan_to_num(columns[j]) for j in used)
        return sum(terms, np.zeros(columns.shape[1]))

    def is_complete(self, columns: np.ndarray) -> np.ndarray:
        return ~np.isnan(columns[self.weights != 0]).any(axis=0)


def rounding(column: np.ndarray) -> float:
    """The relative error that a little arithmetic leaves in values like these."""
    return 4e-7 if is_single(column) else 1e-15


def is_constant(column: np.ndarray) -> bool:
    """Whether values differ by their last bits at most. Few rows of few values may be codes."""
    least, most = np.nanmin(column), np.nanmax(column)
    size = max(abs(least), abs(most))
    bit = (
        np.spacing(np.float32(size))
        if most - least < 1e-6 * size < 1e30 and is_single(column)
        else 0
    )
    return bool(most - least <= 2 * max(bit, 2 * np.spacing(size)))


def find_relations(
    columns: np.ndarray,
    candidates: Sequence[int],
    first: Sequence[int] = (),
    peaked: Sequence[int] = (),
) -> dict[int, Relation]:
    """The candidates that are linear functions of others, exactly or with whole coefficients.

    Of the columns in a relation, the largest counts as derived, which picks a total over its parts.
    Those that come `first` are the last to be chosen, after those whose peaks a sum would miss.
    """
    from scipy.linalg import lstsq

    sample = columns[:, :MOST_ROWS]
    chosen = _mostly_complete(sample, candidates)
    sample = sample[:, ~np.isnan(sample[chosen]).any(axis=0)]
    if len(chosen) < 2:
        return {}
    order = np.array(
        sorted(chosen, key=lambda j: (j not in first, j not in peaked, np.abs(sample[j]).mean()))
    )
    spreads = np.array([robust_spread(sample[j]) or robust_spread(columns[j]) for j in order])
    scaled = (sample[order] - np.median(sample[order], axis=1, keepdims=True)) / spreads[:, None]
    scaled = np.vstack([np.ones(sample.shape[1]), scaled])
    scaled /= np.abs(scaled).max(axis=0)  # Or a wild row would make all columns look alike.
    triangle = np.asarray(np.linalg.qr(scaled.T, "r"))
    left = np.abs(np.diag(triangle))[: max(sample.shape[1] - SPARE_ROWS, 0)]
    left = left[1:] / np.linalg.norm(scaled[1 : len(left)], axis=1).clip(1e-300)
    found: dict[int, Relation] = {}
    for place in np.flatnonzero(left < ROUNDED):
        exact = [j for j, relation in found.items() if relation.constant is not None]
        basis = np.flatnonzero(~np.isin(order[:place], exact))
        known, wanted = triangle[: place + 2, [0, *(basis + 1)]], triangle[: place + 2, place + 1]
        fitted = lstsq(known, wanted, lapack_driver="gelsy", check_finite=False)[0][1:]
        weights = np.zeros(len(columns))
        weights[order[basis]] = fitted * (np.abs(fitted) > EXACT) * spreads[place] / spreads[basis]
        relation = (
            _exact_form(columns, order[place], weights, spreads[place])
            if left[place] < SUSPECT
            else None
        )
        if relation := relation or _near_form(columns, order[place], weights, spreads[place]):
            found[int(order[place])] = relation
    return dict(sorted(found.items()))


def _mostly_complete(sample: np.ndarray, candidates: Sequence[int]) -> list[int]:
    """The columns with fewest gaps, as long as enough rows have them all."""
    gaps = np.isnan(sample)
    ranked = sorted(candidates, key=lambda j: gaps[j].sum())
    complete = (~np.logical_or.accumulate(gaps[ranked])).sum(axis=1)
    enough = np.minimum(np.arange(len(ranked)) + 3 * SPARE_ROWS, sample.shape[1])
    return sorted(j for j, keeps in zip(ranked, complete >= enough, strict=True) if keeps)


def _exact_form(
    columns: np.ndarray, derived: int, weights: np.ndarray, spread: float
) -> Relation | None:
    whole, neat = np.rint(weights), np.array([float(f"{weight:.5g}") for weight in weights])
    for candidate in (whole, neat, weights):
        if (
            candidate.any()
            and (constant := _constant(columns, derived, candidate, spread)) is not None
        ):
            return Relation(candidate, constant)
    return None


def _near_form(
    columns: np.ndarray, derived: int, weights: np.ndarray, spread: float
) -> Relation | None:
    whole = np.rint(weights)
    is_near = whole.any() and np.abs(whole - weights).max() < 2 * CLOSE
    return Relation(whole, None) if is_near and _is_close(columns, derived, whole, spread) else None


def _rest(columns: np.ndarray, derived: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted terms in the rows that have them all, the derived one's last, and their sum."""
    used = np.flatnonzero(weights)
    terms = np.vstack([-weights[used, None] * columns[used], columns[derived]])
    terms = terms[:, ~np.isnan(terms).any(axis=0)]
    return terms, terms.sum(axis=0)


def _constant(
    columns: np.ndarray, derived: int, weights: np.ndarray, spread: float
) -> float | None:
    """What is left of a column in every row, to within rounding. None if that varies."""
    terms, rest = _rest(columns, derived, weights)
    involved = [*np.flatnonzero(weights), derived]
    noise = sum(
        rounding(columns[j]) * np.abs(term) for j, term in zip(involved, terms, strict=True)
    )
    # Fractions may have been printed with few digits. A difference of whole numbers is real.
    printed = EXACT * spread
    if not (columns[involved] % 1 > 0).any():
        printed = 0.0
    elif scale := decimal_scale(terms[-1]):
        printed = min(printed, (1 + np.abs(weights).sum()) / scale)
    middle = np.median(rest)
    if (np.abs(rest - middle) > printed + 2 * noise).any():
        return None
    neat = float(f"{middle:.6g}") if abs(middle) > printed + np.median(noise) else 0.0
    return neat if abs(neat - middle) <= printed + np.median(noise) else float(middle)


def _is_close(columns: np.ndarray, derived: int, weights: np.ndarray, spread: float) -> bool:
    """Whether the rest is small, and modelling it would keep the column's levels and its grid."""
    terms, rest = _rest(columns, derived, weights)
    if len(rest) < 3 * SPARE_ROWS:
        return False
    # Rounded parts miss their total by half a step each, at most.
    scale = decimal_scale(terms[-1, :MOST_ROWS])
    is_rounding = len(terms) > 2 and scale > 0 and np.ptp(rest) * scale < len(terms) + 0.5
    misses = np.abs(rest - np.median(rest))
    if np.quantile(misses, 0.9) > (2 * ROUNDED if is_rounding else CLOSE) * spread:
        return False
    # Where a source is a gap, the rest is the whole value. A few such rows would be far outliers.
    if 0 < (~np.isnan(columns[derived])).sum() - len(rest) < 3 * SPARE_ROWS:
        return False
    own = tally(columns[derived])
    steps = [tally(term).grid.step for term in terms[:-1]] if own.grid.scale else []
    on_grid = all(
        step
        and abs(step / own.grid.step - round(step / own.grid.step)) < 1e-6
        and step >= own.grid.step * 0.999
        for step in steps
    )
    return on_grid and bool(is_rounding or not (own.has_few_values() or own.peaks().any()))


def find_differences(columns: np.ndarray, candidates: Sequence[int]) -> dict[int, Relation]:
    """The candidates that differ by little from an earlier one."""
    sample = columns[list(candidates), :MOST_ROWS]
    known = (~np.isnan(sample)).astype(np.float64)
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(sample - np.nansum(sample, 1)[:, None] / known.sum(1)[:, None])
        both, sums, squares = known @ known.T, centred @ known.T, centred**2 @ known.T
        variances = (squares + squares.T - 2 * centred @ centred.T) / both - (
            (sums - sums.T) / both
        ) ** 2
        is_near = (variances < squares / both / 2) & (both >= 3 * SPARE_ROWS)
    found = {}
    for place in np.flatnonzero(np.tril(is_near, -1).any(axis=1)).tolist():
        j, nearest = candidates[place], np.where(is_near[place], variances[place], np.inf)
        weights = (np.arange(len(columns)) == candidates[int(nearest[:place].argmin())]).astype(
            float
        )
        if _is_close(columns, j, weights, robust_spread(sample[place])):
            found[j] = Relation(weights, None)
    return found


def find_orders(columns: np.ndarray, candidates: Sequence[int]) -> list[tuple[int, int, float]]:
    """(a, b, margin) for each pair in which a is never below b + margin. Rows are shuffled."""
    indices, found = np.array(candidates, np.int64), []
    sample = columns[indices, : MOST_ROWS // 10]
    sizes = np.nan_to_num(sample).sum(axis=1) / np.maximum((~np.isnan(sample)).sum(axis=1), 1)
    least, most = np.nanmin(columns[indices], axis=1), np.nanmax(columns[indices], axis=1)
    for place, a in enumerate(indices):
        lower = ~(sample[place] < sample).any(axis=1) & (most > least[place]) & (indices != a)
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
