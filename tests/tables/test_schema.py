import dataclasses
import datetime
import decimal
import io
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from spacefill.base.checks import Notice
from spacefill.migrations.schema import schema_from_format_3
from spacefill.tables import Schema, Table, as_table, filled, read_table, write_filled, write_table

pytestmark = pytest.mark.filterwarnings("ignore::spacefill.base.checks.Notice")
NAN = np.nan
DAYS = pd.to_datetime(["2024-03-30", None, "2024-04-01", "2024-03-30"])
# Each has a gap in its second row, if its type can have one.
TYPED = pd.DataFrame(
    {
        "float": [1.5, NAN, -2, 1e300],
        "float32": np.float32([0.1, NAN, 99.9, 3]),
        "int8": np.int8([1, 2, -128, 127]),
        "Int64": pd.array([5, None, 7, 2**53], "Int64"),
        "Float32": pd.array([0.1, None, 7, 2], "Float32"),
        "arrow": pd.array([5, None, 7, 8], "int16[pyarrow]"),
        "decimal": [decimal.Decimal(x) if x else None for x in ("1.10", "", "0.07", "99.99")],
        "bool": [True, False, False, True],
        "boolean": pd.array([True, None, False, True], "boolean"),
        "text": ["NA", None, " b", "NA"],
        "string": pd.array(["y", None, "x", "x"], "string"),
        "object": pd.Series(["y", None, "x", "x"], dtype=object),
        "TRUE": ["TRUE", None, "FALSE", "TRUE"],
        "postcode": ["01234", None, "99501", "01234"],
        "ordered": pd.Categorical(["low", None, "high", "low"], ["low", "mid", "high"], True),
        "grades": pd.Categorical([30, None, 10, 10], [30, 10]),
        "day": DAYS,
        "date": pd.Series([d.date() if d is not pd.NaT else None for d in DAYS], dtype=object),
        "zoned": (DAYS + pd.Timedelta("9h")).tz_localize("Europe/Paris"),
        "nanoseconds": DAYS.as_unit("ns") + pd.to_timedelta([1, 0, 9999, 2], "ns"),
        "duration": pd.to_timedelta(["1 days 02:00:00.5", None, "-3s", "0s"]),
        "clock": [datetime.time(23, 59, 59), None, datetime.time(0), datetime.time(7, 5, 0, 12)],
        "month": pd.PeriodIndex(["2020-08", None, "2020-09", "2021-01"], freq="M"),
        "spelled": ["2012/01/31", None, "2012/02/01", "0999/12/31"],
    }
)


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read_text


def written(table, rows=None, suffix=".csv"):
    file = io.BytesIO()
    write_table(file, table.rows if rows is None else rows, table.names, suffix, (), table.schema)
    return file.getvalue()


def test_a_frame_comes_back_with_its_own_labels_and_types():
    table = as_table(TYPED, mixed=True)
    saved = Schema.from_json(json.loads(json.dumps(table.schema.to_json(), allow_nan=False)))
    assert saved == table.schema
    back = saved.frame(table.rows)
    assert back.dtypes.equals(TYPED.dtypes) and back.isna().equals(TYPED.isna())
    assert_frame_equal(back.dropna(), TYPED.dropna(), check_exact=True)
    assert [column.gaps for column in saved.used] == TYPED.isna().sum().tolist()
    assert_array_equal(pickle.loads(pickle.dumps(table)).rows, table.rows)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".npy"])
def test_written_rows_read_back_as_the_same_numbers(tmp_path, suffix):
    table = as_table(TYPED, mixed=True)
    (path := tmp_path / f"t{suffix}").write_bytes(written(table, suffix=suffix))
    rows = read_table(path, schema=table.schema).rows
    narrow = [column.dtype == "float32" for column in table.schema.used]
    rows[:, narrow] = np.float32(rows[:, narrow])  # Text has just the digits that float32 needs.
    assert_array_equal(rows, table.rows)


def test_new_rows_get_the_same_numbers_however_they_come(read):
    table = as_table(TYPED, mixed=True)
    schema = table.schema
    for row in range(4):
        one = TYPED.iloc[[row], ::-1].assign(note="x")
        assert_array_equal(as_table(one, schema=schema).rows[0], table.rows[row])
        values = [one[name].iloc[0] for name in TYPED]
        for given in values, ["" if pd.isna(value) else str(value) for value in values]:
            assert_array_equal(list(map(schema.encode, TYPED, given)), table.rows[row])
    assert_array_equal(as_table(table.rows[2], schema=schema).rows, table.rows[2:3])
    later = as_table(as_table(TYPED.iloc[2:, ::-1], list(TYPED), mixed=True), schema=schema)
    assert_array_equal(later.rows, table.rows[2:])
    by_pandas = read(TYPED.to_csv(index=False), schema=schema).rows
    np.testing.assert_allclose(by_pandas, table.rows, rtol=1e-7)


def test_kinds_codes_and_what_is_left_out(read):
    text = (
        "id,size,paid,n,day,none,kids\n"
        "a1, small,TRUE,1,2012/01/31,,0\n,,,,,,\nb2,big,FALSE,NA,2012/02/02,,3+\n"
        "c3,NA,TRUE,3,,,3+\nd4,small ,,4,2012/01/01,,1\ne5,big,TRUE,2,2012/01/01,,1\n"
        "Total,,,10,,,\n"
    )
    with pytest.warns(Notice) as notices:
        table = read(text, mixed=True)
    assert [str(notice.message) for notice in notices] == [
        "line 8 holds the totals of the columns, and is left out",
        "left out 1 column of ids or free text, unless `kinds` declares otherwise: 'id'",
        "left out 1 column with no values: 'none'",
        "left out 1 row with no values",
    ]
    assert [(c.name, c.kind, c.labels, c.gaps) for c in table.schema.columns] == [
        ("id", "left out", (), 0), ("size", "category", ("big", "small"), 1),
        ("paid", "category", (False, True), 1), ("n", "number", (), 1), ("day", "date", (), 1),
        ("none", "left out", (), 0), ("kids", "category", ("0", "1", "3+"), 0),
    ]  # fmt: skip
    assert_array_equal(
        table.rows[:3], [[1, 1, 1, 15370, 0], [0, 0, NAN, 15372, 2], [NAN, 1, 3, NAN, 2]]
    )
    assert table.row_numbers.tolist() == [1, 3, 4, 5, 6]
    assert table.others[0][1].to_pylist() == ["a1", "b2", "c3", "d4", "e5"]
    assert "a1" not in json.dumps(table.schema.to_json())
    assert written(table, [[1, 0, 2.6, 15370.4, 3]]).endswith(b"\nsmall,FALSE,3,2012/01/31,\n")
    picked = read(text, mixed=True, columns=["n", "id"])
    assert [column.kind for column in picked.schema.used] == ["number", "category"]
    assert Schema.from_json(picked.schema.to_json()).names == ("n", "id")


def test_thousands_of_labels_are_a_category_and_a_stray_word_is_a_fault(read):
    codes = np.arange(40_000) % 2000
    frame = pd.DataFrame({"shop": [f"s{code:04}" for code in codes], "id": np.arange(40_000)})
    table = as_table(frame.assign(id=frame["id"].map("n{}".format)), mixed=True)
    assert_array_equal(table.rows, codes[:, None])
    with pytest.raises(ValueError, match="line 4, column 1.*'lost' is not a number"):
        read("a\n1\n2\nlost\n3\n", mixed=True)
    days = "".join(f"2024-01-{day},1\n" for day in range(10, 33))
    with pytest.raises(ValueError, match="line 24, column 1.*'2024-01-32' is not a date"):
        read("day,a\n" + days, mixed=True)


@pytest.mark.parametrize(
    ("spelling", "second"),
    [
        ("2024-01-31", "2024-01-31"),
        ("2024-01", "2024-01-01"),
        ("20240131", "2024-01-31"),
        ("31.01.2024 13:45", "2024-01-31 13:45"),
        ("01/31/2024 01:45:07 PM", "2024-01-31 13:45:07"),
        ("31/01/2024 12:05 AM", "2024-01-31 00:05"),
        ("31-Jan-2024", "2024-01-31"),
        ("January 31, 2024", "2024-01-31"),
        ("2024-01-31T13:45:07.250Z", "2024-01-31 13:45:07.25"),
        ("2024-01-31 13:45:07-03:30", "2024-01-31 17:15:07"),
        ("9999-12-31 23:59:59", "9999-12-31 23:59:59"),
        ("01/25/22", "2022-01-25"),
        ("25.01.22 13:45", "2022-01-25 13:45"),
        ("2024-01-31 13:45:07 UTC", "2024-01-31 13:45:07"),
        ("2024-01-31T13:45:07+0530", "2024-01-31 08:15:07"),
        ("13:45:07", "1970-01-01 13:45:07"),
        ("2 days 13:45:07", "1970-01-03 13:45:07"),
    ],
)
def test_text_dates_are_read_and_keep_their_spelling(read, spelling, second):
    frame = pd.DataFrame({"when": [spelling] * 2})
    table = as_table(frame, mixed=True, kinds={"when": "date"})
    (column,) = table.schema.used
    assert (
        column.kind == "date"
        and read(frame.assign(a=1.5).to_csv(index=False), mixed=True).rows[0, 0] == table.rows[0, 0]
    )
    assert np.datetime64(int(table.rows[0, 0]), column.unit) == np.datetime64(second)
    assert_frame_equal(table.schema.frame(table.rows), frame)


def test_a_day_is_never_guessed_to_be_a_month():
    frame = pd.DataFrame({"day": ["01/02/2024", "03/04/2024"], "a": [1, 2]})
    with pytest.warns(Notice, match="`kinds` gives %m/%d/%Y or %d/%m/%Y: 'day'"):
        assert as_table(frame, mixed=True).names == ("a",)
    schema = as_table(frame.assign(day=["13/02/2024", "03/04/2024"]), mixed=True).schema
    assert schema.encode("day", "01/02/2024") == schema.encode("day", "2024-02-01") == 19754


def test_dates_share_a_unit_and_an_origin_that_is_no_rows_value():
    start = pd.Timestamp("2024-01-01").as_unit("ns") + pd.to_timedelta([0, 1, 9999], "ns")
    stay = pd.to_timedelta([1, 2, 3], "s")
    frame = pd.DataFrame({"start": start, "end": start + stay, "stay": stay})
    table = as_table(frame, mixed=True)
    assert_array_equal(table.rows[:, 1] - table.rows[:, 0], table.rows[:, 2])
    assert np.diff(table.rows[:, 0]).tolist() == [1, 9998] and table.rows.all()
    assert_frame_equal(table.schema.frame(table.rows), frame)


def test_any_number_gives_a_value_of_the_columns_type():
    schema = as_table(TYPED, mixed=True).schema
    back = schema.frame(np.repeat([[-1e30], [1e30], [0.6]], len(schema.used), axis=1))
    assert back["int8"].tolist() == [-128, 127, 1]
    assert back["Int64"][1] > 9e18 and back["nanoseconds"][1].year == 2262
    assert back[["text", "bool", "ordered"]].isna().all(axis=None)


def test_a_new_file_may_be_typed_otherwise(read):
    fitted = pd.DataFrame({"kind": ["01", "x", "2", "x"] * 2, "a": np.arange(8.0), "flag": True})
    schema = as_table(fitted, mixed=True).schema
    assert_array_equal(read("flag,a,kind\ntrue,,2\n", schema=schema).rows, [[1, NAN, 0]])
    new = pd.DataFrame({"kind": [1.0, 7, NAN], "a": None, "flag": [1, 0, 1], "id": [7, 8, 9]})
    table = as_table(new, schema=schema)
    assert_array_equal(table.rows, [[0, NAN, 0], [3, NAN, 1], [NAN, NAN, 0]])
    assert [(name, list(cells)) for name, cells in table.others] == [("id", [7, 8, 9])]
    narrow = as_table(fitted.assign(a=np.float32(0.1)), schema=schema)
    assert narrow.rows[0, 1] == float(np.float32(0.1))
    with pytest.raises(ValueError, match="no column 'flag'"):
        as_table(fitted[["kind", "a"]], schema=schema)


def test_without_names_columns_go_by_position(read):
    schema = read("1.5,n1,x\n2.5,n2,y\n3.5,n3,y\n", mixed=True).schema
    assert schema.names is None
    assert read("4.5,n4,y\n", schema=schema).rows.tolist() == [[4.5, 1]]
    assert_array_equal(read("4.5,\n,y\n", schema=schema).rows, [[4.5, NAN], [NAN, 1]])
    assert read("x1,x2\n4.5,x\n", schema=schema).rows.tolist() == [[4.5, 0]]
    with pytest.raises(ValueError, match="gives 4 columns, and the network takes 2"):
        read("4.5,n4,y,1\n5.5,n4,y,1\n", schema=schema)


def test_one_value_that_cannot_be_coded_is_explained():
    frame = pd.DataFrame({"sex": ["Male", "Female"] * 2, "age": 3, "id": [*"abcd"], "day": DAYS})
    schema = as_table(frame, mixed=True).schema
    assert np.isnan(schema.encode("sex", None))
    assert schema.select([2, 0]).names == ("day", "sex")
    for name, value, message in [
        ("sex", "femal", "no label 'femal'.*did you mean 'Female'"),
        ("aeg", 1, "no column 'aeg'.*did you mean 'age'"),
        ("id", "a", "left out"),
        ("age", "old", "'old' is not a number"),
        ("day", "soon", "'soon' is not a date"),
    ]:
        with pytest.raises(ValueError, match=message):
            schema.encode(name, value)


@pytest.mark.parametrize(
    "damage",
    [
        {"kind": "colour"}, {"kind": "left out"}, {"labels": []}, {"labels": ["a", "a"]},
        {"labels": [1, "a"]}, {"labels": "ab"}, {"dtype": "date32"}, {"gaps": -1}, {"name": 3},
        {"name": "b"}, {"unit": "week"}, {"origin": 0.5}, {"extra": 1}, {"categories": ["z"]},
    ],
)  # fmt: skip
def test_a_damaged_schema_is_refused(damage):
    content = as_table(pd.DataFrame({"a": [*"xxy"], "b": 1}), mixed=True).schema.to_json()
    content["columns"][0] |= damage
    for damaged in content, None, [], {"columns": [], "order": [], "na": []}:
        with pytest.raises(ValueError, match="damaged"):
            Schema.from_json(damaged)


def test_arrays_and_tables_made_by_hand():
    rows = np.float32([[1, NAN], [NAN, NAN], [3, 4]])
    assert Table(rows, ("a", "b")).schema == Schema.of_numbers(["a", "b"], 2)
    for options in {"mixed": True}, {"drop_gaps": False}:
        table = as_table(Table(rows, ("a", "b")), **options)
        assert_array_equal(table.rows, rows[[0, 2]])
        assert [(c.dtype, c.gaps) for c in table.schema.used] == [("float32", 0), ("float32", 1)]
    assert dataclasses.replace(table, names=("c", "d")).schema.names == ("c", "d")
    with pytest.raises(ValueError, match=r"data\[0, 1\] is inf"):
        as_table([[NAN, np.inf]], schema=table.schema)


def test_plain_numbers_can_keep_their_gaps(read):
    with pytest.warns(Notice) as notices:
        table = read("n,a,e,b\nx,1,,\ny,,,\nz,2,,\nw,,,5\nTotal,3,,5\n", drop_gaps=False)
    assert_array_equal(table.rows, [[1, NAN], [2, NAN], [NAN, 5]])
    assert table.row_numbers.tolist() == [1, 3, 4] and len(notices) == 4


def first_row_in_gaps(table):
    return np.where(np.isnan(table.rows), table.rows[0], -1)  # Known cells must not be read.


def test_filling_a_frame_changes_only_its_gaps():
    frame = TYPED.iloc[:, ::-1].assign(note=["a", None, "c", "d"]).set_axis([7, 7, 3, 1])
    before = frame.copy()
    table = as_table(frame, schema=as_table(TYPED, mixed=True).schema)
    expected = frame.iloc[[0, 0, 2, 3]].assign(
        **{name: frame[name].array for name in ("note", "int8", "bool")}
    )
    assert_frame_equal(filled(frame, table, first_row_in_gaps(table)), expected, check_exact=True)
    assert_frame_equal(frame, before)


def test_filling_an_arrow_table_an_array_and_a_table():
    frame = pa.Table.from_pandas(TYPED.drop(columns=["month", "int8", "bool"]))
    table = as_table(frame, schema=as_table(frame, mixed=True).schema)
    rows = first_row_in_gaps(table)
    assert filled(frame, table, rows).equals(frame.take([0, 0, 2, 3]), check_metadata=True)
    assert_array_equal(filled(table, table, rows).rows, table.rows[[0, 0, 2, 3]])
    array = np.float32([[1, NAN], [NAN, 4]])
    result = filled(array, as_table(array, schema=Schema.of_numbers(None, 2)), [[0, 2], [3, 0]])
    assert result.dtype == np.float32 and result.tolist() == [[1, 2], [3, 4]]


def test_filling_columns_whose_types_cannot_hold_the_values():
    schema = as_table(TYPED[["text", "day", "ordered", "int8"]], mixed=True).schema
    frame = pd.DataFrame({"text": NAN, "day": NAN, "int8": [NAN, 4]})
    frame["ordered"] = pd.Categorical([None, "low"])
    for data in frame, pa.table(frame):
        result = filled(data, as_table(data, schema=schema), [[1, 19812, 1, 2.7]] * 2)
        result = result if data is frame else result.to_pandas()
        assert result.iloc[0].tolist() == ["NA", pd.Timestamp("2024-03-30"), 3, "high"]


def test_filling_a_file_keeps_the_spelling_of_known_cells(read):
    text = "id;x;ok;day\n007;1,50;TRUE;31.01.2024\nNA;NA;;\n009;2,25;FALSE;01.02.2024\n"
    table = read(text, schema=read(text, mixed=True, columns=["day", "ok", "x"]).schema)
    write_filled(file := io.BytesIO(), table, [[19755, 0, 0.5]] * 3, ".csv")
    expected = text.replace("NA;NA;;", "NA;0,5;FALSE;02.02.2024")
    assert file.getvalue().decode() == expected
    write_filled(file := io.BytesIO(), table, [[19755, 0, 0.5]] * 3, ".tsv")
    assert file.getvalue().decode() == expected.replace(";", "\t")
    write_filled(file := io.BytesIO(), table, [[19755, 0, 0.5]] * 3, ".parquet")
    assert pd.read_parquet(file)["x"][:3].tolist() == [1.5, 0.5, 2.25]


def test_filled_numbers_have_one_decimal_mark(read):
    table = read('x\n"1,5"\nNA\n', schema=Schema.of_numbers(["x"], 1))
    write_filled(file := io.BytesIO(), table, [[0.25]] * 2, ".csv")
    assert file.getvalue() == b'x\n"1,5"\n"0,25"\n'  # Bare, they would pass for two columns.
    frame = pd.DataFrame({"text": ["1,5", None], "typed": [NAN, 2.5]})
    table = as_table(frame, schema=Schema.of_numbers(list(frame), 2))
    write_filled(file := io.BytesIO(), table, [[0.25, 0.75]] * 2, ".csv")
    assert file.getvalue() == b"text,typed\n1.5,0.75\n0.25,2.5\n"


@pytest.mark.parametrize("zone", [None, "Europe/London", "America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize("clock", ["00:00", "09:30"])
@pytest.mark.parametrize("step", ["D", "MS", "ME", "QS", "QE", "QS-FEB", "YS", "YE", "YE-JUN"])
def test_any_number_comes_back_on_the_calendar_of_its_column(step, clock, zone):
    count = 400 if step == "D" else 30
    grid = pd.date_range(f"1990-01-01 {clock}", periods=count, freq=step, tz=zone)
    frame = pd.DataFrame({"day": grid.insert(3, pd.NaT)})
    table = as_table(frame.assign(a=1), mixed=True)
    schema = Schema.from_json(json.loads(json.dumps(table.schema.to_json()))).select([0])
    rows = table.rows[:, :1]
    assert_frame_equal(schema.frame(rows), frame)
    # The model finds steps of whole days by itself, so it draws such numbers.
    day = np.timedelta64(1, "D") / np.timedelta64(1, schema.used[0].unit)
    drawn = np.arange(rows[0, 0], rows[-1, 0] + 1, day)
    assert set(schema.frame(drawn[:, None])["day"]) == set(grid)


@pytest.mark.parametrize(("step", "sign"), [("MS", 1), ("QS", 1), ("ME", -1), ("YE", -1)])
def test_rounding_to_a_calendar_keeps_the_order_of_dates(step, sign):
    grid = pd.date_range("2000-01-01", periods=10, freq=step)
    frame = pd.DataFrame({"period": grid, "day": grid + pd.to_timedelta(np.arange(10), "D")})
    table = as_table(frame, mixed=True)
    days = np.arange(table.rows[0, 0], table.rows[-1, 0])
    for lag in 0, 1, 10:
        back = table.schema.frame(np.c_[days, days + sign * lag])
        assert (sign * (back["day"] - back["period"]).dt.days >= 0).all()
        assert set(back["period"]) <= set(grid)


def test_local_days_keep_their_distances():
    days = pd.date_range("2018-01-01", periods=500)
    first = days.tz_localize("America/Sao_Paulo", nonexistent="shift_forward")  # One has no 00:00.
    frame = pd.DataFrame({"day": first, "noon": (days + pd.Timedelta("12h")).tz_localize(first.tz)})
    table = as_table(frame, mixed=True)
    assert set(np.diff(table.rows[:, 0])) == {24} and set(np.diff(table.rows).flat) == {12}
    assert_frame_equal(table.schema.frame(table.rows + [5, 0]), frame)
    # These hours include one that the clocks showed twice.
    frame["hour"] = pd.date_range("2018-02-10", periods=500, freq="h", tz=first.tz)
    table = as_table(frame, mixed=True)
    assert_frame_equal(table.schema.frame(table.rows), frame)


def test_a_value_that_its_column_would_round_is_refused():
    months = pd.date_range("2020-01-01", periods=4, freq="MS", tz="Europe/London")
    schema = as_table(TYPED.assign(start=months), mixed=True).schema
    for name, value, nearest in [
        ("day", "2020-06-01 13:00", "2020-06-02"), ("start", "2020-06-03", "2020-06-01"),
        ("zoned", "2024-04-01 09:10", "2024-04-01 09:00"), ("int8", 2.6, "3"), ("int8", 300, "127"),
        ("decimal", "1.234", "1.23"), ("spelled", "2012/01/31 00:00:01", "2012/01/31"),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=f"given for '{name}'.*the nearest is {nearest}"):
            schema.encode(name, value)
    assert schema.encode("start", "2021-07-01") > schema.encode("start", months[0])


@pytest.mark.parametrize("value", [2.5, pd.Timestamp("2020-06-01"), "2020-06-01", True])
def test_a_column_with_one_value_is_left_out(value):
    frame = pd.DataFrame({"lone": [None] * 49 + [value], "a": np.arange(50.0), "b": [1, NAN] * 25})
    with pytest.warns(Notice, match="left out 1 column with under 5 values: 'lone'"):
        table = as_table(frame, mixed=True)
    assert_array_equal(table.rows, frame[["a", "b"]])
    assert [column.gaps for column in table.schema.used] == [0, 25]
    assert as_table(frame[1:], mixed=True).names == ("lone", "a", "b")
    assert as_table(frame, ["lone", "a"], mixed=True).names == ("lone", "a")
    with pytest.raises(ValueError, match="under 5 values"):
        as_table(frame[["lone"]], mixed=True)


@pytest.mark.parametrize("mixed", [False, True])
def test_integers_that_float64_merges_get_a_notice(read, mixed):
    steps = np.arange(40)
    frame = pd.DataFrame({"id": 17 * 10**17 + steps, "apart": 17 * 10**17 + 1000 * steps})
    for get in (
        lambda: as_table(frame, mixed=mixed),
        lambda: as_table(pa.table(-frame), mixed=mixed),
        lambda: read(frame.to_csv(index=False), mixed=mixed),
    ):
        with pytest.warns(Notice, match="distinct values of 'id' became equal") as notices:
            table = get()
        assert not any("apart" in str(notice.message) for notice in notices)
    table = read(frame.to_csv(index=False), schema=table.schema)
    write_filled(file := io.BytesIO(), table, table.rows, ".parquet")
    assert not mixed or pd.read_parquet(file).astype("int64").equals(frame)


def test_padded_digits_are_labels_or_ids_unless_they_are_declared_numbers(read):
    text = "zip,id\n01234,0001\n01234,0002\n99501,1500\n"
    assert [c.kind for c in read(text, mixed=True).schema.columns] == ["category", "left out"]
    table = read(text, mixed=True, kinds={"id": "number"})
    assert table.rows.tolist() == [[0, 1], [0, 2], [1, 1500]]


def test_a_schema_is_inferred_once_and_then_obeyed():
    schema = Schema.infer(TYPED)
    assert schema == as_table(TYPED, mixed=True).schema
    rows = schema.encode_rows(pd.concat([TYPED.iloc[:, ::-1]] * 10))[:4]
    assert_frame_equal(schema.frame(rows).dropna(), TYPED.dropna(), check_exact=True)
    for few in [0], [1], [2], [3, 1]:  # A few rows take a quicker way.
        assert_array_equal(schema.encode_rows(TYPED.iloc[few]), rows[few])
        assert_array_equal(schema.encode_rows(TYPED.astype(object).iloc[few]), rows[few])
    with pytest.raises(ValueError, match=r"row 1, column 1 \('float'\): 'lost' is not a number"):
        schema.encode_rows(TYPED[:1].assign(float="lost"))


def test_a_map_of_format_3_still_takes_its_words_for_gaps(read):
    column = {"kind": "category", "name": "a", "labels": ["NA", "x"], "dtype": "string"}
    content = schema_from_format_3({"columns": [column], "order": [0], "na": []})
    rows = read("a\nNA\nnull\nx\nNone\n", schema=Schema.from_json(content)).rows
    assert_array_equal(rows[:, 0], [0, NAN, 1, 2])


def test_zoned_days_are_as_pandas_has_them_however_late():
    days = pd.date_range("2030-01-01", "2040-12-31", freq="17D", tz="Europe/London")
    frame = pd.DataFrame({"day": days})
    table = as_table(frame, mixed=True)
    assert set(np.diff(table.rows[:, 0])) == {17}
    assert_frame_equal(table.schema.frame(table.rows), frame)
    assert written(table).decode().splitlines()[1:] == list(map(str, days))


def test_timestamps_as_objects_keep_their_nanoseconds_and_offsets():
    texts = ["2024-01-01 00:00:00.000000007+01:00", "2024-01-02 00:00:00.000000001-05:00"]
    stamps = list(map(pd.Timestamp, texts))
    table = as_table(pd.DataFrame({"when": pd.Series(stamps, dtype=object)}), mixed=True)
    assert np.diff(table.rows[:, 0]).tolist() == [(stamps[1] - stamps[0]).value]
    assert table.schema.frame(table.rows)["when"].tolist() == stamps
