"""The units that solvers print after a number or in a heading, told from remarks. None is ever converted."""

import re
from functools import lru_cache

_SPELLINGS = {
    "s": "sec secs second seconds",
    "ms": "msec millisecond milliseconds",
    "us": "usec microsecond microseconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "day": "days",
    "year": "years yr",
    "m": "meter meters metre metres",
    "mm": "millimeter millimeters millimetre millimetres",
    "um": "micron microns",
    "in": "inch inches",
    "ft": "foot feet",
    "g": "gram grams",
    "kg": "kilogram kilograms",
    "t": "tonne tonnes",
    "lb": "lbs lbm",
    "N": "newton newtons",
    "kN": "kilonewton kilonewtons",
    "Pa": "pascal pascals",
    "W": "watt watts",
    "J": "joule joules",
    "V": "volt volts",
    "K": "kelvin",
    "C": "°c degc celsius",
    "F": "°f degf fahrenheit",
    "deg": "° degree degrees",
    "rad": "radian radians",
    "Ohm": "ohm ohms",
    "B": "byte bytes",
    "Btu": "btu",
    "%": "percent",
}
_SYMBOLS = {spelling: symbol for symbol, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# T, H and S count only with a prefix, since alone they are more often flags.
_SYMBOL = re.compile(
    r"""[pnumkKMGT]?(?:[mgsAKNJWVFCLB]|Pa|Hz|Ohm|ohm|Wh|Ah|eV|VA|bar|mol|rad|cal)|[pnumk][THS]|[KMGT]iB|[cd]m|hPa|daN
    |min|h|day|year|in|ft|mi|mil|t|lb|lbf|kgf|kips?|oz|slug|psi[ag]?|ksi|psf|atm|[Tt]orr|mmHg|hp|k?Btu|gal|gpm|cfm|mph
    |kph|kt|knots|deg|rpm|dB[mA]?|cP|ppm|counts|%""",
    re.VERBOSE,
)
_SCALES = frozenset(["p", "n", "u", "m", "k", "K", "M", "Meg", "meg", "G", "%", "ppm", "thousand", "million"])
_PLAIN = str.maketrans({"µ": "u", "μ": "u", "Ω": "Ohm", "\u2126": "Ohm", "²": "2", "³": "3", "⁻": "-", "¹": "1"})
_FACTOR = re.compile(r"(/?)(?:1(?=/)|([A-Za-z°%]+)(?:\^|\*\*)?(-?[1-4])?)[-*·⋅. ]?")
_WORD = r"(?:[^\W\d]|[°%]|1/)[\w°%/^*·⋅⁻.-]*+"
# A word before `=` or `:` is the next label.
_AFTER_NUMBER = re.compile(
    rf"[ \t\xa0]*+[(\[]?(?P<first>{_WORD})(?![ \t]*[=:(]\S|[ \t]*[=:])(?P<second> {_WORD}(?![ \t]*[=:]))?"
    rf"|[ \t\xa0]*+(?P<before_remark>{_WORD}) +\("
)
_ALSO_A_WORD = re.compile(r"(?:in|min) +\w")


def units_differ(first: str, second: str) -> bool:
    """Whether these are two real units, and not the same one. A bare scale, such as `k`, also differs from none."""
    one, other = _canonical(first), _canonical(second)
    return one != other and (bool(one and other) or (one or other) in _SCALES)


def is_unit(text: str) -> bool:
    """Whether the text is a unit, such as `kN`, `m/s^2` or `seconds`, and no remark."""
    return bool(_canonical(text))


def unit_after(text: str, position: int) -> str:
    """The unit that follows a number which ends at `position`, or ''."""
    found = _AFTER_NUMBER.match(text, position)
    if found is None:
        return ""
    first = found["first"] or found["before_remark"]
    if found["first"] and _ALSO_A_WORD.match(text, found.start("first")):
        return ""
    candidates = (each.rstrip(".") for each in (first + (found["second"] or ""), first))
    return next((each for each in candidates if is_unit(each) and not each.endswith((" in", " min"))), "")


@lru_cache(maxsize=256)
def _canonical(text: str) -> str:
    """One spelling for all those of a unit, or '' for a text that is no unit."""
    text = re.sub(r"[()\[\]]", "", text.strip()).translate(_PLAIN)
    if text in _SCALES:
        return text
    factors = list(_FACTOR.finditer(text))
    if text == "N/A" or "".join(factor[0] for factor in factors) != text:
        return ""
    parts, is_divisor = [], False
    for slash, word, power in (factor.groups() for factor in factors if factor[2]):
        is_divisor = is_divisor or bool(slash)
        exponent = int(power or 1) * (-1 if is_divisor else 1)
        torque = re.fullmatch(r"([mkM]?N)(m?m)", word)
        for symbol in torque.groups() if torque else [_SYMBOLS.get(word.lower(), word)]:
            if not _SYMBOL.fullmatch(symbol):
                return ""
            parts.append(symbol if exponent == 1 else f"{symbol}^{exponent}")
    return " ".join(sorted(parts))
