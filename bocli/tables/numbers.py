"""The grammar of numbers, shared by every reader of solvers' output and of users' tables.

The constants in capitals are regex fragments, to be combined into larger patterns.
"""

import math
import re
from collections.abc import Sequence

EXPONENT = r"[eEdD][-+]?[0-9]++"
MANTISSA = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)"
DECIMAL = rf"[-+]?{MANTISSA}(?:[eE][-+]?[0-9]++)?+"
"""A number as C and Python write it."""
FORTRAN_DECIMAL = rf"[-+]?{MANTISSA}(?:{EXPONENT})?+"
"""The same, with `D` allowed for `E`."""
BARE_EXPONENT = r"[-+]?[0-9]*+\.[0-9]++[-+][0-9]{3}(?![0-9.])"
"""Fortran drops the `E` when the exponent needs three digits: `-8.050566-121`."""
DECIMAL_COMMA = r"[-+]?[0-9]*+,[0-9]++(?:[eE][-+]?[0-9]++)?+"
NOT_FINITE = r"(?i:[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?|1\.#[a-z]+[0-9]*))"
OVERFLOW = r"\*{3,}+"
"""What Fortran prints for a number that is too wide for its field."""
NO_RESULT = r"(?i:\*+|-+|\?+|n/?a|none|null|failed|diverged|aborted)"
"""What a solver prints where it has no number to give."""

GROUPED_NUMBER = re.compile(
    r"[-+]?(?:[1-9][0-9]{0,2}(?P<group>[.,'’\s])[0-9]{3}(?:(?P=group)[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
    r"(?:(?!(?P=group))[.,][0-9]+)?"
)
"""A number with thousands marks: `1,234.5`, `1 234,5`, or `12,34,567`, for which `group` is None."""
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9][0-9]{0,2}(?P<mark>[.,])[0-9]{3}")
"""`1,234` or `1.234`, whose mark is a decimal one in some countries and groups thousands in others."""
COMMA_NUMBER = re.compile(DECIMAL_COMMA)
VALUE = re.compile(rf"{BARE_EXPONENT}|{FORTRAN_DECIMAL}|{NOT_FINITE}|{OVERFLOW}")
"""Whatever a solver prints in the place of a number."""

_SOLVER_NUMBER = re.compile(rf"(?P<bare>{BARE_EXPONENT})|{FORTRAN_DECIMAL}|(?P<not_finite>{NOT_FINITE})")
_DIGITS_AFTER_MARK = re.compile(r"[-+]?[0-9]*(?P<fraction>[.,][0-9]*)?(?P<exponent>[eEdD]?[-+]?[0-9]*)")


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
    return bool(COMMA_NUMBER.fullmatch(text) or GROUPED_NUMBER.fullmatch(text))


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
