import io
import os
import tracemalloc

import numpy as np
import pytest

from spacefill.tables import SUFFIXES, read_table, write_table

ROWS = [[1.5, -2.0], [3.0, 4.25]]
AB = ("a", "b")
PAST_THE_HEAD = "a,b\n" + "1,2\n" * 500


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
        ("1,5\n2,25\n", "--decimal", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", "--separator", {"separator": ","}, [[1, 5], [2, 25]]),
        ("x\n1,5\n2\n3,5\n", "--decimal", {"decimal": ","}, [[1.5], [2], [3.5]]),
        ("Mass, kg\n1,5\n2,25\n", "--decimal", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,234.5\n2,000.5\n", "--decimal", {"decimal": "."}, [[1234.5], [2000.5]]),
        ("1 234\n2 000\n", "--decimal", {"decimal": "."}, [[1234], [2000]]),
        ('a,b\n"1,234",5\n', "line 2, column 1.*thousands", {"decimal": "."}, [[1234, 5]]),
        ("a;b\n1,234;5\n", "thousands", {"decimal": ","}, [[1.234, 5]]),
        ("a;b\n1.234;5\n", "thousands", {"decimal": ","}, [[1234, 5]]),
        ("a;b\n1.234,5;0,5\n", "thousands", {"decimal": ","}, [[1234.5, 0.5]]),
        ("0,1\n1.5,-2\n3,4.25\n", "--header", {"header": True}, ROWS),
        ("0,1\n1.5,-2\n", "--no-header", {"header": False}, [[0, 1], [1.5, -2]]),
        ("400,410\n1.5,-2\n3,4.25\n", "--header", {"header": True}, ROWS),
        ("id,2020,2021\n1,5,6\n", "--header", {"header": True}, [[1, 5, 6]]),
        ("Title\n1.5,-2\n3,4.25\n", "--skip 1", {"skip": 1}, ROWS),
        ("Title,\n1.5,-2\n3,4.25\n", "--skip 1", {"skip": 1}, ROWS),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [[1, 2]]),
        ("a\tb\n1\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [[1, 2]]),
        ("a,b\n1,x\n2,\n", r"line 2, column 2 \('b'\)", {"columns": ["a"]}, [[1], [2]]),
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
        ("a,b\n\n1,2\n3,\n", "line 4, column 2.*empty"),
        ("1.5,2,\n3,4,5\n", "line 1, column 3.*empty"),
        ('a\n1\n""\n2\n', "line 3, column 1.*empty"),
        ("a,b\n1,NaN\n", "line 2, column 2.*not finite"),
        ("a,b\n1,2\n1e999,2\n", "line 3, column 1.*not finite"),
        ("a,b\n1,2\n2020_01,2\n", "line 3, column 1.*not a number"),
        ("1.x,2.5\n3.5,4.5\n", "line 1, column 1"),
        ("oops,2.5\n3.5,4.5\n", "line 1.*names or data"),
        ("1.2x\n3.5\n", "line 1, column 1"),
        ("NA,NA\n3.5,4.5\n", "line 1, column 1"),
        ("a,b\nm,kg\n3.5,4.5\n", "line 2, column 1"),
        ("1.5,2\n3,4,5\n6,7,8\n9,1,2\n", "line 2 has 3 cells and line 1 has 2"),
        ("a;b\n1,5;2\n1.234;2\n", "line 3, column 1"),
        ('a,b\n1,"2\n3,4\n', "line 2.*quotes"),
        ("a,a\n1,2\n", "named 'a'"),
        (",b\n1.5,2\n", "column 1 no name"),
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
    refused = {"matches": [" x"], "no column 'y'": ["y"], "at most 4": [5], "once": [1, "x"]}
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
        read("a\n1\n", name="t.xlsx")


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_npy(read):
    assert read(npy(np.arange(2)), "t.npy").rows.tolist() == [[0], [1]]
    table = read(npy(np.asfortranarray([[np.nan, -2, 1.5], [0, 4.25, 3]])), "t.npy", columns=[3, 2])
    assert table.rows.tolist() == ROWS and table.rows.flags.carray
    for content, message in [
        (npy([[1, 2], [np.inf, 3]]), "row 2, column 1 is inf"),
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
    assert table.names == (None if suffix == ".npy" else ('a,"b"', "'=1+1", "é\nf"))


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
        assert tracemalloc.get_traced_memory()[1] < 1.5 * rows.nbytes
    finally:
        tracemalloc.stop()
