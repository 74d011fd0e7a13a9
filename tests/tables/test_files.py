"""Files as people publish them, and typed files."""

import csv
import datetime
import io
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from spacefill_cli.main import commands

import spacefill as sf
from spacefill.base.checks import Notice
from spacefill.tables import Schema, as_table, filled, read_table, write_filled, write_table

pytestmark = pytest.mark.filterwarnings("ignore::spacefill.base.checks.Notice")
NAN = np.nan
FRAME = pd.DataFrame({"a": [1.5, 3], "b": [-2, 4.25]})
ROWS = FRAME.values.tolist()


def needs_calamine():
    if not hasattr(pytest.importorskip("python_calamine"), "CellError"):
        pytest.skip("needs python-calamine 0.12")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, name="t.csv", **options):
    with open(name, "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return read_table(name, **options)


def workbook(**sheets):
    needs_calamine()
    book = pytest.importorskip("openpyxl").Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def carried(path, suffix):
    table = read_table(path, by_name=["a"], keep_gaps=True)
    write_table(file := io.BytesIO(), table.rows, table.names, suffix, table.others)
    return io.BytesIO(file.getvalue())


def test_a_decimal_mark_applies_to_text_alone():
    cells = [[1.789, "40,5"], [1.659, -1e-7], [None, 3], ["1.200", 2.125]]
    expected = [[1.789, 40.5], [1.659, -1e-7], [NAN, 3], [1200, 2.125]]
    frame = pd.DataFrame(cells, columns=["a", "b"], dtype=object)
    path = workbook(data=[["a", "b"], *cells])
    assert_array_equal(read_table(path, decimal=",", drop_gaps=False).rows, expected)
    assert_array_equal(read_table(workbook(data=cells[:3]), mixed=True).rows, expected[:3])
    table = as_table(frame[:3], schema=Schema.of_numbers(["a", "b"], 2))
    assert_array_equal(table.rows, expected[:3])
    assert filled(frame[:3], table, np.full((3, 2), 0.5)).values.tolist() == [*cells[:2], [0.5, 3]]


def test_a_workbook_keeps_its_types_and_its_errors():
    midnight, noon = datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 3, 12)
    rows = [
        ["Survey"],
        ["n", "when", "ok", "x"],
        [1, midnight, True, "#N/A"],
        [2, noon, False, 0.5],
    ]
    table = read_table(workbook(data=rows), mixed=True)
    expected = {"n": [1, 2], "when": [midnight, noon], "ok": [True, False], "x": [NAN, 0.5]}
    assert_frame_equal(table.schema.frame(table.rows), pd.DataFrame(expected), check_dtype=False)
    assert [c.dtype for c in table.schema.used] == ["int64", "timestamp[us]", "bool", "float64"]
    with pytest.raises(ValueError, match="line 5, column 4 .*'#DIV/0!' is not a number"):
        read_table(workbook(data=[*rows, [3, noon, True, "#DIV/0!"]]))


def test_the_older_format_of_workbooks():
    needs_calamine()
    table = read_table(Path(__file__).parents[1] / "data" / "two-rows.xls")
    assert (table.names, table.rows.tolist()) == (("a", "b"), ROWS)


def test_a_sheet_is_chosen_by_name_or_position():
    path = workbook(Notes=[["Read me"]], First=[["a"], [1]], Second=[["b"], [2]])
    assert read_table(path).names == ("a",)
    for sheet in "second", 3, "3":
        assert read_table(path, sheet=sheet).rows.tolist() == [[2]]
    with pytest.raises(ValueError, match="no sheet 'Third'.*'Notes', 'First', 'Second'"):
        read_table(path, sheet="Third")
    with pytest.raises(ValueError, match="not a workbook"):
        read("a\n1\n", sheet=1)


@pytest.mark.parametrize(
    "index", [pd.Index([9, 3]), pd.Index([9, 3], name="id"), pd.RangeIndex(7, 9, name="id")]
)
def test_an_index_is_carried_and_not_used(index):
    frame = FRAME.set_axis(index)
    frame.to_parquet("t.parquet")
    assert read_table("t.parquet").names == read_table("t.parquet", mixed=True).names == ("a", "b")
    assert_frame_equal(pd.read_csv(carried("t.parquet", ".csv"), index_col=0), frame[["b", "a"]])
    frame.mask(frame == 3).to_parquet("t.parquet")
    table = read_table("t.parquet", schema=Schema.of_numbers(None, 2))
    write_filled(file := io.BytesIO(), table, ROWS, ".parquet")
    assert_frame_equal(pd.read_parquet(file), frame)


def test_any_column_is_carried_as_it_came_or_refused_for_text():
    key = uuid.UUID(int=7)
    frame = pd.DataFrame(
        {
            "stay": pd.to_timedelta(["1 days 02:00:00", None, "3s"]),
            "list": [[1, 2], None, []],
            "when": pd.to_datetime(["2024-01-02 03:04:05"] * 3).as_unit("ns"),
            "month": pd.period_range("2020-08", periods=3, freq="M"),
            "bytes": [b"\xff", None, b"a"],
        }
    )
    given = pa.table(frame).append_column("key", pa.array([key.bytes] * 3, pa.uuid()))
    given = given.append_column("a", [[1.0, 2, 4]]).replace_schema_metadata()
    pq.write_table(given, "t.parquet")
    expected = pq.read_table("t.parquet")
    assert read_table("t.parquet").names == ("a",)
    assert read_table("t.parquet", mixed=True).names == ("stay", "when", "a")
    assert pq.read_table(carried("t.parquet", ".parquet")).equals(expected)
    code = """if True:
        from spacefill.tables import read_table, write_table
        table = read_table("t.parquet", keep_gaps=True)
        with open("out.parquet", "wb") as file:
            write_table(file, table.rows, table.names, ".parquet", table.others)
    """
    subprocess.run([sys.executable, "-c", code], check=True)  # There, only we register periods.
    assert pq.read_table("out.parquet").equals(expected)
    for name in "month", "bytes":
        with pytest.raises(ValueError, match=f"'{name}' holds .*write a .parquet"):
            carried("t.parquet", ".csv")
        pq.write_table(given := given.drop_columns([name]), "t.parquet")
    assert list(csv.reader(io.TextIOWrapper(carried("t.parquet", ".csv"))))[1:3] == [
        ["1 days 02:00:00", "[1, 2]", "2024-01-02 03:04:05", str(key), "1"],
        ["", "", "2024-01-02 03:04:05", str(key), "2"],
    ]


@pytest.mark.parametrize("ending", ["csv.gz", "tsv.bz2", "csv.xz", "zip", "csv.zst"])
def test_compressed_text(ending):
    name = f"t.{ending}"
    if ending.endswith("zst"):
        with pa.output_stream(name) as file:
            file.write(FRAME.to_csv(index=False).encode())
    else:
        FRAME.to_csv(name, index=False)
    assert read_table(name).rows.tolist() == ROWS
    with open(name, "r+b") as file:
        file.truncate(20)
    with pytest.raises(ValueError, match="not a complete"):
        read_table(name)


def test_the_commands_take_a_folder_of_parquet_files_and_marks_for_gaps():
    FRAME.assign(year=[2023, 2024]).to_parquet("parts", partition_cols=["year"])
    assert read_table("parts").rows.tolist() == [[1.5, -2, 2023], [3, 4.25, 2024]]
    net = sf.Network.from_arrays([[[1, 10]]], None, "tanh", "identity")
    net.columns = ("a", "b")
    net.save("net.npz")
    result = CliRunner().invoke(commands, "apply net.npz parts --na -2 --na lost")
    assert result.stdout == "year,z1\n2023,\n2024,45.5\n"


def test_marks_for_gaps_count_in_any_spelling_and_are_remembered():
    text = "id;x;y;kind\n-200;-200,0;1;lost\nb;1,5;-200;u\nc;-2000;lost;u\n"
    table = read(text, na=[-200, "lost"], mixed=True)
    assert_array_equal(table.rows, [[NAN, 1, NAN], [1.5, NAN, 0], [-2000, NAN, 0]])
    assert table.others[0][1].to_pylist() == ["-200", "b", "c"]
    schema = Schema.from_json(table.schema.to_json())
    new = pd.DataFrame({"x": np.float32([-200, 1]), "y": [3, -200], "kind": ["u", "lost"]})
    assert_array_equal(as_table(new, schema=schema).rows, [[NAN, 3, 0], [1, NAN, NAN]])
    assert read('a,b\n"9,000",1\n9.0,2\n', na=9, decimal=".").rows.tolist() == [[9000, 1]]


def test_whole_numbers_are_held_to_the_decimal_mark_of_the_others():
    table = read("a\tb\n" + "1,5\t2\n" * 300 + "1,5\t1.200\n", mixed=True)
    assert table.rows[-1].tolist() == [1.5, 1200]
    assert read("a;b\n" + "1;2\n" * 300 + "1,5;2\n").rows[-1].tolist() == [1.5, 2]


def test_a_column_with_marks_for_gaps_still_proves_the_decimal_mark():
    assert read("a\tb\n1,5\t1.200\n-\t1.300\n", na="-").rows.tolist() == [[1.5, 1200]]


def test_stars_and_question_marks_are_gaps():
    table = read("Year,Jan,D-N\n1880,-.17,***\n1881,.04,-.08\n", drop_gaps=False)
    assert_array_equal(table.rows, [[1880, -0.17, NAN], [1881, 0.04, -0.08]])
    table = read("39, State-gov, <=50K\n50, ?, >50K\n?, State-gov, <=50K\n\n", "t.data", mixed=True)
    assert table.names is None and table.schema.used[2].labels == ("<=50K", ">50K")
    assert_array_equal(table.rows, [[39, 0, 0], [50, NAN, 1], [NAN, 0, 0]])


def test_years_name_columns_of_whole_numbers_below_titles():
    table = read(
        '\ufeff"Source","Indicators",\n\n"Updated","2018-01-25",\n\n'
        '"Country","Code","1960","1961","1962","1963",\n'
        '"Aruba","ABW","54211","55438","56225","",\n"Chad","TCD","3001593","3060355","3121216","",\n'
    )
    assert table.names == ("1960", "1961", "1962") and table.rows[0, 0] == 54211


@pytest.mark.parametrize("first", ["1958-0{}", "land{}", '"day {}"', "{}"])
def test_a_header_that_is_one_name_short_is_refused(first):
    text = "Date,Average,Trend\n" + "".join(f"{first.format(i)},1.5,-2,{i}\n" for i in (1, 2, 3))
    with pytest.raises(ValueError, match="1 name short.*`skip=1` and `header=False`"):
        read(text)
    assert read(text, skip=1, header=False).rows[0, -3:].tolist() == [1.5, -2, 1]


def test_labels_that_are_typed_in_several_ways():
    labels = ["caf\xe9 x", "cafe\u0301 x", "caf\xe9 x", "mb", "mb", "Mb", "Mb"]
    text = "a,kind\n" + "".join(f"1,{label}\n" for label in labels)
    with pytest.warns(Notice, match="kept apart.*'Mb', 'mb' in 'kind'"):
        table = read(text, mixed=True)
    assert table.schema.used[1].labels == ("Mb", "caf\xe9 x", "mb")
    assert_array_equal(read(text, schema=table.schema).rows, table.rows)


def test_many_amounts_with_units_are_not_taken_for_labels():
    text = "a,few,many\n" + "".join(f"{i},{i % 2}%,{i % 30} kg\n" for i in range(90))
    schema = read(text, mixed=True).schema
    left_out, as_labels = schema.notices()
    assert schema.names == ("a", "few")
    assert "units" in left_out and as_labels.endswith("as labels in 'few'")


def test_a_table_of_labels_may_have_no_header():
    rows = "p,x,2024-01-01\ne,y,2024-01-02\np,x,2024-01-03\ne,y,2024-01-04\n"
    assert read(rows, mixed=True).rows.shape == (4, 3)
    assert read("class,cap,day\n" + rows, mixed=True).names == ("class", "cap", "day")


@pytest.mark.parametrize("piece", ["word, word", "word,\nword"], ids=["one line", "many"])
@pytest.mark.parametrize("before", [0, 300])
def test_a_very_long_quoted_cell(piece, before):
    limit, note = csv.field_size_limit(), piece * 20_000
    text = "a,note,b\n" + "0,x,0\n" * before + f'1.5,"{note}",-2\n3,y,4.25\n'
    table = read(text, keep_gaps=True)
    assert table.rows[before:].tolist() == ROWS and table.others[0][1][before].as_py() == note
    assert csv.field_size_limit() == limit
