"""Filling a table's gaps, as a scikit-learn transformer."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from spacefill.base import checks
from spacefill.base.seeds import generator_from, key
from spacefill.tables import is_named

from .base import FlowTransformer, float_type, seed_of

HOLDOUT = 0.01  # It gives no report, so it spares as few rows for one as it can.


class Imputer(OneToOneFeatureMixin, FlowTransformer):
    """Fills each gap from the known cells of its row, by a one-to-one Gaussianizer.

    It takes an array of numbers, or a data frame, which may also hold categories and dates. Known
    cells, and columns of ids or free text, come back as they are.

    Parameters
    ----------
    draw : bool
        By default a number gets its mean, and a category its likeliest label. With True, each row
        gets one random draw, and the fit resamples the rows. Imputers with different seeds then
        make a proper multiple imputation.
    kinds : mapping, optional
        What some columns hold, by name or by position from 1: "number", "category", "date", or
        "skip" to leave one as it is. The others are inferred.
    random_state : int, RandomState or Generator, optional
        Repeats the fit, and what it fills in.

    Attributes
    ----------
    network_ : Flow
        The map.

    Examples
    --------
    >>> model = make_pipeline(Imputer(random_state=0), Ridge()).fit(X, y)
    >>> copies = [Imputer(draw=True, random_state=seed).fit_transform(X) for seed in range(10)]
    """

    def __init__(
        self,
        draw: bool = False,
        random_state: Any = None,
        *,
        kinds: Mapping[Any, str] | None = None,
    ) -> None:
        self.draw, self.random_state, self.kinds = draw, random_state, kinds

    def fit(self, X: Any, y: Any = None) -> "Imputer":
        """Train the map.

        Parameters
        ----------
        X : array_like (rows, columns), or data frame
            Two rows or more. They may have gaps.
        y : ignored

        Returns
        -------
        Imputer
        """
        table, self._seed = self._table_to_fit(X), seed_of(self.random_state)
        if checks.choice("draw", self.draw, (False, True)):
            rows = generator_from(key(self._seed, "bootstrap")).choice(table.rows, len(table.rows))
            table = dataclasses.replace(table, rows=rows)
        self._fit_network(table, None, self._seed, holdout=HOLDOUT)
        return self

    def transform(self, X: Any) -> Any:
        """Fill the gaps. A row gets the same values in any batch.

        Parameters
        ----------
        X : array_like (rows, columns), or data frame

        Returns
        -------
        ndarray or data frame
            A frame like `X`, if that is one and not all of its columns are numbers.
        """
        checked = self._checked(X)
        filled = self.network_.impute(checked, mean=not self.draw, draw=self.draw, rng=self._seed)
        if is_named(X) and self._gives_frames():
            return filled
        return np.asarray(filled, float_type(checked))
