"""The one-to-one Gaussianizer: a rising curve for each column, then a triangular tanh network."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.base.seeds import key, seed_from
from spacefill.kernels.flow import inverse, layout
from spacefill.kernels.flow.passes import flow_density, flow_forward
from spacefill.migrations.schema import schema_from_format_3
from spacefill.model.columns import rows_by_name
from spacefill.model.network import Network, rows_per_call
from spacefill.tables import Schema, as_table, filled, is_named
from spacefill.tables.names import column_labels

from .imputing import imputed
from .maps import ColumnMaps
from .sampling import sample
from .walks import Walker
from .wiring import tables_for, views, wire


def can_be_one_to_one(layers: Sequence[int]) -> bool:
    return layers[0] == layers[-1] == min(layers)


def _saved_schema(content: Any) -> Schema:
    return Schema.from_json(content if "format" in content else schema_from_format_3(content))


class Flow(Network):
    """A one-to-one map from a table's rows to N(0, I), as `gaussianize` trains it.

    It has an inverse and a density, draws new rows, and fills gaps. Rows may be a data frame, whose
    columns are found by name, or an array in which a category is its code, a date is its number,
    and a gap is NaN.

    Examples
    --------
    >>> rows = np.random.default_rng(0).exponential(size=(500, 3)).cumsum(axis=1)
    >>> net = sf.gaussianize(rows, steps=100, rng=0).network
    >>> unusual = rows[net.log_density(rows).argsort()[:5]]
    >>> net.sample(1000, rng=0, given={"x1": 0.5}).shape
    (1000, 3)
    """

    kind = "column"

    def __init__(
        self, maps: ColumnMaps, layers: Sequence[int], schema: Schema | None = None
    ) -> None:
        super().__init__(layers, None, "tanh", "identity", columns=schema.names if schema else None)
        if not can_be_one_to_one(self.layers) or maps.width != self.inputs:
            raise ValueError(f"layers {self.layers} cannot map {maps.width} columns one to one")
        self._schema = schema or Schema.of_numbers(None, self.inputs)
        if len(self._schema.used) != self.inputs:
            raise ValueError(f"the schema does not describe {self.inputs} columns")
        self.maps, self.wiring = maps, wire(maps, self.layers)
        checks.fits_in_memory(f"a network of {self.wiring.size:,} weights", 16 * self.wiring.size)
        self.tables = tables_for(maps, self.wiring)
        self._rows_per_call = rows_per_call(10 * self.wiring.size)
        self._adopt(np.zeros(self.wiring.size, np.float32))

    def _adopt(self, flat: np.ndarray) -> None:
        self._flat, self._params = flat, flat[: len(self._params)]

    @property
    def schema(self) -> Schema:
        """The table's columns: their names, kinds, labels and types."""
        self._schema = self._schema.with_names(self.columns)
        return self._schema

    def __call__(self, x: Any, rng: Any = None) -> np.ndarray:
        """Map rows to their outputs.

        Parameters
        ----------
        x : array_like (..., columns), or data frame
        rng : int or numpy.random.Generator, optional
            Put each category, gap and tied value at a random place in its interval, which makes
            the outputs Gaussian. By default it maps to the middle.

        Returns
        -------
        ndarray of float32, shape (..., columns)
        """
        return self._by_rows(flow_forward, self._rows("x", x), rng, True)

    def log_density(self, rows: Any, rng: Any = None) -> np.ndarray:
        """Each row's log-density, in its own units.

        A category or a gap counts with its probability. So does a tied value, divided by the step
        of its column's grid if it has one.

        Parameters
        ----------
        rows : array_like (..., columns), or data frame
        rng : int or numpy.random.Generator, optional
            Take the density at one random place in the ties. Its mean is the lower bound that
            flows on discrete data usually report.

        Returns
        -------
        ndarray of float64, shape (...)
        """
        return self._by_rows(flow_density, self._rows("rows", rows), rng, False)

    def inverse(self, z: Any, *, as_frame: bool = False) -> Any:
        """The rows that map to `z`, with their ties spread or not.

        Parameters
        ----------
        z : array_like (..., columns), or data frame
        as_frame : bool
            Return a pandas frame, with the table's own labels and types.

        Returns
        -------
        ndarray of float64, or pandas.DataFrame
        """
        names = [f"z{j + 1}" for j in range(self.outputs)]
        has_names = is_named(z) and set(names) <= set(column_labels(z))
        given = rows_by_name("z", z, self.outputs, names if has_names else None)
        outputs = given.reshape(-1, self.outputs)
        if outputs.dtype != np.float32:
            far = np.where(np.isinf(outputs), np.inf, inverse.LARGEST_OUTPUT)
            outputs = np.clip(outputs, -far, far)
        rows = Walker(self, inverse.EXACT).walk(np.ascontiguousarray(outputs, np.float32))[0]
        return self.schema.frame(rows) if as_frame else rows.reshape(given.shape)

    def sample(
        self, count: int, rng: Any = None, *, given: Any = None, as_frame: bool = False
    ) -> Any:
        """Draw new rows like the table's. They keep to its labels, steps, range and rules.

        Parameters
        ----------
        count : int
            Rows to draw, for each context if there are several.
        rng : int or numpy.random.Generator, optional
        given : mapping or data frame, optional
            Values that the rows must have, by column name, or by position from 1. A frame, or a
            mapping to sequences, holds a context in each row. None or NaN asks for a gap.
        as_frame : bool
            Return a pandas frame, with the table's own labels and types.

        Returns
        -------
        ndarray of float64, or pandas.DataFrame
            The first context's rows, then the second's, and so on.

        Raises
        ------
        ValueError
            For an unknown column or label, or a context that the map cannot draw rows for.
        """
        rows = sample(self, checks.whole("count", count), given, seed_from(rng))
        return self.schema.frame(rows) if as_frame else rows

    def impute(
        self, data: Any, *, quantile: float | None = None, draw: bool = False, rng: Any = None
    ) -> Any:
        """Fill a table's gaps, each from the known cells of its own row.

        Parameters
        ----------
        data : data frame, Table or array_like
        quantile : float, optional
            Fill numbers and dates with this quantile. By default they get their median. Categories
            get their likeliest label.
        draw : bool
            Fill each row with one random draw instead, so that its cells agree with one another.
        rng : int or numpy.random.Generator, optional
            Medians and quantiles come from random draws too.

        Returns
        -------
        object
            A copy of `data`, in which only the gaps have changed.
        """
        table = as_table(data, schema=self.schema)
        return filled(data, table, imputed(self, table.rows, quantile, draw, seed_from(rng)))

    def _rows(self, argument: str, x: Any) -> np.ndarray:
        return rows_by_name(argument, x, self.inputs, self.columns, self.schema)

    def _by_rows(self, kernel: Any, given: np.ndarray, rng: Any, has_outputs: bool) -> np.ndarray:
        rows, (ints, numbers) = np.ascontiguousarray(given, np.float64), self.tables
        rows = rows if rows.ndim == 2 else rows.reshape(-1, self._layers[0])
        out = np.empty(rows.shape, np.float32) if has_outputs else np.empty(len(rows))
        if rng is None and len(rows) <= self._rows_per_call:
            kernel(ints, numbers, self._flat, rows, -1, out)
        else:
            seed = None if rng is None else seed_from(rng)
            for start in range(0, len(rows), self._rows_per_call):
                part = slice(start, start + self._rows_per_call)
                ties = -1 if seed is None else key(seed, f"ties {start}")
                kernel(ints, numbers, self._flat, rows[part], ties, out[part])
        return out if given.ndim == 2 else out.reshape(given.shape[:-1] + out.shape[1:])

    @property
    def flat(self) -> np.ndarray:
        """`params`, and after them the weights of the heads and the embeddings."""
        return self._flat

    def with_flat(self, flat: ArrayLike) -> "Flow":
        values = checks.finite_array("the weights", flat)
        if values.shape != self._flat.shape:
            raise ValueError(f"the weights must have shape {self._flat.shape}, got {values.shape}")
        twin = copy.copy(self)
        twin._adopt(values.copy())
        return twin

    def copy(self) -> "Flow":
        return self.with_flat(self._flat)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling would part `params` from the array that it is a view of."""
        vars(self).update(state)
        self._adopt(self._flat)

    def own_arrays(self) -> dict[str, np.ndarray]:
        text = json.dumps(self.schema.to_json()).encode()
        heads = checks.finite_array("the weights", self._flat[len(self._params) :])
        return self.maps.arrays() | {"heads": heads, "schema": np.frombuffer(text, np.uint8)}

    @classmethod
    def rebuild(cls, plain: Network, arrays: Mapping[str, np.ndarray]) -> "Flow":
        maps, is_old = ColumnMaps.from_arrays(arrays), "order" not in arrays
        schema = None if is_old else _saved_schema(json.loads(arrays["schema"].tobytes()))
        heads = np.zeros(wire(maps, plain.layers).size - len(plain.params)) if is_old else None
        flat = np.concatenate([plain.params, arrays["heads"] if heads is None else heads])
        net = cls(maps, plain.layers, schema).with_flat(flat)
        if not net._is_triangular():
            raise ValueError("the weights are damaged: their map is not one to one")
        return net

    def _is_triangular(self) -> bool:
        """Whether no group reads a later one, and each output rises with its column."""
        unread = self._flat.copy()
        for terms, all_levels in zip(self.wiring.terms, self.maps.all_levels, strict=True):
            for term in terms[layout.FIRST_LAYER :]:
                weights, biases = views(term, unread)
                if not all_levels and weights[:, -term[layout.OWNS] :].min() < 0:
                    return False
                weights[:], biases[:] = 0, 0
        return not unread[: len(self._params)].any()
