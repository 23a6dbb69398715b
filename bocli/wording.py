"""Numbers, changes and counts as text for readers."""

import math
from collections.abc import Callable, Iterable, Sequence

from bocli.problem.parameters import format_value, is_number
from bocli.trial import Value

Say = Callable[[str], None]
"""Takes a few words on the step that a long piece of work has reached."""


def silent(step: str) -> None:
    """The `Say` of work that nobody watches."""


def figure(value: Value, digits: int = 4) -> str:
    """A value to `digits` significant digits. Below a million it has no exponent: 12346, or to two digits 12000."""
    if not is_number(value):
        return format_value(value)
    if 10**digits <= abs(value) + 0.5 < 1e6:
        return f"{value if digits > 2 else float(f'{value:.{digits}g}'):.0f}"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def extra_digits(values: Iterable[Value | None]) -> int:
    """The number of leading digits that these numbers share, and so of extra digits needed to tell them apart."""
    numbers = [value for value in values if is_number(value)]
    spread = max(numbers, default=0) - min(numbers, default=0)
    if not 0 < spread < math.inf:
        return 0
    size = max(*map(abs, numbers), spread)
    return min(int(math.log10(size / spread)), 10)


def percent(share: float) -> str:
    """A share as a percentage, with one decimal between 0.05% and 10%."""
    return f"{100 * share:.0f}%" if abs(share) >= 0.0995 or abs(share) < 5e-4 else f"{100 * share:.1f}%"


def change(before: Value | None, after: Value | None) -> str:
    """The change in words: as a percentage between positive values of similar size, and otherwise as a difference."""
    if not is_number(before) or not is_number(after) or before == after:
        return ""
    share = abs(after - before) / before if min(before, after) > 0 else 0
    amount = percent(share) if 0.001 <= share < 0.995 or 1 <= share < 10 else figure(abs(after - before))
    return f"{amount} {'higher' if after > before else 'lower'}"


def counted(count: int, noun: str) -> str:
    """A count and its noun, such as `1 trial` or `1,200 trials`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 3) -> str:
    """The first few items between commas, and how many more there are."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def time_unit(seconds: float) -> tuple[str, float]:
    """The unit that suits a duration, and its length in seconds."""
    return next(((unit, length) for unit, length in (("h", 3600), ("min", 60)) if seconds >= 2 * length), ("s", 1))


def time_span(seconds: float) -> str:
    unit, length = time_unit(seconds)
    return f"{seconds / length:,.1f} {unit}"
