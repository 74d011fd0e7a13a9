"""What the loop needs to know of a job's data: how to score a network, and in which units."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from spacefill.measure.estimate import Estimate
from spacefill.model.network import Network
from spacefill.spec.problem import Problem

Status = Literal["finished", "stopped", "diverged", "inadequate"]


class Verdict(NamedTuple):
    """How a run ended. The message says what went wrong."""

    status: Status = "finished"
    message: str = ""


class Holdout(NamedTuple):
    """The rows that gave a run's score, and what plain answers score on the same rows.

    Attributes
    ----------
    rows : int
        How many were held out. A table too small to spare any is scored on its training rows.
    real_rows : float or None
        The SF of n training rows as the outputs. None for pairs.
    constant : float
        The score of the best constant output.
    without_outliers : float or None
        The score with the outliers left out, if there are any.
    loss : float or None
        For pairs, the mean loss, in the units of the training loss.
    """

    rows: int
    real_rows: float | None
    constant: float
    without_outliers: float | None = None
    loss: float | None = None


class Outcome(NamedTuple):
    """A trained network's final scores, on rows or draws that it has never met."""

    verdict: Verdict = Verdict()
    sf: Estimate | None = None
    holdout: Holdout | None = None
    report: Any = None


class Stopping(NamedTuple):
    """A task's rule for early stopping.

    A run is validated `checks` times. It keeps the last network whose losses are within `tolerance`
    standard errors of the best, and ends after `patience` checks that are not. A network must also
    beat the start by `proof` standard errors. A bad check counts only if the training loss has
    fallen by the share `least_gain`.
    """

    checks: int
    tolerance: float
    patience: float
    proof: float | None = None
    least_gain: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """A job's data. A checkpoint holds every field but `problem` as an array, unless it is None.

    Trainers work in the task's own units, and `restored` turns their networks into the user's.
    """

    problem: Problem | None = None

    @property
    def stopping(self) -> Stopping | None:
        """The rule for early stopping, or None if the task has no validation rows."""
        return None

    @abstractmethod
    def losses(self, net: Network, seed: int) -> np.ndarray:
        """A trainer's network's loss on each validation row, the same rows at every call."""

    def training_loss(self, net: Network, seed: int) -> float | None:
        """The mean loss on training rows. If it is None, every bad validation counts to a stop."""
        return None

    def restored(self, net: Network) -> Network:
        """A trainer's network in the user's units."""
        return net

    def watch(self, net: Network, seed: int) -> float | None:
        """A rough score of a trainer's network, for progress. None if the loss says as much."""
        return None

    @abstractmethod
    def outcome(self, net: Network, seed: int) -> Outcome:
        """The final scores of a trainer's network."""

    @property
    def note(self) -> str:
        """What a result's message should add about the data, if anything."""
        return ""

    def result_fields(self) -> dict[str, Any]:
        """What any `Result` of the run says about its rows."""
        return {}

    def arrays(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del values["problem"]
        return {name: np.asarray(value) for name, value in values.items() if value is not None}
