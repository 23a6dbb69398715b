"""What `bocli import` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from bocli.importing.merge import Imported
from bocli.importing.results import ResultTable
from bocli.importing.summaries import left_lines
from bocli.problem.parameters import Choice, Parameter, Stepped, format_value
from bocli.problem.problem import Problem
from bocli.problem.values import describe
from bocli.trial import OPTIONAL_STATUSES, Status, Trial, Value


def import_lines(problem: Problem, table: ResultTable, imported: Imported) -> Iterator[str]:
    """Lines that say what was taken, what was left, and why."""
    added = imported.added
    counts = Counter(trial.status for trial in added)
    statuses = (Status.DONE, Status.FAILED, *(status for status in OPTIONAL_STATUSES if counts[status]))
    yield f"Imported {_rows(len(added))} from {table.kind}: {', '.join(f'{counts[each]} {each}' for each in statuses)}."
    if renamed := [f"{theirs} as {ours}" for ours, theirs in table.sources.items() if theirs != ours]:
        yield f"Read {', '.join(renamed)}."
    if imported.completed:
        yield f"Filled in new results for {_rows(imported.completed)} already in the study."
    if imported.known:
        yield f"Left {_rows(imported.known)}: already in the study."
    yield from left_lines(table.left)
    if outdated := sum(not trial.setup for trial in added):
        yield f"{_rows(outdated)} ran with another constant or setup than today's: kept as outdated."
    if imported.not_finite:
        yield f"Warning: left out each gradient that has a value that is not finite, {imported.not_finite} in all."
    if table.unused:
        yield f"Columns not used: {', '.join(table.unused)}."
    yield from _never_best(problem, added)


def _never_best(problem: Problem, added: Sequence[Trial]) -> Iterator[str]:
    """A line for each way in which imported rows lie outside the search space."""
    points = [(trial.parameters, problem.inactive(trial.parameters)) for trial in added]
    for parameter in problem.parameters:
        values = Counter(point[parameter.name] for point, inactive in points if parameter.name not in inactive)
        by_reason: dict[str, list[Value]] = {}
        for value in values:
            if not parameter.contains(value):
                by_reason.setdefault(_why_not_allowed(parameter, value), []).append(value)
        for reason, outside in by_reason.items():
            rows = _rows(sum(values[value] for value in outside))
            yield f"{rows} with {parameter.name} {reason}, such as {format_value(outside[0])}: kept, but never best."
    for constraint in problem.parameter_constraints:
        if count := sum(not constraint.holds(problem.values(trial)) for trial in added):
            yield f"{_rows(count)} outside the constraint '{constraint.text}': kept, but never best."


def _why_not_allowed(parameter: Parameter, value: Value) -> str:
    if isinstance(parameter, Choice):
        return f"not among today's choices ({', '.join(map(format_value, parameter.choices))})"
    if isinstance(parameter, Stepped) and parameter.low <= float(value) <= parameter.high:
        return f"between today's steps ({describe(parameter)})"
    return "outside today's range"


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"
