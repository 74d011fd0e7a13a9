"""The one-to-one Gaussianizer as a scikit-learn transformer."""

import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from spacefill.base import checks
from spacefill.base.seeds import generator_from, key
from spacefill.model.columns import rows_by_name
from spacefill.tables import is_named

from .base import ARRAYS, FlowTransformer, float_type, seed_of


class Gaussianizer(ClassNamePrefixFeaturesOutMixin, FlowTransformer):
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
    spread_ties : bool
        Have `transform` put each category, gap and tied value at a random point of its interval.
        Counts and flags need that to come out Gaussian. By default they map to its middle.
    random_state : int, RandomState or Generator, optional
        Repeats the fit, and the sequence of samples after it.

    Attributes
    ----------
    network_ : Flow
        The map. Under 50 rows no network is trained, and the map is its start: a regression.
    report_ : Report or None
        How good the map is on held-out rows. None under 50 rows.

    Examples
    --------
    >>> model = Gaussianizer(random_state=0).fit(frame)
    >>> unusual = frame.iloc[model.network_.outlier_score(frame).argsort()[-5:]]
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | None = None,
        *,
        steps: int | None = None,
        rate: float | None = None,
        kinds: Mapping[Any, str] | None = None,
        spread_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes, self.steps, self.rate = hidden_layer_sizes, steps, rate
        self.kinds, self.spread_ties, self.random_state = kinds, spread_ties, random_state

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
        checks.choice("spread_ties", self.spread_ties, (False, True))
        table, self._seed = self._table_to_fit(X), seed_of(self.random_state)
        layers = self._layers(table.rows.shape[1])
        result = self._fit_network(table, layers, self._seed, steps=self.steps, rate=self.rate)
        self.report_ = result and result.report
        if result and not result.success:
            warnings.warn(
                result.message.replace("the report", "report_"), ConvergenceWarning, stacklevel=2
            )
        self._n_features_out = self.network_.outputs
        self._draws = generator_from(key(self._seed, "samples"))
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
        net, seed = self.network_, None
        rows = np.ascontiguousarray(rows_by_name("X", X, net.inputs, net.columns, net.schema))
        if self.spread_ties:  # The same rows get the same outputs, and other rows get other draws.
            seed = key(self._seed, f"ties {zlib.crc32(rows.tobytes())}")
        return net(rows, seed).astype(float_type(X), copy=False)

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
        X = rows_by_name("X", X, len(names), names) if is_named(X) else check_array(X, **ARRAYS)
        return self.network_.inverse(X, as_frame=self._gives_frames())

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density. To rank outliers, use `network_.outlier_score`.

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
        seed = seed_of(self._draws if random_state is None else random_state)
        return self.network_.sample(count, seed, as_frame=self._gives_frames())

    def _layers(self, width: int) -> tuple[int, ...] | None:
        if self.hidden_layer_sizes is None:
            return None
        name = f"each of hidden_layer_sizes, for {width} columns,"
        sizes = np.ravel(self.hidden_layer_sizes).tolist()
        return width, *(checks.whole(name, size, width) for size in sizes), width
