"""What the transformers share: reading their input, and fitting a map to it."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from spacefill.base import checks
from spacefill.base.seeds import generator_from, seed_from
from spacefill.flow.network import Flow
from spacefill.flow.training.likelihood import start_for
from spacefill.flow.training.method import FEWEST_ROWS
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.tables import Table, as_table, is_named
from spacefill.tables.names import column_labels
from spacefill.training.methods import gaussianize

ARRAYS = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class FlowTransformer(TransformerMixin, BaseEstimator):
    kinds: Mapping[Any, str] | None
    network_: Flow

    def _table_to_fit(self, X: Any) -> Table:
        X = validate_data(self, X, skip_check_array=is_named(X), ensure_min_samples=2, **ARRAYS)
        table = as_table(self._named(X), name="X", kinds=self.kinds, mixed=True)
        checks.whole("the number of rows in X", len(table.rows), 2)
        return table

    def _fit_network(
        self, table: Table, layers: Sequence[int] | None, seed: int, **settings: Any
    ) -> Any:
        """Set `network_`. Returns the run's result, or None if the rows are too few to train on."""
        GaussianizeSettings(**settings)  # This checks them, even if they are not used.
        if len(table.rows) >= FEWEST_ROWS:
            result: Any = gaussianize(table, layers, rng=seed, loss="likelihood", **settings)
            self.network_ = result.network
            return result
        rng, (count, width) = generator_from(seed), table.rows.shape
        maps, _ = start_for(rng.permutation(table.rows), count, table.schema, (), rng)
        self.network_ = Flow(maps, (width, width), table.schema)
        return None

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        if is_named(X) and tuple(map(str, column_labels(X))) == self.network_.columns:
            return X  # Samples lack the columns that were left out.
        X = validate_data(self, X, reset=False, skip_check_array=is_named(X), **ARRAYS)
        return self._named(X)

    def _named(self, X: Any) -> Any:
        """An array's declared categories are labels, as a frame's are, and not yet codes."""
        if is_named(X) or not self.kinds:
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(X.shape[1])])

    def _gives_frames(self) -> bool:
        return any(column.kind != "number" for column in self.network_.schema.columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def float_type(X: Any) -> type:
    """float32 if all of X is, and else float64."""
    dtypes = [X.dtype] if isinstance(X, np.ndarray) else getattr(X, "dtypes", None)
    names = (str(dtype).lower() for dtype in (X.schema.types if dtypes is None else dtypes))
    # Arrow calls float32 "float".
    return np.float32 if all(name in ("float32", "float") for name in names) else np.float64


def seed_of(state: Any) -> int:
    if isinstance(state, numbers.Integral | np.random.Generator):
        return seed_from(state)
    return int(check_random_state(state).randint(2**31))
