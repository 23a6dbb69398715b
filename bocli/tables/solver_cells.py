"""Numbers as solvers spell them, and a line of a solver's table as cells."""

import csv
import math
import re
from itertools import pairwise

_PLAIN = r"[-+]?(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eEdD][-+]?[0-9]++)?+"
# Fortran drops the E when the exponent needs three digits: -8.050566-121.
_BARE_EXPONENT = r"[-+]?[0-9]*+\.[0-9]++[-+][0-9]{3}(?![0-9.])"
_NOT_FINITE = r"(?i:[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?|1\.#(?:inf|ind|qnan)[0-9]*))"
_OVERFLOW = r"\*{3,}+"

_NUMBER = re.compile(rf"(?P<bare>{_BARE_EXPONENT})|{_PLAIN}|(?P<not_finite>{_NOT_FINITE})")
_VALUE = re.compile(rf"{_BARE_EXPONENT}|{_PLAIN}|{_NOT_FINITE}|{_OVERFLOW}")
_ONLY_NUMBERS = re.compile(rf"\s*+(?:{_PLAIN}(?:\s++|$))++")
_DECIMAL_COMMA = r"[-+]?[0-9]++(?:,[0-9]++)?+(?:[eE][-+]?[0-9]++)?+"
_DECIMAL_COMMA_CELL = re.compile(_DECIMAL_COMMA)
_DECIMAL_COMMA_LINE = re.compile(rf"{_DECIMAL_COMMA}(?:\s++{_DECIMAL_COMMA})++")
# A name keeps its argument, as in mag(U).
_TOKEN = re.compile(r'"[^"]*"|-?[A-Za-z]\w*+\([A-Za-z_][^\s()]*+\)|-?nan\(\w*\)|[^\s,;()\[\]]+')


def parse_number(text: str) -> float | None:
    """None for anything but one number; NaN for the spellings of a value that is not finite."""
    text = text.strip()
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    if match["not_finite"]:
        return math.nan
    return float(f"{text[:-4]}e{text[-4:]}" if match["bare"] else text.lower().replace("d", "e"))


def is_value(cell: str) -> bool:
    """Whether the solver meant a number here, even one that overflowed its field."""
    return _VALUE.fullmatch(cell) is not None


def plain_cells(line: str) -> list[str] | None:
    """The cells of the commonest kind of line: ordinary numbers between spaces."""
    return line.split() if _ONLY_NUMBERS.fullmatch(line) else None


def delimited_cells(line: str) -> list[str] | None:
    """The cells of a line that has commas, semicolons or bars between them."""
    line = line.strip()
    if "|" in line:
        return [cell.strip() for cell in line.strip("|").split("|")]
    delimiter = ";" if ";" in line.rstrip(";") else ","
    if delimiter not in line or _DECIMAL_COMMA_LINE.fullmatch(line):
        return None
    fields = next(csv.reader([line.replace("\t", " ")], delimiter=delimiter, skipinitialspace=True))
    return [_with_decimal_point(field.strip()) if delimiter == ";" else field.strip() for field in fields]


def split_cells(line: str) -> list[str]:
    """A cell for each value: a vector's parentheses are ignored, and fixed-width fields that touch are parted."""
    fields = delimited_cells(line)
    if fields is not None:
        return [cell for field in fields for cell in _components(field)]
    if _DECIMAL_COMMA_LINE.fullmatch(line.strip()):
        return line.replace(",", ".").split()
    return [cell for token in _TOKEN.findall(line) for cell in _parted(token.strip('"'))]


def split_groups(line: str) -> list[str]:
    """Split at spaces, except within quotes or brackets and after a comma: `1 (2 3 4) 5, 6` has three groups."""
    groups, depth = [""], 0
    for piece in re.findall(r'"[^"]*"|,\s*|\s+|.', line.strip()):
        depth += (piece in "([") - (piece in ")]")
        if piece.isspace() and depth <= 0:
            groups.append("")
        else:
            groups[-1] += piece
    return groups


def _with_decimal_point(cell: str) -> str:
    return cell.replace(",", ".") if _DECIMAL_COMMA_CELL.fullmatch(cell) else cell


def _components(field: str) -> list[str]:
    tokens = _TOKEN.findall(field)
    return tokens if tokens and all(map(is_value, tokens)) else [field]


def _parted(token: str) -> list[str]:
    """`1.0E+00-2.0E+00` and `66.3397*******` are two cells each; a date such as `2024-01-05` is one."""
    pieces = _VALUE.findall(token)
    touching = all((piece[0] in "-+" and "." in piece) or "*" in piece + before for before, piece in pairwise(pieces))
    return pieces if pieces and touching and "".join(pieces) == token else [token]
