"""The rows of a user's table that are no runs or points: units, remarks, and labelled totals and means."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from bocli.tables.cells import is_numeral, is_unit
from bocli.tables.sheet import Row, Sheet

MOST_LINE_NUMBERS = 8
_LABEL = re.compile(
    r"\s*(?:(?:grand|overall|column) )?"
    r"(?:(?:sub[- ]?)?totals?|sum|mean|average|avg|median|min(?:imum)?|max(?:imum)?|count|variance|sd"
    r"|std|st(?:d|andard)?[. _]*(?:dev(?:iation)?|err(?:or)?)|Σ"
    r"|summe|gesamt|mittelwert|durchschnitt|somme|moyenne|suma|promedio|somm?a|m[eé]dia|totale|totaal|gemiddelde"
    r"|итого|сумма|среднее|合[計计]|平均)(?: of .*| value| ?\(.*\))?[:.\s]*",
    re.IGNORECASE,
)
_PARTIAL_TOTAL = re.compile(r"(?:grand |sub[- ]?)total", re.IGNORECASE)
_WORDS = re.compile(r"\W*(?:[^\W\d]{2}|$)")


def other_rows(sheet: Sheet, numeric: Collection[int], choices: Collection[int]) -> dict[int, str]:
    """What each such row is, by line. `numeric` and `choices` are the columns being read."""
    found: dict[int, str] = {}
    for rows in sheet.tables():
        if len(sheet.header) > 1:
            found |= {row.line: "only text" for row in rows if _is_remark(row, choices)}
        if len(rows) > 1 and _is_units(rows[0], numeric):
            found[rows[0].line] = "units"
        rows = [row for row in rows if row.line not in found and any(row.cells[index].strip() for index in numeric)]
        found |= {row.line: "a summary of the others" for row in _labelled(sheet.header, rows, choices)}
    return found


def left_lines(left: Mapping[str, Sequence[int]]) -> Iterator[str]:
    """A line for each reason that rows were left out for. `left` has their line numbers."""
    for reason, lines in left.items():
        numbers = ", ".join(map(str, lines[:MOST_LINE_NUMBERS]))
        more = " and more" if len(lines) > MOST_LINE_NUMBERS else ""
        yield f"Left {len(lines)} row{'s' * (len(lines) > 1)}: {reason}, at line {numbers}{more}."


def _is_units(row: Row, numeric: Collection[int]) -> bool:
    """Whether the row gives the columns' units. A single word is one only in a row that has no number at all."""
    cells = [row.cells[index] for index in numeric]
    return any(cells) and all(map(is_unit, cells)) and (len(cells) > 1 or not any(map(is_numeral, row.cells)))


def _is_remark(row: Row, choices: Collection[int]) -> bool:
    """Whether the row is a heading, a footnote or a rule: text in a single cell, which is no choice."""
    if row.cells.count("") != len(row.cells) - 1:
        return False
    index, cell = next(pair for pair in enumerate(row.cells) if pair[1])
    return bool(_WORDS.match(cell)) and (index not in choices or ": " in cell)


def _labelled(header: Sequence[str], rows: Sequence[Row], choices: Collection[int]) -> Iterator[Row]:
    """The rows labelled `mean`, `total` and the like.

    Such a word may be a column's data, so it counts only among run numbers, or if each occurs once at the end.
    """
    margins = [index for index, title in enumerate(header) if not title]
    columns: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        first = next(index for index, cell in enumerate(row.cells) if cell.strip())
        for index in {first, *margins}:
            if _LABEL.fullmatch(cell := row.cells[index]) and (index not in choices or "total" in cell.lower()):
                columns[index].append(row)
    for index, labelled in columns.items():
        lines = {row.line for row in labelled}
        others = [row for row in rows if row.line not in lines]
        distinct = len({row.cells[index] for row in labelled}) == len(labelled)
        are_last = others and distinct and others[-1].line < min(lines)
        has_subtotals = any(_PARTIAL_TOTAL.search(row.cells[index]) for row in labelled)
        if others and (are_last or has_subtotals or all(is_numeral(row.cells[index]) for row in others)):
            yield from labelled
