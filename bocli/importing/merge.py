"""Adds another table's results to a study, all or none, and each only once."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from bocli.importing.results import Record, ResultTable
from bocli.problem.gradients import finite_gradients
from bocli.problem.partial import results_so_far
from bocli.problem.problem import SETTLED, Problem
from bocli.simulation.outcome import Outcome
from bocli.study import Study
from bocli.trial import History, Origin, Status, Trial, Value

_OTHER_SETUP = 0


@dataclass
class Imported:
    """What an import did. Of the rows already in the study, `completed` brought a new result and `known` none.

    `not_finite` counts the gradients that were left out.
    """

    added: list[Trial] = field(default_factory=list)
    known: int = 0
    completed: int = 0
    not_finite: int = 0


def import_table(study: Study, table: ResultTable) -> Imported:
    """Adds the table's rows to the study. Each trial there accounts for one equal row, so replicates are kept."""
    problem, imported = study.config.problem, Imported()
    trials = []
    for record in table.records:
        gradients, not_finite = finite_gradients(problem, record.derivatives)
        trials.append(replace(_trial(study, record), gradients=gradients, shortcuts=record.shortcuts))
        imported.not_finite += len(not_finite)
    with study.editing() as history:
        results = [name for name in problem.results if name in table.sources]
        present = _Present(problem, results, history.having(Status.DONE, Status.FAILED, Status.REJECTED))
        parts = _Parts(problem, history)
        first = study.next_number(history)
        for record, trial in zip(table.records, trials, strict=True):
            setup = _OTHER_SETUP if record.is_outdated else study.setup
            if (known := present.take(trial) or parts.take(trial)) is None:
                imported.added.append(replace(trial, id=first + len(imported.added), setup=setup))
                history.put(imported.added[-1])
            elif problem.was_pruned(trial):  # its values are estimates, which complete nothing
                imported.known += 1
            elif known.status is Status.PARTIAL and _has_more(trial, known):
                shortcuts = tuple(dict.fromkeys((*known.shortcuts, *trial.shortcuts)))
                history.put(replace(_joined(study, known, trial), setup=min(known.setup, setup), shortcuts=shortcuts))
                imported.completed += 1
            elif known.status is Status.DONE and _has_more(trial, known):
                outputs = problem.outputs_of(known.parameters, {**trial.outputs, **known.outputs}, known.seconds)
                gradients = {**trial.gradients, **known.gradients}
                history.put(replace(known, outputs={**outputs, **known.outputs}, gradients=gradients))
                imported.completed += 1
            else:
                imported.known += 1
    return imported


def _has_more(trial: Trial, known: Trial) -> bool:
    return bool(trial.outputs.keys() - known.outputs.keys() or trial.gradients.keys() - known.gradients.keys())


def _trial(study: Study, record: Record) -> Trial:
    outputs = dict(record.results)
    trial = Trial(0, Status.ASKED, record.point, origin=Origin.IMPORT, seconds=outputs.pop("seconds", None))
    problem, stages = study.config.problem, study.config.simulator.stages
    settled = {each.label: True for each in stages if problem.name_in(each.case, SETTLED) in record.settled}
    if record.error_bars:
        return study.conclude(trial, Outcome(outputs, error_bars=record.error_bars, remarks=[record.note]))
    if record.status in (Status.PARTIAL, Status.REJECTED):
        return study.conclude_as(record.status, replace(trial, note=record.note), Outcome(outputs, settled=settled))
    steady = [each.label for each in stages if record.was_watched]
    return study.conclude(trial, replace(Outcome.reported(outputs, record.note), settled=settled, steady=steady))


def _joined(study: Study, known: Trial, row: Trial) -> Trial:
    """A partial trial with a row's further results. It is done once it has all that is needed."""
    problem = study.config.problem
    outputs = results_so_far(problem, replace(row, status=Status.PARTIAL)) | results_so_far(problem, known)
    trial = replace(known, seconds=row.seconds if known.seconds is None else known.seconds)
    trial = replace(trial, gradients={**row.gradients, **known.gradients})
    if problem.lacking(outputs if trial.seconds is None else [*outputs, "seconds"]):
        return study.conclude_as(Status.PARTIAL, trial, Outcome(outputs))
    return study.conclude(trial, Outcome.reported(outputs))


class _Parts:
    """Matches a row and a trial of which at least one is partial: they share a point, and no result differs."""

    def __init__(self, problem: Problem, history: History) -> None:
        self._names = [each.name for each in problem.parameters]
        self._at: dict[tuple[str, ...], list[Trial]] = defaultdict(list)
        for trial in (*history.having(Status.PARTIAL), *history.having(Status.DONE)):
            self._at[self._point(trial)].append(trial)

    def take(self, row: Trial) -> Trial | None:
        """The study's trial that this row is part of or adds to, or None. Each is given out only once."""
        candidates = self._at.get(self._point(row), []) if row.status in (Status.DONE, Status.PARTIAL) else []
        for known in candidates:
            shared = row.outputs.keys() & known.outputs.keys()
            agrees = all(_spelt(row.outputs[name]) == _spelt(known.outputs[name]) for name in shared)
            if agrees and Status.PARTIAL in (row.status, known.status):
                candidates.remove(known)
                return known
        return None

    def _point(self, trial: Trial) -> tuple[str, ...]:
        return tuple(_spelt(trial.parameters[name]) for name in self._names)


class _Present:
    """The study's ended trials. A row is one of them if it has its point and, of the file's results, those it has."""

    def __init__(self, problem: Problem, results: Sequence[str], trials: Iterable[Trial]) -> None:
        self._problem = problem
        self._by_results: dict[tuple[str, ...], dict[tuple[str, ...], deque[Trial]]] = {}
        for trial in trials:
            values = problem.values(trial) if trial.status is Status.DONE else {}
            shared = tuple(name for name in results if name in values)
            if shared or trial.origin is Origin.IMPORT or trial.status is not Status.DONE:
                self._by_results.setdefault(shared, defaultdict(deque))[self._identity(trial, shared)].append(trial)
        self._fullest_first = sorted(self._by_results, key=len, reverse=True)

    def take(self, trial: Trial) -> Trial | None:
        """The study's trial that equals this one, or None. Each is given out only once."""
        for shared in self._fullest_first:
            if equals := self._by_results[shared].get(self._identity(trial, shared)):
                return equals.popleft()
        return None

    def _identity(self, trial: Trial, results: Sequence[str]) -> tuple[str, ...]:
        values = self._problem.values(trial)
        cells = (values.get(name) for name in (*(each.name for each in self._problem.parameters), *results))
        return (trial.status, *map(_spelt, cells))


def _spelt(value: Value | None) -> str:
    """The value to ten digits, since a spreadsheet that saves a file drops the last ones."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)
