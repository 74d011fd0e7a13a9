"""From a source to a table, by a schema that is inferred from it or that is given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spacefill.base.checks import notice

from . import rows
from .arrays import columns_of, stack
from .decoding import decode
from .encoding import encode_columns
from .inference import NO_VALUES
from .names import Columns, blaming, find, listed
from .notices import about_cells
from .schema import Kinds, Schema
from .source import Source, as_source
from .table import Table


def source_of(data: Any) -> Source:
    """The source of a frame, or of a table with its labels and dates in place of their numbers."""
    if not isinstance(data, Table):
        return as_source(data)
    pairs = zip(data.schema.used, columns_of(data.rows), strict=True)
    return Source(data.names, [x if c.kind == "number" else decode(c, x) for c, x in pairs])


def fitted_table(source: Source, columns: Columns, kinds: Kinds, mixed: bool, drop: bool) -> Table:
    """The table to fit on. If `drop`, a row with a gap is left out, and else only an empty one."""
    if last := rows.totals_row(source):
        notice(f"{source.dialect.locate(last)} holds the totals of the columns, and is left out")
        source = replace(source, columns=[getattr(c, "iloc", c)[:last] for c in source.columns])
    schema = _checked(source, Schema.infer(source, columns, kinds, mixed))
    used = [source.cells[index] for index in schema.order]
    numbers = encode_columns(schema.used, used)
    for line in schema.notices():
        notice(line)
    for column, cells in zip(schema.used, used, strict=True):
        for line in about_cells(column, cells, may_be_key=not (columns or source.is_array)):
            notice(line)
    left_out = (i for i, column in enumerate(schema.columns) if column.kind == "left out")
    unused = [source.cells[index] for index in left_out] if mixed else []
    kept = rows.complete_rows(numbers, used) if drop else rows.rows_with_values(numbers, unused)
    others = source.others(set(schema.order)) if mixed else ()
    if kept.all():
        return Table(stack(numbers), schema.names, None, others, schema)
    # Either each row that is left out has a gap in every column, or no gaps remain at all.
    indices, dropped = np.flatnonzero(kept), int(np.count_nonzero(~kept))
    schema = schema.with_used(replace(c, gaps=max(c.gaps - dropped, 0)) for c in schema.used)
    others = tuple((name, cells.take(indices)) for name, cells in others)
    return Table(stack(numbers, kept), schema.names, indices + 1, others, schema)


def schema_for_every_row(source: Source, columns: Columns, kinds: Kinds, mixed: bool) -> Schema:
    """A schema in which empty columns are numbers, as a few new rows may leave an input empty."""
    schema = Schema.infer(source, columns, kinds, mixed)
    found = list(schema.columns)
    for index, column in enumerate(found):
        if column.reason == NO_VALUES and (not source.header or source.header[index] != ""):
            found[index] = replace(column, kind="number", reason=None)
    schema = schema if columns else replace(schema, columns=tuple(found), order=())
    return _checked(source, schema)


def _checked(source: Source, schema: Schema) -> Schema:
    if not schema.used:
        hint = "; if the layout is misread, see `separator`" if source.dialect.is_file else ""
        raise ValueError(f"has no column of numbers to use ({'; '.join(schema.notices())}){hint}")
    for column in schema.used if source.is_array else ():
        is_coded = column.labels and column.labels == tuple(range(len(column.labels)))
        if column.declared and column.kind != "number" and not is_coded:
            raise ValueError("an array's categories must be codes 0, 1, 2, ...; pass a data frame")
    return schema


def encoded_table(source: Source, schema: Schema, indices: Sequence[int]) -> Table:
    """A row for each of the source's, of the columns at `indices`, in the codes of `schema`."""
    encoded = stack(encode_columns(schema.used, [source.cells[index] for index in indices]))
    if source.dialect.is_file and (last := rows.totals_row(source)):
        notice(f"{source.dialect.locate(last)} looks like totals, but is taken as any other row")
    # The table keeps its source for filling, but not the callbacks, which hold the file open.
    origin = replace(source, dialect=source.dialect._replace(line_of=None, unquoted=None)), indices
    return Table(encoded, schema.names, None, source.others(set(indices)), schema, origin)


def subset_of(source: Source, schema: Schema, columns: Columns) -> tuple[Schema, list[int]]:
    """The schema of those of its columns that the source has, and their indices in the source."""
    if not (source.header and source.names):
        raise ValueError("needs a header that names its columns")
    unused = {"", *(column.name for column in schema.columns)} - set(schema.names or ())
    named = [index for index in source.data_indices if str(source.header[index]) not in unused]
    indices = source.find(columns) if columns else named
    if not indices:
        raise ValueError(f"has none of the columns {listed(schema.names or ())}")
    with blaming("a column is not the network's, so pick with `columns`; the table"):
        return schema.select(find([source.names[i] for i in indices], schema.names)), indices
