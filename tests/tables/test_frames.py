import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from spacefill.base.checks import Notice
from spacefill.tables import as_table, read_table

FRAME = pd.DataFrame(
    {
        "who": ["Al", "Bo", None, "Di"],
        "a": [1.5, np.nan, 3, 4],
        "day": pd.date_range("2024-01-01", periods=4),
        "b": pd.array([5, 6, 7, pd.NA], "Int64"),
        "none": np.nan,
        "kind": pd.Categorical(["x", "y", "x", "y"]),
        "flag": [True, False, False, True],
        "spelled": pd.Series([1, "2.5", 0.125, 4], dtype=object),
    }
)


def through_a_file(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    return read_table(folder / "t.csv")


def through_parquet(frame, folder):
    frame.astype({"spelled": str}).set_axis([9, 3, 5, 1]).to_parquet(folder / "t.parquet")
    return read_table(folder / "t.parquet")


def through_arrow(frame, folder):
    return as_table(pa.Table.from_pandas(frame.astype({"spelled": str})))


@pytest.mark.parametrize(
    "take", [lambda frame, _: as_table(frame), through_a_file, through_parquet, through_arrow]
)
def test_text_dates_and_gaps_are_left_out_of_frames_and_files_alike(take, tmp_path):
    with pytest.warns(Notice) as notices:
        table = take(FRAME, tmp_path)
    assert table.names == ("a", "b", "flag", "spelled")
    assert table.rows.tolist() == [[1.5, 5, 1, 1], [3, 7, 0, 0.125]]
    assert table.row_numbers.tolist() == [1, 3]
    assert [str(notice.message) for notice in notices] == [
        "left out 3 columns of text or dates: 'who', 'day', 'kind'",
        "left out 1 column with no values: 'none'",
        "left out 2 of 4 rows for gaps in 'a', 'b'",
    ]
    assert {notice.filename for notice in notices} == {__file__}


def test_categories_as_polars_spells_them():
    words = pa.array(["1.5", "2"], pa.string_view())
    column = pa.DictionaryArray.from_arrays(pa.array([1, 0, 1], pa.uint32()), words)
    table = as_table(pa.table({"a": column}), mixed=True)
    assert (table.schema.used[0].labels, table.rows.tolist()) == (("1.5", "2"), [[1], [0], [1]])


def test_a_networks_columns_keep_their_gaps():
    table = as_table(FRAME, by_name=["b", "a"], keep_gaps=True)
    np.testing.assert_array_equal(table.rows, [[5, 1.5], [6, np.nan], [7, 3], [np.nan, 4]])


def test_columns_select_from_names_and_label_an_array():
    rows = np.array([[1.0, 2], [3, 4]])
    named = as_table(rows, ["a", "b"])
    assert (named.names, named.rows.tolist()) == (("a", "b"), rows.tolist())
    for data in named, pd.DataFrame(rows, columns=["a", "b"]):
        assert as_table(data, ["b", "a"]).rows.tolist() == [[2, 1], [4, 3]]
    assert as_table(pd.DataFrame(rows)).names == ("0", "1")
    assert as_table(rows, [2]).rows.tolist() == [[2], [4]]
    with pytest.warns(Notice):
        gappy = as_table(FRAME, ["a", "flag"])
    assert as_table(gappy, ["flag"]).row_numbers.tolist() == [1, 3, 4]


@pytest.mark.parametrize(
    ("data", "columns", "message"),
    [
        (pd.DataFrame({"a": [1, "oops", 3]}), None, r"row 2, column 1 \('a'\): 'oops'"),
        (pd.DataFrame({"a": [1, np.inf]}), None, "row 2.*not finite"),
        (pd.DataFrame({"a": [1, 2, 3], "b": [1, None, None]}), None, "2 of 3 rows.*'b'"),
        (FRAME, ["day"], "'day'.*not a number"),
        (FRAME[["who"]], None, "no column of numbers"),
        (FRAME[:0], None, "is empty"),
        (np.array([[1, np.nan]]), None, r"data\[0, 1\] is nan"),
        (np.ones((2, 2)), ["a"], "1 names for 2 columns"),
    ],
)
def test_faults_are_named(data, columns, message):
    with pytest.raises(ValueError, match=message):
        as_table(data, columns)


@pytest.mark.parametrize("dtype", ["float64", "int32", "bool", "string"])
def test_each_null_is_a_gap_in_its_own_row_of_a_long_sliced_column(dtype):
    rng = np.random.default_rng()
    values, missing = rng.integers(0, 2, 30_000), rng.random(30_000) < 0.1
    cells = pa.array(values, mask=missing).cast(dtype)
    column = pa.chunked_array([cells[3:5000], cells[5000:5000], cells[5000:]])
    rows = as_table(pa.table({"a": column}), ["a"], keep_gaps=True).rows
    np.testing.assert_array_equal(rows[:, 0], np.where(missing, np.nan, values)[3:])


def test_an_integer_is_never_a_position_among_integer_labels():
    frame = pd.DataFrame([[0.5, 1.5, 2.5]])
    schema = as_table(frame, mixed=True).schema
    assert schema.index(2) == 2
    for call in (
        lambda: as_table(frame, [3]),
        lambda: as_table(frame, kinds={3: "skip"}),
        lambda: schema.encode(3, 0.5),
    ):
        with pytest.raises(ValueError, match="has no column"):
            call()


def test_one_column_does_not_stand_for_two():
    schema = as_table(pd.DataFrame({"x": [0.5], "X": [1.5]})).schema
    with pytest.raises(ValueError, match="more than once"):
        as_table(pd.DataFrame({"x": [0.5]}), schema=schema)
