"""Numbers as they are put to a reader."""

from bocli.problem.parameters import is_number, spell
from bocli.trial import Value


def figure(value: Value, digits: int = 4) -> str:
    """Rounded, but never to fewer digits than stand before the point: 12346, not 1.235e+04."""
    if not is_number(value):
        return spell(value)
    if 10**digits <= abs(value) + 0.5 < 1e9:
        return f"{value:.0f}"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def percent(share: float) -> str:
    return f"{100 * share:.0f}%" if abs(share) >= 0.0995 or abs(share) < 5e-4 else f"{100 * share:.1f}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
