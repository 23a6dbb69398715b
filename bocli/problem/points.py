"""The points that a user wants predicted, from a table or from NAME=VALUE words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bocli.errors import InputError, did_you_mean
from bocli.problem.parameters import Choice, Parameter, spell
from bocli.problem.problem import Problem
from bocli.problem.values import describe, parse_assignments, parse_value
from bocli.tables.files import read_sheet
from bocli.trial import Point, Value

_FARTHEST = 1e6


def read_points(problem: Problem, path: Path, tab: str | None = None) -> list[Point]:
    """A row each. Columns other than the parameters' are ignored."""
    names = [each.name for each in problem.parameters]
    sheet = read_sheet(path, names, tab)
    columns = sheet.columns(names)
    for name in (name for name in names if name not in columns):
        raise sheet.missing(name, "Each parameter needs one.")
    if not sheet.rows:
        raise InputError("there are no points below the header.", sheet.where())
    places = [(each, columns[each.name]) for each in problem.parameters]
    notation = sheet.notation(index for each, index in places if not isinstance(each, Choice) or each.ordered)
    points: list[Point] = []
    for row in sheet.rows:
        try:
            points.append({p.name: check_predictable(p, parse_value(p, row.cells[i], notation)) for p, i in places})
        except InputError as error:
            raise InputError(error.message, sheet.where(row.line)) from None
    return points


def typed_point(problem: Problem, words: Sequence[str]) -> Point:
    texts = parse_assignments(words, [each.name for each in problem.parameters])
    if missing := [each.name for each in problem.parameters if each.name not in texts]:
        raise InputError(f"the point needs a value for {', '.join(missing)}, as in {missing[0]}=VALUE.")
    return {each.name: check_predictable(each, parse_value(each, texts[each.name])) for each in problem.parameters}


def check_predictable(parameter: Parameter, value: Value) -> Value:
    """The value, which may lie outside the bounds. Raises InputError for one that has no place on a model's axis."""
    if (ends := _ends(parameter)) is None:
        if not parameter.contains(value):
            hint = did_you_mean(spell(value), parameter.by_spelling) if isinstance(parameter, Choice) else ""
            raise InputError(f"{parameter.name}: '{spell(value)}' is not {describe(parameter)}.{hint}")
    elif not isinstance(parameter, Choice) and parameter.log:
        if float(value) <= 0:
            raise InputError(f"{parameter.name} has a log scale, so it must be above 0, not {spell(value)}.")
    elif abs(float(value) - ends[0]) > _FARTHEST * (ends[1] - ends[0] or 1):
        raise InputError(f"{parameter.name}: {spell(value)} is too far from {describe(parameter)} to predict.")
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
        if rows:
            which = f" (point {rows[0] + 1}{f' and {len(rows) - 1:,} more' if rows[1:] else ''})" if points[1:] else ""
            yield (
                f"{parameter.name} = {spell(values[rows[0]])}{which} is outside the bounds, {spell(ends[0])} to "
                f"{spell(ends[1])}. The prediction there is an extrapolation."
            )


def _ends(parameter: Parameter) -> tuple[float, float] | None:
    """None for choices that have no order."""
    if not isinstance(parameter, Choice):
        return parameter.low, parameter.high
    return (min(map(float, parameter.choices)), max(map(float, parameter.choices))) if parameter.ordered else None
