"""Parquet files and folders keep what pandas and other writers put in them."""

import datetime
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from spacefill.tables import as_table, read_table, write_filled, write_table

pytestmark = pytest.mark.filterwarnings("ignore::spacefill.base.checks.Notice")
FRAME = pd.DataFrame(
    {
        "size": pd.Categorical(["L", "S", None, "L"], ["S", "M", "L"], ordered=True),
        "count": pd.array([1, None, 3, 4], "Int32"),
        "flag": pd.array([True, False, None, True], "boolean"),
        "name": pd.array(["a", "a", "b", "b"], "string"),
        "x": pd.array([0.5, 1.5, 2.5, None], "Float32"),
    }
)


def through_parquet(table, schema=None):
    write_table(file := io.BytesIO(), table.rows, table.names, ".parquet", table.others, schema)
    return pd.read_parquet(file)


def write_parts(folder, parts):
    for name, columns in parts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), folder / name)


def test_orders_and_nullable_dtypes_are_kept_when_decoded_carried_or_filled(tmp_path):
    FRAME.to_parquet(path := tmp_path / "t.parquet")
    for table in as_table(FRAME, mixed=True), read_table(path, mixed=True):
        assert_frame_equal(through_parquet(table, table.schema), FRAME)
    carried = through_parquet(read_table(path, by_name=["x"], keep_gaps=True))
    assert_frame_equal(carried.drop(columns="x"), FRAME.drop(columns="x"))
    new = read_table(path, schema=table.schema)
    for others in True, False:
        write_filled(file := io.BytesIO(), new, new.rows[[0] * 4], ".parquet", others)
        assert_frame_equal(pd.read_parquet(file), FRAME.fillna(FRAME.iloc[0].to_dict()))


def test_a_folders_files_may_differ_in_columns_and_widths(tmp_path):
    first, second = {"t": np.float32([0.5]), "n": np.int8([1])}, {"t": [1_700_000_001], "n": [300]}
    write_parts(tmp_path, {"a.parquet": first, "b.parquet": second | {"late": [7.0]}})
    (tmp_path / "_SUCCESS").touch()
    rows = read_table(tmp_path, drop_gaps=False).rows
    np.testing.assert_array_equal(rows, [[0.5, 1, np.nan], [1_700_000_001, 300, 7]])


def test_partitions_are_carried_as_they_are_spelled(tmp_path):
    names = "zip=01234", "zip=99501", "zip=__HIVE_DEFAULT_PARTITION__"
    write_parts(tmp_path, {f"{name}/0.parquet": {"x": [0.5]} for name in names})
    carried = through_parquet(read_table(tmp_path, by_name=["x"], keep_gaps=True))["zip"]
    assert carried[:2].tolist() == ["01234", "99501"] and pd.isna(carried[2])


def test_old_timestamps_reach_the_year_9999(tmp_path):
    days = [datetime.datetime(2024, 1, 31), datetime.datetime(9999, 12, 31)]
    given = pa.table({"until": pa.array(days, pa.timestamp("us"))})
    pq.write_table(given, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    table = read_table(tmp_path / "t.parquet", mixed=True)
    assert table.schema.cells(table.rows)[0].to_pylist() == days


def test_the_first_files_pandas_dtypes_do_not_narrow_the_others(tmp_path):
    first = {
        "t": pd.array([0.5], "Float32"),
        "n": pd.array([1], "Int8"),
        "k": pd.Categorical(["a"]),
    }
    second = {"t": pd.array([1_700_000_001], "Float64"), "n": pd.array([300], "Int64"), "k": ["a"]}
    pd.DataFrame(first).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame(second).to_parquet(tmp_path / "b.parquet")
    assert read_table(tmp_path, mixed=True).rows.tolist() == [[0.5, 1, 0], [1_700_000_001, 300, 0]]


def test_the_first_files_range_index_is_not_extended_over_the_others(tmp_path):
    frame = pd.DataFrame({"x": np.arange(6.0)}).rename_axis("id")
    frame[4:].to_parquet(tmp_path / "a.parquet")
    frame[:2].to_parquet(tmp_path / "b.parquet")
    assert read_table(tmp_path, keep_gaps=True).others == ()
