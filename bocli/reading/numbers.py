"""Numbers as solvers print them and as each country spells them in a cell, booleans, and text that stays text.

The constants that are not compiled are regex fragments, to be combined into larger patterns.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bocli.errors import InputError

EXPONENT = r"[eEdD][-+]?[0-9]++"
MANTISSA = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)"
DECIMAL = rf"[-+]?{MANTISSA}(?:[eE][-+]?[0-9]++)?+"
"""A number as C and Python write it."""
FORTRAN_DECIMAL = rf"[-+]?{MANTISSA}(?:{EXPONENT})?+"
"""The same, with `D` allowed for `E`."""
_BARE_EXPONENT = r"[-+]?[0-9]*+\.[0-9]++[-+][0-9]{3}(?![0-9.])"
"""Fortran drops the `E` when the exponent needs three digits: `-8.050566-121`."""
_DECIMAL_COMMA = r"[-+]?[0-9]*+,[0-9]++(?:[eE][-+]?[0-9]++)?+"
NOT_FINITE = r"(?i:[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?|1\.#[a-z]+[0-9]*))"
OVERFLOW = r"\*{3,}+"
"""What Fortran prints for a number that is too wide for its field."""
NO_RESULT = r"(?i:\*+|-+|\?+|n/?a|none|null|failed|diverged|aborted)"
"""What a solver prints where it has no number to give."""

_GROUPED_NUMBER = re.compile(
    r"[-+]?(?:[1-9][0-9]{0,2}(?P<group>[.,'’\s])[0-9]{3}(?:(?P=group)[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
    r"(?:(?!(?P=group))[.,][0-9]+)?"
)
"""A number with thousands marks: `1,234.5`, `1 234,5`, or `12,34,567`, for which `group` is None."""
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9][0-9]{0,2}(?P<mark>[.,])[0-9]{3}")
"""`1,234` or `1.234`, whose mark is a decimal one in some countries and groups thousands in others."""
COMMA_NUMBER = re.compile(_DECIMAL_COMMA)
VALUE = re.compile(rf"{_BARE_EXPONENT}|{FORTRAN_DECIMAL}|{NOT_FINITE}|{OVERFLOW}")
"""Whatever a solver prints in the place of a number."""

_SOLVER_NUMBER = re.compile(rf"(?P<bare>{_BARE_EXPONENT})|{FORTRAN_DECIMAL}|(?P<not_finite>{NOT_FINITE})")
_DIGITS_AFTER_MARK = re.compile(r"[-+]?[0-9]*(?P<fraction>[.,][0-9]*)?(?P<exponent>[eEdD]?[-+]?[0-9]*)")

_PLAIN = re.compile(DECIMAL)
_NUMERAL = re.compile(r"\s*[-+−.]*[0-9][-+0-9.,;eEdD\s]*")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]\d+$)")
_ERROR_VALUE = re.compile(rf"{NOT_FINITE}|#[^\W\d][\w/]*[!?]?|Err:\d+|n/?a|null|none", re.IGNORECASE)
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "1", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"), True),
    **dict.fromkeys(("false", "no", "0", "falsch", "faux", "falso", "onwaar"), False),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def solver_number(text: str) -> float | None:
    """The number that a solver printed, NaN for `nan` or `inf`, and None for any other text."""
    text = text.strip()
    match = _SOLVER_NUMBER.fullmatch(text)
    if match is None:
        return None
    if match["not_finite"]:
        return math.nan
    if match["bare"]:
        return float(f"{text[:-4]}e{text[-4:]}")
    return float(text.lower().replace("d", "e"))


def is_value(text: str) -> bool:
    """Whether the solver meant a number here, even one that is not finite or overflowed its field."""
    return VALUE.fullmatch(text) is not None


def is_localized(text: str) -> bool:
    """Whether the text is a number with a decimal comma or with thousands marks."""
    return bool(COMMA_NUMBER.fullmatch(text) or _GROUPED_NUMBER.fullmatch(text))


def looks_cut(text: str, earlier: Sequence[str]) -> bool:
    """Whether a number at the very end of a file has fewer decimals, or less exponent, than the ones before it."""
    last = _DIGITS_AFTER_MARK.fullmatch(text)
    others = [match for each in earlier if each and (match := _DIGITS_AFTER_MARK.fullmatch(each))]
    if last is None or not others:
        return False
    if is_unusually_short(len(last["exponent"]), [len(each["exponent"]) for each in others]):
        return True
    fractions = [len(each["fraction"] or "") for each in others]
    # One earlier number as short as 1.25 does not show that the solver prints a fixed number of decimals.
    shows_format = len(fractions) > 1 or fractions[0] > len(".25")
    return shows_format and not last["exponent"] and is_unusually_short(len(last["fraction"] or ""), fractions)


def is_unusually_short(length: int, earlier: Sequence[int]) -> bool:
    """Whether a length is below the earlier ones by more than they differ among themselves."""
    spread = max(earlier) - min(earlier)
    return length < min(earlier) - spread


@dataclass(frozen=True)
class Notation:
    """What `1,234` and `1.234` mean in one file: each mark is the decimal one, groups thousands, or is in doubt.

    This is for a user's sheet, which is seen whole and may have thousands marks. `SolverTable` has a stricter rule,
    since it sees only the rows so far, and refuses thousands marks.
    """

    decimal: str = "."
    grouping: str = ""

    @classmethod
    def of_mark(cls, decimal: str) -> Self:
        """The notation with this decimal mark, in which the other mark groups thousands."""
        return cls(decimal, "," if decimal == "." else ".")

    @classmethod
    def of_columns(cls, columns: Mapping[int, Iterable[str]], separator: str) -> dict[int, Self]:
        """Each column's notation, as proved by the whole file's unambiguous cells or, if they disagree, by its own."""
        shown = {index: _marks(cells) for index, cells in columns.items()}
        decimals = {mark for marks, _ in shown.values() for mark in marks}
        groups = {mark for _, marks in shown.values() for mark in marks}
        if len(decimals) == 1:
            return dict.fromkeys(columns, cls(*decimals, *groups))
        usual = cls("" if separator == ";" or "." in groups else ".")
        return {
            index: cls(*own, *grouping) if len(own) == 1 and own.isdisjoint(groups) else usual
            for index, (own, grouping) in shown.items()
        }

    def leaves_in_doubt(self, text: str) -> bool:
        """Whether the text is a number such as `1,234` whose mark this notation does not explain."""
        match = AMBIGUOUS_NUMBER.fullmatch(_tidy(text))
        return match is not None and match["mark"] not in (self.decimal, self.grouping)


POINT = Notation()


def _marks(cells: Iterable[str]) -> tuple[set[str], set[str]]:
    """The decimal marks and the thousands marks that these cells prove."""
    decimals, groups = set(), set()
    for cell in cells:
        if "," not in cell and ("." not in cell or ("." in decimals and cell.count(".") == 1)):
            continue  # it proves nothing new
        cell = _tidy(cell)
        if AMBIGUOUS_NUMBER.fullmatch(cell):
            continue
        if _PLAIN.fullmatch(cell):
            decimals.add(".")
        elif COMMA_NUMBER.fullmatch(cell):
            decimals.add(",")
        elif match := _GROUPED_NUMBER.fullmatch(cell):
            groups.add(match["group"] or ",")
            decimals.update({".", ","}.intersection(cell) - {match["group"] or ","})
    groups &= {".", ","}
    return decimals | {"," if mark == "." else "." for mark in groups}, groups


def _tidy(text: str) -> str:
    return text.strip().removeprefix("'").replace("−", "-")


def parse_number(text: str, notation: Notation = POINT) -> float:
    """The number in a user's cell, or NaN for `nan`, `#DIV/0!` and the like.

    Raises InputError, without a file or line, for other text and for an ambiguous number.
    """
    if notation.decimal == "." and _PLAIN.fullmatch(text):
        return float(text)
    cell = _FORTRAN_EXPONENT.sub("e", _tidy(text))
    if match := AMBIGUOUS_NUMBER.fullmatch(cell):
        whole, fraction = cell.replace(match["mark"], ""), cell.replace(",", ".")
        if notation.leaves_in_doubt(cell):
            raise InputError(f"'{cell}' could be {whole} or {fraction}. Write {whole}, or {cell}0 for the fraction.")
        return float(fraction if match["mark"] == notation.decimal else whole)
    if _PLAIN.fullmatch(cell) or COMMA_NUMBER.fullmatch(cell):
        return float(cell.replace(",", "."))
    if match := _GROUPED_NUMBER.fullmatch(cell):
        return float(cell.replace(match["group"] or ",", "").replace(",", "."))
    if _is_error(cell):
        return math.nan
    if cell.startswith("="):
        raise InputError(f"'{cell[:60]}' is a formula with no saved result. Recalculate in a spreadsheet, and save.")
    raise InputError(f"'{cell[:60]}' is not a number. Write a plain number, with no unit or % sign.")


def is_numeral(text: str) -> bool:
    """Whether it has only a number's digits and marks, in any notation."""
    return _NUMERAL.fullmatch(text) is not None


def may_be_a_unit(text: str) -> bool:
    """Whether it could be a unit, such as `kg`, `[-]` or `1/s`, and not a number with a slip in it."""
    if re.fullmatch(r"\s*(?:\[.*\]|\(\D.*\))\s*", text):
        return True
    return not re.search(r"(?<![a-zA-Z])\d(?!/)", re.sub(r"(?<=[a-zA-Z])[-^]+", "", text)) and not _is_error(text)


def _is_error(text: str) -> bool:
    return bool(_ERROR_VALUE.fullmatch(text.strip()))


def parse_boolean(text: str) -> bool | None:
    """The truth value that a spreadsheet in any of several languages shows as this text, or None."""
    return _BOOLEANS.get(text.strip().casefold())


def is_reformatted(cell: str, text: str) -> bool:
    """Whether a spreadsheet shows `text`, such as `10%`, `1:2` or `3/4`, as this percentage, time or date."""
    cell = cell.strip().lower()
    if text.endswith("%"):
        shown, meant = (each.replace(",", ".").removesuffix("%").strip() for each in (cell, text))
        return cell.endswith("%") and all(map(_PLAIN.fullmatch, (shown, meant))) and float(shown) == float(meant)
    if not (pair := re.fullmatch(r"(\d\d?)([-/:])(\d\d?)", text)):
        return False
    first, second = int(pair[1]), int(pair[3])
    if pair[2] == ":":
        return bool(re.fullmatch(rf"0?{first}:{second:02}(?::00)?(?: [ap]m)?", cell))
    if date := re.fullmatch(r"(\d\d?)[./](\d\d?)[./]\d+|\d{4}-(\d\d)-(\d\d)(?: 00:00:00)?", cell):
        return {int(part) for part in date.groups() if part} == {first, second}
    date = re.fullmatch(rf"(\d\d?)[-. ]+({'|'.join(_MONTHS)})", cell)
    return date is not None and {int(date[1]), _MONTHS.index(date[2]) + 1} == {first, second}


def format_number(value: float) -> str:
    """The shortest text that reads back as the same number, without a final `.0`."""
    return repr(value).removesuffix(".0")


def unmistakable(number: str) -> str:
    """The number, with a zero added to one like `1.234`, which could pass for thousands among decimal commas."""
    return f"{number}0" if "." in number and AMBIGUOUS_NUMBER.fullmatch(number) else number


def guard(text: str) -> str:
    """The text for a CSV cell, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(cell: str) -> str:
    """The text that `guard` was given."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
