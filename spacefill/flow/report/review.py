"""Judging a trained one-to-one map on held-out rows: its outputs, its inverse and its samples."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from spacefill.flow.draws.given import column_names
from spacefill.flow.network import Flow
from spacefill.measure.normality import ROUND_TRIP, Report, normality_report
from spacefill.tables.names import listed
from spacefill.training.splitting import find_originals
from spacefill.training.task import Outcome, Verdict

from .copying import copied_together
from .fidelity import compare

OVERFLOWED = Verdict("diverged", "diverged: the outputs overflow; lower the rate")
# No Gaussian row lies so many deviations out. If few rows do, they are outliers, and no fault.
OUTLIER, OUTLIER_SHARE = 6, 0.002
LOST_SHARE = 0.01  # A column fails the round trip if more of its cells than this miss.
COMPARED_ROWS, SEARCHED_ROWS = 2000, 5000  # More would only detect flaws too small to matter.
MOST_SEARCHED_FOR_COPIES, FEWEST_JUDGED = 20_000, 5
WIDE_TIES = 0.05  # If spreading ties moves a column's outputs this far on average, it is needed.
MOST_NAMED = 4  # Columns in one line of the report.


def review(
    net: Flow, start: Flow, held_out: np.ndarray, training: np.ndarray, seed: int
) -> Outcome:
    held_out = _without_copies(held_out, training)
    outputs = net(held_out, seed)
    if not np.isfinite(outputs).all():
        return Outcome(OVERFLOWED)
    gains = net.log_density(held_out, seed) - start.log_density(held_out, seed)
    misses, notes = _round_trip_errors(net, held_out, outputs), list(_notes(net, start))
    has_ties = np.abs(outputs - net(held_out)).mean(axis=0).max() > WIDE_TIES
    is_outlier = np.abs(outputs).max(axis=1) > OUTLIER
    if 0 < is_outlier.sum() <= max(OUTLIER_SHARE * len(held_out), 1):
        notes.append(f"Outliers beyond {OUTLIER} deviations, left out above: {is_outlier.sum()}.")
        outputs = outputs[~is_outlier]
    is_lost = (misses > ROUND_TRIP).sum(axis=0) > max(LOST_SHARE * len(held_out), 1)
    report = dataclasses.replace(
        normality_report(outputs, tuple(notes)),
        gain=float(gains.mean()),
        gain_error=float(gains.std(ddof=1) / math.sqrt(len(gains))),
        round_trip=float(misses.max()),
        returned=float(np.mean(misses.max(axis=1) <= ROUND_TRIP)),
        lost_columns=_names(net, np.flatnonzero(is_lost)),
        needs_spread_ties=bool(has_ties),
    )
    try:
        generated = net.sample(COMPARED_ROWS, seed)
    except ValueError as error:
        return Outcome(Verdict("inadequate", str(error)), report=report)
    is_label = np.array([bool(column.labels) for column in net.schema.used])
    real = held_out[:COMPARED_ROWS], training[:SEARCHED_ROWS]
    found = compare(generated, *real, is_label, np.random.default_rng(seed))
    report = dataclasses.replace(
        report,
        columns=dict(zip(_names(net, range(net.inputs)), found.distances, strict=True)),
        wrong_columns=_names(net, found.wrong),
        copied_columns=_names(net, copied_together(generated, training)),
        told_apart=found.told_apart,
        nearer=found.nearer,
    )
    return Outcome(_verdict(report), report=report)


def _without_copies(held_out: np.ndarray, training: np.ndarray) -> np.ndarray:
    """A row's copy would be its nearest neighbour, and tell it from any sample."""
    originals = find_originals(np.vstack([held_out, training[:MOST_SEARCHED_FOR_COPIES]]))
    is_first = originals[: len(held_out)] == np.arange(len(held_out))
    return held_out[is_first] if is_first.sum() >= FEWEST_JUDGED else held_out


def _verdict(report: Report) -> Verdict:
    if report.lost_columns:
        return Verdict("inadequate", f"the round trip fails in {_listed(report.lost_columns)}")
    if report.wrong_columns:
        return Verdict("inadequate", f"samples get {_listed(report.wrong_columns)} wrong")
    if report.far_from_gaussian:
        return Verdict("inadequate", "the result is far from Gaussian; see the report")
    return Verdict()


def _round_trip_errors(net: Flow, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """For each cell, in deviations of its column. A NaN that is lost or made counts as 1."""
    back, is_known = net.inverse(outputs), ~np.isnan(rows)
    counts = np.maximum(is_known.sum(axis=0), 1)
    centred = np.nan_to_num(rows - np.nansum(rows / counts, axis=0))
    spreads = np.hypot.reduce(centred) / np.sqrt(counts)
    is_constant = net.maps.curves.fixed & ~net.maps.rules.is_exact
    spreads[net.maps.order[is_constant]] = 0
    sizes = np.where(spreads > 0, spreads, np.maximum(np.nan_to_num(np.abs(rows)).max(axis=0), 1))
    return np.nan_to_num(np.abs(back - rows) / sizes) + (np.isnan(back) == is_known)


def _names(net: Flow, indices: Sequence[int] | np.ndarray) -> tuple[str, ...]:
    names = column_names(net.schema)
    return tuple(names[index] for index in indices)


def _listed(names: Sequence[str]) -> str:
    return listed(names, MOST_NAMED)


def _notes(net: Flow, start: Flow) -> Iterator[str]:
    rules, order, derived = net.maps.rules, net.maps.order, []
    if len(constant := order[net.maps.curves.fixed & ~rules.is_exact]):
        yield f"Constant: {_listed(_names(net, np.sort(constant)))}."
    for j in np.flatnonzero(rules.is_exact).tolist():
        key = rules.keys[j]
        sources = [key] if key >= 0 else rules.sources_of(j)[0]
        if key in rules.derived:  # The key stands for a whole one-hot group.
            sources = [key, *(k for k in rules.sources_of(key)[0] if k != j)]
        name, names = _names(net, [order[j]])[0], _names(net, np.sort(order[sources]))
        derived.append(f"{name!r} from {_listed(names)}")
    if derived:
        more = f"; and {len(derived) - MOST_NAMED} more" if len(derived) > MOST_NAMED else ""
        yield f"Derived, in samples too: {'; '.join(derived[:MOST_NAMED])}{more}."
    if np.array_equal(net.flat, start.flat):
        yield "The network clearly improved no column, so the map is its start: a regression."
