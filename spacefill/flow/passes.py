"""The forward and inverse kernels, called on pieces small enough for Ctrl-C to work."""

from typing import NamedTuple

import numpy as np

from spacefill.base.seeds import key
from spacefill.kernels.flow import forward, layout
from spacefill.kernels.flow.forward import flow_forward
from spacefill.kernels.flow.inverse import flow_inverse
from spacefill.model.network import rows_per_call

from .maps import ColumnMaps
from .records import pack_tables
from .wiring import Wiring, wire

_NO_CELLS, _NO_ROWS = np.empty((0, 0), np.float32), np.empty(0)


class Contexts(NamedTuple):
    """A row for each context, as `kernels.flow.inverse.Known` describes. Masks may be empty."""

    cells: np.ndarray
    roles: np.ndarray
    masks: np.ndarray


NOTHING_KNOWN = Contexts(np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 0), np.uint8))


class Passes(NamedTuple):
    """A map as the kernels take it. Rows are contiguous float64, in the table's order."""

    maps: ColumnMaps
    tables: np.ndarray
    weights: np.ndarray
    rows_per_call: int

    @classmethod
    def at_start(cls, maps: ColumnMaps, wiring: Wiring | None = None) -> "Passes":
        """With a network that adds nothing. Its heads' biases are the levels' log shares."""
        wiring = wiring or wire(maps, (maps.width, maps.width), packed=True)
        weights, levels = np.zeros(wiring.size, np.float32), maps.curves.levels
        firsts = wiring.terms["biases"][:, layout.HEADS_ON_UNITS] - maps.curves.level_starts[:-1]
        weights[np.repeat(firsts, levels) + np.arange(levels.sum())] = np.log(maps.start.shares)
        work = 10 * (wiring.size + len(maps.start.coefficients))
        return cls(maps, pack_tables(maps, wiring), weights, rows_per_call(work))

    def outputs(self, rows: np.ndarray, seed: int | None = None) -> np.ndarray:
        """With a seed, ties are spread at random."""
        return self._forward(rows, forward.OUTPUTS, seed, np.empty(rows.shape, np.float32))

    def log_densities(self, rows: np.ndarray, seed: int | None = None) -> np.ndarray:
        return self._forward(rows, forward.ROW_DENSITIES, seed, np.empty(len(rows)))

    def cell_densities(self, rows: np.ndarray, seed: int | None = None) -> np.ndarray:
        """The log-density of each cell's level and score, given the earlier columns."""
        return self._forward(rows, forward.CELL_DENSITIES, seed, np.empty(rows.shape, np.float32))

    def packed_intervals(self, rows: np.ndarray) -> np.ndarray:
        """(rows, columns, 3) of uint32: where each cell's share of the normal law starts and its
        length, in units of 2^-32, and the cell's level plus LEVEL_SHIFT."""
        out = np.empty((len(rows), 3 * rows.shape[1]), np.float32)
        self._forward(np.ascontiguousarray(rows), forward.INTERVALS, None, out)
        return out.view(np.uint32).reshape(*rows.shape, 3)

    def _forward(
        self, rows: np.ndarray, wanted: int, seed: int | None, out: np.ndarray
    ) -> np.ndarray:
        size = self.rows_per_call
        for start in range(0, len(rows), size):
            ties, part = (
                -1 if seed is None else key(seed, f"ties {start}"),
                out[start : start + size],
            )
            results = (part, _NO_ROWS) if out.ndim == 2 else (_NO_CELLS, part)
            flow_forward(
                self.tables, self.weights, rows[start : start + size], wanted, ties, *results
            )
        return out

    def inverse(
        self,
        z: np.ndarray,
        mode: int,
        contexts: Contexts = NOTHING_KNOWN,
        owners: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows for outputs z, and the logs of their weights. Row i has context owners[i]."""
        rows, logs = np.empty(z.shape), np.empty(len(z))
        owners = np.empty(0, np.int64) if owners is None else owners
        for start in range(0, len(z), self.rows_per_call):
            part = slice(start, start + self.rows_per_call)
            arguments = z[part], *contexts, owners[part], mode, rows[part], logs[part]
            flow_inverse(self.tables, self.weights, *arguments)
        return rows, logs
