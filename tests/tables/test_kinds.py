"""What a column is taken for, and how users overrule that."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from spacefill.base.checks import Notice
from spacefill.tables import Schema, as_table, filled, read_table, write_filled, write_table

pytestmark = pytest.mark.filterwarnings("ignore::spacefill.base.checks.Notice")
NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read_text


def kinds_of(table):
    return [column.kind for column in table.schema.columns]


def filled_text(table, row):
    write_filled(file := io.BytesIO(), table, [row] * len(table.rows), ".csv")
    return file.getvalue().decode()


@pytest.mark.parametrize("container", [pd.DataFrame, pa.table])
@pytest.mark.parametrize(
    "labels",
    [
        ["3.1", "3.10", "3.9"],
        ["1,2", "1:10", "1E5"],
        ["1:10", "1:20"],
        ["1", "2"],
        ["?", "NA"],
        ["TRUE", "true"],
    ],
)
def test_text_that_repeats_in_a_frame_is_a_label_as_it_came(container, labels):
    table = as_table(container({"a": labels * 4}), mixed=True)
    assert table.schema.used[0].labels == tuple(labels)
    assert table.schema.frame(table.rows)["a"].tolist() == labels * 4


def test_text_that_does_not_repeat_in_a_frame_is_a_number_only_if_it_is_a_measurement():
    count = range(30)
    frame = pd.DataFrame({"mass": [f"{i}.5" for i in count], "id": [f"10{i:02}" for i in count]})
    table = as_table(frame.assign(version=[f"1.{i}" for i in count]), mixed=True)
    assert kinds_of(table) == ["number", "left out", "left out"]
    assert table.rows[:, 0].tolist() == [i + 0.5 for i in count]


@pytest.mark.parametrize(
    ("labels", "rows_each", "kind"),
    [(100, 2, "category"), (101, 19, "left out"), (101, 20, "category"), (10, 1, "left out")],
)
def test_many_labels_of_few_rows_each_are_ids_unless_declared(labels, rows_each, kind):
    frame = pd.DataFrame({"a": [f"p{i}" for i in range(labels)] * rows_each, "b": 0.5})
    schema = Schema.infer(frame)
    assert schema.columns[0].kind == kind and not schema.columns[0].declared
    assert ("`kinds`" in "".join(schema.notices())) == (kind == "left out")
    for declared in (
        Schema.infer(frame, kinds={"a": "category"}),
        Schema.infer(frame.astype({"a": "category"})),
    ):
        assert len(declared.columns[0].labels) == labels and declared.columns[0].declared
        assert Schema.from_json(declared.to_json()) == declared


def test_a_files_columns_can_be_declared(read):
    text = "id,zip,day,code,n\n1,10115,240131,01,0007\n2,80331,240201,1,0008\n3,NA,,01,0009\n"
    kinds = {"id": "skip", "zip": "category", "day": "%y%m%d", 4: "category", "n": "number"}
    table = read(text, kinds=kinds)
    assert kinds_of(table) == ["left out", "category", "date", "category", "number"]
    assert_array_equal(table.rows, [[0, 19753, 0, 7], [1, 19754, 1, 8], [NAN, NAN, 0, 9]])
    assert table.schema.notices() == [] and table.others[0][0] == "id"
    new = read("zip,day,code,n\n80331.0,240202,1,1\n", schema=table.schema)
    assert new.rows.tolist() == [[1, 19755, 1, 1]]
    assert read(text, kinds=kinds, mixed=False).names == ("n",)
    with pytest.raises(ValueError, match="applies when fitting"):
        read(text, kinds=kinds, schema=table.schema)


@pytest.mark.parametrize(
    ("values", "days"),
    [
        ([20240131, 20240201], ["2024-01-31", "2024-02-01"]),
        ([202401, 202402], ["2024-01-01", "2024-02-01"]),
        ([1999, 2024], ["1999-01-01", "2024-01-01"]),
        ([20240131.0, NAN], ["2024-01-31", "NaT"]),
    ],
)
def test_integers_can_be_declared_dates(values, days):
    frame = pd.DataFrame({"day": values, "a": 0.5})
    table = as_table(frame, kinds={"day": "date"})
    expected = (np.array(days, "M8[D]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    assert_array_equal(table.rows[:, 0], expected)
    assert_frame_equal(table.schema.frame(table.rows), frame)
    assert_array_equal(table.schema.encode_rows(frame[:1]), table.rows[:1])


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"day": "date"}, "'day' are unclear; give `kinds` %m/%d/%Y or %d/%m/%Y"),
        ({"a": "date"}, "'a' are unclear"),
        ({"day": "number"}, "'01/02/2024' is not a number"),
        ({"day": "%Y-%m-%d"}, "'01/02/2024' is not a date"),
        ({"dya": "date"}, "did you mean 'day'"),
        ({"a": "label"}, "number, category, date, skip"),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(kinds, message):
    with pytest.raises(ValueError, match=message):
        as_table(pd.DataFrame({"day": ["01/02/2024", "03/04/2024"], "a": [1, 2]}), kinds=kinds)


def test_an_arrays_categories_must_be_its_codes():
    rows = np.array([[0.5, 0], [1.5, 1], [2.5, 1]])
    assert_array_equal(as_table(rows, kinds={2: "category"}).rows, rows)
    with pytest.raises(ValueError, match="pass a data frame"):
        as_table(rows + 10, kinds={2: "category"})


def test_dates_with_short_years_and_versions(read):
    table = read("day,version\n1/25/22,1.2.10\n2/3/22,1.2.10\n", mixed=True)
    assert kinds_of(table) == ["date", "category"]
    assert table.rows[:, 0].astype("M8[D]").astype(str).tolist() == ["2022-01-25", "2022-02-03"]


def test_only_a_key_gets_a_notice(read, rng, recwarn):
    keys = rng.permutation(np.delete(np.arange(1000, 1100), [7, 50]))
    frame = pd.DataFrame({"key": keys, "apart": 7 * keys, "count": keys // 2, "x": keys + 0.5})
    with pytest.warns(Notice, match="'key' has distinct, nearly consecutive.*`kinds`") as notices:
        assert len(read(frame.to_csv(index=False), mixed=True).names) == 4
    assert len(notices) == 1
    as_table(frame, kinds={"key": "number"})
    assert not recwarn


def test_a_word_that_no_number_uses_is_a_label(read):
    text = "region,tick,x\nNA,None,1.5\nEU,,\nNA,None,2.5\nEU,None,3\n"
    with pytest.warns(Notice) as notices:
        schema = read(text, mixed=True).schema
    assert "'NA' for a label in 'region'" in str(notices[0].message)
    assert [column.labels for column in schema.used] == [("EU", "NA"), ("None",), ()]
    assert filled_text(read(text, schema=schema), [0, 0, 9]) == text.replace("EU,,", "EU,None,9")
    # A known label stays one, even in a file whose numbers use the word.
    assert_array_equal(read("region,tick,x\nNA,None,NA\n", schema=schema).rows, [[1, 0, NAN]])
    assert read(text, mixed=True, na="NA").schema.used[0].labels == ("EU",)


@pytest.mark.parametrize("separator", [",", ", "])
def test_a_word_that_numbers_use_is_a_gap_unless_it_is_quoted(read, separator):
    text = 'x,land\n1.5,"NA"\nNA,"DE"\n2.5,NA\n3.5,"DE"\n4.5,"NA"\n'.replace(",", separator)
    table = read(text, mixed=True)
    assert_array_equal(table.rows[:, 1], [1, 0, NAN, 0, 1])
    assert_array_equal(read(text, schema=table.schema).rows, table.rows)


def test_a_schema_remembers_the_words_for_gaps(read):
    schema = read("x,sex\n1.5,f\nNA,NA\n2.5,f\n", mixed=True, columns=["x", "sex"]).schema
    assert_array_equal(read('x,sex\n1,NA\n2,"NA"\n', schema=schema).rows, [[1, NAN], [2, 1]])


def test_new_rows_are_never_taken_for_totals(read):
    text = "firm,a,b,c\nBP,0,1,5\nEni,0,2,6\nTotal,0,3,\n"
    schema = Schema.of_numbers(["a", "b", "c"], 3)
    with pytest.warns(Notice, match="line 4 looks like totals, but"):
        assert filled_text(read(text, schema=schema), [0, 0, 7]) == text.replace("3,\n", "3,7\n")
    assert read(text, by_name=["a", "b"], keep_gaps=True).rows[-1].tolist() == [0, 3]


def test_columns_that_share_a_name_are_filled_in_their_own_places(read):
    text = "a,other,other\n1.5,x,u\n2.5,x,\n3.5,,u\n"
    table = read(text, schema=read(text, mixed=True).schema)
    assert table.names == ("a", "other", "other.1")
    assert filled_text(table, [0, 0, 0]) == "a,other,other\n1.5,x,u\n2.5,x,u\n3.5,x,u\n"


@pytest.mark.parametrize("blank", [None, NAN])
def test_a_column_of_nothing_but_gaps_is_filled_in_its_own_type(blank):
    frame = pd.DataFrame({"a": 0.5, "size": pd.Categorical(["S", "L"] * 2, ["S", "L"], True)})
    table = as_table(frame, mixed=True)
    holed = frame.assign(size=blank)
    assert_frame_equal(filled(holed, as_table(holed, schema=table.schema), table.rows), frame)


def test_carried_text_reaches_parquet_as_it_came(read):
    text = "phone,version,x\n+447946000005,1.10,1.5\n+447946000006,1.1,\n+447946000007,2.0,2.5\n"
    table = read(text, schema=read(text, mixed=True, kinds={"version": "skip"}).schema)
    expected = pd.read_csv(io.StringIO(text), dtype={"phone": str, "version": str})
    write_table(file := io.BytesIO(), table.rows, table.names, ".parquet", table.others)
    assert_frame_equal(pd.read_parquet(file), expected)
    write_filled(file := io.BytesIO(), table, [[2.0]] * 3, ".parquet")
    assert_frame_equal(pd.read_parquet(file), expected.fillna(2.0))


def test_formulas_in_text_are_guarded_and_counted(read):
    table = read("note,x\n=1+1,1\n-5,2\n@a,3\n", by_name=["x"], keep_gaps=True)
    with pytest.warns(Notice, match="an apostrophe before 2 cells"):
        assert filled_text(table, [0]) == "note,x\n'=1+1,1\n-5,2\n'@a,3\n"


def test_picking_an_id_does_not_declare_it_a_category():
    frame = pd.DataFrame({"who": [f"p{i}" for i in range(101)] * 6, "x": 0.5})
    with pytest.raises(ValueError, match="'who' is a column of ids.*`kinds`"):
        as_table(frame, ["who", "x"], mixed=True)
    assert as_table(frame, ["who", "x"], kinds={"who": "category"}).rows[:, 0].max() == 100


@pytest.mark.parametrize(
    ("cells", "kind", "dtype"),
    [
        ([*range(100)], "number", "int64"),
        ([*range(99), 0.5], "number", "float64"),
        ([*range(70), "NA", *range(29)], "number", "int64"),
        ([0, 1] * 45 + ["many"] * 10, "category", "string"),
        ([10115] * 70 + ["01234"] + [80331] * 29, "category", "string"),
        (["+34 612 345 678", "+34 699 000 111"] * 50, "category", "string"),
        ([20240131, 20240201] * 50, "date", "date32"),
    ],
)
def test_whole_numbers_are_judged_alike_whether_or_not_the_reader_parses_them(
    read, cells, kind, dtype
):
    text = "a,x\n" + "".join(f"{cell},0.5\n" for cell in cells)
    parsed, spelled = read(text, mixed=True), read(text, mixed=True, kinds={"x": "number"})
    for table in parsed, spelled:
        assert (table.schema.used[0].kind, table.schema.used[0].dtype) == (kind, dtype)
    assert_array_equal(parsed.rows, spelled.rows)


def test_an_infinity_that_repeats_is_no_label(read):
    with pytest.raises(ValueError, match="line 4.*'inf' is not finite"):
        read("a\n1\n2\ninf\ninf\n1\n2\n", mixed=True)


@pytest.mark.parametrize(
    ("spelling", "cells", "first"),
    [
        ("%d%m%Y", [1022024, 31012024], "2024-02-01"),
        ("%H%M", [130, 1345], "1970-01-01 01:30"),
        ("%M:%S", ["10:30", "59:01"], "1970-01-01 00:10:30"),
        ("%d/%m/%Y", ["01/02/2024 10:30", "03/04/2024 11:00"], "2024-02-01 10:30"),
    ],
)
def test_a_declared_spelling_is_obeyed(spelling, cells, first):
    frame = pd.DataFrame({"when": cells})
    table = as_table(frame, kinds={"when": spelling})
    assert np.datetime64(int(table.rows[0, 0]), table.schema.used[0].unit) == np.datetime64(first)
    assert_array_equal(table.schema.encode_rows(frame), table.rows)
    assert_frame_equal(table.schema.frame(table.rows), frame)


def test_a_two_digit_year_that_may_be_of_either_century_gets_a_notice(read, recwarn):
    read("day,x\n1/25/22,1\n2/3/99,2\n", mixed=True)
    assert not recwarn
    with pytest.warns(Notice, match="years of 'day' for 1969 to 2068"):
        read("day,x\n1/25/65,1\n2/3/70,2\n", mixed=True)


def test_one_day_among_many_times_can_settle_their_spelling():
    times = pd.date_range("2024-01-01", periods=12_000, freq="min").insert(
        7, pd.Timestamp("2024-01-13")
    )
    frame = pd.DataFrame({"when": times.strftime("%d/%m/%Y %H:%M")})
    assert Schema.infer(frame).used[0].spelling == "%d/%m/%Y %H:%M"


def test_commas_in_labels_prove_no_decimal_mark(read):
    text = 'ticks,x\n"1,2",1.250\n"1,3",2.125\n'
    declared = read(text, kinds={"ticks": "category"})
    for table in (
        declared,
        read(text, schema=declared.schema),
        read(text, columns=["x"]),
        read(text.replace("1,3", "1,3,4") + '"2,3,4",3.125\n', drop_gaps=False),
    ):
        assert table.rows[:2, -1].tolist() == [1.25, 2.125]


def test_new_rows_too_few_to_prove_a_decimal_mark(read):
    fitted = read("a;b\n1.200;2,5\n900;3,5\n", mixed=True).schema
    schema = Schema.from_json(fitted.to_json())
    assert read("a;b\n1.200;2\n", schema=schema).rows.tolist() == [[1200, 2]]
    assert read("a,b\n1.200,2.5\n", schema=schema).rows.tolist() == [[1.2, 2.5]]
    with pytest.raises(ValueError, match="'1.200' is not clear"):
        read("a\tb\n1.200\t2\n", schema=schema)
    with pytest.raises(ValueError, match="'1.200' is not clear"):
        read("a;b\n1.200;2\n", schema=read("a,b\n1.5,2\n", mixed=True).schema)


def test_a_filled_file_reaches_parquet_without_merging_its_cells(read):
    text = "version,price\n1.10,1.10\n1.1,\n2.0,2.50\n"
    table = read(text, schema=read(text, mixed=True).schema)
    write_filled(file := io.BytesIO(), table, [[0, 2]] * 3, ".parquet")
    assert pd.read_parquet(file).values.tolist() == [["1.10", 1.1], ["1.1", 2], ["2.0", 2.5]]
