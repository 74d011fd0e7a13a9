"""What the tasks on the user's own targets share: outliers, the split, and the outputs' units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.model.network import Network
from spacefill.model.whitening import raw_outputs
from spacefill.stats.outliers import find_outliers, is_far_out
from spacefill.tables.names import listed
from spacefill.training.splitting import cut_rows, find_originals
from spacefill.training.task import Stopping, Task

# This share of the rows is held out for the score, and as many for validation. A smaller table than
# FEWEST_ROWS could spare under six for each, so all of it is trained on.
SHARE, FEWEST_ROWS = 0.15, 40
# Eight bad checks of forty outlast most plateaus, and waste a fifth of a run at most.
STOPPING = Stopping(checks=40, tolerance=1.0, patience=8)


@dataclass(frozen=True, eq=False, kw_only=True)
class OnRows(Task):
    """`y` holds the targets to train on. The user's are `y_centre + y_scales * y`, if those exist.

    `outlier_numbers` count from 1. `copies` is the factor by which copied rows inflate the variance
    of a mean over the held-out rows.
    """

    y: np.ndarray
    y_centre: np.ndarray | None = None
    y_scales: np.ndarray | None = None
    held_out: np.ndarray
    validation: np.ndarray
    outliers: np.ndarray
    outlier_numbers: np.ndarray
    copies: Any = 1.0

    @property
    def stopping(self) -> Stopping | None:
        return STOPPING if len(self.validation) else None

    def restored(self, net: Network) -> Network:
        if self.y_centre is None or self.y_scales is None:
            return net
        return raw_outputs(net, self.y_centre, self.y_scales)

    @property
    def note(self) -> str:
        return outlier_note(self.outlier_numbers.tolist()) if len(self.outlier_numbers) else ""

    def result_fields(self) -> dict[str, Any]:
        return {"wild_rows": tuple(self.outlier_numbers.tolist())}

    @property
    def outlier_share(self) -> float:
        """The outliers' share of all rows, which is their weight in the held-out score."""
        usual = len(self.y) + len(self.held_out) + len(self.validation)
        return len(self.outliers) / (len(self.outliers) + usual)

    def with_outliers(self, usual: np.ndarray, outlying: np.ndarray) -> float:
        """The mean that new rows would give, from the losses of usual rows and of the outliers."""
        if len(outlying) == 0:
            return float(usual.mean())
        return float(usual.mean() + self.outlier_share * (outlying.mean() - usual.mean()))


def outlier_note(numbers: Sequence[int]) -> str:
    rows = "row" if len(numbers) == 1 else "rows"
    return f"not trained on, as outliers: {rows} {listed(numbers, 10)}"


class Parts(NamedTuple):
    """The indices of a table's rows in each of its parts. The rest is as in `OnRows`."""

    training: np.ndarray
    held_out: np.ndarray
    validation: np.ndarray
    outliers: np.ndarray
    outlier_numbers: np.ndarray
    copies: float

    def task_fields(self, take: Callable[[np.ndarray], np.ndarray]) -> dict[str, Any]:
        """The fields of `OnRows` for the rows that are set aside. `take` gives rows by index."""
        aside = {name: take(getattr(self, name)) for name in ("held_out", "validation", "outliers")}
        return aside | {"outlier_numbers": self.outlier_numbers, "copies": self.copies}


def set_aside(rows: np.ndarray, numbers: np.ndarray, settings: Any, seed: int) -> tuple[Any, Parts]:
    """The settings with their shares filled in, and the parts of the rows."""
    settings = settings.filled(keep_wild=False)
    is_far, is_outlier = is_far_out(rows), np.zeros(len(rows), bool)
    if is_far.any() and not settings.keep_wild:
        is_outlier = find_outliers(rows)
    if is_outlier.any():
        note = outlier_note(numbers[is_outlier].tolist())
        checks.notice(f"{note}; `keep_wild=True` trains on all")
    usual = np.flatnonzero(~is_outlier)
    share = SHARE if len(usual) >= FEWEST_ROWS else 0.0
    settings = settings.filled(holdout=share, validation=share)
    sizes = [int(part * len(usual)) for part in (settings.holdout, settings.validation)]
    held_out, validation = (size if size > 1 else 0 for size in sizes)  # A variance needs two.
    originals, rng = find_originals(rows[usual]), np.random.default_rng(key(seed, "data"))
    split = cut_rows(originals, held_out, validation, rng, np.flatnonzero(is_far[usual]))
    counts = np.unique(originals[split.held_out], return_counts=True)[1]
    return settings, Parts(
        training=usual[np.sort(split.training)],
        held_out=usual[split.held_out],
        validation=usual[split.validation],
        outliers=np.flatnonzero(is_outlier),
        outlier_numbers=numbers[is_outlier],
        copies=float(np.sum(counts**2) / counts.sum()) if held_out else 1.0,
    )
