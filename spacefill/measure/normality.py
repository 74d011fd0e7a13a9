"""How close rows are to N(0, I), beside what true Gaussian samples would score."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spacefill import kernels
from spacefill.base import checks
from spacefill.model.network import Network, normal_draws

DIRECTIONS = 256
MOST_ROWS = 5000  # More would only detect flaws too small to matter.
REFERENCES = 8
# Beyond these, and beyond chance, a result is reported as not Gaussian.
SW_LIMIT, NN_LIMIT = 2.0, 0.58
_SEED = 0x5F


class Score(NamedTuple):
    """A measure, with its mean and deviation over true Gaussian samples of the same size."""

    value: float
    gaussian: float
    deviation: float


@dataclass(frozen=True)
class Report:
    """Four measures of `rows` rows.

    `mean` is the largest absolute column mean, and `covariance` the largest entry of
    |covariance - I|. `sw` is the RMS gap between sorted projections and normal quantiles, over
    that of Gaussian samples. `nn` is how often a row's nearest neighbour, among these and as many
    Gaussian rows, is of its own kind.
    """

    rows: int
    mean: Score
    covariance: Score
    sw: Score
    nn: Score
    notes: tuple[str, ...] = ()

    @property
    def gaussian(self) -> bool:
        return all(
            score.value <= max(limit, score.gaussian + 4 * score.deviation)
            for score, limit in ((self.sw, SW_LIMIT), (self.nn, NN_LIMIT))
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Report":
        scores = [Score(*saved[name]) for name in ("mean", "covariance", "sw", "nn")]
        return cls(saved["rows"], scores[0], scores[1], scores[2], scores[3], tuple(saved["notes"]))

    def __str__(self) -> str:
        scores = {
            "mean": self.mean,
            "covariance error": self.covariance,
            "SW": self.sw,
            "NN": self.nn,
        }
        lines = [f"{f'on {self.rows:,} held-out rows':<26}{'result':>8}   true Gaussian"]
        for name, (value, gaussian, deviation) in scores.items():
            lines.append(f"{name:<26}{value:>8.3f}   {gaussian:.3f} +- {deviation:.3f}")
        verdict = (
            "The result is close to N(0, I)." if self.gaussian else "The result is NOT Gaussian."
        )
        return "\n".join([*lines, verdict, *self.notes])


@functools.lru_cache(maxsize=8)
def normal_quantiles(count: int) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri((np.arange(count) + 0.5) / count).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _projector(width: int) -> Network:
    directions = normal_draws(_SEED, DIRECTIONS, width)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return Network.from_arrays([directions], None, "identity")


def sliced_gap(rows: np.ndarray) -> float:
    projections = np.ascontiguousarray(_projector(rows.shape[1])(rows).T)
    projections.sort(axis=1)
    projections -= normal_quantiles(len(rows))
    return math.sqrt(np.mean(projections**2, dtype=np.float64))


def _neighbour_accuracy(rows: np.ndarray, others: np.ndarray) -> float:
    both = np.concatenate([rows, others])
    index = np.empty(len(both), np.int64)
    kernels.nearest_other(both, np.empty(len(both), np.float32), index)
    return float(np.mean((index < len(rows)) == (np.arange(len(both)) < len(rows))))


def _measures(rows: np.ndarray, others: np.ndarray) -> tuple[float, ...]:
    exact = rows.astype(np.float64)
    mean = exact.mean(axis=0)
    covariance = np.einsum("ij,ik->jk", exact - mean, exact - mean) / (len(rows) - 1)
    error = np.abs(covariance - np.eye(len(mean))).max()
    return np.abs(mean).max(), error, sliced_gap(rows), _neighbour_accuracy(rows, others)


def normality_report(rows: ArrayLike, notes: tuple[str, ...] = ()) -> Report:
    """Judge rows against N(0, I). Of more than 5,000, an evenly spaced 5,000 or so are used."""
    sample = checks.finite_rows("rows", rows)
    checks.whole("the number of rows", len(sample), 4)
    sample = np.ascontiguousarray(sample[:: -(-len(sample) // MOST_ROWS)])
    draws = normal_draws(_SEED + 1, REFERENCES + 1, *sample.shape)
    found = np.array(_measures(sample, draws[0]))
    usual = np.array([_measures(*pair) for pair in zip(draws, draws[1:], strict=False)])
    unit = np.array([1, 1, usual[:, 2].mean(), 1])
    table = np.array([found, usual.mean(axis=0), usual.std(axis=0, ddof=1)]) / unit
    mean, covariance, sw, nn = (Score(*column) for column in table.T.tolist())
    return Report(len(sample), mean, covariance, sw, nn, notes)
