"""Judging a trained one-to-one map on held-out rows: its outputs, its inverse and its samples."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from spacefill.measure.fidelity import compare
from spacefill.measure.normality import ROUND_TRIP, Report, normality_report
from spacefill.model.flow.given import column_names
from spacefill.model.flow.network import Flow
from spacefill.tables.names import listed
from spacefill.training.task import Outcome, Verdict

from .normalizer import OVERFLOWED

# No Gaussian row lies so many deviations out. If few rows do, they are outliers, and no fault.
OUTLIER, OUTLIER_SHARE = 6, 0.002
LOST_SHARE = 0.01  # A column fails the round trip if more of its cells than this miss.
COMPARED_ROWS, SEARCHED_ROWS = 2000, 5000  # More would only detect flaws too small to matter.
MOST_NAMED = 4  # Columns in one line of the report.


def review(
    net: Flow, copula: Flow, held_out: np.ndarray, training: np.ndarray, seed: int
) -> Outcome:
    outputs = net(held_out, seed)
    if not np.isfinite(outputs).all():
        return Outcome(OVERFLOWED)
    gains = net.log_density(held_out, seed) - copula.log_density(held_out, seed)
    misses, notes = _round_trip_errors(net, held_out, outputs), list(_notes(net, copula))
    is_outlier = np.abs(outputs).max(axis=1) > OUTLIER
    if 0 < is_outlier.sum() <= max(OUTLIER_SHARE * len(held_out), 1):
        notes.append(f"Outliers beyond {OUTLIER} deviations, left out above: {is_outlier.sum()}.")
        outputs = outputs[~is_outlier]
    is_lost = (misses > ROUND_TRIP).sum(axis=0) > max(LOST_SHARE * len(held_out), 1)
    report = dataclasses.replace(
        normality_report(outputs, tuple(notes)),
        gain=float(gains.mean()), gain_error=float(gains.std(ddof=1) / math.sqrt(len(gains))),
        round_trip=float(misses.max()), returned=float(np.mean(misses.max(axis=1) <= ROUND_TRIP)),
        lost_columns=_names(net, np.flatnonzero(is_lost)),
    )  # fmt: skip
    try:
        generated = net.sample(COMPARED_ROWS, seed)
    except ValueError as error:
        return Outcome(Verdict("inadequate", str(error)), report=report)
    is_label = np.array([bool(column.labels) for column in net.schema.used])
    found = compare(
        generated, held_out[:COMPARED_ROWS], training[:SEARCHED_ROWS], is_label,
        np.random.default_rng(seed),
    )  # fmt: skip
    report = dataclasses.replace(
        report, columns=dict(zip(_names(net, range(net.inputs)), found.distances, strict=True)),
        wrong_columns=_names(net, found.wrong), told_apart=found.told_apart, nearer=found.nearer,
    )  # fmt: skip
    return Outcome(_verdict(report), report=report)


def _verdict(report: Report) -> Verdict:
    if report.lost_columns:
        return Verdict("inadequate", f"the round trip fails in {_listed(report.lost_columns)}")
    if report.wrong_columns:
        return Verdict("inadequate", f"samples get {_listed(report.wrong_columns)} wrong")
    if report.far_from_gaussian:
        return Verdict("inadequate", "the result is far from Gaussian; see the report")
    return Verdict()


def _round_trip_errors(net: Flow, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """For each cell, in deviations of its column. A gap that is lost or made counts as 1."""
    back, is_known = net.inverse(outputs), ~np.isnan(rows)
    counts = np.maximum(is_known.sum(axis=0), 1)
    centred = np.nan_to_num(rows - np.nansum(rows / counts, axis=0))
    spreads = np.hypot.reduce(centred) / np.sqrt(counts)
    is_constant = net.maps.fixed & ~net.maps.is_exact
    spreads[net.maps.order[is_constant]] = 0
    sizes = np.where(spreads > 0, spreads, np.maximum(np.nan_to_num(np.abs(rows)).max(axis=0), 1))
    return np.nan_to_num(np.abs(back - rows) / sizes) + (np.isnan(back) == is_known)


def _names(net: Flow, places: Sequence[int] | np.ndarray) -> tuple[str, ...]:
    names = column_names(net.schema)
    return tuple(names[place] for place in places)


def _listed(names: Sequence[str]) -> str:
    return listed(names, MOST_NAMED)


def _notes(net: Flow, copula: Flow) -> Iterator[str]:
    maps = net.maps
    if len(constant := maps.order[maps.fixed & ~maps.is_exact]):
        yield f"Constant: {_listed(_names(net, np.sort(constant)))}."
    rules, groups = [], [key for key in maps.derived.tolist() if key in maps.keys]
    if groups:
        firsts = _listed(_names(net, np.sort(maps.order[groups])))
        yield f"No row has two flags of the groups that start with {firsts}."
    for j in np.flatnonzero(maps.is_exact & ~np.isin(maps.keys, groups)).tolist():
        sources = [maps.keys[j]] if maps.keys[j] >= 0 else maps.sources_of(j)[0]
        name, names = _names(net, [maps.order[j]])[0], _names(net, np.sort(maps.order[sources]))
        rules.append(f"{name!r} from {_listed(names)}")
    if rules:
        more = f"; and {len(rules) - MOST_NAMED} more" if len(rules) > MOST_NAMED else ""
        yield f"Derived, in samples too: {'; '.join(rules[:MOST_NAMED])}{more}."
    if np.array_equal(net.flat, copula.flat):
        yield "No step clearly beat the copula, so the map is the column maps and whitening."
