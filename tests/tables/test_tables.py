import datetime
import io
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from spacefill.base.checks import Notice
from spacefill.tables import SUFFIXES, read_table, write_table

pytestmark = pytest.mark.filterwarnings("ignore::spacefill.base.checks.Notice")
ROWS = [[1.5, -2.0], [3.0, 4.25]]
AB = ("a", "b")
PAST_THE_HEAD = "a,b\n" + "1,2\n" * 500


def needs_calamine():
    if not hasattr(pytest.importorskip("python_calamine"), "CellError"):
        pytest.skip("needs python-calamine 0.12")


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **options)

    return read_text


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,b\n1.5,-2\n3,4.25", AB),
        ("1.5,-2\n3,4.25\n", None),
        ("a;b\n1,5;-2\n3;4,25\n", AB),
        ("1,5;-2,0\n3,0;4,25\n", None),
        ("a\tb\n1,5\t-2\n3\t4,25\n", AB),
        ("  1.5   -2 \n  3   4.25\n", None),
        ("\ufeff1.5,-2\r\n3,4.25\r\n", None),
        ("a,b\r1.5,-2\r3,4.25\r", AB),
        ("\na,b\n\n1.5,-2\n,\n  \n3,4.25\n,\n", AB),
        ("My data\n\na,b\n1.5,-2\n3,4.25\n", AB),
        ("My data, 2024;\na;b\n1,5;-2\n3;4,25\n", AB),
        ('"a","b"\n"1,5","-2"\n"3","4,25"\n', AB),
        ('a, "b"\n1.5, "-2"\n3, "4.25"\n', AB),
        (" a , b \n 1.5 , −2 \n 3 , 4.25 \n", AB),
        ("a,b,\n1.5,-2,\n3,4.25,\n", AB),
        ("a,b\n1.5,-2,\n3,4.25\n", AB),
        (",a,b\n7,1.5,-2\n0,3,4.25\n", AB),
        (",0,1\n0,1.5,-2\n1,3,4.25\n", ("0", "1")),
        ('a\tn\tb\n1.5\tpipe 5"\t-2\n3\t"Big" one\t4.25\n', AB),
        ("a,a\n1.5,-2\n3,4.25\n", ("a", "a.1")),
        ("a,b,n\n1.5,-2,red;blue\n3,4.25,red;green;blue\n", AB),
        ("a,b,n\n1.5,-2,Action|Comedy\n3,4.25,Drama|War\n", AB),
        ("a,b,n\n1.5,-2,x;100;200\n3,4.25,y;300;400\n", AB),
        ("a;n;b\n1,5;x, 1, 2, 3;-2\n3;y, 4, 5, 6;4,25\n", AB),
        ('a,b,n\n1.5,-2,"two\nlines"\n3,4.25,"more, of\nthem"\n', AB),
        ("n,a,b\n12 Main St 4000,1.5,-2\n7 High St 5000,3,4.25\n", AB),
        ("# a b\n1.5e+00 -2.0e+00\n3.0e+00 4.25e+00\n", AB),
        ("# Run 7\n# a b\n1.5,-2\n3,4.25\n# the end\n", AB),
        ("# made last week\n1.5 -2\n3 4.25\n", None),
        ('"" "a" "b"\n"Mazda RX4" 1.5 -2\n"Fiat, 128" 3 4.25\n', AB),
        ("n,a,b\nx,1.5,-2\ny,3,4.25\nTotal,4.5,2.25\n", AB),
        ("a,b\n1.5,-2\n3,4.25\nTotal,2.25\n,\n", AB),
        ("day,a,e,b\n01.02.2024,1.5,,-2\n02.02.2024,NA,,7\n03.02.2024,3,,4.25\n", AB),
        ("#\tb\n1.5\t-2\n3\t4.25\n", ("#", "b")),
        ("Na,Mg\n1.5,-2\n3,4.25\n", ("Na", "Mg")),
    ],
)
def test_tables_as_people_save_them(read, text, names):
    table = read(text)
    assert (table.rows.tolist(), table.names) == (ROWS, names)
    assert table.rows.dtype == np.float64 and table.rows.flags.carray


@pytest.mark.parametrize(
    ("text", "message", "fix", "rows"),
    [
        ("1,5\n2,25\n", "`decimal=", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", "`separator=", {"separator": ","}, [[1, 5], [2, 25]]),
        ("x\n1,5\n2\n3,5\n", "`decimal=", {"decimal": ","}, [[1.5], [2], [3.5]]),
        ("Mass, kg\n1,5\n2,25\n", "`decimal=", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,234.5\n2,000.5\n", "`decimal=", {"decimal": "."}, [[1234.5], [2000.5]]),
        ("1 234\n2 000\n", "`decimal=", {"decimal": "."}, [[1234], [2000]]),
        ('a,b\n"1,234",5\n', "line 2, column 1.*thousands", {"decimal": "."}, [[1234, 5]]),
        ("a;b\n1,234;5\n", "thousands", {"decimal": ","}, [[1.234, 5]]),
        ("a;b\n1.234;5\n", "thousands", {"decimal": ","}, [[1234, 5]]),
        ("0,1\n1.5,-2\n3,4.25\n", "header=True", {"header": True}, ROWS),
        ("0,1\n1.5,-2\n", "header=False", {"header": False}, [[0, 1], [1.5, -2]]),
        ("400,410\n1.5,-2\n3,4.25\n", "header=True", {"header": True}, ROWS),
        ("id,2020,2021\n1,5,6\n", "header=True", {"header": True}, [[1, 5, 6]]),
        (
            '"a" "b"\n"x" 1 2\n"y" 3 4\n',
            "1 name short",
            {"skip": 1, "header": False},
            [[1, 2], [3, 4]],
        ),
        ("Title\n1.5,-2\n3,4.25\n", "skip=1", {"skip": 1}, ROWS),
        ("é,b\n1,2\n".encode("cp1252"), "`encoding=", {"encoding": "cp1252"}, [[1, 2]]),
        ("a\tb\n1\t2\n".encode("utf-16"), "`encoding=", {"encoding": "utf-16"}, [[1, 2]]),
        ("a,b\n1,x\n2,3\n", r"line 2, column 2 \('b'\)", {"columns": ["a"]}, [[1], [2]]),
    ],
)
def test_doubt_gets_a_message_whose_fix_works(read, text, message, fix, rows):
    with pytest.raises(ValueError, match=message):
        read(text)
    assert read(text, **fix).rows.tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ('a,b\n1.5,"1,2"\n2.5,"1,3"\n', "line 2, column 2.*`kinds`"),
        ("Delta 15 N,Mass\n", "no rows"),
        ("a,b\n\n1,2\n3,\n4,NA\n", "2 of 3 rows for gaps in 'b'"),
        ("a,b\n1,2\n1e999,2\n", "line 3, column 1.*not finite"),
        ("a,b\n1,2\n2020_01,2\n", "line 3, column 1.*not a number"),
        ("1.x,2.5\n3.5,4.5\n", "line 1, column 1"),
        ("oops,2.5\n3.5,4.5\n", "line 1.*names or data"),
        ("1.2x\n3.5\n", "line 1, column 1"),
        ("a,b\nm,kg\n3.5,4.5\n", "line 2, column 1"),
        ("1.5,2\n3,4,5\n6,7,8\n9,1,2\n", "line 2 has 3 cells and line 1 has 2"),
        ("a;b\n1,5;2\n2,5;2\n1.25;2\n", "line 4, column 1.*`decimal="),
        ('a,b\n1,"2\n3,4\n', "line 2.*quotes"),
        ('a,b,n\n1.5,-2,"Big\n3,4.25,small\n', "line 2.*quotes"),
        ('a\tn\tb\n1.5\t"Big\t-2\n3\tpipe 5"\t4.25\n', "line 2.*quotes"),
        pytest.param(PAST_THE_HEAD + '1,"2\n3,4\n', "line 502.*quotes", id="late quote"),
        pytest.param(PAST_THE_HEAD + "1,x\n", "line 502, column 2", id="late text"),
        pytest.param(PAST_THE_HEAD + "1\n", "line 502 has 1 cell", id="late short"),
        pytest.param(PAST_THE_HEAD + "1,2,3\n", "line 502 has 3 cells", id="late long"),
        pytest.param(PAST_THE_HEAD + '1,"2,000"\n', "line 502.*thousands", id="late mark"),
    ],
)
def test_faults_are_located_in_one_line(read, text, message):
    with pytest.raises(ValueError, match="t.csv: .*" + message) as caught:
        read(text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("keep_gaps", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        'a,b\n"47,961.28","1,200"\n5.5,7\n',
        "a;b\n47.961,28;1.200\n5,5;7\n",
        "a;b\n47\xa0961,28;1\u202f200\n5,5;7\n",
        "a\tb\n47'961.28\t+1200\n5.5\t7\n",
    ],
)
def test_grouped_digits(read, text, keep_gaps):
    assert read(text, keep_gaps=keep_gaps).rows.tolist() == [[47961.28, 1200], [5.5, 7]]


def test_years_name_columns_of_other_numbers(read):
    table = read("land,1960,1961,1962\nAruba,4.82,4.655,\nChad,6.25,6.3,\n")
    assert (table.names, table.rows.tolist()) == (("1960", "1961"), [[4.82, 4.655], [6.25, 6.3]])


def test_only_a_row_that_sums_is_a_total(read):
    with pytest.warns(Notice, match="line 4 holds the totals"):
        assert len(read("firm,a\nBP,1.5\nEni,2\nTotal,3.5\n").rows) == 2
    assert len(read("firm,a\nBP,1.5\nEni,2\nTotal,2.5\n").rows) == 3
    assert len(read("firm,a,b\nBP,1,0\nEni,2,0\nTotal,7,0\n").rows) == 3


def test_codes_are_text_but_a_repeated_word_is_a_fault(read):
    codes = "".join(f"{i},{i if i % 4 else f'PC {i}'}\n" for i in range(100))
    assert read("a,ticket\n" + codes).names == ("a",)
    with pytest.raises(ValueError, match="line 3, column 2.*'lost'"):
        read("a,b\n" + "1,2\n1,lost\n1,3\n" * 30)


@pytest.mark.parametrize("amount", ["$5", "12.5%", "3 kg", "(1.5)"])
def test_a_notice_says_that_amounts_are_no_numbers(read, amount):
    with pytest.warns(Notice, match="units, symbols or brackets.*'b'"):
        read(f"a,b\n1,{amount}\n2,{amount}\n")


@pytest.mark.parametrize("mixed", [False, True])
def test_cells_of_several_lines_far_below_the_head(read, mixed):
    body = "1,2,x\n" * 300 + '3,4,"one\ntwo\nthree\nfour"\n' * 60_000
    assert read("a,b,note\n" + body, mixed=mixed).rows[:, :2].sum(axis=0).tolist() == [
        180_300,
        240_600,
    ]


def test_rows_keep_their_places(read):
    text = "a,b\n1,2\n,\n\nNA,4\n5,6\n" + ",\n" * 20
    assert read(text).row_numbers.tolist() == [1, 4]
    kept = read(text, keep_gaps=True).rows
    np.testing.assert_array_equal(kept[:4], [[1, 2], [np.nan] * 2, [np.nan, 4], [5, 6]])
    assert len(kept) == 24
    single = read("a\n1\n\n2\n\n", keep_gaps=True).rows
    np.testing.assert_array_equal(single, [[1], [np.nan], [2]])


def test_a_quote_that_holds_rows_gets_a_notice(read):
    with pytest.warns(Notice) as notices:
        read('a,b,n\n1,2,"Big\n3,4,x\n5,6,pipe 5"\n7,8,y\n')
    assert "line 2 opens a quote" in str(notices[0].message)


def test_a_workbook(read):
    needs_calamine()
    book = pytest.importorskip("openpyxl").Workbook()
    day = datetime.date(2024, 1, 2)
    sheet = book.create_sheet("data")
    for row in (
        ["Survey"],
        [],
        [None, "a", "day", "b"],
        [None, 1.5, day, -2],
        [None, 3, day, "4.25"],
    ):
        sheet.append(row)
    book.save(file := io.BytesIO())
    table = read(file.getvalue(), "t.xlsx")
    assert (table.rows.tolist(), table.names) == (ROWS, AB)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_damaged_files(read, name):
    if name == "t.xlsx":
        needs_calamine()
    with pytest.raises(ValueError, match="not a complete"):
        read("a,b\n1,2\n", name)


def test_work_without_a_table_imports_neither_pandas_nor_pyarrow(tmp_path):
    code = """if True:
        import sys
        import numpy as np
        import spacefill as sf
        from spacefill_cli.main import commands

        sf.Problem(data=np.eye(3))
        try:
            commands(["ga", "--generations", "2", "--seed", "0"])
        except SystemExit as end:
            assert end.code == 0
        assert not {"pandas", "pyarrow"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_unpicked_columns_hide_neither_line_numbers_nor_shifts(read):
    with pytest.raises(ValueError, match="line 4, column 2"):
        read('note,a\n"two\nlines",1\nok,x\n', columns=["a"])
    with pytest.raises(ValueError, match="line 3 has 5 cells"):
        read("who,a,b,note\nAl,1,2,\nBo, Jr,3,4,\nCy,5,6,\n", columns=["b"])
    assert read("Al,1.5\nBo,2\n", columns=[2]).rows.tolist() == [[1.5], [2]]


@pytest.mark.parametrize("text", ["a,b\n1,5\n2,7\n", "a, b\n1, 5\n2, 7\n", '"1","5"\n"2","7"\n'])
def test_whole_numbers_that_cannot_be_decimals(read, text):
    assert read(text).rows.tolist() == [[1, 5], [2, 7]]


def test_columns_by_name_and_position(read):
    text = "x,X,Mass,1\n10,20,30,40\n"
    table = read(text, columns=[" mass ", "X", "1", 1], header=True)
    assert (table.rows.tolist(), table.names) == ([[30, 20, 40, 10]], ("Mass", "X", "1", "x"))
    assert read(text, columns=["2"], header=True).names == ("X",)
    refused = {"no column ' x'": [" x"], "no column 'y'": ["y"], "at most 4": [5], "once": [1, "x"]}
    for message, columns in refused.items():
        with pytest.raises(ValueError, match=message):
            read(text, columns=columns, header=True)


def test_a_networks_columns(read):
    assert read("B,note,a\n-2,x,1.5\n4.25,,3\n", by_name=AB).rows.tolist() == ROWS
    assert read("1.5,-2\n3,4.25\n", by_name=AB).rows.tolist() == ROWS
    assert read("1,0\n-2,1.5\n4.25,3\n", by_name=("0", "1")).rows.tolist() == ROWS
    assert read("p,q\n-2,1.5\n4.25,3\n", by_name=AB, columns=["q", "p"]).rows.tolist() == ROWS
    with pytest.raises(ValueError, match="names or data"):
        read("1,0,1\n1,1,0\n", by_name=("0", "1"))
    with pytest.raises(ValueError, match="no column '2'"):
        read("a,c\n1,2\n", by_name=("a", "2"))
    with pytest.raises(ValueError, match="3 columns, and the network takes 2"):
        read("1.5,2,3\n", by_name=AB)


def test_a_file_name_is_only_a_name(read):
    read("z\n9\n", name="a1.CSV")
    assert read("a\n1.5\n", name="a[1].CSV").rows.tolist() == [[1.5]]
    with pytest.raises(ValueError, match="suffix"):
        read("a\n1\n", name="t.doc")


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_npy(read):
    assert read(npy(np.arange(2)), "t.npy").rows.tolist() == [[0], [1]]
    table = read(npy(np.asfortranarray([[np.nan, -2, 1.5], [0, 4.25, 3]])), "t.npy", columns=[3, 2])
    assert table.rows.tolist() == ROWS and table.rows.flags.carray
    for content, message in [
        (npy([[1, 2], [np.inf, 3]]), "row 2, column 1: 'inf' is not finite"),
        (npy(np.array([1, None])), "objects"),
        (npy(np.ones((2, 2, 2))), "shape"),
        (npy([1j]), "real numbers"),
        (npy(np.ones(9))[:-8], "not a complete"),
        (b"", "not a complete"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(content, "t.npy")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_float32_survives_a_round_trip(read, suffix):
    rows = np.random.default_rng(0).integers(2**32, size=(20_000, 3), dtype="u4").view("f4")
    rows[~np.isfinite(rows)] = -0.0
    file = io.BytesIO()
    write_table(file, rows, ['a,"b"', "=1+1", "é\nf"], suffix)
    table = read(file.getvalue(), "t" + suffix)
    assert table.rows.astype("f4").tobytes() == rows.tobytes()
    formula = "=1+1" if suffix == ".parquet" else "'=1+1"
    assert table.names == (None if suffix == ".npy" else ('a,"b"', formula, "é\nf"))


def test_npy_goes_through_a_pipe():
    source, sink = os.pipe()
    with open(sink, "wb") as file:
        write_table(file, ROWS, None, ".NPY")
    with open(source, "rb") as file:
        assert np.load(io.BytesIO(file.read())).tolist() == ROWS


@pytest.mark.parametrize("ending", [b"", b",,,\n"], ids=["plain", "row by row"])
def test_memory_follows_the_data(tmp_path, ending):
    rows = np.random.default_rng(0).standard_normal((20_000, 10))
    with open(tmp_path / "t.csv", "wb") as file:
        write_table(file, rows, None, ".csv")
        file.write(ending)
    tracemalloc.start()
    try:
        read_table(tmp_path / "t.csv")
        assert tracemalloc.get_traced_memory()[1] < 2.5 * rows.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mixed", [False, True])
def test_a_late_byte_that_is_not_utf_8(read, mixed):
    with pytest.raises(ValueError, match="`encoding="):
        read(b"a,b\n" + b"1,2\n" * 5000 + b"1,\xe9\n", mixed=mixed)
