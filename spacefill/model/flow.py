"""The one-to-one Gaussianizer: a rising map for each column, then a triangular tanh network."""

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key, seed_from
from spacefill.kernels.flow.blocks import block_table
from spacefill.kernels.flow.passes import flow_forward, flow_inverse
from spacefill.kernels.runtime.threads import get_threads

from .column_maps import LOG_ROOT_TAU, ColumnMaps
from .columns import rows_by_name
from .network import Network

# Values in a thread's task: enough to hide Python's overhead, and few enough to stay in cache.
TASK_VALUES, FEWEST_TASK_ROWS = 2**15, 128
# The places within its ties over which a row's probability is averaged.
TIE_POINTS = 8
# Beyond any float64 row's outputs, and within the linear path's reach.
LARGEST_Z = 1e7
REDRAWS = 20


def can_be_one_to_one(layers: Sequence[int]) -> bool:
    return layers[0] == layers[-1] == min(layers)


class Flow(Network):
    """A network that has an inverse and a density. Its weights act on the outputs of `maps`."""

    kind = "column"

    def __init__(
        self, maps: ColumnMaps, layers: Sequence[int], params: Any = None,
        columns: Sequence[str] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(layers, params, "tanh", "identity", columns=columns)
        if not can_be_one_to_one(self.layers) or len(maps.grid) != self.inputs:
            raise ValueError(f"layers {self.layers} cannot map {len(maps.grid)} columns one to one")
        self.maps = maps
        self.blocks = block_table(self.topology)

    def own_arrays(self) -> dict[str, np.ndarray]:
        return self.maps.arrays()

    @classmethod
    def rebuild(cls, plain: Network, arrays: Mapping[str, np.ndarray]) -> "Flow":
        return cls(ColumnMaps.from_arrays(arrays), plain.layers, plain.params, plain.columns)

    def __call__(self, x: Any, rng: Any = None) -> np.ndarray:
        """float32 outputs for raw rows. NaN in a row gives NaN out.

        A tied value maps to the middle of its interval, or with `rng` to a random place in it.
        """
        given = rows_by_name("x", x, self.inputs, self.columns)

        def task(rows: np.ndarray, shares: Any) -> np.ndarray:
            return self.from_normal(self.maps.places(rows.T, shares).at(shares))[0]

        return self._in_tasks(task, given, np.empty(given.shape, np.float32), rng)

    def log_density(self, rows: Any, rng: Any = None) -> np.ndarray:
        """Each row's log-density, in its own units.

        A tied value counts with its probability, divided by the step of its column's grid if it
        has one. With `rng`, the result is the density at one random place in the ties, whose mean
        is the lower bound that flows on discrete data usually report.
        """
        given = rows_by_name("rows", rows, self.inputs, self.columns)
        task = self._mean_density if rng is None else self._density
        return self._in_tasks(task, given, np.empty(given.shape[:-1]), rng)

    def inverse(self, z: Any) -> np.ndarray:
        """The float64 rows that map to `z`, with their ties spread or not."""
        given = rows_by_name("z", z, self.outputs, None)
        return self._in_tasks(lambda part, _: self._inverse(part), given, np.empty(given.shape))

    def sample(self, count: int, rng: Any = None) -> np.ndarray:
        """New rows like the table's, which keep to its grids, floors, caps and signs."""
        count, seed = checks.whole("count", count), seed_from(rng)
        checks.fits_in_memory(f"{count:,} samples", 24 * count * self.inputs)
        rows = self._drawn(count, key(seed, "sample"))
        derived = self.maps.derived
        low, high = self.maps.bounds[:, derived]
        for attempt in range(REDRAWS):  # Moving a derived value would break its relation.
            wrong = ((rows[:, derived] < low) | (rows[:, derived] > high)).any(axis=1)
            if not wrong.any():
                break
            rows[wrong] = self._drawn(wrong.sum(), key(seed, f"sample {attempt}"))
        rows[:, derived] = rows[:, derived].clip(low, high)
        return rows

    def _drawn(self, count: int, seed: int) -> np.ndarray:
        z = np.random.default_rng(seed).standard_normal((count, self.inputs), np.float32)
        return self._in_tasks(lambda part, _: self._inverse(part, True), z, np.empty(z.shape))

    def from_normal(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs for mapped columns, and the logs of the determinants."""
        x = np.ascontiguousarray(u.T, np.float32)
        z, logs = np.empty_like(x), np.empty(len(x), np.float32)
        flow_forward(self.params, self.blocks, sum(self.layers), x, z, logs)
        return z, logs

    def _inverse(self, z: np.ndarray, typical: bool = False) -> np.ndarray:
        z = np.ascontiguousarray(np.clip(z, -LARGEST_Z, LARGEST_Z), np.float32)
        u = np.empty_like(z)
        flow_inverse(self.params, self.blocks, sum(self.layers), z, u)
        return self.maps.values(np.ascontiguousarray(u.T, np.float64), typical=typical).T

    def normal_density(self, u: np.ndarray) -> np.ndarray:
        """The log-density of columns that `maps` has already mapped."""
        z, logs = self.from_normal(u)
        return logs - np.square(z, dtype=np.float64).sum(axis=1) / 2 - self.inputs * LOG_ROOT_TAU

    def _density(self, rows: np.ndarray, shares: Any) -> np.ndarray:
        places = self.maps.places(rows.T, shares)
        u = places.at(shares)
        return self.normal_density(u) + places.log_stretch(u)

    def _mean_density(self, rows: np.ndarray, middle: Any) -> np.ndarray:
        places = self.maps.places(rows.T)
        tied = places.atoms.sum(axis=0) > 0
        result = np.empty(len(rows))
        for chosen, points in ((~tied, [middle]), (tied, _tie_points(self.inputs))):
            own = places.of_rows(chosen)
            logs = [self.normal_density(u) + own.log_stretch(u) for u in map(own.at, points)]
            result[chosen] = np.logaddexp.reduce(logs) - np.log(len(logs))
        return result

    def _in_tasks(
        self, task: Callable[..., np.ndarray], given: np.ndarray, out: np.ndarray, rng: Any = None
    ) -> np.ndarray:
        """Fill `out` with task(rows, shares), on threads. No result depends on their number."""
        rows = given.reshape(-1, self.inputs)
        flat = out.reshape(len(rows), *out.shape[given.ndim - 1 :])
        size = max(TASK_VALUES // self.inputs, FEWEST_TASK_ROWS)
        seed = None if rng is None else key(seed_from(rng), "ties")

        def run(start: int) -> None:
            part, shares = rows[start : start + size], np.array(0.5)
            finite = np.isfinite(part).all(axis=1)
            if seed is not None:
                shares = np.random.default_rng([seed, start]).random(part.shape).T
            flat[start : start + size] = task(np.where(finite[:, None], part, 0), shares)
            flat[start : start + size][~finite] = np.nan

        starts = range(0, len(rows), size)
        if len(starts) == 1:
            run(0)
        else:
            with ThreadPoolExecutor(get_threads()) as pool:
                list(pool.map(run, starts))
        return out


@functools.lru_cache(maxsize=8)
def _tie_points(width: int) -> np.ndarray:
    """A fixed Latin hypercube: each column visits each of its equal stretches once."""
    stretches = np.tile((np.arange(TIE_POINTS) + 0.5) / TIE_POINTS, (width, 1))
    return np.random.default_rng(0).permuted(stretches, axis=1).T[:, :, None]
