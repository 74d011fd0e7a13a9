"""The one-to-one Gaussianizer: a rising curve for each column, then a triangular tanh network."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.base.seeds import seed_from
from spacefill.kernels.flow import inverse, layout
from spacefill.kernels.flow.summaries import MEAN
from spacefill.migrations.schema import schema_from_format_3
from spacefill.model.columns import rows_by_name
from spacefill.model.network import Network
from spacefill.tables import Schema, as_table, filled, is_named
from spacefill.tables.names import column_labels

from .draws.imputing import imputed
from .draws.sampling import sample
from .maps import ColumnMaps
from .outliers import outlier_scores
from .passes import Passes
from .validation import loaded_maps
from .wiring import views, wire


def can_be_one_to_one(layers: Sequence[int]) -> bool:
    return layers[0] == layers[-1] == min(layers)


def _saved_schema(text: np.ndarray) -> Schema:
    content = json.loads(text.tobytes())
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
    >>> unusual = rows[net.outlier_score(rows).argsort()[-5:]]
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
        self.passes = Passes.at_start(maps, self.wiring)
        self._adopt(self.passes.weights)

    def _adopt(self, flat: np.ndarray) -> None:
        self.passes, self._params = self.passes._replace(weights=flat), flat[: len(self._params)]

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
        return self._by_rows(Passes.outputs, "x", x, None if rng is None else seed_from(rng))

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
        seed = None if rng is None else seed_from(rng)
        return self._by_rows(Passes.log_densities, "rows", rows, seed)

    def outlier_score(self, rows: Any) -> np.ndarray:
        """How odd each row is, by its values and by how they go together. Higher is odder.

        Unlike the density, it does not depend on the columns' units, and a tied value or a gap does
        not make a row look odd.

        Parameters
        ----------
        rows : array_like (..., columns), or data frame

        Returns
        -------
        ndarray of float64, shape (...)
        """
        return self._by_rows(outlier_scores, "rows", rows, self.schema)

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
        rows = self.passes.inverse(np.ascontiguousarray(outputs, np.float32), inverse.EXACT)[0]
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
        rows = sample(self.passes, self.schema, checks.whole("count", count), given, seed_from(rng))
        return self.schema.frame(rows) if as_frame else rows

    def impute(
        self,
        data: Any,
        *,
        quantile: float | None = None,
        mean: bool = False,
        draw: bool = False,
        rng: Any = None,
        progress: Callable[[int, int], Any] | None = None,
    ) -> Any:
        """Fill a table's gaps, each from the known cells of its own row.

        Parameters
        ----------
        data : data frame, Table or array_like
        quantile : float, optional
            Fill numbers and dates with this quantile. By default they get their median. Categories
            get their likeliest label.
        mean : bool
            Fill numbers and dates with their mean, rounded to their column's decimals. That has the
            least squared error.
        draw : bool
            Fill each row with one random draw instead, so that its cells agree with one another.
        rng : int or numpy.random.Generator, optional
            Medians and quantiles come from random draws too.
        progress : callable, optional
            It is called now and then with the number of rows done, and the number to do.

        Returns
        -------
        object
            A copy of `data`, in which only the gaps have changed.
        """
        if draw + mean + (quantile is not None) > 1:
            raise ValueError("give only one of quantile, mean and draw")
        share = 0.5 if quantile is None else checks.real("quantile", quantile, 0, 1)
        table, statistic = (
            as_table(data, schema=self.schema),
            None if draw else MEAN if mean else share,
        )
        rows = imputed(self.passes, self.schema, table.rows, statistic, seed_from(rng), progress)
        return filled(data, table, rows)

    def _by_rows(
        self, function: Callable[..., np.ndarray], argument: str, x: Any, *options: Any
    ) -> np.ndarray:
        given = rows_by_name(argument, x, self.inputs, self.columns, self.schema)
        rows = np.ascontiguousarray(given, np.float64).reshape(-1, given.shape[-1])
        out = function(self.passes, rows, *options)
        return out if given.ndim == 2 else out.reshape(given.shape[:-1] + out.shape[1:])

    @property
    def flat(self) -> np.ndarray:
        """`params`, and after them the weights of the heads and the embeddings."""
        return self.passes.weights

    def with_flat(self, flat: ArrayLike) -> "Flow":
        values = checks.finite_array("the weights", flat)
        if values.shape != self.flat.shape:
            raise ValueError(f"the weights must have shape {self.flat.shape}, got {values.shape}")
        twin = copy.copy(self)
        twin._adopt(values.copy())
        return twin

    def copy(self) -> "Flow":
        return self.with_flat(self.flat)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling would part `params` from the array that it is a view of."""
        vars(self).update(state)
        self._adopt(self.flat)

    def own_arrays(self) -> dict[str, np.ndarray]:
        text = json.dumps(self.schema.to_json()).encode()
        heads = checks.finite_array("the weights", self.flat[len(self._params) :])
        return self.maps.arrays() | {"heads": heads, "schema": np.frombuffer(text, np.uint8)}

    @classmethod
    def rebuild(cls, plain: Network, arrays: Mapping[str, np.ndarray]) -> "Flow":
        maps = loaded_maps(arrays)
        if "order" in arrays:
            schema, heads = _saved_schema(arrays["schema"]), arrays["heads"]
        else:  # Format 2 had neither.
            schema, heads = None, np.zeros(wire(maps, plain.layers).size - len(plain.params))
        net = cls(maps, plain.layers, schema).with_flat(np.concatenate([plain.params, heads]))
        if not net._is_triangular():
            raise ValueError("the weights are damaged: their map is not one to one")
        return net

    def _is_triangular(self) -> bool:
        """Whether no group reads a later one, and each output rises with its column."""
        unread = self.flat.copy()
        for terms, all_levels in zip(self.wiring.terms, self.maps.curves.all_levels, strict=True):
            for term in terms[layout.FIRST_LAYER :]:
                weights, biases = views(term, unread)
                if not all_levels and weights[:, -term["diagonal"] :].min() < 0:
                    return False
                weights[:], biases[:] = 0, 0
        return not unread[: len(self._params)].any()
