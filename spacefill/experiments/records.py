"""Rows of named results, as CSV or JSON lines, and a log of them that survives a kill."""

import csv
import json
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from spacefill.base.files import PathLike, atomic_write, check_writable
from spacefill.tables import header_line

Row = dict[str, Any]
# Every log starts with these columns. A file that does not is someone else's, and is refused.
LEADING = ("run", "trainer", "seed", "status")
_TEXT_COLUMNS = ("run", "data", "message")


def plain(value: Any) -> Any:
    """A value that CSV and JSON both give back unchanged. Neither has NaN or infinity."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, int | float):
        return value
    return " ".join(str(value).split()) or None


def csv_line(values: Iterable[Any]) -> str:
    return ",".join(map(_cell, values)) + "\n"


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return header_line([value], ",")[:-1]  # Quoted, and never run as a formula.
    return "" if value is None else str(value)


def _value(column: str, cell: str) -> Any:
    if not cell or cell.startswith(("'=", "'+", "'-", "'@")):
        return cell[1:] or None
    if column in _TEXT_COLUMNS:
        return cell
    try:
        value = json.loads(cell.lower())
    except ValueError:
        return cell
    return value if isinstance(value, int | float) else cell


class RunLog:
    """One line for each run, on disk before the next is added. Opening it changes nothing."""

    def __init__(self, path: PathLike) -> None:
        suffix = Path(path).suffix.lower()
        if suffix not in (".csv", ".jsonl"):
            raise ValueError(f"out must end in .csv or .jsonl, got {path}")
        self.path, self._is_csv = check_writable(path, overwrite=True), suffix == ".csv"
        self.rows: dict[str, Row] = {}
        self._columns: list[str] = []
        self._exists, self._ends_whole = self.path.exists(), False
        if self._exists and self.path.stat().st_size:
            try:
                self._read()
            except (ValueError, csv.Error) as error:
                raise ValueError(
                    f"{path} is damaged or not a sweep's results ({error}); choose another name"
                ) from None
            self.path.open("ab").close()  # Fails now if it is read-only.

    def _read(self) -> None:
        # What follows the last newline was cut short by a kill, and its run is done again.
        whole, _, torn = self.path.read_bytes().rpartition(b"\n")
        lines = whole.decode("utf-8-sig").split("\n")
        rows = self._csv_rows(lines) if self._is_csv else [json.loads(line) for line in lines]
        for row in rows:
            if not isinstance(row, dict) or tuple(row)[: len(LEADING)] != LEADING:
                raise ValueError("a line is not a run")
            self.rows[str(row["run"])] = row
            self._columns += [name for name in row if name not in self._columns]
        self._ends_whole = not torn

    def _csv_rows(self, lines: Sequence[str]) -> list[Row]:
        self._columns, *records = csv.reader(line + "\n" for line in lines)
        if tuple(self._columns[: len(LEADING)]) != LEADING:
            raise ValueError(f"its header does not start with {','.join(LEADING)}")
        if any(cells and len(cells) != len(self._columns) for cells in records):
            raise ValueError("its rows differ in length")
        return [
            {name: _value(name, cell) for name, cell in zip(self._columns, cells, strict=True)}
            for cells in filter(None, records)
        ]

    def add(self, row: Row) -> None:
        """Append a row, or rewrite the file if the row replaces one or brings new columns."""
        new_columns = [name for name in row if name not in self._columns]
        appendable = self._ends_whole and not new_columns and row["run"] not in self.rows
        self._columns += new_columns
        self.rows[row["run"]] = row
        if appendable and self.path.exists():
            with self.path.open("ab") as log:
                log.write(self._line(row))
                log.flush()
                os.fsync(log.fileno())
            return
        with atomic_write(self.path, overwrite=self._exists) as file:
            file.write(csv_line(self._columns).encode() if self._is_csv else b"")
            file.writelines(map(self._line, self.rows.values()))
        self._exists = self._ends_whole = True

    def _line(self, row: Row) -> bytes:
        if self._is_csv:
            return csv_line(map(row.get, self._columns)).encode(errors="backslashreplace")
        return json.dumps(row).encode() + b"\n"
