"""The definition of SF: how many outputs, which distance, and where targets come from."""

import functools
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from spacefill.base import checks

MAX_N = 10**8
# Squared distances between targets of this size stay well inside float32.
SMALLEST_SCALE, LARGEST_SCALE = 1e-9, 1e9


@dataclass(frozen=True, eq=False)
class Problem:
    """SF = E min over i = 1..n of |net(X_i) - Y|^power, with independent X_i ~ N(0, I).

    The target Y is clip(scale * N(0, I), -clip, clip), or a random row of `data` if that is
    given. `clip=None` turns clipping off. `n=math.inf` measures the distance to the whole range.
    """

    n: Any = 100
    power: int = 1
    scale: float = 0.3
    clip: float | None = 1.0
    data: Any = field(default=None, repr=False)

    if TYPE_CHECKING:  # Callers pass a number, and the code within knows when n is finite.

        def __init__(
            self, n: float = ..., power: int = ..., scale: float = ..., clip: float | None = ...,
            data: Any = ...,
        ) -> None: ...  # fmt: skip

    def __post_init__(self) -> None:
        clean: dict[str, Any] = {
            "n": math.inf if self.n in (math.inf, "inf") else checks.whole("n", self.n, 1, MAX_N),
            "power": int(checks.choice("power", self.power, (1, 2))),
            "scale": checks.real("scale", self.scale, SMALLEST_SCALE, LARGEST_SCALE),
        }
        if self.clip is not None and self.clip != math.inf:
            clean["clip"] = checks.real("clip", self.clip, SMALLEST_SCALE)
        else:
            clean["clip"] = None
        if self.data is not None:
            clean["data"] = _target_rows(self.data)
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    def settings(self) -> dict[str, Any]:
        """Everything but the data, in a form that JSON can hold and `Problem` takes back."""
        n = "inf" if self.n == math.inf else self.n
        return {"n": n, "power": self.power, "scale": self.scale, "clip": self.clip}

    def centre_and_spread(self) -> tuple[Any, float]:
        """The targets' mean, and roughly their standard deviation in one coordinate."""
        if self.data is None:
            return 0.0, min(self.scale, self.clip or math.inf)
        return self._data_moments

    @functools.cached_property
    def _data_moments(self) -> tuple[np.ndarray, float]:
        spread = math.sqrt(self.data.var(axis=0, dtype=np.float64).mean())
        return self.data.mean(axis=0, dtype=np.float64), spread or 1.0

    def check_outputs(self, outputs: int) -> None:
        if self.data is not None and self.data.shape[1] != outputs:
            raise ValueError(
                f"data has {self.data.shape[1]} columns, but the network has {outputs} outputs"
            )

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Problem)
            and self.settings() == other.settings()
            and np.array_equal(self.data, other.data)
        )

    def __hash__(self) -> int:
        return hash(tuple(self.settings().values()))


def _target_rows(data: Any) -> np.ndarray:
    exact = checks.finite_rows("data", data, dtype=np.float64)
    size = np.abs(exact).max()
    if size > LARGEST_SCALE * 1e3:
        raise ValueError(f"data reaches {size:.3g}, too large for float32 distances; rescale it")
    spread = math.sqrt(exact.var(axis=0).mean())
    if np.ptp(exact, axis=0).any() and spread < max(1e-5 * size, SMALLEST_SCALE):
        raise ValueError(
            f"data varies by {spread:.3g} around values of {size:.3g}, which float32 outputs "
            "cannot resolve; subtract its mean and rescale it"
        )
    rows = exact.astype(np.float32)
    rows.flags.writeable = False
    return rows


def as_problem(problem: Problem | None) -> Problem:
    if problem is not None and not isinstance(problem, Problem):
        raise TypeError(f"problem must be a spacefill.Problem, got {type(problem).__name__}")
    return problem or Problem()
