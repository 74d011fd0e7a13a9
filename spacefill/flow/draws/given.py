"""The contexts that a user gives: read into cells, and refused if the map cannot meet them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from spacefill.base import checks
from spacefill.flow.passes import Passes
from spacefill.tables import Schema, as_table, is_named
from spacefill.tables.names import column_labels

# In deviations of a given cell's output. Real outliers reach the first, but not the second.
UNUSUAL, IMPOSSIBLE = 7.0, 20.0
FEWEST_ORDINAL_LEVELS = 4  # A number with so many values may take one that was never seen.


def column_names(schema: Schema) -> tuple[str, ...]:
    """Columns without names go by x1, x2 and so on, as commands write them."""
    return schema.names or tuple(f"x{j + 1}" for j in range(len(schema.used)))


def column_index(schema: Schema, name: Any) -> int:
    if schema.names is None and name in column_names(schema):
        return column_names(schema).index(name)
    return schema.index(str(name) if str(name) in (schema.names or ()) else name)


class Given(NamedTuple):
    """A row of `cells` for each context, in the table's order. `first` counts earlier ones."""

    passes: Passes
    schema: Schema
    cells: np.ndarray
    is_known: np.ndarray
    first: int = 0

    @classmethod
    def of(cls, passes: Passes, schema: Schema, given: Any) -> "Given":
        if hasattr(given, "iloc") and given.ndim == 1:  # One row of a frame.
            given = given.to_frame().T
        if not (is_named(given) or isinstance(given, Mapping)):
            raise ValueError(f"given must map columns to values, or be a frame; got {type(given)}")
        columns = (_of_frame if is_named(given) else _of_mapping)(schema, given)
        lengths = {len(values) for values in columns.values()} - {1}
        if len(lengths) > 1:
            raise ValueError(f"the given columns differ in length: {sorted(lengths)}")
        cells = np.full((max(lengths, default=1), passes.maps.width), np.nan)
        for index, values in columns.items():
            cells[:, index] = values
        known = cls(passes, schema, cells, np.isin(np.arange(passes.maps.width), list(columns)))
        known._check_cells()
        return known

    def part(self, start: int, stop: int) -> "Given":
        return self._replace(cells=self.cells[start:stop], first=start)

    def _name(self, index: Any) -> str:
        names = self.schema.names
        return repr(names[index]) if names else f"x{index + 1}"

    def _raise_at(self, is_wrong: np.ndarray, why: str) -> None:
        if is_wrong.any():
            number = self.first + is_wrong.argmax() + 1
            which = f"context {number:,}" if self.first or len(self.cells) > 1 else "this context"
            raise ValueError(f"{which} is impossible: {why}")

    def _check_cells(self) -> None:
        maps = self.passes.maps
        for j in np.flatnonzero(self.is_known[maps.order]).tolist():
            index = maps.order[j]
            values, name, column = self.cells[:, index], self._name(index), self.schema.used[index]
            self.schema.check_held(column.name or int(index) + 1, values)
            if not maps.curves.has_gap[j]:
                why = f"{name} has a gap, and had none; impute fills gaps"
                self._raise_at(np.isnan(values), why)
            if column.labels:
                self._raise_at(
                    values == len(column.labels), f"{name} has a label that it never had"
                )
            elif (
                maps.curves.all_levels[j] and j not in maps.rules.derived and maps.rules.keys[j] < 0
            ):
                self._check_levels(j, values, name)
        for (a, b), margin in zip(maps.order[maps.rules.pairs], maps.rules.margins, strict=True):
            is_broken = self.cells[:, a] - self.cells[:, b] < min(margin, 0.0)
            self._raise_at(is_broken, f"{self._name(a)} is never below {self._name(b)}")

    def _check_levels(self, j: int, values: np.ndarray, name: str) -> None:
        """A number of few values must take one of them. A count may take any on its grid."""
        maps = self.passes.maps
        levels, scale = maps.curves.level_values(j), maps.curves.grid[j]
        if len(levels) >= FEWEST_ORDINAL_LEVELS and j not in maps.rules.keys and scale:
            misses = np.abs(values * scale - np.rint(values * scale))
        else:
            misses = np.abs(values[:, None] - levels).min(axis=1) / np.diff(levels).min(initial=1)
        shown = ", ".join(f"{level:.12g}" for level in levels[:12]) + ", ..." * (len(levels) > 12)
        self._raise_at(misses > 1e-3, f"{name} takes the values {shown}")

    def check_drawn(self, rows: np.ndarray) -> None:
        """Judge each context by a row that was drawn for it."""
        maps, curves = self.passes.maps, self.passes.maps.curves
        is_bound = self.is_known[maps.order] & (curves.fixed | maps.rules.is_exact)
        for j in np.flatnonzero(is_bound).tolist():
            index, knots = maps.order[j], curves.x[curves.knots_of(j)]
            is_off = np.abs(rows[:, index] - self.cells[:, index]) > (knots[1] - knots[0]) / 2
            self._raise_at(is_off, f"{self._name(index)} cannot have that value with the others")
        outputs = self.passes.outputs(np.where(self.is_known, self.cells, rows))
        far = np.abs(outputs) * (self.is_known & ~curves.fixed[maps.positions])
        if far.size and far.max() > UNUSUAL:
            worst = far.max(axis=1)
            named = np.argmax(worst > IMPOSSIBLE) if far.max() > IMPOSSIBLE else worst.argmax()
            name = self._name(far[named].argmax())
            self._raise_at(worst > IMPOSSIBLE, f"{name} lies far beyond any row like it")
            checks.notice(
                f"{(worst > UNUSUAL).sum():,} of {len(worst):,} contexts lie beyond the table's "
                f"rows, as in {name}; their rows are extrapolated"
            )

    def refuse(self, context: int, drawn: np.ndarray) -> NoReturn:
        one = self._replace(cells=self.cells[context : context + 1], first=self.first + context)
        one.check_drawn(drawn[None])
        names = ", ".join(self._name(index) for index in np.flatnonzero(self.is_known))
        raise ValueError(
            f"cannot draw rows that keep the table's rules for context {one.first + 1:,}. "
            f"If rows like it exist, train with given=[{names}], which makes such draws exact"
        )


def _of_mapping(schema: Schema, given: Mapping[Any, Any]) -> dict[int, np.ndarray]:
    columns = {}
    for name, value in given.items():
        index = column_index(schema, name)
        values = list(value) if np.ndim(value) else [value]
        array = np.asarray(value)
        if schema.used[index].kind == "number" and array.dtype.kind in "fiub" and array.ndim == 1:
            checks.finite_array(f"given[{name!r}]", np.where(np.isnan(array), 0, array), np.float64)
            columns[index] = array.astype(np.float64)
        else:
            label = schema.used[index].name or index + 1
            columns[index] = np.array([schema.encode(label, one) for one in values], np.float64)
    return columns


def _of_frame(schema: Schema, frame: Any) -> dict[int, np.ndarray]:
    """Columns that the map left out, such as ids, say nothing."""
    if schema.names is None:  # Its own frames are labelled 0, 1, ..., and its files x1, x2, ...
        is_numbered = not any(isinstance(label, str) for label in column_labels(frame))
        numbers = tuple(map(str, range(len(schema.used))))
        schema = schema.with_names(numbers if is_numbered else column_names(schema))
    table = as_table(frame, name="given", schema=schema, subset=True)
    return dict(zip(map(schema.index, table.names or ()), table.rows.T, strict=True))
