"""How a caller watches a run, and says where it is saved."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacefill.base import checks
from spacefill.base.files import PathLike, check_writable
from spacefill.formats.archive import check_holds_runs
from spacefill.model.network import Network


@dataclass(frozen=True)
class Progress:
    """What a callback is told about a run.

    Attributes
    ----------
    step, steps : int
        How far the run has come, and its planned length.
    unit : {"step", "generation"}
        What those count.
    loss : float
        The training loss in the last step.
    sf : float or None
        The latest rough estimate of SF, where SF applies.
    seconds : float
        The time so far, apart from compiling.
    """

    step: int
    steps: int
    unit: str
    loss: float
    sf: float | None
    seconds: float
    _network: Callable[[], Network] = dataclasses.field(repr=False)

    @property
    def network(self) -> Network:
        """The network that leads now, in the user's units."""
        return self._network()


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How a run is watched and saved. Every trainer takes these, and none changes its result.

    Parameters
    ----------
    callback : callable, optional
        `callback(progress)` is given a `Progress`, and stops the run by returning True.
    callback_every : int or None
        The steps between calls. None calls about ten times a second, which does not slow the run.
    out : path-like, optional
        An .npz file for checkpoints, which the result replaces at the end.
    overwrite : bool
        Whether `out` may replace a file that exists.
    checkpoint_seconds : float
        The time between checkpoints. Ctrl-C writes one too.
    """

    callback: Callable[[Progress], Any] | None = None
    callback_every: int | None = 1
    out: PathLike | None = None
    overwrite: bool = False
    checkpoint_seconds: float = 10.0

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be callable, got {self.callback!r}")
        if self.callback_every is not None:
            checks.whole("callback_every", self.callback_every)
        checks.real("checkpoint_seconds", self.checkpoint_seconds, 0)
        if self.out is not None:
            check_holds_runs(self.out)
            check_writable(self.out, self.overwrite)

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Controls":
        """Remove the controls from a trainer's keyword arguments."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: options.pop(name) for name in names if name in options})


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run whose checkpoint is now at `path`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path
