import csv
import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bocli import InputError
from bocli.tables.cells import parse_number
from bocli.tables.files import MAX_BYTES, MAX_ROWS, read_sheet
from bocli.tables.sheet import Sheet

FLOATS = st.floats(allow_nan=False, allow_infinity=False)


def numbers(sheet):
    columns = sheet.columns(["a", "b"]).values()
    notation = sheet.notation(columns)
    return [tuple(parse_number(row.cells[index], notation) for index in columns) for row in sheet.rows]


@given(st.lists(st.tuples(FLOATS, FLOATS)), st.sampled_from(",;\t "), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_any_separator_and_decimal_mark_give_the_same_numbers(rows, separator, ending, comma):
    rows, stream = [(0.5, 0.25), *rows], io.StringIO()
    cells = [[repr(value).replace(".", "," if comma else ".") for value in row] for row in rows]
    csv.writer(stream, delimiter=separator, lineterminator=ending).writerows([["Results"], [], ["A", "b"], *cells])
    assert numbers(Sheet.of_text(stream.getvalue(), "t.csv", ["a", "b"])) == rows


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
    [("a;b\n1,234;0,5", 1.234), ("a;b\n1.234;0.5", 1.234), ("a;b\n1.234;2.000,5", 1234), ("a;b\n1,234;2,000.5", 1234)],
)
def test_other_cells_settle_a_doubtful_number(text, value):
    assert numbers(Sheet.of_text(text, "t.csv", ["a", "b"]))[0][0] == value


@pytest.mark.parametrize("text", ["a;b\n1,234;5", "a;b\n1.234;0,5", 'a,b\n"1,234",0.5'])
def test_a_doubtful_number_gets_a_message(text):
    with pytest.raises(InputError, match=r"could be 1234 or 1\.234"):
        numbers(Sheet.of_text(text, "t.csv", ["a", "b"]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encodings_that_excel_saves(tmp_path, encoding):
    (tmp_path / "t.csv").write_text("T (°C)\tb\n1\t2\n", encoding=encoding)
    assert read_sheet(tmp_path / "t.csv", ["b"]).header == ["T (°C)", "b"]


def test_the_limits(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a\n" + "1\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match="1,000,000 rows"):
        read_sheet(path, ["a"])
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(InputError, match="200 MB"):
        read_sheet(path, ["a"])


def test_an_unquoted_decimal_comma_does_not_shift_into_an_empty_column():
    with pytest.raises(InputError, match=r"t\.csv:3: this row has 4 cells"):
        Sheet.of_text("a,b,note\n0.1,2,ok\n0,5,3,\n", "t.csv", ["a", "b"])
