"""The one-to-one Gaussianizer as a scikit-learn transformer."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .base import checks
from .base.seeds import generator_from, key, seed_from
from .model.columns import rows_by_name
from .spec.gaussianize_settings import GaussianizeSettings
from .tables import as_table, is_named
from .tables.names import column_labels
from .training.gaussian.likelihood import fit_copula
from .training.gaussian.method import FEWEST_ROWS
from .training.methods import gaussianize

checks.extra("sklearn", "sklearn")

from sklearn.base import (  # noqa: E402
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["Gaussianizer"]
_ARRAYS = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class Gaussianizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Maps rows one to one onto N(0, I), and so gives their density and new rows like them.

    It takes an array of numbers, or a data frame, which may also hold categories and dates. Either
    may have gaps. Columns of ids and free text are left out. An output depends on several columns,
    so the outputs have names of their own: `gaussianizer0`, `gaussianizer1` and so on.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, optional
        The width of each hidden layer. None may be under the number of columns.
    steps : int, optional
        Steps of training.
    rate : float, optional
        The peak learning rate. By default, these three suit the table.
    kinds : mapping, optional
        What some columns hold, by name or by position from 1: "number", "category", "date", or
        "skip" to leave one out. The others are inferred.
    random_state : int, RandomState or Generator, optional
        Repeats the fit, and the sequence of samples after it.

    Attributes
    ----------
    network_ : Network
        The map. Under 50 rows nothing is trained, and it is the column maps and whitening alone.
    report_ : Report or None
        How good the map is on held-out rows. None under 50 rows.

    Examples
    --------
    >>> model = Gaussianizer(random_state=0).fit(frame)
    >>> unusual = frame.iloc[model.score_samples(frame).argsort()[:5]]
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | None = None,
        *,
        steps: int | None = None,
        rate: float | None = None,
        kinds: Mapping[Any, str] | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes, self.steps, self.rate = hidden_layer_sizes, steps, rate
        self.kinds, self.random_state = kinds, random_state

    def fit(self, X: Any, y: Any = None) -> "Gaussianizer":
        """Train the map. A result that is inadequate gives a `ConvergenceWarning`.

        Parameters
        ----------
        X : array_like (rows, columns), or data frame
            Two rows or more.
        y : ignored

        Returns
        -------
        Gaussianizer
        """
        settings: dict[str, Any] = {"loss": "likelihood", "steps": self.steps, "rate": self.rate}
        GaussianizeSettings(**settings)  # Checks them, even for rows too few to train on.
        X = validate_data(self, X, skip_check_array=is_named(X), ensure_min_samples=2, **_ARRAYS)
        table = as_table(self._named(X), name="X", kinds=self.kinds, mixed=True)
        seed = _seed(self.random_state)
        checks.whole("the number of rows in X", len(table.rows), 2)
        layers = self._layers(table.rows.shape[1])
        if len(table.rows) < FEWEST_ROWS:
            self.network_ = fit_copula(table.rows, table.schema, generator_from(seed))
            self.report_ = None
        else:
            result: Any = gaussianize(table, layers, rng=seed, **settings)
            self.network_, self.report_ = result.network, result.report
            if not result.success:
                message = result.message.replace("the report", "report_")
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._n_features_out = self.network_.outputs
        self._draws = generator_from(key(seed, "samples"))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Map rows to N(0, I).

        Parameters
        ----------
        X : array_like (rows, columns), or data frame

        Returns
        -------
        ndarray, shape (rows, outputs)
            With no gaps. It is float32 if all of `X` is, and else float64.
        """
        X = self._checked(X)
        is_float32 = all(str(dtype).lower() in ("float32", "float") for dtype in _dtypes(X))
        return self.network_(X).astype(np.float32 if is_float32 else np.float64, copy=False)

    def inverse_transform(self, X: Any) -> Any:
        """The rows that map to these outputs.

        Parameters
        ----------
        X : array_like (rows, outputs), or data frame
            A frame's columns are found by name.

        Returns
        -------
        ndarray or pandas.DataFrame
            A frame, with the table's labels and types, unless all its columns were numbers.
        """
        names = list(self.get_feature_names_out())
        X = rows_by_name("X", X, len(names), names) if is_named(X) else check_array(X, **_ARRAYS)
        return self.network_.inverse(X, as_frame=self._gives_frames())

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density, which is low for an outlier.

        Parameters
        ----------
        X : array_like (rows, columns), or data frame

        Returns
        -------
        ndarray, shape (rows,)
        """
        X = self._checked(X)
        return self.network_.log_density(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density.

        Parameters
        ----------
        X : array_like (rows, columns), or data frame
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw new rows like those of `fit`.

        Parameters
        ----------
        n_samples : int
        random_state : int, RandomState or Generator, optional
            By default, each call goes on with the estimator's own sequence.

        Returns
        -------
        ndarray or pandas.DataFrame
            As from `inverse_transform`.
        """
        check_is_fitted(self)
        count = checks.whole("n_samples", n_samples)
        seed = _seed(self._draws if random_state is None else random_state)
        return self.network_.sample(count, seed, as_frame=self._gives_frames())

    def _layers(self, width: int) -> tuple[int, ...] | None:
        if self.hidden_layer_sizes is None:
            return None
        name = f"each of hidden_layer_sizes, for {width} columns,"
        sizes = np.ravel(self.hidden_layer_sizes).tolist()
        return width, *(checks.whole(name, size, width) for size in sizes), width

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        if is_named(X) and tuple(map(str, column_labels(X))) == self.network_.columns:
            return X  # Samples lack the columns that were left out.
        X = validate_data(self, X, reset=False, skip_check_array=is_named(X), **_ARRAYS)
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


def _dtypes(X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return [X.dtype]
    return X.dtypes if hasattr(X, "dtypes") else X.schema.types  # Arrow calls float32 "float".


def _seed(state: Any) -> int:
    if isinstance(state, numbers.Integral | np.random.Generator):
        return seed_from(state)
    return int(check_random_state(state).randint(2**31))
