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
    """What a callback gets. `sf` is the latest rough estimate, and `loss` the training score."""

    step: int
    steps: int
    unit: str
    loss: float
    sf: float | None
    seconds: float
    _network: Callable[[], Network] = dataclasses.field(repr=False)

    @property
    def network(self) -> Network:
        return self._network()


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How a run is watched and saved. None of this changes its result.

    `callback(progress)` runs every `callback_every` steps, or about ten times a second if that is
    None, and stops the run by returning True. With `out`, the run checkpoints there every
    `checkpoint_seconds` and on Ctrl-C, and ends by saving its result there.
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
