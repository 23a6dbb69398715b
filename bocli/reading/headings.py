"""The cells of a line in a solver's table, and the headings that name its columns.

These rules are frozen: a new one needs a real solver's file that `after`, `until` and `regex` cannot handle.
"""

import csv
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from bocli.reading.numbers import FORTRAN_DECIMAL, VALUE, is_localized, is_value

_ONLY_NUMBERS = re.compile(rf"\s*+(?:{FORTRAN_DECIMAL}(?:\s++|$))++")
_FLAGGED_NUMBER = re.compile(rf"[^\w\s]{{0,2}}{FORTRAN_DECIMAL}[^\w\s]{{0,3}}")
# A spreadsheet may write -48.1 as (48.1), which could also be a vector of one component. It is left unread.
_ACCOUNTING_NEGATIVE = re.compile(r"\([\d.,]+\)")
# A token is quoted text, a name with its argument such as mag(U), or a run of other characters.
_TOKEN = re.compile(r'"[^"]*"|-?[A-Za-z]\w*+\([A-Za-z_][^\s()]*+\)|-?nan\(\w*\)|[^\s;()\[\]]+')

ColumnNames = Mapping[str, tuple[int, ...]]
"""The columns that each name stands for, counted from 0. A vector's name stands for several."""
_Span = tuple[int, int]

COMMENT_MARK = re.compile(r"\s*(?:[#%!]+|//)")
_UNIT = re.compile(r"\s+(?:\([^()]*\)|\[[^\[\]]*\])")
# Parentheses that touch a name often hold an argument, as in Cd(f), so only an evident unit may be left off.
_TOUCHING_UNIT = re.compile(r"\[[^\[\]]*\]$|\((?:[^()]*[/^%°][^()]*|[kMGm]?(?:Nm?|Pa|W|J|Hz|m|s|g)|K|deg|rad|dB|-)\)$")
# What follows a name in COMSOL's `T (K) @ t=0` and in EnergyPlus's `Heating [J](Monthly)`.
_AT = r" @ [^\s=]+=[^\s,]+(?:, [^\s=]+=[^\s,]+)*"
_CONDITION = re.compile(r" @ .*|(?<=\])\(\w+\)$")
_FREQUENCY = re.compile(r"\]\((?:Each Call|TimeStep|Hourly|Daily|Monthly|RunPeriod|Annual)\b[^()]*\)$", re.IGNORECASE)
_BRACKETED = re.compile(r"(?:^|\s)\(([^()]*)\)|\[([^\[\]]*)\]")
_DECLARATION = re.compile(r"\s*#?\s*VARIABLES\s*=", re.IGNORECASE)
_VECTOR_LIST = re.compile(r"\([^()]* [^()]*\)$")
_COMPONENT_LIST = re.compile(r"\s\(((?:[^(),]+,)+[^(),]+)\)")
_PHRASE = re.compile(r"\S+(?: \S+)*")
_SLACK = 4
_WORD = re.compile(r"\S+")
_CLOCK = re.compile(r"[0-9]+:[0-9]{2}:[0-9]{2}")


def is_numeric(cell: str) -> bool:
    """Whether the cell was meant as a number, even if it cannot be read as one: `3*`, `1,200.25` or `*****`."""
    return is_value(cell) or is_localized(cell) or _FLAGGED_NUMBER.fullmatch(cell) is not None


def plain_cells(line: str) -> list[str] | None:
    """The cells of a line of ordinary numbers between spaces, or None. This is the commonest line, and the fastest."""
    return line.split() if _ONLY_NUMBERS.fullmatch(line) else None


def delimiter_of(line: str) -> str | None:
    """The bar, semicolon or comma between the line's cells, or None where only white space is between them."""
    if "|" in line:
        return "|"
    if ";" in line.strip().rstrip(";"):
        return ";"
    if "," in line and not _commas_are_within_numbers(line):
        return ","
    return None


def _delimited_fields(line: str) -> list[str] | None:
    """The texts between the line's delimiters, or None where it has none."""
    delimiter = delimiter_of(line)
    if delimiter is None:
        return None
    line = line.strip()
    if delimiter == "|":
        return [field.strip() for field in line.strip("|").split("|")]
    fields = next(csv.reader([line.replace("\t", " ")], delimiter=delimiter, skipinitialspace=True))
    return [field.strip() for field in fields]


def split_cells(line: str) -> list[str]:
    """A cell for each value. A vector gives one for each component, and fixed-width fields that touch are parted."""
    fields = _delimited_fields(line)
    if fields is not None:
        return [cell for field in fields for cell in _components(field)]
    return [cell for token in _tokens(line) for cell in _touching_fields(token.strip('"'))]


def token_spans(line: str) -> list[tuple[int, int]]:
    """Where each token of a line without delimiters begins and ends."""
    return [match.span() for match in _TOKEN.finditer(line)]


def _split_groups(line: str) -> list[str]:
    """The line split at spaces, except in quotes or brackets or after a comma: `1 (2 3 4) 5, 6` has three groups."""
    groups, depth = [""], 0
    for piece in re.findall(r'"[^"]*"|,\s*|\s+|.', line.strip()):
        if piece in ("(", "["):
            depth += 1
        elif piece in (")", "]"):
            depth -= 1
        if piece.isspace() and depth <= 0:
            groups.append("")
        else:
            groups[-1] += piece
    return groups


def _commas_are_within_numbers(line: str) -> bool:
    """Whether the line is like `1,5 2,5` or `1,000 1.2`: numbers with commas in them, and white space between."""
    words = re.findall(r"[^\s();]+", line)
    if len(words) < 2 or not all(is_localized(word) and word[0] != "," for word in words if "," in word):
        return False
    return "\t" in line.strip() or sum(map(is_numeric, words)) > 1


def _tokens(text: str) -> list[str]:
    """The tokens of a text. A comma separates them too, unless it is quoted or part of a number."""
    tokens = []
    for token in _TOKEN.findall(text):
        if "," not in token or token.endswith(('"', ")")) or is_localized(token):
            tokens.append(token)
        else:
            tokens += filter(None, token.split(","))
    return tokens


def _components(field: str) -> list[str]:
    """The numbers of a field that holds a vector, or else the field itself."""
    if is_value(field) or is_localized(field) or _ACCOUNTING_NEGATIVE.fullmatch(field):
        return [field]
    tokens = _tokens(field.replace(",", " ") if field.startswith("[") else field)
    is_vector = bool(tokens) and all(is_value(token) or is_localized(token) for token in tokens)
    return tokens if is_vector else [field]


def _touching_fields(token: str) -> list[str]:
    """The cells in one token: `1.0E+00-2.0E+00` and `66.3397*******` have two each, and `2024-01-05` has one."""
    pieces = VALUE.findall(token)
    if not pieces or "".join(pieces) != token:
        return [token]
    for before, piece in pairwise(pieces):
        is_signed_real = piece[0] in "-+" and "." in piece
        if not is_signed_real and "*" not in before + piece:
            return [token]
    return pieces


def names_in(heading: str, row: str, cells: Sequence[str]) -> ColumnNames:
    """The names in one heading line. Empty unless their positions, or else their count, show which cell each has."""
    mark = COMMENT_MARK.match(heading)
    if not mark and (components := _components_in_sentence(heading, cells)):
        return components
    if delimiter_of(row) == "," and "," not in heading and re.search(r"[^\W\d] +[-+]?[0-9]+,[0-9]", row):
        return {}  # `inlet 1,5` under a heading with no comma is not the cells `inlet 1` and `5`
    text = heading[mark.end() :] if mark else heading
    spans = _spans(heading, row, cells)
    if spans and not mark and spans[0][1] < len(heading) - len(heading.lstrip()):
        # The first cell is under no name, so a count that fits may do so by chance.
        if aligned := _aligned(_PHRASE, heading, spans, cells):
            return aligned
        if _is_shifted(heading, spans):
            return {}
    return _counted(text, row, cells) or _aligned_names(text.rjust(len(heading)), spans, cells)


def declared_names(line: str) -> list[str] | None:
    """The names in Tecplot's `VARIABLES = "x", "y"`, or None for any other line."""
    declaration = _DECLARATION.match(line)
    return listed_names(line[declaration.end() :]) if declaration else None


def listed_names(text: str) -> list[str]:
    """The names in a list with commas or spaces between them, of which any may be in quotes."""
    return [name.strip("\"'").strip() for name in re.findall(r"""'[^']*'|"[^"]*"|[^\s,]+""", text)]


def one_name_each(names: Sequence[str], cells: Sequence[str]) -> ColumnNames:
    """The names, if there are as many as cells."""
    return _assigned(names, [1] * len(cells)) if len(names) == len(cells) else {}


def sparse_width(heading: str) -> int:
    """The number of columns in a heading whose names say how often each has a value, as EnergyPlus's do, or else 0."""
    names = _delimited_fields(heading) or []
    return len(names) if len(names) > 1 and all(map(_FREQUENCY.search, names[1:])) else 0


def is_full_header(heading: str, names: ColumnNames) -> bool:
    """Whether the line has a phrase for each of these names, and is no line of units."""
    return len(names) == len(_PHRASE.findall(heading)) and not any(name[:1] in "([-" for name in names)


def bracketed(name: str) -> list[str]:
    """The parts of a name that may be its unit."""
    touching = [found[0][1:-1]] if (found := _TOUCHING_UNIT.search(name)) else []
    return [*(round_ or square for round_, square in _BRACKETED.findall(name)), *touching]


def stacked_names(headings: Sequence[str], row: str, cells: Sequence[str]) -> ColumnNames:
    """The names in a fixed-width heading of several lines, matched to the cells by their position in the line.

    A cell belongs to the nearest phrase of the top line, and to the phrases right above it in the other lines.
    Empty unless every cell is under some phrase, and every phrase of the top line has a cell.
    """
    spans = token_spans(row)
    if len(headings) < 2 or len(spans) != len(cells) or any("\t" in line for line in (*headings, row)):
        return {}
    top, *lower = (list(_PHRASE.finditer(heading)) for heading in headings)
    names: dict[str, tuple[int, ...]] = {}
    for column, span in enumerate(spans):
        nearest = min(top, key=lambda phrase: _gap(phrase.span(), span))
        above = [phrase[0] for line in lower for phrase in line if _gap(phrase.span(), span) < 0]
        if not above and _gap(nearest.span(), span) >= 0:
            return {}
        for name in dict.fromkeys((nearest[0], *above, " ".join((nearest[0], *above)))):
            names[name] = (*names.get(name, ()), column)
    return names if len(top) > 1 and all(phrase[0] in names for phrase in top) else {}


def columns_named(name: str, names: ColumnNames) -> tuple[int, ...]:
    """The columns that a user's name means. An exact match wins; otherwise case, a unit or a list may differ."""
    if name in names:
        return names[name]
    near = (columns for known, columns in names.items() if name.casefold() in _short_forms(known))
    return tuple(dict.fromkeys(column for columns in near for column in columns))


def _short_forms(name: str) -> set[str]:
    forms = {name, _CONDITION.sub("", name)}
    forms |= {pattern.sub("", form) for form in forms for pattern in (_UNIT, _TOUCHING_UNIT, _VECTOR_LIST)}
    return {form.casefold() for form in forms}


def _counted(heading: str, row: str, cells: Sequence[str]) -> ColumnNames:
    """The names, if some way of splitting the heading accounts for every cell."""
    fields = _delimited_fields(heading) if delimiter_of(row) else None
    if fields and len(fields) < len(cells) and not any(cells[len(fields) :]):  # only the rows end in a delimiter
        cells = cells[: len(fields)]
    for widths in _cells_per_name(row, cells):
        for names in _splits(heading, len(widths) if delimiter_of(row) else 0):
            if len(names) == len(widths) and not {":", "="}.intersection(names):
                return _assigned(names, widths)
    return {}


def _spans(heading: str, row: str, cells: Sequence[str]) -> list[_Span]:
    """Where each cell is in the row. Empty where the two lines cannot be compared by position."""
    spans = token_spans(row)
    return spans if len(spans) == len(cells) and "\t" not in heading + row and not delimiter_of(row) else []


def _aligned_names(heading: str, spans: Sequence[_Span], cells: Sequence[str]) -> ColumnNames:
    """The names above a row that has more cells than there are names."""
    return _aligned(_PHRASE, heading, spans, cells) or _aligned(_WORD, heading, spans, cells)


def _aligned(pattern: re.Pattern[str], heading: str, spans: Sequence[_Span], cells: Sequence[str]) -> ColumnNames:
    """The names, if each is right above one cell, and only the row's first cell or a closing remark has none."""
    names = list(pattern.finditer(heading))
    below = [_cells_below(name.span(), spans) for name in names]
    first = 1 if below[:1] == [[1]] else 0
    end = first + len(names)
    if len(names) < 2 or below != [[column] for column in range(first, end)]:
        return {}
    if any(map(is_numeric, cells[end : end + 1])) or any(is_numeric(name[0]) or name[0] in ":=" for name in names):
        return {}
    return _assigned([name[0] for name in names], [1] * len(names), first)


def _is_shifted(heading: str, spans: Sequence[_Span]) -> bool:
    """Whether three of the first four names are above the cell that follows the one which counting would give them."""
    names = list(_PHRASE.finditer(heading))[:4]
    return sum(index + 1 in _cells_below(name.span(), spans)[:1] for index, name in enumerate(names)) > 2


def _cells_below(name: _Span, spans: Sequence[_Span]) -> list[int]:
    """The cells that a name overlaps, or else the nearest that it only just misses."""
    for slack in range(_SLACK + 1):
        first = bisect_right(spans, name[0] - slack, key=lambda span: span[1])
        if below := list(range(first, bisect_left(spans, name[1] + slack, key=lambda span: span[0]))):
            break
    return below


def _gap(first: _Span, second: _Span) -> int:
    """The number of characters between two spans, which is negative where they overlap."""
    return max(first[0], second[0]) - min(first[1], second[1])


def _cells_per_name(row: str, cells: Sequence[str]) -> Iterator[list[int]]:
    """The ways in which the row's cells may be shared out among names, likeliest first."""
    yield [1] * len(cells)
    by_vector = [len(split_cells(group)) for group in _split_groups(row)]
    if sum(by_vector) == len(cells):
        yield by_vector
    if len(cells) > 2 and _CLOCK.fullmatch(cells[-2]):  # Fluent's `time/iter` is a clock time and a count
        yield [1] * (len(cells) - 2) + [2]


def _splits(heading: str, field_count: int) -> Iterator[list[str]]:
    """The ways in which a heading may be split into names, likeliest first. `field_count` is a delimited row's."""
    heading = heading.strip()
    fields = [field.strip('"') for field in _delimited_fields(heading) or ()]
    if fields and (field_count or " @ " not in heading):
        yield fields
        if not any(fields[field_count:]):  # only the heading ends in a delimiter
            yield fields[:field_count]
    yield re.findall(r'"([^"]*)"', heading)
    yield [name.strip() for name in heading.split("\t")]
    yield re.split(r"\s{2,}|\t", heading)
    yield re.findall(rf"\S+(?:{_UNIT.pattern})?(?:{_AT})?", heading)
    yield [name.strip('"') for name in _split_groups(heading)]
    yield [name if name.count("(") == name.count(")") else name.strip("()") for name in heading.split()]
    if heading.endswith("]"):
        yield re.split(r"(?<=\])\s+", heading)


def _assigned(names: Sequence[str], widths: Sequence[int], start: int = 0) -> ColumnNames:
    """Each name with its columns, from `start` on. A repeated name gets them all."""
    assigned: dict[str, tuple[int, ...]] = {}
    for name, width in zip(names, widths, strict=True):
        assigned[name] = (*assigned.get(name, ()), *range(start, start + width))
        start += width
    return assigned


def _components_in_sentence(heading: str, cells: Sequence[str]) -> ColumnNames:
    """The names listed in a sentence: `displacements (vx,vy,vz) for set TIP` names the row's last three numbers."""
    listed = _COMPONENT_LIST.search(heading)
    if not listed or len(_split_groups(heading[listed.end() :])) < 2 or "," in heading.replace(listed[0], ""):
        return {}
    numeric = [index for index, cell in enumerate(cells) if is_value(cell)]
    names = [name.strip() for name in listed[1].split(",")]
    if len(names) > len(numeric):
        return {}
    return {name: (index,) for name, index in zip(names, numeric[-len(names) :], strict=True)}
