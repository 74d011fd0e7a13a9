"""A map's tables of records, packed for the kernels as `kernels.flow.layout` describes."""

import functools
from typing import Any

import numpy as np

from spacefill.kernels.flow import layout
from spacefill.kernels.flow.curves import ATOM_MARGIN
from spacefill.kernels.flow.forward import TIE_POINTS
from spacefill.kernels.runtime.jit import read_only

from .maps import ColumnMaps, Curves, offsets
from .wiring import StartWiring, Wiring, wire_start


def pack_tables(maps: ColumnMaps, wiring: Wiring) -> np.ndarray:
    rules, start, curves = maps.rules, wire_start(maps), maps.curves
    relations = rules.relations[np.argsort(rules.derived)]
    rows, sources = np.nonzero(relations)
    larger, smaller = maps.order[rules.pairs].T
    codes, ranged = rules.coded.T
    level_knots = np.zeros(len(maps.start.shares), np.int64)
    firsts = np.repeat(curves.level_starts[:-1] - offsets(curves.atoms)[:-1], curves.atoms)
    level_knots[firsts + np.arange(len(firsts))] = np.flatnonzero(curves.is_level)
    tables = {
        "columns": _columns(maps, wiring, start, np.sort(rules.derived)[rows], sources),
        "terms": wiring.terms,
        "start_terms": start.terms,
        "knots": knot_records(curves),
        "levels": _records(
            layout.LEVEL_RECORD,
            knot=level_knots,
            indicator=maps.start.indicators,
            share=maps.start.shares,
        ),
        "sources": _records(
            layout.SOURCE,
            column=sources,
            index=maps.order[sources],
            coefficient=relations[rows, sources],
        ),
        "orders": _records(layout.ORDER, larger=larger, smaller=smaller, margin=rules.margins),
        "ranges": _records(
            layout.RANGE,
            code=codes,
            index=maps.order[ranged],
            limits_at=offsets(curves.levels[codes])[:-1],
        ),
        "limits": rules.ranges,
        "lookups": rules.lookups,
        "ties": _tie_shares(maps.width),
        "start": maps.start.coefficients,
    }
    starts = layout.HEADER.itemsize + offsets(np.array([table.nbytes for table in tables.values()]))
    header = _records(
        layout.HEADER,
        takes_gaps=maps.takes_gaps,
        width=maps.width,
        layers=wiring.terms.shape[1] - layout.FIRST_LAYER,
        units=wiring.units,
        values=wiring.values,
        regressors=start.regressors[-1] + maps.width,
        most_atoms=curves.atoms.max(),
        mask_size=maps.mask_starts[-1],
        order_count=len(larger),
        range_count=len(codes),
        **dict(zip(tables, starts, strict=False)),
    )
    parts = [np.ascontiguousarray(table).ravel().view(np.uint8) for table in tables.values()]
    return read_only(np.concatenate([header.view(np.uint8), *parts]))


def _records(dtype: np.dtype, **fields: Any) -> np.ndarray:
    """As many records as the first field has entries."""
    records = np.empty(np.shape(next(iter(fields.values()))), dtype)
    for name in dtype.names or ():
        records[name] = fields[name]
    return records


def _columns(
    maps: ColumnMaps, wiring: Wiring, start: StartWiring, derived: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    """`derived` and `sources` list the terms of all relations, sorted by the first."""
    curves, rules, columns = maps.curves, maps.rules, np.arange(maps.width)
    return _records(
        layout.COLUMN,
        index=maps.order,
        first_knot=curves.starts[:-1],
        last_knot=curves.starts[1:] - 1,
        is_discrete=curves.discrete,
        is_fixed=curves.fixed,
        is_ordered=maps.start.is_ordered,
        first_level=curves.level_starts[:-1],
        levels=curves.levels,
        atoms=curves.atoms,
        has_gap=curves.has_gap,
        all_levels=curves.all_levels,
        mask_at=np.where(np.diff(maps.mask_starts) > 0, maps.mask_starts[:-1], -1),
        heads=wiring.heads[:-1],
        has_scale=maps.has_scale,
        features=wiring.features[:-1],
        feature_count=maps.features,
        embedding=wiring.embeddings[:-1],
        first_regressor=start.regressors[:-1],
        has_bends=maps.start.has_bends,
        indicators=start.indicators,
        first_source=np.searchsorted(derived, columns),
        stop_source=np.searchsorted(derived, columns, "right"),
        key=rules.keys,
        lookup_at=maps.lookup_starts[:-1],
        is_late=np.isin(columns, derived[sources > derived]),
        is_exact=rules.is_exact,
        origin=curves.origin,
        scale=curves.grid,
        stride=curves.stride,
        offset=curves.offset,
        least=curves.limits[0],
        most=curves.limits[1],
        log_units=np.log(np.where(curves.grid > 0, curves.grid / curves.stride, 1)),
        raw_least=rules.bounds[0],
        raw_most=rules.bounds[1],
        raw_scale=rules.raw_grid,
        total=rules.totals,
    )


def knot_records(curves: Curves) -> np.ndarray:
    from scipy.special import ndtr, ndtri

    u, after = curves.u, np.roll(curves.u, -1)
    levels_below = np.cumsum(curves.is_level) - curves.is_level
    levels_below -= np.repeat(levels_below[curves.starts[:-1]], np.diff(curves.starts))
    margin = np.minimum(ATOM_MARGIN, np.abs(after - u) / 2)
    return _records(
        layout.KNOT,
        x=curves.x,
        u=u,
        slope=curves.slope,
        probability_below=ndtr(u),
        kind=np.select(
            [curves.is_level, curves.is_atom], [layout.LEVEL, layout.ATOM], layout.SMOOTH
        ),
        levels_below=levels_below,
        value=curves.value,
        middle=np.clip(ndtri((ndtr(u) + ndtr(after)) / 2), u + margin, after - margin),
        log_probability=np.log(np.maximum(ndtr(after) - ndtr(u), 1e-300)),
    )


@functools.lru_cache(maxsize=8)
def _tie_shares(width: int) -> np.ndarray:
    """A Latin hypercube: each column has the middle of each of its equal stretches once."""
    stretches = np.tile((np.arange(TIE_POINTS) + 0.5) / TIE_POINTS, (width, 1))
    return np.random.default_rng(0).permuted(stretches, axis=1).T
