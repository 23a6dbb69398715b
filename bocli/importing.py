"""Adds another table's results to a study, all or none, and each only once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bocli.problem.problem import Problem
from bocli.storage.foreign import ForeignTable, Record
from bocli.study import Study
from bocli.trial import Origin, Status, Trial


@dataclass(frozen=True)
class Imported:
    added: list[Trial]
    known: int


def import_table(study: Study, table: ForeignTable) -> Imported:
    """A row is added unless the study has as many of its kind, so replicates within a file are kept."""
    problem, added = study.config.problem, list[Trial]()
    trials = [_trial(study, record) for record in table.records]
    with study.editing() as history:
        present = Counter(_identity(problem, trial) for trial in history.having(Status.DONE, Status.FAILED))
        first = study.next_number(history)
        for trial in trials:
            if present and present[identity := _identity(problem, trial)]:
                present[identity] -= 1
            else:
                added.append(replace(trial, id=first + len(added)))
                history.put(added[-1])
    return Imported(added, len(trials) - len(added))


def _trial(study: Study, record: Record) -> Trial:
    outputs = dict(record.results)
    trial = Trial(0, Status.ASKED, record.point, origin=Origin.IMPORT, seconds=outputs.pop("seconds", None))
    return study.conclude(trial, outputs, record.failure)


def _identity(problem: Problem, trial: Trial) -> tuple[str, ...]:
    """To ten digits, since a spreadsheet that saves the file again drops the last ones."""
    values = problem.values(trial)
    names = [each.name for each in problem.parameters]
    if trial.status is Status.DONE:
        names += [each.name for each in problem.objectives]
    return tuple(f"{each:.10g}" if isinstance(each := values.get(name), float) else str(each) for name in names)


def import_lines(problem: Problem, table: ForeignTable, imported: Imported) -> Iterator[str]:
    """What was taken, what was left, and why."""
    added = imported.added
    failed = sum(trial.status is Status.FAILED for trial in added)
    yield f"Imported {_rows(len(added))} from {table.kind}: {len(added) - failed} done, {failed} failed."
    if renamed := [f"{theirs} as {ours}" for ours, theirs in table.sources.items() if theirs != ours]:
        yield f"Read {', '.join(renamed)}."
    if imported.known:
        yield f"Left {_rows(imported.known)}: already in the study."
    for reason, lines in table.left.items():
        numbers = ", ".join(map(str, lines[:8])) + " and more" * (len(lines) > 8)
        yield f"Left {_rows(len(lines))}: {reason}, at line {numbers}."
    if table.unused:
        yield f"Columns not used: {', '.join(table.unused)}."
    for each in problem.parameters:
        values = Counter(trial.parameters[each.name] for trial in added)
        if outside := [value for value in values if not each.contains(value)]:
            count = sum(values[value] for value in outside)
            yield f"{_rows(count)} with {each.name} outside today's range, such as {outside[0]}: kept, but never best."


def _rows(count: int) -> str:
    return f"{count} row{'s' * (count != 1)}"
