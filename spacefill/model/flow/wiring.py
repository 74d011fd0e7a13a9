"""Where each of a one-to-one map's weights lies, and the two tables that tell the kernels so.

A network's layers are dense, as any other's are, and the weights of its heads and features follow
them. Training uses a *packed* layout instead, without the zeros above the diagonal.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spacefill.kernels.flow import layout as at
from spacefill.kernels.flow.curves import ATOM_MARGIN
from spacefill.kernels.runtime.jit import read_only
from spacefill.model.mlp import parameter_count

from .maps import ColumnMaps

TIE_POINTS = 8  # The places within its ties over which a row's probability is averaged.


def group_edges(width: int, groups: int) -> np.ndarray:
    """Where each group of a layer starts, and where the last one stops."""
    return np.arange(groups + 1) * width // groups


class Wiring(NamedTuple):
    """`terms[column, term]` has a term's integers. The rest are offsets for each column, as in
    `layout`, then the numbers of units, of all values in a record, and of weights."""

    terms: np.ndarray
    heads: np.ndarray
    features: np.ndarray
    embeddings: np.ndarray
    units: int
    values: int
    size: int


def wire(maps: ColumnMaps, layers: Sequence[int], packed: bool = False) -> Wiring:
    width, units = maps.width, sum(layers)
    edges = [sum(layers[:i]) + group_edges(size, width) for i, size in enumerate(layers)]
    features = units + np.r_[0, np.cumsum(maps.features)]
    heads = features[-1] + np.r_[0, np.cumsum(maps.levels + maps.has_scale)]
    terms = np.zeros((at.FIRST_LAYER + len(layers) - 1, at.TERM_INTS, width), np.int64)

    def connect(term: int, outs: np.ndarray, first: np.ndarray, stop: np.ndarray) -> None:
        terms[term, [at.OUT, at.OUTS]] = outs[:-1], np.diff(outs)
        terms[term, at.IN], terms[term, at.INS] = first, (stop - first) * (np.diff(outs) > 0)

    for term, read in (at.HEADS_ON_UNITS, edges[-2]), (at.HEADS_ON_FEATURES, features):
        connect(term, heads, np.maximum(read[0], read[:-1] - maps.reach), read[:-1])
    connect(at.FIRST_ON_FEATURES, edges[1], features[:1], features[1:])
    for layer, (ins, outs) in enumerate(zip(edges, edges[1:], strict=False)):
        connect(at.FIRST_LAYER + layer, outs, ins[:1], ins[1:])
        terms[at.FIRST_LAYER + layer, at.OWNS] = np.diff(ins)
    terms = np.ascontiguousarray(terms.transpose(2, 0, 1))
    size = _pack(terms[:, at.FIRST_LAYER :], 0) if packed else _spread(terms, layers)
    size = _pack(terms[:, : at.FIRST_LAYER], size)
    embeddings = size + np.r_[0, np.cumsum(maps.features * maps.levels)]
    return Wiring(terms, heads, features, embeddings, units, int(heads[-1]), int(embeddings[-1]))


def _pack(terms: np.ndarray, start: int) -> int:
    """Lay terms end to end, each with its biases after its weights. Returns where they stop."""
    outs, ins = terms[..., at.OUTS], terms[..., at.INS]
    stops = start + np.cumsum(outs * (ins + 1)).reshape(outs.shape)
    terms[..., at.ROW], terms[..., at.BIASES] = ins, stops - outs
    terms[..., at.AT] = stops - outs * (ins + 1)
    return int(stops[-1, -1])


def _spread(terms: np.ndarray, layers: Sequence[int]) -> int:
    """Point the layers' terms into dense matrices."""
    for layer, (fan_in, fan_out) in enumerate(zip(layers, layers[1:], strict=False)):
        own, start = terms[:, at.FIRST_LAYER + layer], parameter_count(layers[: layer + 1])
        rows = own[:, at.OUT] - own[0, at.OUT]
        own[:, at.AT], own[:, at.ROW] = start + rows * fan_in, fan_in
        own[:, at.BIASES] = start + fan_in * fan_out + rows
    return parameter_count(layers)


def views(term: np.ndarray, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A term's weights and its biases, in any array that is laid out like the weights."""
    outs, row = term[at.OUTS], term[at.ROW]
    weights = flat[term[at.AT] : term[at.AT] + outs * row].reshape(outs, row)
    return weights[:, : term[at.INS]], flat[term[at.BIASES] : term[at.BIASES] + outs]


def mask_starts(maps: ColumnMaps) -> np.ndarray:
    """Where each column's flags start in a mask. Only keys have any."""
    is_key = np.isin(np.arange(maps.width), maps.keys)
    return np.r_[0, np.cumsum(maps.levels * is_key)]


class Tables(NamedTuple):
    ints: np.ndarray
    numbers: np.ndarray


def tables_for(maps: ColumnMaps, wiring: Wiring) -> Tables:
    rows, sources = np.nonzero(maps.relations[np.argsort(maps.derived)])
    owners = np.sort(maps.derived)[rows]
    int_parts = {
        at.COLUMNS: _column_ints(maps, wiring, owners, sources),
        at.TERMS: wiring.terms,
        at.SOURCES: sources,
        at.LEVEL_KNOTS: np.flatnonzero(maps.is_level),
        at.PAIRS: maps.order[maps.pairs],
        at.CODED: maps.coded,
    }
    number_parts = {
        at.NUMBERS: _column_numbers(maps),
        at.KNOTS: _knot_numbers(maps),
        at.COEFFICIENTS: maps.relations[np.argsort(maps.derived)][rows, sources],
        at.LOOKUPS: maps.lookups,
        at.WHITENING: maps.whitening,
        at.TIE_SHARES: _tie_shares(maps.width),
        at.MARGINS: maps.margins,
        at.RANGES: maps.ranges,
    }
    header = np.zeros(at.HEADER, np.int64)
    header[: at.COLUMNS] = (
        maps.width, wiring.terms.shape[1] - at.FIRST_LAYER, wiring.units, wiring.values,
        maps.atoms.max(), TIE_POINTS, maps.takes_gaps[0], mask_starts(maps)[-1], len(maps.pairs),
        len(maps.coded),
    )  # fmt: skip
    for parts, start in (int_parts, at.HEADER), (number_parts, 0):
        sizes = np.array([part.size for part in parts.values()])
        header[list(parts)] = start + np.cumsum(sizes) - sizes
    ints = np.concatenate([header, *(part.ravel() for part in int_parts.values())])
    numbers = np.concatenate([part.ravel() for part in number_parts.values()])
    return Tables(read_only(ints), read_only(numbers))


def _table(fields: dict[int, np.ndarray], dtype: type) -> np.ndarray:
    return np.array([fields[i] for i in range(len(fields))], dtype).T


def _column_ints(
    maps: ColumnMaps, wiring: Wiring, owners: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    columns, masks = np.arange(maps.width), mask_starts(maps)
    fields = {
        at.PLACE: maps.order, at.FIRST: maps.starts[:-1], at.LAST: maps.starts[1:] - 1,
        at.IS_DISCRETE: maps.discrete, at.IS_FIXED: maps.fixed, at.LEVELS: maps.levels,
        at.ATOMS: maps.atoms, at.HAS_GAP: maps.has_gap, at.ALL_LEVELS: maps.all_levels,
        at.ATOMS_AT: np.cumsum(maps.atoms) - maps.atoms,
        at.MASK_AT: np.where(np.diff(masks) > 0, masks[:-1], -1),
        at.HEADS: wiring.heads[:-1], at.HAS_SCALE: maps.has_scale,
        at.FEATURES: wiring.features[:-1], at.FEATURE_COUNT: maps.features,
        at.EMBEDDING: wiring.embeddings[:-1],
        at.SOURCES_FROM: np.searchsorted(owners, columns),
        at.SOURCES_TO: np.searchsorted(owners, columns, "right"),
        at.KEY: maps.keys, at.LOOKUP_AT: maps.lookup_starts[:-1],
        at.IS_LATE: np.isin(columns, owners[sources > owners]), at.IS_EXACT: maps.is_exact,
    }  # fmt: skip
    return _table(fields, np.int64)


def _column_numbers(maps: ColumnMaps) -> np.ndarray:
    fields = {
        at.ORIGIN: maps.origin, at.SCALE: maps.grid, at.STRIDE: maps.stride, at.OFFSET: maps.offset,
        at.LEAST: maps.limits[0], at.MOST: maps.limits[1],
        at.RAW_LEAST: maps.bounds[0], at.RAW_MOST: maps.bounds[1], at.RAW_SCALE: maps.raw_grid,
        at.TOTAL: maps.totals,
        at.LOG_UNITS: np.log(np.where(maps.grid > 0, maps.grid / maps.stride, 1)),
    }  # fmt: skip
    return _table(fields, np.float64)


def middles(u: np.ndarray) -> np.ndarray:
    """The point that halves the probability of the piece that starts at each knot."""
    from scipy.special import ndtr, ndtri

    after = np.roll(u, -1)
    margin = np.minimum(ATOM_MARGIN, np.abs(after - u) / 2)
    return np.clip(ndtri((ndtr(u) + ndtr(after)) / 2), u + margin, after - margin)


def _knot_numbers(maps: ColumnMaps) -> np.ndarray:
    from scipy.special import ndtr

    chances, below = ndtr(maps.u), np.cumsum(maps.is_level) - maps.is_level
    below -= np.repeat(below[maps.starts[:-1]], np.diff(maps.starts))
    fields = {
        at.X: maps.x, at.U: maps.u, at.SLOPE: maps.slope, at.CHANCE: chances,
        at.KIND: np.select([maps.is_level, maps.is_atom], [at.LEVEL, at.ATOM], at.SMOOTH),
        at.LEVELS_BELOW: below, at.VALUE: maps.value, at.MIDDLE: middles(maps.u),
        at.LOG_CHANCE: np.log(np.maximum(np.roll(chances, -1) - chances, 1e-300)),
    }  # fmt: skip
    return _table(fields, np.float64)


def latin_hypercube(points: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Points in the unit cube. Each column has the middle of each of its equal stretches once."""
    stretches = np.tile((np.arange(points) + 0.5) / points, (width, 1))
    return rng.permuted(stretches, axis=1).T


@functools.lru_cache(maxsize=8)
def _tie_shares(width: int) -> np.ndarray:
    return latin_hypercube(TIE_POINTS, width, np.random.default_rng(0))
