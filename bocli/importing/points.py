"""The points that a user wants predicted or queued, from a table or from NAME=VALUE words."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bocli.errors import InputError, did_you_mean
from bocli.importing.layouts import blank_choices, columns_of, header_words
from bocli.importing.summaries import left_lines, other_rows
from bocli.problem.parameters import Choice, Fidelity, Parameter, Real, format_value
from bocli.problem.points import build_point, parse_elements
from bocli.problem.problem import Problem
from bocli.problem.values import describe, parse_value
from bocli.problem.vectors import missing_names
from bocli.tables.cells import POINT, Notation
from bocli.tables.files import read_sheet
from bocli.tables.sheet import Row, Sheet
from bocli.trial import Point, Value

_FARTHEST = 1e6


def read_points(
    problem: Problem, path: Path, tab: str | None = None, notify: Callable[[str], None] = lambda _: None
) -> list[Point]:
    """The points in a table, one for each row. Columns other than the parameters' are ignored.

    A table with no column of levels is at the last level. `notify` gets the lines that name the rows with no point.
    An inactive parameter keeps the value that was typed.
    """
    sheet = read_sheet(path, header_words(problem, {}), tab)
    columns = columns_of(sheet, problem, [each.name for each in problem.parameters])
    designs = problem.without_levels if problem.fidelity and problem.fidelity.name not in columns else problem
    for name in (each.name for each in designs.parameters):
        if name not in columns and name not in problem.conditions:
            raise sheet.missing(name, "Each parameter needs one.")
    rows, left = _point_rows(sheet, problem, columns)
    if not rows:
        raise InputError("there are no points below the header.", sheet.where())
    points = _points_in(replace(sheet, rows=rows), designs, columns)
    for line in left_lines(left):
        notify(line)
    return points if designs is problem else list(map(problem.with_level, points))


def _point_rows(sheet: Sheet, problem: Problem, columns: Mapping[str, int]) -> tuple[list[Row], dict[str, list[int]]]:
    """The rows that hold a point, and the line numbers of the others by reason."""
    choices = [index for name, index in columns.items() if name in problem.unordered]
    numeric = {*columns.values(), *_result_columns(sheet, problem)}.difference(choices)
    others, blanks = other_rows(sheet, numeric, choices), blank_choices(sheet, problem)
    rows, left = [], {"commented out": sheet.comments} if sheet.comments else {}
    for row in sheet.rows:
        if row.line in others or not any(row.cells[index].strip() for index in columns.values()):
            left.setdefault(others.get(row.line, "no value for any parameter"), []).append(row.line)
            continue
        for name in blanks.keys() & columns.keys():
            row.cells[columns[name]] = row.cells[columns[name]] or format_value(blanks[name])
        rows.append(row)
    return rows, left


def _points_in(sheet: Sheet, problem: Problem, columns: Mapping[str, int]) -> list[Point]:
    names = [each.name for each in problem.parameters]
    numeric = [columns[each.name] for each in problem.parameters if _ends(each) and each.name in columns]
    if problem.conditions:
        marks = _notations(sheet, problem, numeric)
        return [_conditional_point(problem, sheet, row, columns, marks) for row in sheet.rows]
    plain = _plain_numbers(sheet, numeric)
    notations = {} if plain else _notations(sheet, problem, numeric)
    values = [_column(each, sheet, columns[each.name], notations, plain) for each in problem.parameters]
    return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]


def _notations(sheet: Sheet, problem: Problem, numeric: Sequence[int]) -> dict[int, Notation]:
    """How the parameters' columns spell numbers, which the results beside them may show."""
    return sheet.notations({*numeric, *_result_columns(sheet, problem)})


def _result_columns(sheet: Sheet, problem: Problem) -> list[int]:
    """The columns of results. They are not read, so it is no error if it is unclear which they are."""
    with suppress(InputError):
        return list(columns_of(sheet, problem, problem.results).values())
    return []


def _conditional_point(
    problem: Problem, sheet: Sheet, row: Row, columns: Mapping[str, int], notations: Mapping[int, Notation]
) -> Point:
    """One row's point. It is read as a whole, since its values say which of its cells are needed."""

    def read(parameter: Parameter) -> Value:
        if (index := columns.get(parameter.name)) is None:
            raise InputError(f"{parameter.name} is active in this row, so it needs a column.")
        return parse_value(parameter, row.cells[index], notations.get(index, POINT))

    try:
        return check_point(problem, build_point(problem, read))
    except InputError as error:
        raise InputError(error.message, sheet.where(row.line)) from None


def _plain_numbers(sheet: Sheet, indexes: Sequence[int]) -> dict[int, list[float]]:
    """The columns, if they hold nothing but numbers as a program writes them: far quicker than cell by cell."""
    texts = {index: [row.cells[index] for row in sheet.rows] for index in indexes}
    # Between semicolons 1.234 may be a thousand, and Python reads 1_0 as ten.
    if sheet.separator == ";" or any("_" in "".join(cells) for cells in texts.values()):
        return {}
    try:
        columns = {index: list(map(float, cells)) for index, cells in texts.items()}
    except ValueError:
        return {}
    return columns if all(math.isfinite(sum(each)) for each in columns.values()) else {}


def _column(
    parameter: Parameter, sheet: Sheet, index: int, notations: Mapping[int, Notation], plain: Mapping[int, list[float]]
) -> Sequence[Value]:
    if isinstance(parameter, Real) and index in plain:
        with suppress(InputError):  # the fault is found again below, with its line
            check_predictable(parameter, min(plain[index]))
            check_predictable(parameter, max(plain[index]))
            return plain[index]
    parsed, notation = dict[str, Value](), notations.get(index, POINT)
    for row in sheet.rows:
        if (text := row.cells[index]) not in parsed:
            try:
                parsed[text] = check_predictable(parameter, parse_value(parameter, text, notation))
            except InputError as error:
                raise InputError(error.message, sheet.where(row.line)) from None
    return [parsed[row.cells[index]] for row in sheet.rows]


def typed_point(problem: Problem, words: Sequence[str]) -> Point:
    """The point that NAME=VALUE words give. Raises InputError if a parameter has no value."""
    texts = parse_elements(problem, words, [each.name for each in problem.parameters])
    typed = {each.name: parse_value(each, texts[each.name]) for each in problem.parameters if each.name in texts}
    point = problem.canonical(problem.with_level(typed)) | typed
    if missing := missing_names(problem, point):
        raise InputError(f"the point needs a value for {', '.join(missing)}, as in {missing[0]}=VALUE.")
    return check_point(problem, point)


def check_point(problem: Problem, point: Point) -> Point:
    """The point. Raises InputError where an active parameter's value cannot be predicted at."""
    inactive = problem.inactive(point)
    for parameter in problem.parameters:
        if parameter.name not in inactive:
            check_predictable(parameter, point[parameter.name])
    return point


def check_predictable(parameter: Parameter, value: Value) -> Value:
    """The value, which may lie outside the bounds. Raises InputError for one that has no place on a model's axis."""
    if (ends := _ends(parameter)) is None:
        if not parameter.contains(value):
            hint = did_you_mean(format_value(value), parameter.by_spelling) if isinstance(parameter, Choice) else ""
            raise InputError(f"{parameter.name}: {format_value(value)[:60]!r} is not {describe(parameter)}.{hint}")
    elif not isinstance(parameter, Choice) and parameter.log:
        if float(value) <= 0:
            raise InputError(f"{parameter.name} has a log scale, so it must be above 0, not {format_value(value)}.")
    elif abs(float(value) - ends[0]) > _FARTHEST * (ends[1] - ends[0] or 1):
        raise InputError(f"{parameter.name}: {format_value(value)} is too far from {describe(parameter)} to predict.")
    return value


def outside_warnings(problem: Problem, points: Sequence[Point]) -> Iterator[str]:
    """A line for each parameter that some points take beyond its bounds."""
    for parameter in problem.parameters:
        if (ends := _ends(parameter)) is None:
            continue
        values = [float(point[parameter.name]) for point in points]
        rows = [
            row for row, value in enumerate(values) if not (ends[0] <= value <= ends[1] or parameter.contains(value))
        ]
        if parameter.name in problem.conditions:
            rows = [row for row in rows if parameter.name not in problem.inactive(points[row])]
        if rows:
            more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            which = f" (point {rows[0] + 1}{more})" if len(points) > 1 else ""
            yield (
                f"{parameter.name} = {format_value(values[rows[0]])}{which} is outside the bounds, "
                f"{format_value(ends[0])} to {format_value(ends[1])}. The prediction there is an extrapolation."
            )


def _ends(parameter: Parameter) -> tuple[float, float] | None:
    """The parameter's lowest and highest value, or None for levels, and for choices that have no order."""
    if isinstance(parameter, Fidelity):
        return None
    if not isinstance(parameter, Choice):
        return parameter.low, parameter.high
    return (min(map(float, parameter.choices)), max(map(float, parameter.choices))) if parameter.ordered else None
