"""What the tasks on the user's own targets share: outliers, the split, and the outputs' units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.model.network import Network
from spacefill.model.whitening import raw_outputs
from spacefill.spec.units import find_outliers
from spacefill.training.splitting import split_rows
from spacefill.training.task import Stopping, Task

# The share of rows for the score, and as many for validation. Smaller tables train on all.
SHARE, FEWEST_ROWS = 0.15, 40
STOPPING = Stopping(checks=40, tolerance=1.0, patience=3)


@dataclass(frozen=True, eq=False, kw_only=True)
class OnRows(Task):
    """`y` holds the targets to train on. The user's are `y_centre + y_scales * y`, if those are set.

    `wild` has the outliers' row numbers.
    """

    y: np.ndarray
    y_centre: np.ndarray | None = None
    y_scales: np.ndarray | None = None
    held_out: np.ndarray
    validation: np.ndarray
    outliers: np.ndarray
    wild: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def stopping(self) -> Stopping | None:
        return STOPPING if len(self.validation) else None

    def restored(self, net: Network) -> Network:
        if self.y_centre is None or self.y_scales is None:
            return net
        return raw_outputs(net, self.y_centre, self.y_scales)

    def result_fields(self) -> dict[str, Any]:
        return {"wild_rows": tuple(self.wild.tolist())}

    @property
    def outlier_share(self) -> float:
        """Of all rows. None was trained on, so a score may count them all, with this weight."""
        usual = len(self.y) + len(self.held_out) + len(self.validation)
        return len(self.outliers) / (len(self.outliers) + usual)

    def with_outliers(self, usual: np.ndarray, outlying: np.ndarray) -> float:
        """The mean that new rows would give, from the losses of usual rows and of the outliers."""
        if len(outlying) == 0:
            return float(usual.mean())
        return float(usual.mean() + self.outlier_share * (outlying.mean() - usual.mean()))


def outlier_note(numbers: Sequence[int]) -> str:
    rows = "row" if len(numbers) == 1 else "rows"
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return f"not trained on, as outliers: {rows} {', '.join(map(str, numbers[:10]))}{more}"


def set_aside(
    rows: np.ndarray, numbers: np.ndarray, settings: Any, seed: int
) -> tuple[Any, dict[str, np.ndarray]]:
    """The settings with their shares filled in, and the places of each part of the rows."""
    settings = settings.filled(keep_wild=False)
    is_outlier = np.zeros(len(rows), bool) if settings.keep_wild else find_outliers(rows)
    if is_outlier.any():
        note = outlier_note(numbers[is_outlier].tolist())
        checks.notice(f"{note}; `keep_wild=True` trains on all")
    usual = np.flatnonzero(~is_outlier)
    share = SHARE if len(usual) >= FEWEST_ROWS else 0.0
    settings = settings.filled(holdout=share, validation=share)
    sizes = [int(part * len(usual)) for part in (settings.holdout, settings.validation)]
    held_out, validation = (size if size > 1 else 0 for size in sizes)  # One row has no error.
    split = split_rows(rows[usual], held_out, validation, np.random.default_rng(key(seed, "data")))
    return settings, {
        "training": usual[np.sort(split.training)],
        "held_out": usual[split.held_out],
        "validation": usual[split.validation],
        "outliers": np.flatnonzero(is_outlier),
    }
