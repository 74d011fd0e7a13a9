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
from spacefill.migrations.runs import migrated
from spacefill.model import storage
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.spec.units import Units

from .catalog import METHODS
from .task import Holdout, Status
from .trainer import Arrays

_PLAIN_FIELDS = ("seed", "nit", "nfev", "status", "message", "method", "seconds")


@dataclass(frozen=True, eq=False)
class Result:
    """A trained network, and how the run went.

    Attributes
    ----------
    network : Network
        It takes and gives the user's own units.
    sf : Estimate or None
        SF on draws or rows that training never used. None for pairs and Gaussianizers.
    seed : int
        As `rng`, with `settings`, it repeats the run.
    nit, nfev : int
        The steps or generations taken, and the gradients taken or specimens scored.
    status : {"finished", "stopped", "diverged", "inadequate"}
        A stopped run can be resumed. An inadequate one is a Gaussianizer that its report failed.
    message : str
        How the run ended, and which rows were outliers.
    method : {"ga", "gd", "gaussianize"}
        The trainer.
    seconds : float
        The time taken, apart from compiling.
    problem : Problem or None
        What SF was measured on. That of a loaded result has no `data`.
    settings : dict
        Every setting, with its default filled in.
    history : dict of arrays
        Values such as "loss", with an entry for each step.
    watch : dict of arrays
        Rough estimates of SF along the way, as "step", "seconds" and "sf".
    report : Report or None
        A Gaussianizer's scores on held-out rows.
    path : Path or None
        Where the run saved itself.
    held_out : ndarray or None
        Some raw rows that a Gaussianizer never trained on, for pictures. No file holds them.
    holdout : Holdout or None
        For a table or pairs: the number of held-out `rows`, and on them the `loss` of pairs, the
        score `without_outliers`, and the scores of a `constant` and of `real_rows`.
    wild_rows : tuple of int
        The outliers, which were not trained on, counting from 1.
    gained : bool or None
        Whether the network beats its start by two standard errors, on the same draws or rows.
    start_ratio : float or None
        The start's loss over the result's, in that comparison.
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
            # The ratio leaves outliers out. They add about as much to any network's SF.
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
    def ideal(self) -> float | None:
        """The least SF that this network's widths allow, as in `ideal_sf`. None on a table."""
        from spacefill.measure.ideal import ideal_sf

        return None if self.bound is None else ideal_sf(self.network.layers, self.problem)

    @property
    def efficiency(self) -> float | None:
        """The share of the n draws that the ideal needs to match this SF. None on a table."""
        from spacefill.measure.ideal import efficiency

        if self.sf is None or self.problem is None or self.bound is None:
            return None
        return efficiency(self.network.layers, self.problem, self.sf.value)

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
        if self.ideal is None or self.start_sf <= self.ideal:
            return f"SF fell by {1 - self.sf.value / self.start_sf:.1%}"
        closed = min((self.start_sf - self.sf.value) / (self.start_sf - self.ideal), 1)
        return f"closed {closed:.0%} of the gap from its start to the ideal"

    @property
    def success(self) -> bool:
        """Whether `status` is "finished"."""
        return self.status == "finished"

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write an .npz file for `load_result` and `load`. It holds none of the user's rows.

        Parameters
        ----------
        path : path-like
            The file.
        overwrite : bool
            Whether to replace a file that exists.
        """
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
        settings = METHODS[meta["method"]].settings.resolve(None, meta["settings"])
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
            settings=settings.applicable({}).as_keywords(),
            **{name: meta[name] for name in _PLAIN_FIELDS},
        )


def load_result(path: PathLike) -> Result:
    """Open the run in a saved file, finished or not.

    Parameters
    ----------
    path : path-like
        A file from `Result.save`, or from a run's `out`.

    Returns
    -------
    Result
    """
    return result_from(storage.read(path), path)


def load_with_problem(path: PathLike) -> tuple[Network, Problem | None]:
    """Open a saved network, with the problem that it was trained on.

    Parameters
    ----------
    path : path-like
        Any file that `load` opens by itself.

    Returns
    -------
    network : Network
    problem : Problem or None
        None unless the file holds a run on SF. A table's problem has its units and no rows, so
        give it some with `dataclasses.replace(problem, data=rows)`.
    """
    saved = storage.read(path)
    with blaming(path):
        return saved.network, saved_problem(saved)
