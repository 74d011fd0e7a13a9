"""The definition of SF: how many outputs, which distance, and where targets come from."""

import dataclasses
import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from spacefill.base import checks
from spacefill.stats.hot_deck import filled_table
from spacefill.stats.scales import centre_and_scales
from spacefill.tables import Table, as_table
from spacefill.tables.reading import as_numbers

from .units import Units

MAX_N = 10**8
# Squared distances between targets of this size stay well inside float32.
SMALLEST_SCALE, LARGEST_SCALE = 1e-9, 1e9
# Rows stay in float64 if a column's values are this many times its scale.
LARGEST_OFFSET = 100
# A table has heavy tails if its deviation is this many times its robust spread. A start of that
# deviation would be further from most rows than a constant is.
HEAVY_TAILS = 1.5
SPREAD_ROWS = 20_000  # This many rows estimate the spread to about 1%.


def _option(default: Any, help: str, on_data: bool | None = None) -> Any:
    """A field that files, sweeps and commands take too. `on_data` ties it to one kind of target."""
    return field(default=default, metadata={"help": help, "on_data": on_data})


@dataclass(frozen=True, eq=False)
class Problem:
    """The definition of SF: E min over i = 1..n of |net(X_i) - Y|^power, with X_i ~ N(0, I).

    The target Y is clip(scale * N(0, I), -clip, clip), or a random row of `data` if that is given.

    Parameters
    ----------
    n : int or math.inf
        The outputs that a target picks from. `math.inf` measures the distance to the whole range.
    power : {1, 2}
        The power of the distance.
    scale : float
        The deviation of Gaussian targets.
    clip : float or None
        The limit on their coordinates, or None for no limit.
    data : array_like, data frame or Table, optional
        Rows to use as the targets. Columns of numbers are used, and gaps in a frame or a table are
        filled from similar rows.
    standardize : bool
        Whether distances to `data` are in units of each column's spread.
    units : Units, optional
        The columns' names, centres and spreads, which by default come from `data`.
        `dataclasses.replace(problem, data=new_rows)` keeps them, and so does a saved run.

    Examples
    --------
    >>> sf.Problem(n=1000, power=2, clip=None).settings()["n"]
    1000
    """

    n: Any = _option(100, "Outputs that a target picks from.")
    power: int = _option(1, "Power of the distance, 1 or 2.")
    scale: float = _option(0.3, "Deviation of the targets.", on_data=False)
    clip: float | None = _option(1.0, "Limit on a target's coordinates.", on_data=False)
    data: Any = field(default=None, repr=False)
    standardize: bool = _option(True, "Measure in units of each column's spread.", on_data=True)
    units: Units | None = field(default=None, repr=False)
    # `data` with its names and row numbers.
    table: Table | None = field(default=None, repr=False)

    if TYPE_CHECKING:  # Callers pass a number, and the code within knows when n is finite.

        def __init__(
            self, n: float = ..., power: int = ..., scale: float = ..., clip: float | None = ...,
            data: Any = ..., standardize: bool = ..., units: Units | None = ...,
        ) -> None: ...  # fmt: skip

    def __post_init__(self) -> None:
        clean: dict[str, Any] = {
            "n": math.inf if self.n in (math.inf, "inf") else checks.whole("n", self.n, 1, MAX_N),
            "power": int(checks.choice("power", self.power, (1, 2))),
            "scale": checks.real("scale", self.scale, SMALLEST_SCALE, LARGEST_SCALE),
            "standardize": bool(checks.choice("standardize", self.standardize, (False, True))),
            "table": None,
        }
        if self.clip is not None and self.clip != math.inf:
            clean["clip"] = checks.real("clip", self.clip, SMALLEST_SCALE)
        else:
            clean["clip"] = None
        if self.data is not None:
            clean |= self._checked_rows()
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    def _checked_rows(self) -> dict[str, Any]:
        is_checked = self.table is not None and self.data is self.table.rows
        names, centre, scales = self.units or Units()
        table = self.table if is_checked else as_numbers(self.data, by_name=names)
        assert table
        rows, names = filled_table(table.rows), names or table.names
        if scales and len(scales) != rows.shape[1]:
            raise ValueError(f"data has {rows.shape[1]} columns, but the run's had {len(scales)}")
        if self.standardize and not scales:
            centre, scales = (tuple(part.tolist()) for part in centre_and_scales(rows))
        if self.standardize:
            rows = rows.astype(_precision(rows, np.array(scales)))
        else:
            rows = _resolvable(rows)
        rows.flags.writeable = False
        table = Table(rows, names, table.row_numbers)
        return {"data": rows, "table": table, "units": Units(names, centre, scales)}

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.units.columns if self.units else None

    @property
    def lacks_rows(self) -> bool:
        """Whether the targets are rows of a table that is not at hand."""
        return self.data is None and self.units is not None

    def centre_and_scales(self) -> tuple[Any, Any]:
        """Distances are measured on (rows - centre) / scales."""
        if self.units is None or not self.standardize:
            return 0.0, 1.0
        return np.array(self.units.centre), np.array(self.units.scales)

    def in_units(self, rows: np.ndarray) -> np.ndarray:
        """Raw rows in the units that distances are measured in."""
        centre, scales = self.centre_and_scales()
        limit = 1e3 * LARGEST_SCALE
        return np.clip((rows - centre) / scales, -limit, limit).astype(np.float32)

    @functools.cached_property
    def standard(self) -> "Problem":
        """This problem with its targets in those units, as kernels take it."""
        if as_problem(self).data is None or not self.standardize:
            return self
        return Problem(self.n, self.power, data=self.in_units(self.data), standardize=False)

    def ordered(self, names: tuple[str, ...] | None) -> "Problem":
        """This problem on the columns of these names, if it has names too."""
        if not (names and self.columns and self.units) or names == self.columns:
            return self
        table = as_table(as_problem(self).table, by_name=names)
        indices = [self.columns.index(name) for name in table.names or names]
        kept: Any = [part and tuple(part[i] for i in indices) for part in self.units]
        return dataclasses.replace(self, data=table, units=Units(*kept))

    def settings(self) -> dict[str, Any]:
        """Everything but the table, in a form that JSON can hold and `Problem` takes back."""
        names = OPTIONS if self.units else options_for(on_data=False)
        values = {name: getattr(self, name) for name in names}
        return values | {"n": "inf" if self.n == math.inf else self.n}

    def centre_and_spread(self) -> tuple[Any, float]:
        """The mean of the usual targets, and roughly their deviation in one coordinate."""
        if self.data is None:
            return 0.0, min(self.scale, self.clip or math.inf)
        return self._usual_moments

    @functools.cached_property
    def deviation(self) -> float:
        """The deviation of all the targets. A few far rows make it much larger than the spread."""
        if self.data is None:
            return self.centre_and_spread()[1]
        return math.sqrt(self.data.var(axis=0, dtype=np.float64).mean()) or 1.0

    @functools.cached_property
    def _usual_moments(self) -> tuple[np.ndarray, float]:
        rows = self.data[:: len(self.data) // SPREAD_ROWS + 1]
        centre, scales = centre_and_scales(rows)
        spread = math.sqrt(np.mean(np.where(np.ptp(rows, axis=0) > 0, scales, 0) ** 2))
        if spread and self.deviation > HEAVY_TAILS * spread:
            return centre, spread
        return self.data.mean(axis=0, dtype=np.float64), self.deviation

    def check_outputs(self, outputs: int) -> None:
        if self.data is not None and self.data.shape[1] != outputs:
            raise ValueError(
                f"data has {self.data.shape[1]} columns, but the network has {outputs} outputs"
            )

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Problem)
            and (self.settings(), self.units) == (other.settings(), other.units)
            and np.array_equal(self.data, other.data)
        )

    def __hash__(self) -> int:
        return hash(tuple(self.settings().values()))


OPTIONS = {option.name: option for option in dataclasses.fields(Problem) if option.metadata}


def options_for(on_data: bool) -> list[str]:
    """The options that apply to rows of data, or else to Gaussian targets."""
    return [name for name in OPTIONS if OPTIONS[name].metadata["on_data"] in (None, on_data)]


def refuse_unused(given: Collection[str], on_data: bool) -> None:
    for name in OPTIONS:
        if name in given and name not in options_for(on_data):
            needs = "Gaussian targets, and not data" if on_data else "data as targets"
            raise ValueError(f"`{name}` does not apply here: it needs {needs}")


def _precision(rows: np.ndarray, scales: np.ndarray) -> type:
    for index in np.flatnonzero((scales < 1e-30) | (scales > 1e30)):
        raise ValueError(
            f"column {index + 1} of data varies by {scales[index]:.3g}, "
            "beyond what float32 weights can rescale"
        )
    distant = np.abs(rows).max(axis=0) > LARGEST_OFFSET * scales
    return np.float64 if distant.any() else np.float32


def _resolvable(rows: np.ndarray) -> np.ndarray:
    """Rows for distances in their own units, which float32 must be able to tell."""
    exact = rows.astype(np.float64)
    size = np.abs(exact).max()
    if size > LARGEST_SCALE * 1e3:
        raise ValueError(
            f"data reaches {size:.3g}, too large for float32 distances; standardize it"
        )
    spread = math.sqrt(exact.var(axis=0).mean())
    if np.ptp(exact, axis=0).any() and spread < max(1e-5 * size, SMALLEST_SCALE):
        raise ValueError(
            f"data varies by {spread:.3g} around values of {size:.3g}, which float32 outputs "
            "cannot resolve; standardize it, or subtract its mean and rescale it"
        )
    return exact.astype(np.float32)


def as_problem(problem: Problem | None) -> Problem:
    if problem is not None and not isinstance(problem, Problem):
        raise TypeError(f"problem must be a spacefill.Problem, got {type(problem).__name__}")
    if problem is not None and problem.lacks_rows:
        raise ValueError(
            "this run's targets are rows of a table, which its file does not hold; give `data`"
        )
    return problem or Problem()
