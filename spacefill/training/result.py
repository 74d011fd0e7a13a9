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

from .migration import migrated
from .trainer import Arrays, Status

_PLAIN_FIELDS = ("seed", "nit", "nfev", "status", "message", "method", "settings", "seconds")


@dataclass(frozen=True, eq=False)
class Result:
    """A trained network, and how the run went.

    `status` is "finished", "stopped" (it can be resumed), "diverged", or "inadequate" for a
    Gaussianizer whose outputs are not Gaussian. `settings` has every default filled in.

    `sf` is measured on draws that training never used, and is None where SF does not apply.
    `history` maps names such as "loss" to an array with an entry for each step. `watch` holds
    rough estimates made along the way, as arrays "step", "seconds" and "sf". `report` judges a
    Gaussianization, and `held_out` keeps some raw rows that it never trained on, for pictures.
    `path` is where the run saved itself.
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

    @property
    def success(self) -> bool:
        return self.status == "finished"

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        storage.save(path, self.network, *self.contents(), overwrite=overwrite)

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        """The metadata and arrays that a file holds beside the network."""
        meta = {name: getattr(self, name) for name in (*_PLAIN_FIELDS, "success")}
        meta["problem"] = self.problem and self.problem.settings()
        for name in ("sf", "report"):
            meta[name] = getattr(self, name) and dataclasses.asdict(getattr(self, name))
        arrays = grouped("history", self.history) | grouped("watch", self.watch)
        if self.problem and self.problem.data is not None:
            meta["has_data"], arrays["data"] = True, self.problem.data
        if self.held_out is not None:
            arrays["held_out"] = self.held_out
        return meta, arrays


def saved_problem(saved: storage.Saved) -> Problem | None:
    """The problem that a file's network was trained on, if any."""
    data: np.ndarray | None = saved.arrays["data"] if saved.meta.get("has_data") else None
    return Problem(**saved.meta["problem"], data=data) if saved.meta.get("problem") else None


def result_from(saved: storage.Saved, path: PathLike) -> Result:
    if "method" not in saved.meta:
        raise ValueError(f"{path} holds a network but no training run")
    with blaming(path):
        meta = migrated(saved).meta
        return Result(
            network=saved.network,
            sf=meta["sf"] and Estimate(**meta["sf"]),
            problem=saved_problem(saved),
            history=group("history", saved.arrays),
            watch=group("watch", saved.arrays),
            report=meta["report"] and Report.from_dict(meta["report"]),
            path=Path(path),
            held_out=saved.arrays.get("held_out"),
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
