"""SF on the rows of the user's table, scored on rows that training never saw."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill import kernels
from spacefill.base.seeds import key
from spacefill.measure.estimate import Estimate
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.spec.fields import refuse_given
from spacefill.spec.problem import Problem
from spacefill.training.splitting import MOST_SET_ASIDE
from spacefill.training.task import Holdout, Outcome
from spacefill.training.trainer import Job

from .gaussian import FEWEST_SETS, WORK_PER_SET, GaussianTargets, verdict_on
from .rows import OnRows, set_aside
from .shapes import Start, shaped_start

Draw = Callable[[np.random.Generator], np.ndarray]
# Every row is scored against each set, so a few sets are enough for progress and validation.
WATCHED_SETS, CHECKED_SETS, FINAL_SETS = 8, 16, 256
CHECKED_ROWS = 2000  # Training rows that tell whether training still gains.


def sf_job(start: Start, problem: Problem, settings: Any, seed: int) -> Job:
    """A job on SF. Of a table's rows, outliers are left out and some others are set aside."""
    problem = problem.ordered(getattr(start, "output_columns", None))
    from_widths = not isinstance(start, Network)
    if problem.table is None:
        refuse_given(settings, "data as targets", "holdout", "validation", "keep_wild")
        net, settings, _ = shaped_start(start, problem, settings)
        return Job(net, GaussianTargets(problem=problem), settings, seed, from_widths)
    rows, numbers = problem.data, problem.table.row_numbers
    settings, parts = set_aside(rows, numbers, settings, seed)
    net, settings, targets = shaped_start(start, problem, settings, rows[parts.training])
    aside = parts.task_fields(lambda indices: problem.in_units(rows[indices]))
    task = TableTargets(problem=problem, **targets, **aside)
    return Job(net, task, settings, seed, from_widths)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableTargets(OnRows):
    """The rows that are set aside are in the units that the problem measures distance in."""

    problem: Problem

    @functools.cached_property
    def targets(self) -> Problem:
        """The problem that training sees."""
        return Problem(self.problem.n, self.problem.power, data=self.y, standardize=False)

    def losses(self, net: Network, seed: int) -> np.ndarray:
        rows = self.validation if len(self.validation) else self._some_rows(seed, "seen")
        return self._checked(net, rows, seed).mean(axis=0)

    def training_loss(self, net: Network, seed: int) -> float:
        return float(self._checked(net, self._some_rows(seed, "seen"), seed).mean())

    def watch(self, net: Network, seed: int) -> float:
        rows, draws = self._scored_rows(seed), key(seed, "watch")
        return float(self._distances(net, self._outputs(net), rows, draws, WATCHED_SETS).mean())

    def outcome(self, net: Network, seed: int) -> Outcome:
        """The final scores. SF's error covers the sampling of the rows as well as of the sets."""
        usual = self._scored_rows(seed)
        rows, cut, final = np.vstack([usual, self.outliers]), [len(usual)], key(seed, "final")

        def on_new_rows(losses: np.ndarray) -> float:
            return self.with_outliers(*np.split(losses, cut))

        terms = self._distances(net, self._outputs(net), rows, final, FINAL_SETS)
        by_row, far = np.split(terms.mean(axis=0), cut)
        by_set = terms[:, : len(usual)].mean(axis=1)
        variance = self.copies * _variance_of_mean(by_row) + _variance_of_mean(by_set)
        if len(far):  # Another table would have another number of outliers.
            variance += np.sum(far**2) * (self.outlier_share / len(far)) ** 2
        sf = Estimate(
            self.with_outliers(by_row, far), math.sqrt(variance), terms.size,
            max(min(terms.shape), 2), "held out" if len(self.held_out) else "training rows", final,
        )  # fmt: skip
        real_rows = functools.partial(self._training_rows, self.problem.n)
        real = self._distances(net, real_rows, rows, key(seed, "real"), FINAL_SETS).mean(axis=0)
        centre = best_constant(
            self._some_rows(seed, "real", 4 * MOST_SET_ASIDE), self.problem.power
        )
        constant = np.linalg.norm(rows - centre, axis=1) ** self.problem.power
        without = float(by_row.mean()) if len(far) else None
        holdout = Holdout(len(self.held_out), on_new_rows(real), on_new_rows(constant), without)
        return Outcome(verdict_on(sf), sf, holdout)

    def _training_rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random training rows in the problem's units, without replacement if there are enough."""
        rows = self.y[rng.choice(len(self.y), count, replace=count > len(self.y))]
        if self.y_scales is not None:
            rows = rows * self.y_scales + self.y_centre
        return self.problem.in_units(rows)

    def _some_rows(self, seed: int, purpose: str, most: int = CHECKED_ROWS) -> np.ndarray:
        rng = np.random.default_rng(key(seed, purpose))
        return self._training_rows(min(len(self.y), most), rng)

    def _scored_rows(self, seed: int) -> np.ndarray:
        if len(self.held_out):
            return self.held_out
        return self._some_rows(seed, "scored", MOST_SET_ASIDE)

    def _outputs(self, net: Network) -> Draw:
        restored = self.restored(net)
        return lambda rng: self.problem.in_units(restored.sample(self.problem.n, rng))

    def _checked(self, net: Network, rows: np.ndarray, seed: int) -> np.ndarray:
        return self._distances(net, self._outputs(net), rows, key(seed, "validation"), CHECKED_SETS)

    def _distances(
        self, net: Network, draw: Draw, rows: np.ndarray, seed: int, sets: int
    ) -> np.ndarray:
        """(sets, rows): distance^power from each row to its nearest point, in each drawn set."""
        affordable = 2 * sets * WORK_PER_SET / set_work(net, self.problem.n, len(rows))
        squared = np.empty((int(min(sets, max(FEWEST_SETS, affordable))), len(rows)), np.float32)
        rng, index = np.random.default_rng(seed), np.empty(len(rows), np.int64)
        for nearest in squared:
            kernels.nearest(draw(rng), rows, nearest, index)
        return squared.astype(np.float64) ** (self.problem.power / 2)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0.0


def best_constant(rows: np.ndarray, power: int) -> np.ndarray:
    """The mean, or at power 1 the geometric median, by Weiszfeld's steps."""
    point = rows.mean(axis=0, dtype=np.float64)
    if power == 2:
        return point
    for _ in range(30):
        distances = np.linalg.norm(rows - point, axis=1)
        point = np.average(rows, axis=0, weights=1 / (distances + 1e-9 * distances.mean() + 1e-30))
    return point
