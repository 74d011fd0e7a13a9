"""Where a command's rows go: to a table's file, or to stdout."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import click

from spacefill.base import checks, files

from . import options as shared
from .report import show

Others = Sequence[tuple[str, Any]]

destination = click.option(
    "--out", type=shared.FILE, help="A .csv, .tsv, .parquet or .npy file. [default: CSV on stdout]"
)
writing = shared.several(shared.force, shared.threads, shared.as_json)


@dataclass(frozen=True)
class Output:
    """A destination for rows. It is checked when it is made, so a bad path wastes no work."""

    out: Path | None
    force: bool
    as_json: bool

    def __post_init__(self) -> None:
        from spacefill.tables import SUFFIXES

        if self.out is None and self.as_json:
            raise ValueError("--json needs --out, because the rows would share stdout with it")
        if self.suffix not in SUFFIXES:
            raise ValueError(f"--out must end in {', '.join(SUFFIXES)}; got {self.out}")
        if self.out is not None:
            files.check_writable(self.out, self.force)

    @property
    def suffix(self) -> str:
        return ".csv" if self.out is None else self.out.suffix.lower()

    def write(
        self, rows: Any, names: Sequence[str], others: Others, schema: Any, **facts: Any
    ) -> None:
        """Write the carried columns, and then `rows`, in the labels and types of any `schema`."""
        from spacefill.tables import write_table

        others = _renamed(self._carried(others), names)
        self._save(
            lambda file: write_table(file, rows, names, self.suffix, others, schema),
            {**facts, "rows": len(rows), "columns": len(others) + len(names)},
        )

    def write_filled(self, table: Any, rows: Any, others: Others, **facts: Any) -> None:
        """Write `table` as it came, with gaps filled from `rows`. `others` is all or none."""
        from spacefill.tables import write_filled

        width = len(self._carried(others)) + rows.shape[1]
        self._save(
            lambda file: write_filled(file, table, rows, self.suffix, bool(others)),
            {**facts, "rows": len(rows), "columns": width},
        )

    def _carried(self, others: Others) -> Others:
        return () if self.suffix == ".npy" else others

    def _save(self, write: Callable[[IO[bytes]], None], facts: dict[str, Any]) -> None:
        if self.out is None:
            write(sys.stdout.buffer)
            return
        with files.atomic_write(self.out, self.force) as file:
            write(file)
        size = f"{facts['rows']:,} rows of {facts['columns']}"
        show(facts | {"out": self.out}, {"saved": f"{self.out}  ({size})"}, self.as_json)


def _renamed(others: Others, outputs: Sequence[str]) -> Others:
    """Rename carried columns that share an output's name, which later commands look for."""
    taken, renamed = {*outputs, *(name for name, _ in others)}, []
    for name, cells in others:
        free = name
        while name in outputs and free in taken:
            free += "_given"
        if free != name:
            checks.notice(f"an output is named {name!r}, so that column is carried as {free!r}")
        taken.add(free)
        renamed.append((free, cells))
    return renamed
