"""Reading finished trials' outputs again, by today's config."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from bocli.curve import is_result
from bocli.errors import InputError
from bocli.execution.trial.attempt import Attempt, Verdicts, verdicts_in
from bocli.execution.trial.read_run import Reading, read_again
from bocli.expressions.expression import Expression
from bocli.problem.given import derivative_names
from bocli.problem.setups import OUTPUT
from bocli.setup.survey import reader_name
from bocli.study.study import Study
from bocli.study.verdict import FROM_READING, FailureKind, Outcome, Verdict
from bocli.trial import Origin, Status, Trial, error_bar_name
from bocli.values import is_number


@dataclass
class Rereading:
    """`lacking` has, by output, the done trials whose files do not hold it, and `corrected` those whose value stays."""

    changes: list[tuple[Trial, Trial]] = field(default_factory=list)
    read: int = 0
    without_files: list[int] = field(default_factory=list)
    lacking: dict[str, list[int]] = field(default_factory=dict)
    corrected: dict[str, list[int]] = field(default_factory=dict)
    backup: Path | None = None


@dataclass(frozen=True)
class _Again:
    """A trial by today's config. `skipped` are the readers that could not be applied to it."""

    verdict: Verdict
    skipped: Collection[str]
    attempt: Attempt | None = None
    readings: dict[str, float] = field(default_factory=dict)
    corrected: Collection[str] = ()
    units: Mapping[str, str] = field(default_factory=dict)


def reread(study: Study, numbers: Collection[int] | None = None) -> Rereading:
    """Read the outputs of these finished trials again, by default of all, and record the changes.

    The files are read outside the lock, since that is slow. A row that someone changes meanwhile is left as it is.
    """
    result, found, units = Rereading(), list[tuple[Trial, _Again]](), dict[int, Mapping[str, str]]()
    study.adopt_config()
    for trial in study.read().having(Status.DONE, Status.FAILED, Status.PARTIAL, Status.REJECTED):
        if numbers is not None and trial.id not in numbers:
            continue
        found.append((trial, again := _read_trial(trial, study, units.get(trial.setup, {}))))
        new = again.verdict.trial
        if again.attempt is None:
            result.without_files.append(trial.id)
            continue
        result.read += 1
        if new.status is Status.DONE:
            units.setdefault(trial.setup, again.units)
        for name in study.config.problem.outputs:
            if new.status is Status.DONE and name not in new.outputs:
                result.lacking.setdefault(name, []).append(trial.id)
            if name in again.corrected:
                result.corrected.setdefault(name, []).append(trial.id)
    with study.editing() as history:
        found = [(old, again) for old, again in found if history.get(old.id) == old]
        result.changes = [(old, again.verdict.trial) for old, again in found if again.verdict.trial != old]
        if result.changes:
            result.backup = study.back_up()
        for old, again in found:
            if again.attempt and again.verdict.trial != old:
                again.attempt.add_verdict(old, again.verdict.failure, again.readings)
            history.put(replace(again.verdict.trial, setup=_setup_as_read(old, again.skipped, study)))
    return result


def differences(old: Trial, new: Trial) -> Iterator[str]:
    if (old.status, old.note) != (new.status, new.note):
        yield f"{old.status} -> {new.status}" + (f" ({new.note})" if new.note else "")
    for name in dict.fromkeys((*old.outputs, *new.outputs)):
        if old.outputs.get(name) != new.outputs.get(name):
            yield f"{name}: {old.outputs.get(name, 'empty')} -> {new.outputs.get(name, 'empty')}"
    if changed := sum(old.gradients.get(name) != new.gradients.get(name) for name in {*old.gradients, *new.gradients}):
        yield f"{changed} of its derivatives changed"


def _setup_as_read(trial: Trial, skipped: Collection[str], study: Study) -> int:
    """The number of the setup that the trial ran under, with those of today's readers that have now been applied."""
    old, today = study.setups[trial.setup], study.setups.today
    readers = {name: old.readers.get(name) if name in skipped else each for name, each in today.readers.items()}
    former = {name: each for name, each in old.readers.items() if name.startswith(OUTPUT)}  # their columns stay
    applied = former | {name: each for name, each in readers.items() if each is not None}
    return study.number_of(replace(old, readers=applied)) if old.readers and today.readers else trial.setup


def _read_trial(trial: Trial, study: Study, units: Mapping[str, str]) -> _Again:
    config, problem = study.config, study.config.problem
    launched = Attempt.find(trial.id, study.trial_folder(trial.id), config)
    was_told = trial.origin is Origin.IMPORT or trial.seconds is None
    if launched is None or not launched.is_at(trial) or was_told:
        return _from_the_row(trial, study, was_told)
    attempt, verdicts = launched.under(config, trial), verdicts_in(launched.folder, trial) or Verdicts([None])
    if attempt.outcome_so_far().error_bars and trial.status is Status.DONE:  # it was pruned, and its result was told
        return _from_the_row(trial, study, was_told=True)
    own, corrected = _users_values(trial, attempt, verdicts, study)
    readings: list[Reading] = []
    for run in attempt.runs:
        columns = {each.name: problem.name_in(run.stage.case, each.name) for each in run.stage.outputs}
        # The solver of a done trial was not asked for an output that is new.
        new = [name for name, column in columns.items() if trial.status is Status.DONE and column not in trial.outputs]
        stage = replace(run.stage, outputs=tuple(each for each in run.stage.outputs if columns[each.name] not in own))
        readings += filter(None, [read_again(attempt, replace(run, stage=stage), units, new)])
    if not any(each.outputs.sources or each.outputs.read_faults or not each.skipped for each in readings):
        return _from_the_row(trial, study, was_told=False)
    outcome = Outcome.combined(each.outcome for each in readings)
    if outcome.miscount:
        raise InputError(f"{outcome.miscount} That is in trial {trial.id}. Nothing was changed.")
    verdict = study.verdict(
        _without_gradients(trial, readings, study), _with_kept_values(trial, outcome, readings, study)
    )
    skipped = {name for each in readings for name in each.skipped}
    if trial.status in (Status.PARTIAL, Status.REJECTED) or not all(each.ended_well for each in readings):
        stands = (
            trial.status is not Status.DONE or not verdict.failure or verdict.failure.kind is not FailureKind.EXIT_CODE
        )
    elif trial.status is Status.DONE:
        # It ran whole, so a value that it lacks, or a `require` that it breaks, only makes it infeasible.
        is_sound = verdict.failure is None or verdict.failure.kind is FailureKind.MISSING_VALUE
        stands = is_sound or None not in verdicts.failures  # else the user has made it done
    else:
        failure = verdicts.failure_of(trial)
        stands = bool(skipped) or len(readings) < len(attempt.runs) or not (failure and failure.kind in FROM_READING)
    if stands:
        bars = {name: trial.outputs[name] for name in map(error_bar_name, problem.outputs) if name in trial.outputs}
        row = replace(verdict.trial, status=trial.status, note=trial.note, outputs={**verdict.trial.outputs, **bars})
        verdict = Verdict(row, verdicts.failures[-1])
    else:
        before = verdicts.failure_of(trial) if trial.status is Status.FAILED else None
        verdict = _with_note(verdict, before.earlier_note if before else trial.note)
    skipped |= _undecided(verdict.trial, study)
    numbers = {name: value for name, value in outcome.outputs.items() if is_number(value)}
    return _Again(verdict, skipped, attempt, numbers, corrected, outcome.units)


def _from_the_row(trial: Trial, study: Study, was_told: bool) -> _Again:
    """A trial that has no files of its own. Only the expressions of `fail_if` can be applied to it."""
    stages, problem = study.config.simulator.written_stages, study.config.problem
    rules = (each for stage in stages for each in stage.failure_rules if not isinstance(each, Expression))
    of_files = {*map(reader_name, rules), *(reader_name(each) for stage in stages for each in stage.outputs)}
    values = {name: value for name in problem.outputs if is_result(value := trial.outputs.get(name))}
    is_plain = trial.status is Status.DONE and not any(trial.outputs.get(name) for name in problem.settled)
    verdict = study.verdict(trial, Outcome(values)) if is_plain else Verdict(trial)
    breaks_a_rule = verdict.failure is not None and verdict.failure.kind is FailureKind.FAIL_IF
    verdict = _with_note(verdict, trial.note) if breaks_a_rule else Verdict(trial)
    return _Again(verdict, () if was_told else of_files | _undecided(trial, study))


def _with_note(verdict: Verdict, note: str) -> Verdict:
    """A changed verdict with the note that the trial had while it was done, which a user may have written."""
    if not note:
        return verdict
    failure = verdict.failure and replace(verdict.failure, earlier_note=note)
    return Verdict(replace(verdict.trial, note=failure.note if failure else note), failure)


def _undecided(trial: Trial, study: Study) -> set[str]:
    """The expressions of `fail_if` that need a value which the trial lacks."""
    problem, values = study.config.problem, study.config.problem.values(trial)
    rules = (each for stage in study.config.simulator.written_stages for each in stage.failure_rules)
    return {
        reader_name(each) for each in rules if isinstance(each, Expression) and problem.lacking(values, each.mentions)
    }


def _users_values(trial: Trial, attempt: Attempt, verdicts: Verdicts, study: Study) -> tuple[set[str], set[str]]:
    """The outputs whose values in the row are to stay, and those of them that the user is known to have corrected.

    Where bocli has no record of what it read, a value stays unless its entry in the config has changed.
    """
    problem, old, today = study.config.problem, study.setups[trial.setup].readers, study.setups.today.readers
    own, corrected = set(), set()
    for run in attempt.runs:
        outcome = attempt.outcome(run) or Outcome()
        for output in run.stage.outputs:
            name, reader = problem.name_in(run.stage.case, output.name), OUTPUT + output.name
            if not is_number(value := trial.outputs.get(name)):
                continue
            read = [each for each in (*verdicts.readings.get(name, ()), outcome.outputs.get(name)) if is_number(each)]
            if read and not any(math.isclose(value, each, rel_tol=1e-11) for each in read):
                corrected.add(name)
            elif not read and old.get(reader) in (None, today[reader]):
                own.add(name)
    return own | corrected, corrected


def _with_kept_values(trial: Trial, outcome: Outcome, readings: list[Reading], study: Study) -> Outcome:
    """The outcome with the row's values of the outputs that were not read again."""
    problem = study.config.problem
    faults = ((each.stage.case, name) for each in readings for name in each.outputs.read_faults)
    faulty = {problem.name_in(case, name) for case, name in faults}
    kept = {
        name: value for name in problem.outputs if name not in faulty and is_result(value := trial.outputs.get(name))
    }
    return replace(outcome, outputs=kept | dict(outcome.outputs), started=trial.started, seconds=trial.seconds)


def _without_gradients(trial: Trial, readings: list[Reading], study: Study) -> Trial:
    """The row without the gradients that were read again, which give way to what the files hold."""
    problem = study.config.problem
    sound = (each.stage for each in readings if not each.failure and not each.outcome.error_bars)
    regraded = {problem.name_in(stage.case, each.source.name) for stage in sound for each in stage.gradients}
    owners = derivative_names(problem) if trial.gradients else {}
    return replace(
        trial, gradients={name: each for name, each in trial.gradients.items() if owners.get(name) not in regraded}
    )
