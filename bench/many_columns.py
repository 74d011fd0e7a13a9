"""How a Gaussianizer's set-up grows with a table's columns."""

import contextlib

import numpy as np
from datasets import fitted
from options import sized
from timing import duration, table, timed


class _Started(Exception):
    """Ends a fit at its first step. Returning True would still have the report made."""


def _set_up(rows):
    def stop(progress):
        raise _Started

    with contextlib.suppress(_Started):
        fitted(rows, callback=stop, callback_every=1)


def fit_set_up():
    """The time to the end of a default fit's first step, on 3,000 rows from 5 factors and noise."""

    def correlated(width):
        rng, count = np.random.default_rng(0), sized(3000, 200)
        factors = rng.normal(size=(count, 5)) @ rng.normal(size=(5, width))
        return factors + rng.normal(size=(count, width))

    def rows():
        _set_up(correlated(10))  # Pays for imports.
        times = []
        for width in sized((250, 1000, 2000), (10, 40)):
            times.append(timed(_set_up, correlated(width))[1])
            yield [f"{width:,}", duration(times[-1]), f"{times[-1] / times[0]:.1f}"]

    return table(["columns", "time", "over the first row's"], rows())


SECTIONS = [fit_set_up]
