"""A parameter's value from what a user typed, in a cell, a config or on the command line."""

import math
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from numbers import Real as Number

from bocli.errors import InputError, did_you_mean
from bocli.problem.parameters import Choice, Parameter, Stepped, format_value, is_number, rounded, rounded_within
from bocli.tables.cells import POINT, Notation, format_number, is_reformatted, parse_boolean, parse_number, unguard
from bocli.trial import Value


def parse_value(parameter: Parameter, text: str, notation: Notation = POINT) -> Value:
    """The value that the text spells, which may lie outside the bounds or choices: `parameter.contains` tells.

    Raises InputError, without a place, where it spells no value of the parameter's kind.
    """
    if isinstance(parameter, Choice) and (choice := _choice(parameter, unguard(text), notation)) is not None:
        return choice
    if not text.strip():
        raise InputError(f"{parameter.name} has no value.")
    if isinstance(parameter, Choice) and not parameter.ordered:
        return unguard(text).strip()
    try:
        number = parse_number(text, notation)
    except InputError as error:
        raise InputError(f"{parameter.name}: {error.message}") from None
    if not math.isfinite(number):
        raise InputError(f"{parameter.name}: '{text.strip()}' is not a finite number.")
    return int(number) if isinstance(parameter, Stepped) and parameter.integer and number.is_integer() else number


def coerce_value(parameter: Parameter, value: object) -> Value:
    """As `parse_value`, for a Python or NumPy value."""
    if isinstance(value, Number) and not isinstance(value, bool):
        try:
            number = float(value)
        except OverflowError:
            raise InputError(f"{parameter.name}: the number is too large.") from None
        return parse_value(parameter, format_number(number))
    if isinstance(value, Collection) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0:
        raise InputError(f"{parameter.name} takes one value, not a {type(value).__name__}.")
    return parse_value(parameter, "" if value is None else str(value))


def to_solver_digits(parameter: Parameter, value: Value) -> Value:
    """The value with the 12 digits that the solver gets. Rounding takes no value out of its bounds."""
    if not isinstance(value, float):
        return value
    if isinstance(parameter, Choice) or not parameter.contains(value):
        return rounded(value)
    return rounded_within(value, parameter.low, parameter.high)


def parse_assignments(words: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """`NAME=VALUE` words as the text given for each name."""
    texts: dict[str, str] = {}
    for word in words:
        if "=" not in word:
            raise InputError(f"'{word}' is not NAME=VALUE. The names are: {', '.join(names)}.")
        name = max((name for name in names if word.startswith(f"{name}=")), key=len, default=word.partition("=")[0])
        require_known([name], names)
        if name in texts:
            raise InputError(f"{name} is given twice.")
        texts[name] = word[len(name) + 1 :]
    return texts


def require_known(given: Iterable[str], names: Collection[str]) -> None:
    for name in given:
        if name not in names:
            hint = did_you_mean(str(name), names) or f" The names are: {', '.join(names)}."
            raise InputError(f"'{name}' is not a name that can be given here.{hint}")


def brief(value: object) -> str:
    """A caller's value, short enough for a message."""
    try:
        return f"{value!r:.60}"
    except ValueError:  # Python prints no integer of more than 4,300 digits
        return f"this {type(value).__name__}"


def describe(parameter: Parameter) -> str:
    """The values that it takes, in words."""
    if isinstance(parameter, Choice):
        return f"one of {', '.join(parameter.by_spelling)}"
    words = f"{format_value(parameter.low)} to {format_value(parameter.high)}"
    if isinstance(parameter, Stepped):
        words += (
            " in whole numbers" if parameter.integer and parameter.step == 1 else f" by {format_value(parameter.step)}"
        )
    return f"{words} (log)" if parameter.log else words


def _choice(parameter: Choice, text: str, notation: Notation) -> Value | None:
    """The choice so spelt, or else the only one that a spreadsheet would turn into this text."""
    if (exact := parameter.by_spelling.get(text)) is not None:
        return exact
    matches: Sequence[Value] = [each for each in parameter.choices if _fold(format_value(each)) == _fold(text)]
    if not matches:
        with suppress(InputError):
            number = parse_number(text, notation)
            matches = [each for each in parameter.choices if math.isclose(_as_number(each), number, rel_tol=1e-11)]
    if not matches and (truth := parse_boolean(text)) is not None:
        matches = [
            each for each in parameter.choices if not is_number(each) and parse_boolean(format_value(each)) is truth
        ]
    if not matches:
        matches = [each for each in parameter.choices if isinstance(each, str) and is_reformatted(text, each)]
    if len(matches) > 1:
        raise InputError(
            f"{parameter.name}: '{text}' could be {' or '.join(map(format_value, matches))}. Write it in full."
        )
    return matches[0] if matches else None


def _fold(text: str) -> str:
    """The text with its case, spaces and accents normalized."""
    return unicodedata.normalize("NFC", " ".join(text.casefold().split()))


def _as_number(choice: Value) -> float:
    try:
        return parse_number(format_value(choice))
    except InputError:
        return math.nan
