"""Running a map backwards, from outputs to rows, with or without cells that are known."""

from typing import NamedTuple, Protocol

import numpy as np

from spacefill.kernels.flow.inverse import flow_inverse
from spacefill.model.network import rows_per_call
from spacefill.tables import Schema

from .maps import ColumnMaps
from .wiring import Tables


class Walkable(Protocol):
    """What drawing rows needs of a `Flow`."""

    maps: ColumnMaps
    tables: Tables

    @property
    def inputs(self) -> int: ...

    @property
    def flat(self) -> np.ndarray: ...

    @property
    def schema(self) -> Schema: ...

    def __call__(self, x: np.ndarray, /) -> np.ndarray: ...


class Contexts(NamedTuple):
    """A row for each context, as the kernel's `Known` describes."""

    cells: np.ndarray
    roles: np.ndarray
    masks: np.ndarray


_NOTHING_KNOWN = Contexts(np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 0), np.uint8))


class Walker(NamedTuple):
    """`mode` is one of the kernel's."""

    net: Walkable
    mode: int
    contexts: Contexts = _NOTHING_KNOWN

    def for_contexts(self, chosen: np.ndarray) -> "Walker":
        some = (array[chosen] if len(array) else array for array in self.contexts)
        return self._replace(contexts=Contexts(*some))

    def walk(
        self, z: np.ndarray, owners: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows for outputs z, each in its owner's context, and the logs of their weights."""
        rows, logs = np.empty(z.shape), np.empty(len(z))
        owners = np.empty(0, np.int64) if owners is None else owners
        size = rows_per_call(10 * len(self.net.flat))
        for start in range(0, len(z), size):
            part = slice(start, start + size)
            flow_inverse(
                *self.net.tables, self.net.flat, z[part], *self.contexts, owners[part], self.mode,
                rows[part], logs[part],
            )  # fmt: skip
        return rows, logs
