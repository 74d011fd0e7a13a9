"""Tables as rows of numbers, from files, data frames and arrays, and back again."""

from .column import Column
from .names import header_line
from .reading import as_table, is_named, read_table
from .schema import Schema
from .table import Table
from .writing import SUFFIXES, filled, write_filled, write_table

__all__ = ["Column", "Schema", "Table", "as_table", "is_named", "read_table"]
__all__ += ["SUFFIXES", "filled", "header_line", "write_filled", "write_table"]
