"""The contexts that a user gives: read into cells, and refused if the map cannot meet them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from spacefill.base import checks
from spacefill.tables import Schema, as_table, is_named
from spacefill.tables.names import column_labels

from .walks import Walkable

# In deviations of a given cell's output. Real outliers reach the first, but not the second.
UNUSUAL, IMPOSSIBLE = 7.0, 20.0
FEWEST_ORDINAL_LEVELS = 4  # A number with so many values may take one that was never seen.


def column_names(schema: Schema) -> tuple[str, ...]:
    """Columns without names go by x1, x2 and so on, as commands write them."""
    return schema.names or tuple(f"x{j + 1}" for j in range(len(schema.used)))


def column_place(schema: Schema, name: Any) -> int:
    if schema.names is None and name in column_names(schema):
        return column_names(schema).index(name)
    return schema.index(str(name) if str(name) in (schema.names or ()) else name)


class Given(NamedTuple):
    """A row of `cells` for each context, in the table's order. `first` counts earlier ones."""

    net: Walkable
    cells: np.ndarray
    is_known: np.ndarray
    first: int = 0

    @classmethod
    def of(cls, net: Walkable, given: Any) -> "Given":
        if hasattr(given, "iloc") and given.ndim == 1:  # One row of a frame.
            given = given.to_frame().T
        if not (is_named(given) or isinstance(given, Mapping)):
            raise ValueError(f"given must map columns to values, or be a frame; got {type(given)}")
        columns = (_of_frame if is_named(given) else _of_mapping)(net.schema, given)
        lengths = {len(values) for values in columns.values()} - {1}
        if len(lengths) > 1:
            raise ValueError(f"the given columns differ in length: {sorted(lengths)}")
        cells = np.full((max(lengths, default=1), net.inputs), np.nan)
        for place, values in columns.items():
            cells[:, place] = values
        known = cls(net, cells, np.isin(np.arange(net.inputs), list(columns)))
        known._check_cells()
        return known

    def part(self, start: int, stop: int) -> "Given":
        return self._replace(cells=self.cells[start:stop], first=start)

    def _name(self, place: Any) -> str:
        names = self.net.schema.names
        return repr(names[place]) if names else f"x{place + 1}"

    def _raise_at(self, is_wrong: np.ndarray, why: str) -> None:
        if is_wrong.any():
            number = self.first + is_wrong.argmax() + 1
            which = f"context {number:,}" if self.first or len(self.cells) > 1 else "this context"
            raise ValueError(f"{which} is impossible: {why}")

    def _check_cells(self) -> None:
        maps, used = self.net.maps, self.net.schema.used
        for j in np.flatnonzero(self.is_known[maps.order]).tolist():
            place = maps.order[j]
            values, name, labels = self.cells[:, place], self._name(place), used[place].labels
            self.net.schema.check_held(used[place].name or int(place) + 1, values)
            if not maps.has_gap[j]:
                self._raise_at(
                    np.isnan(values), f"{name} has a gap, and had none; impute fills gaps"
                )
            values = values[:, None]
            if labels:
                self._raise_at(values[:, 0] == len(labels), f"{name} has a label that it never had")
            elif maps.all_levels[j] and j not in maps.derived and maps.keys[j] < 0:
                levels = maps.level_values(j)
                steps = values * maps.grid[j]
                is_new = (
                    len(levels) >= FEWEST_ORDINAL_LEVELS and j not in maps.keys and maps.grid[j]
                )
                is_valid = (
                    np.isclose(steps, np.rint(steps)) if is_new else np.isclose(values, levels)
                )
                shown = ", ".join(f"{level:g}" for level in levels[:12])
                shown += ", ..." if len(levels) > 12 else ""
                is_valid = is_valid.any(axis=1) | np.isnan(values[:, 0])
                self._raise_at(~is_valid, f"{name} takes the values {shown}")
        for (a, b), margin in zip(maps.order[maps.pairs], maps.margins, strict=True):
            is_broken = self.cells[:, a] - self.cells[:, b] < min(margin, 0.0)
            self._raise_at(is_broken, f"{self._name(a)} is never below {self._name(b)}")

    def check_drawn(self, rows: np.ndarray) -> None:
        """Judge each context by a row that was drawn for it."""
        maps, whole = self.net.maps, np.where(self.is_known, self.cells, rows)
        is_fixed = maps.fixed[maps.places]
        for j in np.flatnonzero(self.is_known[maps.order] & (maps.fixed | maps.is_exact)).tolist():
            place, knots = maps.order[j], maps.x[maps.knots_of(j)]
            is_off = np.abs(rows[:, place] - self.cells[:, place]) > (knots[1] - knots[0]) / 2
            self._raise_at(is_off, f"{self._name(place)} cannot have that value with the others")
        far = np.abs(self.net(whole)) * (self.is_known & ~is_fixed)
        if far.size and far.max() > UNUSUAL:
            worst = far.max(axis=1)
            name = self._name(far[np.argmax(worst > min(IMPOSSIBLE, worst.max() - 1e-6))].argmax())
            self._raise_at(worst > IMPOSSIBLE, f"{name} lies far beyond any row like it")
            checks.notice(
                f"{(worst > UNUSUAL).sum():,} of {len(worst):,} contexts lie beyond the table's "
                f"rows, as in {name}; their rows are extrapolated"
            )

    def refuse(self, context: int, drawn: np.ndarray) -> NoReturn:
        one = self._replace(cells=self.cells[context : context + 1], first=self.first + context)
        one.check_drawn(drawn[None])
        names = ", ".join(self._name(place) for place in np.flatnonzero(self.is_known))
        raise ValueError(
            f"cannot draw distinct rows that keep the table's rules for context {one.first + 1:,}. "
            f"If rows like it exist, train with given=[{names}], which makes such draws exact"
        )


def _of_mapping(schema: Schema, given: Mapping[Any, Any]) -> dict[int, np.ndarray]:
    columns = {}
    for name, value in given.items():
        place = column_place(schema, name)
        values = list(value) if np.ndim(value) else [value]
        array = np.asarray(value)
        if schema.used[place].kind == "number" and array.dtype.kind in "fiub" and array.ndim == 1:
            checks.finite_array(f"given[{name!r}]", np.where(np.isnan(array), 0, array), np.float64)
            columns[place] = array.astype(np.float64)
        else:
            label = schema.used[place].name or place + 1
            columns[place] = np.array([schema.encode(label, one) for one in values], np.float64)
    return columns


def _of_frame(schema: Schema, frame: Any) -> dict[int, np.ndarray]:
    """Columns that the map left out, such as ids, say nothing."""
    if schema.names is None:  # Its own frames are labelled 0, 1, ..., and its files x1, x2, ...
        is_numbered = not any(isinstance(label, str) for label in column_labels(frame))
        numbers = tuple(map(str, range(len(schema.used))))
        schema = schema.with_names(numbers if is_numbered else column_names(schema))
    table = as_table(frame, name="given", schema=schema, subset=True)
    return dict(zip(map(schema.index, table.names or ()), table.rows.T, strict=True))
