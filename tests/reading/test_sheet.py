import csv
import io
import os
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from bocli import InputError
from bocli.reading.numbers import parse_number
from bocli.reading.sheet import Sheet
from bocli.reading.user_files import MAX_BYTES, MAX_ROWS, other_rows, read_sheet

FLOATS = st.floats(allow_nan=False, allow_infinity=False)


def numbers(sheet):
    columns = sheet.columns(["a", "b"]).values()
    notations = sheet.notations(columns)
    return [tuple(parse_number(row.cells[index], notations[index]) for index in columns) for row in sheet.rows]


@given(st.lists(st.tuples(FLOATS, FLOATS)), st.sampled_from(",;\t "), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_any_separator_and_decimal_mark_give_the_same_numbers(rows, separator, ending, comma):
    rows, stream = [(0.5, 0.25), *rows], io.StringIO()
    cells = [[repr(value).replace(".", "," if comma else ".") for value in row] for row in rows]
    csv.writer(stream, delimiter=separator, lineterminator=ending).writerows([["Results"], [], ["A", "b"], *cells])
    assert numbers(Sheet.of_text(stream.getvalue(), "t.csv", ["a", "b"])) == rows


@pytest.mark.parametrize(
    ("text", "names"),
    [("e\ne,1\n2,3", ["e", "1"]), ('x,y\n"\nx",y,z\n1,2,3', ["x", "y", "z"]), ("x;y\nx,y\n1,2", ["x", "y"])],
)
def test_a_better_header_is_found_below_a_line_that_has_names(text, names):
    sheet = Sheet.of_text(text, "t.csv", names)
    assert (sheet.header_line, sheet.header) == (2, names)


@given(st.text('ab,;"\t\r\n 1.#'))
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        sheet = Sheet.of_text(text, "t.csv", ["a", "b"])
    except InputError as error:
        assert error.where.startswith("t.csv:")
    else:
        assert all(len(row.cells) == len(sheet.header) for row in sheet.rows)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a;b\n1,234;0,5", 1.234),
        ("a;b\n1.234;0.5", 1.234),
        ("a;b\n1.234;2.000,5", 1234),
        ("a;b\n1,234;2,000.5", 1234),
        ('a,b\n"1,234",0.5\n"2,5",1', 1.234),
    ],
)
def test_other_cells_settle_a_doubtful_number(text, value):
    assert numbers(Sheet.of_text(text, "t.csv", ["a", "b"]))[0][0] == value


@pytest.mark.parametrize("text", ["a;b\n1,234;5", "a;b\n1.234;0,5", 'a,b\n"1,234",0.5'])
def test_a_doubtful_number_gets_a_message(text):
    with pytest.raises(InputError, match=r"could be 1234 or 1\.234"):
        numbers(Sheet.of_text(text, "t.csv", ["a", "b"]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["T (°C)", "²"])
def test_the_encodings_that_excel_saves(tmp_path, encoding, title):
    (tmp_path / "t.csv").write_text(f"{title}\t€\tb\n1\t½\t2\n", encoding=encoding)
    assert read_sheet(tmp_path / "t.csv", ["b"]).header == [title, "€", "b"]


def test_the_limits(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a," * 20_001)
    with pytest.raises(InputError, match="20,000 columns"):
        read_sheet(path, ["a"])
    path.write_text("a\n" + "1\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match="1,000,000 rows"):
        read_sheet(path, ["a"])
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(InputError, match="200 MB"):
        read_sheet(path, ["a"])


def test_a_workbook_past_the_limit_is_refused_unparsed(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<row><c><v>1</v></c></row>" * (MAX_ROWS + 2))
    with pytest.raises(InputError, match="1,000,000 rows"):
        read_sheet(tmp_path / "t.xlsx", ["a"])


@given(st.lists(st.tuples(FLOATS, FLOATS), min_size=1, max_size=5))
@settings(max_examples=15)
def test_a_workbook_gives_its_numbers(rows):
    workbook = Workbook()
    rows = [(float(f"{a:.14g}"), float(f"{b / 2:.14g}")) for a, b in rows if abs(a) < 1e308]
    for row in (["Results"], ["a", "b"], *rows):
        workbook.active.append(row)
    with tempfile.TemporaryDirectory() as folder:
        workbook.save(path := Path(folder, "t.xlsx"))
        assert numbers(read_sheet(path, ["a", "b"])) == rows


@pytest.mark.parametrize(("row", "units"), [("m/s,[-]", True), ("1/s,m^2", True), ("2 m,3 kg", False), (",nan", False)])
def test_a_row_of_units_is_told_from_a_bad_row(row, units):
    sheet = Sheet.of_text(f"a,b\n{row}\n1,2\n", "t.csv", ["a", "b"])
    assert (other_rows(sheet, [0, 1], []).get(2) == "units") is units


def test_an_unquoted_decimal_comma_does_not_shift_into_an_empty_column():
    with pytest.raises(InputError, match=r"t\.csv:3: this row has 4 cells"):
        Sheet.of_text("a,b,note\n0.1,2,ok\n0,5,3,\n", "t.csv", ["a", "b"])
