"""The one-to-one Gaussianizer as a scikit-learn transformer."""

import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import checks
from .base.seeds import generator_from
from .training.gaussian.likelihood import fit_copula
from .training.gaussian.method import FEWEST_ROWS
from .training.methods import gaussianize

checks.extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin  # noqa: E402
from sklearn.exceptions import ConvergenceWarning  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["Gaussianizer"]
_FLOATS = [np.float64, np.float32]


class Gaussianizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Maps rows one to one onto N(0, I), and so gives their density and new rows like them.

    `hidden_layer_sizes`, `steps` and `rate` suit the table unless given. After `fit`, `network_` is
    the map and `report_` judges it. Under 50 rows there is no training and no report: the map is
    the column maps and whitening alone.
    """

    def __init__(
        self, hidden_layer_sizes: Sequence[int] | None = None, *, steps: int | None = None,
        rate: float | None = None, random_state: Any = None,
    ) -> None:  # fmt: skip
        self.hidden_layer_sizes = hidden_layer_sizes
        self.steps, self.rate, self.random_state = steps, rate, random_state

    def fit(self, X: Any, y: Any = None) -> "Gaussianizer":
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        names = list(getattr(self, "feature_names_in_", ())) or None
        seed, width, hidden = _seed(self.random_state), rows.shape[1], self.hidden_layer_sizes
        if len(rows) < FEWEST_ROWS:
            self.network_, self.report_ = fit_copula(rows, names, generator_from(seed)), None
            return self
        layers = None if hidden is None else (width, *hidden, width)
        result: Any = gaussianize(
            rows,
            layers,
            columns=names,
            loss="likelihood",
            steps=self.steps,
            rate=self.rate,
            rng=seed,
        )
        if not result.success:
            message = result.message.replace("the report", "report_")
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.network_, self.report_ = result.network, result.report
        return self

    def transform(self, X: Any) -> np.ndarray:
        rows = self._checked(X)
        return self.network_(rows).astype(rows.dtype, copy=False)

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.network_.inverse(check_array(X, dtype=_FLOATS))

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density."""
        rows = self._checked(X)
        return self.network_.log_density(rows)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """New rows like those of `fit`. `random_state` defaults to the estimator's."""
        check_is_fitted(self)
        state = self.random_state if random_state is None else random_state
        return self.network_.sample(checks.whole("n_samples", n_samples), _seed(state))

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=_FLOATS, reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _seed(state: Any) -> Any:
    if isinstance(state, numbers.Integral | np.random.Generator):
        return state
    return check_random_state(state).randint(2**31)
