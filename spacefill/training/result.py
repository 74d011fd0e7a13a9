"""What every trainer returns."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base.files import PathLike
from spacefill.formats.archive import blaming, group, grouped
from spacefill.measure.estimate import Estimate
from spacefill.measure.normality import Report
from spacefill.model import storage
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.spec.units import Units

from .catalog import METHODS
from .migration import migrated
from .task import Holdout, Status
from .trainer import Arrays

_PLAIN_FIELDS = ("seed", "nit", "nfev", "status", "message", "method", "seconds")


@dataclass(frozen=True, eq=False)
class Result:
    """A trained network, and how the run went.

    `status` is "finished", "stopped" (it can be resumed), "diverged", or "inadequate" for a
    Gaussianizer whose outputs are not Gaussian. `settings` has every default filled in.
    `seconds` leaves out the time spent compiling.

    `sf` is measured on draws or rows that training never used, and is None where SF does not apply.
    `history` maps names such as "loss" to an array with an entry for each step. `watch` holds
    rough estimates made along the way, as arrays "step", "seconds" and "sf". `report` judges a
    Gaussianization, and `held_out` keeps some raw rows that it never trained on, for pictures.
    `wild_rows` counts from 1. `path` is where the run saved itself. A file holds none of the user's
    rows, so a loaded result has no `held_out`, and its problem no `data`.
    """

    network: Network
    sf: Estimate | None
    seed: int
    nit: int
    nfev: int
    status: Status
    message: str
    method: str
    seconds: float
    problem: Problem | None
    settings: dict[str, Any] = field(repr=False)
    history: Arrays = field(repr=False)
    watch: Arrays = field(repr=False)
    report: Report | None = None
    path: Path | None = None
    held_out: np.ndarray | None = field(default=None, repr=False)
    holdout: Holdout | None = None
    wild_rows: tuple[int, ...] = ()
    gained: bool | None = None
    start_ratio: float | None = field(default=None, repr=False)

    @property
    def start_sf(self) -> float | None:
        """SF before the first step, from a comparison with the result on the same draws."""
        if self.sf and self.start_ratio is not None:
            # The comparison leaves outliers out, and no network is much nearer to those.
            usual = (self.holdout and self.holdout.without_outliers) or self.sf.value
            return self.sf.value + usual * (self.start_ratio - 1)
        return float(self.watch["sf"][0]) if self.watch else None

    @property
    def excess(self) -> float | None:
        """SF over the bound, less 1."""
        return self.sf.value / self.bound - 1 if self.sf and self.bound else None

    @property
    def bound(self) -> float | None:
        """The least SF that any network can have, which is known for Gaussian targets."""
        from spacefill.measure.bounds import lower_bound  # It imports SciPy.

        known = self.problem and not self.problem.units
        return lower_bound(self.network.outputs, self.problem) if known else None

    @property
    def collapsed(self) -> float | None:
        """The SF of the best constant output."""
        from spacefill.measure.bounds import collapsed_sf

        if self.problem is None:
            return None
        if self.holdout or self.problem.lacks_rows:
            return self.holdout.constant if self.holdout else None
        return collapsed_sf(self.network.outputs, self.problem)

    @property
    def real_rows_sf(self) -> float | None:
        """The SF of n of the table's own rows."""
        return self.holdout.real_rows if self.holdout else None

    @property
    def share(self) -> float | None:
        """How much of the way from a constant output (0) to the bound (1) the network has come."""
        return share_of_the_way(self.sf.value, self.collapsed, self.bound) if self.sf else None

    def gain_text(self) -> str:
        """What training added to its start, in words."""
        if self.sf is None or self.start_sf is None or self.gained is None:
            return "not measured"
        if not self.gained:
            return "none: the result is no better than its start"
        if self.bound is None or self.excess is None:
            return f"SF fell by {1 - self.sf.value / self.start_sf:.1%}"
        return f"from {self.start_sf / self.bound - 1:.1%} above the bound to {self.excess:.1%}"

    @property
    def success(self) -> bool:
        """Whether `status` is "finished"."""
        return self.status == "finished"

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write an .npz file, which `load_result` and `load` open."""
        storage.save(path, self.network, *self.contents(), overwrite=overwrite)

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        """The metadata and arrays that a file holds beside the network."""
        meta = {
            name: getattr(self, name)
            for name in (*_PLAIN_FIELDS, "settings", "success", "gained", "start_ratio")
        }
        meta["problem"] = self.problem and self.problem.settings()
        for name in ("sf", "report"):
            meta[name] = getattr(self, name) and dataclasses.asdict(getattr(self, name))
        arrays = grouped("history", self.history) | grouped("watch", self.watch)
        meta |= {"units": self.problem and self.problem.units, "holdout": self.holdout}
        return meta | {"wild_rows": self.wild_rows, "entries": list(arrays)}, arrays


def share_of_the_way(sf: float, collapsed: float | None, bound: float | None) -> Any:
    if collapsed is None or bound is None or collapsed <= bound:
        return None
    return (collapsed - sf) / (collapsed - bound)


def saved_problem(saved: storage.Saved) -> Problem | None:
    """The problem that a file's network was trained on, if any. Format 1 kept its rows."""
    meta = migrated(saved).meta
    if not meta.get("problem"):
        return None
    parts: Any = [part and tuple(part) for part in meta["units"] or ()]
    units = Units(*parts) if parts else None
    return Problem(**meta["problem"], data=saved.arrays.get("data"), units=units)


def result_from(saved: storage.Saved, path: PathLike) -> Result:
    if "method" not in saved.meta:
        raise ValueError(f"{path} holds a network but no training run")
    with blaming(path):
        meta = migrated(saved).meta
        settings = METHODS[meta["method"]].settings.of_file(meta["settings"])
        if missing := sorted(set(meta["entries"]) - saved.arrays.keys()):
            raise KeyError(missing[0])
        return Result(
            network=saved.network,
            sf=meta["sf"] and Estimate(**meta["sf"]),
            problem=saved_problem(saved),
            history=group("history", saved.arrays),
            watch=group("watch", saved.arrays),
            report=meta["report"] and Report.from_dict(meta["report"]),
            path=Path(path),
            held_out=saved.arrays.get("held_out"),
            holdout=meta["holdout"] and Holdout(*meta["holdout"]),
            wild_rows=tuple(meta["wild_rows"]),
            gained=meta.get("gained"),
            start_ratio=meta.get("start_ratio"),
            settings=dataclasses.asdict(settings),
            **{name: meta[name] for name in _PLAIN_FIELDS},
        )


def load_result(path: PathLike) -> Result:
    """The run in a saved file, finished or not."""
    return result_from(storage.read(path), path)


def load_with_problem(path: PathLike) -> tuple[Network, Problem | None]:
    """The network in a saved file, and the problem that it was trained on, if any."""
    saved = storage.read(path)
    with blaming(path):
        return saved.network, saved_problem(saved)
