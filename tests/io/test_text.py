import csv

import numpy as np
import pytest

from pcup import Cloud, PcupWarning, io

pytestmark = pytest.mark.filterwarnings("error")

POINTS = [[1200.5, -2.25, 3.0], [4.5, 5.125, 6.0]]
CLEAN = "x,y,z,intensity\n1200.5,-2.25,3,7\n4.5,5.125,6,8\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED_AS = {
    "clean": CLEAN,
    "crlf and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare carriage returns": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "decimal commas in quotes": 'x,y,z,intensity\n"1200,5","-2,25",3,7\n"4,5","5,125",6,8\n',
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", " \t\t "),
    "bars": CLEAN.replace(",", "|"),
    "comma and space": CLEAN.replace(",", ", "),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "empty rows": "\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "titles": "sep=,\nSite survey,,,\nExported 12 03 2024 at 10:30\n\n" + CLEAN,
    "numbers in the titles": "#origin,1,2,3\n# offset, 1, 2, 3\n" + CLEAN,
    "a row of units": CLEAN.replace("intensity\n", "intensity\nm,m,m,-\n"),
    "comments": "# one\n" + CLEAN.replace("7\n", "7\n# two\n") + "// three\n",
    "CloudCompare": "//X Y Z intensity\n2\n1200.5 -2.25 3 7\n4.5 5.125 6 8 # last\n",
    "units in the header": CLEAN.replace(",", " ").replace("x y z", "X (m) Y (m) Z [m]"),
    "northing first": "intensity,Northing,Easting,Elevation\n7,-2.25,1200.5,3\n8,5.125,4.5,6\n",
    "ParaView": CLEAN.replace("x,y,z", '"Points:0","Points:1","Points:2"'),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("-", "\u2212"),
    "German thousands": GERMAN.replace("1200,5", "1.200,5"),
    "French thousands": GERMAN.replace(";", "\t").replace("1200,5", "1\u00a0200,5"),
    "words": CLEAN.replace("\n", ", kerb\n"),
    "two files joined": CLEAN.replace("7\n", "7\nx,y,z,intensity\n"),
    "totals": "name,x,y,z,intensity\na,1200.5,-2.25,3,7\nb,4.5,5.125,6,8\nTotal,1205,2.875,9,15\n",
    "totals of one column": "name,x,y,z,intensity\na,1200.5,-2.25,3,7\nb,4.5,5.125,6,8\nTotal,,,,15\n",
    "totals under x": CLEAN + "Total,2.875,9,15\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it(tmp_path, saved, form):
    cloud = io.read(saved("a.csv", SAVED_AS[form]))
    io.write(tmp_path / "b.csv", cloud)
    for result in (cloud, io.read(tmp_path / "b.csv")):
        assert result.xyz.tolist() == POINTS and result.fields["intensity"].tolist() == [7, 8]


@pytest.mark.parametrize("title", ["My nice scan", "Scan number 3", "2", "Job 12, day 3", "# 1 2 3"])
def test_a_title_above_rows_without_a_header(saved, title):
    assert io.read(saved("a.xyz", f"{title}\n1200.5 -2.25 3\n4.5 5.125 6\n")).xyz.tolist() == POINTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2 3\n4 5\n6 7 8\n", "line 2 has 2 values, not 3"),
        ("1 2\n3 4 5\n6 7 8\n", "line 1 has 2 values, not 3"),
        ("1 2 3\n4 5 6\n7 8", "truncated: line 3"),
        ("1 two 3\n4 5 6\n7 8 9\n", "line 1 has 'two'"),
        ("1 2\n3 4\n", "three or more numbers"),
        ("1.5;2;3\n1,234;5;6\n", "line 2 has the coordinate '1,234'"),
        ("999\t5\t6\n1,234\t5\t6\n", "decimals or thousands"),
        ("1\u00a0200.5 2 3\n", "within its numbers"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns, but the rows have 6"),
        ("a,b,c,d\n1,2,3,4\n", "--columns"),
        ("".join(f"{n},{n * n}.5,7.25,1.5\n" for n in range(6)), "--columns id,x,y,z"),
        ('x,y,z,note\n1,2,3,"open\n4,5,6,b\n7,8,9,c\n', "line 2: a quotation mark"),
        ("x,y,z,note\n1,2,3," + "a" * 300, "limit"),
        ("1 2 3\n".encode("utf-16"), "UTF-8"),
        ("1 " * 5000, "limit"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_unclear_tables_are_refused_with_the_cause(saved, refused, content, cause):
    refused(saved("a.txt", content), cause)


def test_columns_name_a_table(saved, refused):
    path = saved("a.txt", "a,b,c,d\n7,2,1,3\n")
    cloud = io.read(path, columns="id,y,x,z")
    assert cloud.xyz.tolist() == [[1, 2, 3]] and cloud.fields["id"].tolist() == [7]
    refused(path, "has 4 columns, but --columns gives 3", columns="x,y,z")
    refused(path, "include x, y and z", columns="a,b,c,d")
    refused(path, "from 3", columns=2)


def test_gaps_are_nan(saved):
    cloud = io.read(saved("a.csv", "x,y,z,a\n#DIV/0!,2,3,\n1,,3,N/A\n1,2,3,4.5\n"))
    assert np.isnan(cloud.xyz).sum(axis=1).tolist() == [1, 1, 0]
    np.testing.assert_array_equal(cloud.fields["a"], [np.nan, np.nan, 4.5])


@pytest.mark.parametrize("cell", ["1,200", "1'200", "1\u00a0200"])
def test_the_decimal_mark_settles_thousands_in_a_field(saved, cell):
    assert io.read(saved("a.txt", f"1.5\t2\t3\t7\n1.5\t2\t3\t{cell}\n")).fields["column4"].tolist() == [7, 1200]


def test_under_a_header_a_decimal_point_marks_a_measurement(saved):
    fields = io.read(saved("a.csv", "x,y,z,heat,tag\n1,2,3,20.0,20\n")).fields
    assert (fields["heat"].dtype.kind, fields["tag"].dtype.kind) == ("f", "i")


def test_bare_text_has_only_its_own_columns(tmp_path, saved):
    text = "0.1 0.2 0.3 4 200 100 50\n1.5 2.5 3.5 5 10 120 90\n"
    cloud = io.read(saved("a.xyz", text))
    cloud.fields["synthetic"] = np.uint8([0, 1])
    for name in ("b.xyz", "b.txt"):
        io.write(tmp_path / name, cloud)
        assert (tmp_path / name).read_text() == text


def test_a_header_keeps_its_spelling_order_and_separator(tmp_path, saved):
    cloud = io.read(saved("a.txt", "Nr;Northing;Easting;Height\n7;2,5;1,5;3,25\n"))
    cloud.fields["synthetic"] = np.uint8([0])
    io.write(tmp_path / "b.txt", cloud)
    assert (tmp_path / "b.txt").read_text() == "Nr;Northing;Easting;Height;synthetic\n7;2,5;1,5;3,25;0\n"


@pytest.mark.parametrize(("suffix", "width"), [(".xyz", 12), (".txt", 13)])
def test_numpy_reads_text_made_from_another_format(tmp_path, scan, suffix, width):
    io.write(tmp_path / f"a{suffix}", scan)
    table = np.loadtxt(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(table, np.column_stack([scan.xyz, *scan.fields.values()])[:, :width])


def test_words_stay_text(tmp_path):
    words = np.array(["kerb, top", 'a 12" pipe', "=1+1", "two\nlines", "Café", ""])
    io.write(tmp_path / "a.csv", Cloud(np.ones((6, 3)), {"@note": words}))
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        cells = [row[3] for row in csv.reader(file)]
    assert cells == ["'@note", "kerb, top", 'a 12" pipe', "'=1+1", "two lines", "Café", ""]
    assert io.read(tmp_path / "a.csv").fields["'@note"].tolist() == cells[1:]


def test_a_quoted_cell_over_two_lines(saved):
    assert io.read(saved("a.csv", 'x,y,z,note\n1,2,3,"a\nb"\n4,5,6,c\n')).fields["note"].tolist() == ["a\nb", "c"]


def test_bytes_that_are_not_utf8_pass_through(tmp_path, saved):
    content = "x,y,z,Höhe\n1.0,2.0,3.0,Café\n".encode("latin-1")
    io.write(tmp_path / "b.csv", io.read(saved("a.csv", content)))
    assert (tmp_path / "b.csv").read_bytes() == content


def test_pts_counts(saved, refused):
    rows = "1 2 3 -900 10 20 30\n"
    cloud = io.read(saved("a.pts", f"2\n{rows * 2}1\n{rows}"))
    assert len(cloud) == 3 and list(cloud.fields) == ["intensity", "red", "green", "blue"]
    refused(saved("a.pts", "1\n1.5 2 3 -900 10 20 30,"), "line 2 has '30,' where blue")
    refused(saved("a.pts", f"2\n{rows * 2}2\n{rows}"), "declares 4 points, but there are 3")
    with pytest.warns(PcupWarning, match="all are read"):
        assert len(io.read(saved("a.pts", f"1\n{rows * 2}"))) == 2


def test_pts_from_another_format_has_the_usual_order(tmp_path, scan):
    with pytest.warns(PcupWarning, match="label, time"):
        io.write(tmp_path / "a.pts", scan)
    assert (tmp_path / "a.pts").read_text().startswith("200\n")
    expected = [scan.fields[name] for name in ("intensity", "red", "green", "blue", "nx", "ny", "nz")]
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.pts", skiprows=1)[:, 3:].T, expected)
