"""Reading and writing tables, beside pandas. Every answer is checked before it is timed."""

import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from options import sized
from timing import agree, duration, race, table

from spacefill.tables import read_table, write_table

ROWS, COLUMNS = 1_000_000, 10
HEADER = ["job", "spacefill", "pandas", "ratio"]
LOST = []


def numbers(rows, columns):
    values = np.random.default_rng(0).standard_normal((rows, columns))
    return pd.DataFrame(values.round(6), columns=[f"c{i}" for i in range(columns)])


def row(job, ours, *theirs):
    times = race({str(place): call for place, call in enumerate([ours, *theirs])}, rounds=2)
    own, *peers = times.values()
    if peers[0] < own:
        LOST.append(f"{job}, {peers[0] / own:.2f}x")
    cells = (cell for seconds in peers for cell in (duration(seconds), f"{seconds / own:.2f}x"))
    return [job, duration(own), *cells]


def reading(job, path, load, **options):
    def theirs():
        return load(path).select_dtypes("number").dropna().to_numpy()

    agree(job, read_table(path, **options).rows, theirs(), 1e-12)
    return row(job, lambda: read_table(path, **options), theirs, lambda: load(path))


def table_reading():
    """From a file to an array of its numbers, for a million rows of 10 unless stated.

    pandas has its default parser. Its call alone gives a frame, and not yet an array.
    """
    plain, wide = numbers(sized(ROWS, 1000), COLUMNS), numbers(100, sized(10_000, 100))
    mixed = plain.assign(place=np.resize(["inland", "near bay", "island, far"], len(plain)))
    whole = (1000 * plain).astype("int64")
    gappy = mixed.assign(c0=mixed["c0"].mask(mixed.index % 100 == 0))
    cases = [
        ("CSV", plain, {}, {}),
        ("CSV of whole numbers", whole, {}, {}),
        ("CSV of whole numbers, with `mixed=True`", whole, {}, {"mixed": True}),
        ("CSV with a text column", mixed, {}, {}),
        ("CSV with a text column and gaps", gappy, {}, {}),
        ("CSV with decimal commas", mixed, {"sep": ";", "decimal": ","}, {}),
        ("CSV, 10,000 rows with text and gaps", gappy[:10_000], {}, {}),
        ("CSV, 100 rows of 10,000 picked by name", wide, {}, {"columns": list(wide)}),
    ]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows, path = [], Path(folder, "table.csv")
        for job, frame, dialect, options in cases:
            frame.to_csv(path, index=False, **dialect)
            rows.append(reading(job, path, lambda p, d=dialect: pd.read_csv(p, **d), **options))
        for job, frame in ("a text column", mixed), ("a text column and gaps", gappy):
            frame.to_parquet(path := path.with_suffix(".parquet"))
            rows.append(reading(f"Parquet with {job}", path, pd.read_parquet))
    return table([*HEADER, "its call alone", "ratio"], rows)


def writing(job, values, suffix, save, load):
    frame = pd.DataFrame(values).add_prefix("z")

    def ours():
        write_table(file := io.BytesIO(), values, list(frame), suffix)
        return file

    agree(job, load(io.BytesIO(ours().getvalue())).to_numpy(values.dtype), values, 0)
    return row(job, ours, lambda: save(frame, io.BytesIO(), index=False))


def table_writing():
    """A million rows of 10 float32 values, written to memory."""
    values = np.random.default_rng(0).standard_normal((sized(ROWS, 1000), COLUMNS), np.float32)
    cases = [
        ("CSV", values, ".csv", pd.DataFrame.to_csv, pd.read_csv),
        ("Parquet", values, ".parquet", pd.DataFrame.to_parquet, pd.read_parquet),
    ]
    return table(HEADER, [writing(*case) for case in cases])


SECTIONS = [table_reading, table_writing]
