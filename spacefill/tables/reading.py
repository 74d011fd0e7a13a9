"""Each format of file as a source."""

import csv
import io
import os
import warnings
from typing import Any

import numpy as np

from spacefill.base.checks import extra, notice
from spacefill.base.files import PathLike

from .frames import array_source, frame_source
from .source import Source


def read_text(content: PathLike | bytes, as_text: bool, **options: Any) -> Source:
    from .delimited import DelimitedText

    try:
        return DelimitedText(content, **options).source(as_text)
    except UnicodeError:
        raise ValueError(
            f"is not {options['encoding'] or 'UTF-8'} text; save it as UTF-8, or name its "
            "encoding, such as `encoding='cp1252'` or `encoding='utf-16'`"
        ) from None
    except LookupError as error:
        if type(error) is not LookupError:  # IndexError and KeyError would be bugs.
            raise
        raise ValueError(f"{error}; try cp1252 or utf-16") from None


def read_npy(path: PathLike, **_: Any) -> Source:
    try:
        stored = np.lib.format.open_memmap(os.fspath(path), mode="r")
    except Exception as error:  # A damaged header raises whatever Python's tokenizer does.
        if isinstance(error, OSError):
            raise
        raise ValueError(
            f"is not a complete .npy file of numbers ({str(error).splitlines()[0]}); "
            "save a float array with numpy.save"
        ) from None
    return array_source("the array", stored)


def read_parquet(path: PathLike, **_: Any) -> Source:
    import pyarrow as pa
    import pyarrow.parquet

    with pa.OSFile(os.fspath(path)) as file:
        try:
            table = pyarrow.parquet.ParquetFile(file).read()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"is not a complete Parquet file ({error})") from None
    return frame_source(table)


def read_workbook(path: PathLike, **options: Any) -> Source:
    """The first sheet with a number in it. It has titles and headers as a text file does."""
    calamine = extra("python_calamine", "xlsx")
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*load_merged_cells")  # Either default will do.
        try:
            book = calamine.CalamineWorkbook.from_filelike(file)
            shown = [
                s.name
                for s in book.sheets_metadata
                if s.visible == calamine.SheetVisibleEnum.Visible
            ]
            for name in shown:
                rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                if any(type(cell) in (int, float) for row in rows for cell in row):
                    break
        except calamine.CalamineError as error:
            raise ValueError(f"is not a complete .xlsx workbook ({error})") from None
    if len(shown) > 1:
        notice(f"read the sheet {name!r} of {path}, which has {len(shown)} sheets")
    text = io.StringIO()
    csv.writer(text).writerows(map(_spelled, row) for row in rows)
    options.update(separator=",", encoding=None)
    return read_text(text.getvalue().encode(), **options)


def _spelled(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
