"""How close rows are to N(0, I), beside what true Gaussian samples would score."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spacefill import kernels
from spacefill.base import checks

DIRECTIONS = 256
MOST_ROWS = 5000  # More would only detect flaws too small to matter.
# With fewer rows than this, outputs far from Gaussian can pass by chance.
FEWEST_ROWS = 100
REFERENCES = 8  # True Gaussian samples, which show what each measure gives by chance.
ROUND_TRIP = 1e-3
# Beyond these, and beyond chance, a result is reported as not Gaussian.
SW_LIMIT, NN_LIMIT = 2.0, 0.58
# Beyond these, its density means little either.
FAR_SW, FAR_NN = 4.0, 0.75
_SEED = 0x5F


class Score(NamedTuple):
    """A measure, with its mean and deviation over true Gaussian samples of the same size."""

    value: float
    gaussian: float
    deviation: float

    def is_over(self, limit: float) -> bool:
        """Whether it is beyond a limit, and beyond chance too."""
        return not self.value <= max(limit, self.gaussian + 4 * self.deviation)


@dataclass(frozen=True)
class Report:
    """How Gaussian some outputs are, and for a one-to-one map, how good its inverse and samples.

    Attributes
    ----------
    rows : int
        How many held-out rows were measured.
    mean, covariance : Score
        The largest absolute column mean, and the largest entry of |covariance - I|.
    sw : Score
        The RMS gap between sorted projections and normal quantiles, over that of Gaussian rows.
    nn : Score
        How often a row's nearest neighbour, among these and as many Gaussian rows, is of its kind.
    notes : tuple of str
    gain, gain_error : float or None
        The mean log-density over that of the map's start, in nats, and its standard error.
    round_trip, returned : float or None
        The largest error of a row that is mapped and brought back, in deviations of its column,
        and the share of rows whose error is within 1e-3.
    columns : dict
        For each column, the Kolmogorov-Smirnov distance between samples and held-out rows.
    lost_columns, wrong_columns : tuple of str
        Those that fail the round trip, and those that samples get wrong.
    told_apart : Score or None
        As `nn`, but for held-out rows and as many samples.
    nearer : float or None
        How often a sample is nearer to the training rows than a held-out row is. 0.5 is ideal.
    copied_columns : tuple of str
        Those whose values samples take together from a few training rows.
    needs_spread_ties : bool
        Whether the outputs are as measured only with their ties spread.
    """

    rows: int
    mean: Score
    covariance: Score
    sw: Score
    nn: Score
    notes: tuple[str, ...] = ()
    gain: float | None = None
    gain_error: float | None = None
    round_trip: float | None = None
    returned: float | None = None
    columns: dict[str, float] = field(default_factory=dict, hash=False)
    lost_columns: tuple[str, ...] = ()
    wrong_columns: tuple[str, ...] = ()
    told_apart: Score | None = None
    nearer: float | None = None
    copied_columns: tuple[str, ...] = ()
    needs_spread_ties: bool = False

    @property
    def gaussian(self) -> bool | None:
        """None if no fault was found, but the rows are too few to rule one out."""
        if self.sw.is_over(SW_LIMIT) or self.nn.is_over(NN_LIMIT):
            return False
        return True if self.rows >= FEWEST_ROWS else None

    @property
    def far_from_gaussian(self) -> bool:
        """Whether the map fits so badly that even its density should not be trusted."""
        return self.sw.is_over(FAR_SW) or self.nn.is_over(FAR_NN)

    @property
    def uses(self) -> dict[str, bool | None]:
        """What a one-to-one map is and is not good for, or None where rows are too few to tell.

        It is empty for any other map.
        """
        if self.told_apart is None or self.nearer is None:
            return {}
        gaussian = "Gaussian outputs"
        uses = {"densities": not self.far_from_gaussian, "mapping back": not self.lost_columns}
        if self.needs_spread_ties:
            return uses | {gaussian: False, f"{gaussian} with spread ties": self.gaussian}
        return uses | {gaussian: self.gaussian}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Report":
        scores = "mean", "covariance", "sw", "nn", "told_apart"
        fields: Any = {name: Score(*saved[name]) for name in scores if saved.get(name)}
        for name in ("notes", "lost_columns", "wrong_columns", "copied_columns"):
            fields[name] = tuple(saved.get(name, ()))
        return cls(**saved | fields)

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
        subject = "With ties spread, the result" if self.needs_spread_ties else "The result"
        verdict = {
            True: f"{subject} is close to N(0, I).",
            False: "The result is NOT Gaussian.",
            None: f"There are too few held-out rows to judge the result: it takes {FEWEST_ROWS}.",
        }[self.gaussian]
        return "\n".join([*lines, verdict, *self._lines_on_the_map(), *self.notes])

    def _lines_on_the_map(self) -> Iterator[str]:
        if self.gain is not None:
            gain = f"{self.gain:.3f} +- {self.gain_error:.3f}"
            yield f"The log-density is {gain} nats over the start's."
            yield (
                f"The round trip's largest error is {self.round_trip:.1e} deviations, and "
                f"{self.returned:.2%} of rows come back within {ROUND_TRIP:g}."
            )
        if self.told_apart is None:
            return
        worst = max(self.columns, key=self.columns.__getitem__)
        yield f"Samples differ most from real rows in {worst!r}, by {self.columns[worst]:.3f} (KS)."
        yield f"Neighbours tell a sample from a real row {self.told_apart.value:.0%} of the time,"
        yield f"and it is nearer to the training rows {self.nearer:.0%} of the time. 50% is ideal."
        if self.copied_columns:
            names = ", ".join(map(repr, self.copied_columns))
            yield f"Samples copy these columns together, from a few training rows each: {names}."
        for heading, is_good in ("Good for", True), ("Not good for", False), ("Unsure of", None):
            if uses := [use for use, found in self.uses.items() if found == is_good]:
                yield f"{heading}: {', '.join(uses)}."


@functools.lru_cache(maxsize=8)
def normal_quantiles(count: int) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri((np.arange(count) + 0.5) / count).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _directions(width: int) -> np.ndarray:
    directions = np.random.default_rng(_SEED).standard_normal((DIRECTIONS, width), np.float32)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def sliced_gaps(rows: np.ndarray) -> np.ndarray:
    """For each direction, the mean squared gap between sorted projections and normal quantiles."""
    # einsum keeps to one thread, so the result does not depend on their number.
    projections = np.einsum("ij,jk->ik", _directions(rows.shape[1]), np.ascontiguousarray(rows.T))
    projections.sort(axis=1)
    projections -= normal_quantiles(len(rows))
    return np.square(projections, out=projections).mean(axis=1, dtype=np.float64)


def neighbour_score(rows: np.ndarray, others: np.ndarray) -> Score:
    """Under chance, its variance follows from the share of mutual neighbours (Schilling, 1986)."""
    both = checks.as_float32("rows", np.concatenate([rows, others]))
    count, places = len(both), np.arange(len(both))
    nearest = np.empty(count, np.int64)
    kernels.nearest_other(both, np.empty(count, np.float32), nearest)
    alike = np.mean((nearest < len(rows)) == (places < len(rows)))
    mutual = np.mean(nearest[nearest] == places)
    return Score(float(alike), (len(rows) - 1) / (count - 1), math.sqrt((1 + mutual) / 4 / count))


def _measures(rows: np.ndarray) -> tuple[float, ...]:
    exact = rows.astype(np.float64)
    mean = exact.mean(axis=0)
    covariance = np.einsum("ij,ik->jk", exact - mean, exact - mean) / (len(rows) - 1)
    gap = math.sqrt(sliced_gaps(rows).mean())
    return np.abs(mean).max(), np.abs(covariance - np.eye(len(mean))).max(), gap


def normality_report(rows: ArrayLike, notes: tuple[str, ...] = ()) -> Report:
    """Judge rows against N(0, I). Of more than 5,000, an evenly spaced 5,000 or so are used."""
    sample = checks.finite_rows("rows", rows)
    checks.whole("the number of rows", len(sample), 4)
    sample = np.ascontiguousarray(sample[:: -(-len(sample) // MOST_ROWS)])
    draws = np.random.default_rng(_SEED + 1).standard_normal(
        (REFERENCES, *sample.shape), np.float32
    )
    usual = np.array([_measures(reference) for reference in draws])
    unit = np.array([1, 1, usual[:, 2].mean()])
    table = np.array([_measures(sample), usual.mean(axis=0), usual.std(axis=0, ddof=1)]) / unit
    mean, covariance, sw = (Score(*column) for column in table.T.tolist())
    return Report(len(sample), mean, covariance, sw, neighbour_score(sample, draws[0]), notes)
