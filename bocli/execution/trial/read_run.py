"""The one way to read a finished job: for a new run, for `reread`, and for the runs that a retry keeps.

Nothing here writes a file.
"""

import os
import re
import signal
import string
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from bocli.config.settings import FailurePattern, Output, Sharing, Stage, is_shared_by_cases, sharing_of
from bocli.execution.job import EndReason, EndRequest, ExitRecord, Job
from bocli.execution.trial.attempt import Attempt, Run
from bocli.execution.trial.folders import error_line, is_emptied, paths_in
from bocli.execution.trial.result_files import Outputs, WorkingDirectory, matched_failure, read_outputs, read_series
from bocli.execution.trial.watch import Monitor
from bocli.execution.witness import WHOLE
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expression import Expression
from bocli.problem.given import derivative_name, wrong_count
from bocli.problem.problem import Problem
from bocli.reading.entries import FaultKind, ReadFault, units_differ
from bocli.setup.scripts import is_log_name
from bocli.setup.survey import reader_name
from bocli.study.verdict import NOT_STARTED, Failure, FailureKind, Outcome
from bocli.trial import Shortcut

_SHORTCUTS = {EndReason.SETTLED: Shortcut.SETTLE, EndReason.PRUNED: Shortcut.PRUNE}

_SHORTEST_SECRET = 4
_SHORTEST_PART = 8  # a shorter value is replaced only where it is a word of its own


@dataclass(frozen=True)
class Reading:
    """What a finished job's files say.

    `failure` is the run's own, which `outcome` lacks if the trial can do without the run. `outputs` has each value's
    source, and `files` are all those that were read, but for stdout. `skipped` are the readers, by `reader_name`, that
    could not be applied, since their files are no longer as the run left them.
    """

    outcome: Outcome
    failure: Failure | None
    ended_well: bool
    outputs: Outputs
    directory: WorkingDirectory
    files: list[Path]
    stage: Stage
    skipped: Collection[str] = ()


def read_run(
    attempt: Attempt,
    run: Run,
    job: Job,
    record: ExitRecord,
    units: Mapping[str, str],
    limit: str = "",
    optional: Collection[str] = (),
) -> Reading:
    """Read a job by the attempt's config.

    `units` are those that each output has had in other runs. `limit` is the scheduler's verdict against the job, such
    as a time limit. An `optional` output may be missing.
    """
    problem, stage, request = attempt.config.problem, run.stage, job.early_end()
    directory = _as_left(attempt, run, job)
    outputs = _in_units(read_outputs(stage.outputs, directory), units)
    error_bars = request.error_bars if request else {}
    faults = {
        name: fault
        for name, fault in outputs.read_faults.items()
        if not (name in optional and fault.kind is FaultKind.MISSING)
        and (not error_bars or problem.name_in(stage.case, name) in error_bars)  # a pruned run need not be whole
    }
    ending = _bad_ending(record, job, stage, limit)
    failure = ending or (None if error_bars else _matched_pattern(stage, directory)) or _first_fault(faults)
    if failure:
        failure = _explained(failure, record, job, run, directory)
    outcome = Outcome(
        outputs={problem.name_in(stage.case, name): value for name, value in outputs.values.items()},
        failure=failure,
        started=datetime.fromtimestamp(record.started, UTC),
        seconds=round(record.seconds, 4),
        error_bars=error_bars,
        units={name: source.unit for name, source in outputs.sources.items()},
    )
    outcome = _with_shortcuts(outcome, attempt, run, job, request)
    files = [path for source in outputs.sources.values() for path in source.paths if path != directory.stdout]
    if not error_bars:
        outcome = _with_gradients(outcome, stage, directory, problem, job)
        files += _gradient_files(stage, directory)
    return Reading(outcome, failure, ending is None, outputs, directory, files, stage)


def read_again(attempt: Attempt, run: Run, units: Mapping[str, str], optional: Collection[str] = ()) -> Reading | None:
    """Read a run that ended some time ago, as far as its files are still its own. None if it never came to its end."""
    job, earlier = attempt.job(run), attempt.outcome(run)
    if job is None or (record := job.record()) is None or record.ending == "terminated":
        return None
    if earlier and earlier.failure and earlier.failure.kind.transient:
        return None
    stage, directory, later = run.stage, _as_left(attempt, run, job), _written_later(attempt, run)

    def is_readable(reader: Output | FailurePattern) -> bool:
        """A file that trials or cases share holds the results of the latest one."""
        is_trials = sharing_of(reader.file, stage, attempt.config) in (Sharing.NOBODY, Sharing.OTHER_STUDIES)
        if not is_trials or is_shared_by_cases(reader.file, stage, attempt.config):
            return False
        try:
            if reader.file and any(later.get(path.resolve()) for path in directory.matches(reader.file)):
                return False
            if isinstance(reader, Output) or (reader.file and is_emptied(attempt.folder)):
                is_spared = isinstance(reader, FailurePattern) and reader.file and is_log_name(Path(reader.file.source))
                return bool(is_spared or directory.seen_by(reader).fresh(reader.file))
        except EvaluationError:  # its name has a placeholder that this run had no value for
            return False
        return True

    patterns = [each for each in stage.failure_rules if isinstance(each, FailurePattern)]
    readers: list[Output | FailurePattern] = [*stage.outputs, *patterns]
    skipped = [each for each in readers if not is_readable(each)]
    readable = replace(
        stage,
        outputs=tuple(each for each in stage.outputs if each not in skipped),
        fail_if=tuple(each for each in stage.fail_if if each not in skipped),
        watch=stage.watch and replace(stage.watch, fail_if=tuple(e for e in stage.watch.fail_if if e not in skipped)),
        gradients=tuple(each for each in stage.gradients if is_readable(each.source)),
    )
    limit = (
        earlier.failure if earlier and earlier.failure and earlier.failure.kind is FailureKind.SCHEDULER_LIMIT else None
    )
    reading = read_run(
        attempt, replace(run, stage=readable), job, record, units, limit.reason if limit else "", optional
    )
    outcome = replace(reading.outcome, failure=None) if stage.gives_only_gradients else reading.outcome
    if earlier:
        outcome = replace(outcome, seconds=earlier.seconds)
    if stage.outputs and not readable.outputs:  # it has not become a stage that gives only gradients
        outcome = replace(outcome, failure=reading.failure)
    return replace(reading, outcome=outcome, skipped=set(map(reader_name, skipped)))


def _as_left(attempt: Attempt, run: Run, job: Job) -> WorkingDirectory:
    """The run's directory, without the files that later stages have made or changed."""
    directory, hidden = attempt.directory(run, job), dict.fromkeys(_written_later(attempt, run), WHOLE)
    of_trial = None if directory.older_than_trial is None else {**directory.older_than_trial, **hidden}
    return replace(directory, older={**directory.older, **hidden}, older_than_trial=of_trial)


def _written_later(attempt: Attempt, run: Run) -> dict[Path, bool]:
    """The files in the run's folder that a later stage has written, each with whether it was there before that."""
    later = [each for each in attempt.after(run) if each.stage.case == run.stage.case]
    if not (jobs := [(each, job) for each in later if (job := attempt.job(each))]):
        return {}
    folder, start = attempt.folder_of(run).resolve(), attempt.start(jobs[0][0])
    left, untouched = set(start.paths if start else ()), [attempt.directory(*each).older for each in jobs]
    names = (name for name in paths_in(folder) if any(each.get(folder / name) != WHOLE for each in untouched))
    return {folder / name: name in left for name in names}


def _in_units(outputs: Outputs, units: Mapping[str, str]) -> Outputs:
    """The outputs, of which one is ambiguous if the solver has printed it in another unit before."""
    faults = {
        name: ReadFault(
            FaultKind.AMBIGUOUS,
            f"{name} is ambiguous: it is in {source.unit or 'no unit'} here, and was in {units[name] or 'no unit'} "
            "before. Have the solver print one unit, or give a `regex` that ends with the unit",
        )
        for name, source in outputs.sources.items()
        if name in units and units_differ(source.unit, units[name])
    }
    return Outputs(
        {name: each for name, each in outputs.sources.items() if name not in faults}, outputs.read_faults | faults
    )


def _bad_ending(record: ExitRecord, job: Job, stage: Stage, limit: str) -> Failure | None:
    """Why the run did not come to a proper end, if it did not. Its exit code says nothing after TERM or pruning."""
    request, steps = job.early_end(), job.spec.steps
    where = f" in step {record.step} ({steps[record.step - 1].split()[0].rstrip(':')})" if len(steps) > 1 else ""
    if request and request.reason is EndReason.FAILED:
        detail = "; ".join(filter(None, [request.detail, f"ended after {record.seconds:.3g} s"]))
        return Failure(FailureKind.WATCH, request.text, detail)
    if limit:
        return _split(FailureKind.SCHEDULER_LIMIT, limit)
    if record.ending == "timeout":
        return Failure(FailureKind.TIMEOUT, f"timeout after {job.spec.timeout:g} s{where}")
    if job.was_signalled() or (request and request.error_bars):
        return None
    if record.code not in stage.ok_exit_codes:
        meanings = {128 + each.value: f"killed by {each.name}" for each in signal.Signals} | NOT_STARTED
        meaning = f" ({meanings[record.code]})" if record.code in meanings else ""
        return Failure(FailureKind.EXIT_CODE, f"exit code {record.code}{meaning}{where}")
    if record.unfinished:
        detail = f"it left {record.unfinished} in the background. Run the solver in the foreground, or end with `wait`"
        return Failure(FailureKind.UNFINISHED, "the command ended before its solver", detail)
    return None


def _matched_pattern(stage: Stage, directory: WorkingDirectory) -> Failure | None:
    for pattern in (each for each in stage.failure_rules if isinstance(each, FailurePattern)):
        if message := matched_failure([pattern], directory):
            reason = f"fail_if '{pattern.regex.pattern}'"
            return Failure(FailureKind.FAIL_IF, reason, message.removeprefix(f"{reason}: "))
    return None


def _first_fault(faults: Mapping[str, ReadFault]) -> Failure | None:
    return next((_split(FailureKind.UNREADABLE_OUTPUT, fault.message) for fault in faults.values()), None)


def _split(kind: FailureKind, message: str) -> Failure:
    reason, _, detail = message.partition(": ")
    return Failure(kind, reason, detail)


def _explained(failure: Failure, record: ExitRecord, job: Job, run: Run, directory: WorkingDirectory) -> Failure:
    """The failure with its place and the solver's own words on it."""
    of_a_step = failure.kind in (FailureKind.EXIT_CODE, FailureKind.TIMEOUT, FailureKind.SCHEDULER_LIMIT)
    untouched = {path for path, count in directory.older.items() if count == WHOLE}
    line = error_line(job.folder, run.logs, untouched, or_last=of_a_step and record.ending == "exited")
    detail = failure.detail or (line if of_a_step else "")
    step = job.spec.steps[record.step - 1] if of_a_step else ""
    detail, line = without_env(detail, job.spec.env), without_env(line, job.spec.env)
    return replace(failure, detail=detail, step=step, solver_line=line).within(run.stage)


def _with_shortcuts(outcome: Outcome, attempt: Attempt, run: Run, job: Job, request: EndRequest | None) -> Outcome:
    """The outcome with what it says of a warm start and of an early end."""
    start, watch = attempt.start(run), run.stage.watch
    remarks, shortcuts = [], []
    if start and start.source:
        remarks, shortcuts = [f"started from trial {start.source}"], [Shortcut.WARM]
    if request and request.reason in _SHORTCUTS:
        remarks.append(f"ended after {outcome.seconds:.3g} s: {request.text}")
        shortcuts.append(_SHORTCUTS[request.reason])
    settled = {run.name: Shortcut.SETTLE in shortcuts} if request or (watch and watch.settle) else {}
    steady = []
    if watch and watch.settle and not request and not outcome.failure and _asks_if_settled(attempt):
        with suppress(EvaluationError):
            monitor = Monitor(
                run.stage, attempt.config.problem, replace(attempt.directory(run, job), older_than_trial=None)
            )
            steady = [run.name] if monitor.has_settled() else []
    remarks = [f"{run.name} {remark}".strip() for remark in remarks]
    return replace(outcome, settled=settled, steady=steady, remarks=remarks, shortcuts=shortcuts)


def _asks_if_settled(attempt: Attempt) -> bool:
    rules = (
        each for stage in attempt.config.simulator.stages for each in stage.fail_if if isinstance(each, Expression)
    )
    return any(name in attempt.config.problem.settled for each in rules for name in each.mentions)


def _with_gradients(outcome: Outcome, stage: Stage, directory: WorkingDirectory, problem: Problem, job: Job) -> Outcome:
    """The outcome with its gradients, each whole or not at all.

    Their loss is a warning, as is the failure of a stage that has no outputs.
    """
    losses, derivatives, miscount = {}, dict[str, float](), ""
    if outcome.failure and stage.gives_only_gradients:
        losses[f"gradients of {stage.label}"] = f"no gradients after {outcome.failure.note}"
    for entry in () if outcome.failure else stage.gradients:
        name = problem.name_in(stage.case, entry.source.name)
        values = read_series(entry.source, directory, f"the gradient of {name}")
        if isinstance(values, ReadFault):
            losses[f"gradient of {name}"] = without_env(values.message, job.spec.env)
        elif len(values) == len(entry.of):
            derivatives |= {derivative_name(name, each): value for each, value in zip(entry.of, values, strict=True)}
        else:
            advice = "Name its parameters with `of`, or choose its values with `last` or `after`."
            miscount = miscount or f"{entry.where}: {wrong_count(name, len(values), entry.of)} {advice}"
    return replace(
        outcome,
        failure=None if stage.gives_only_gradients else outcome.failure,
        gradients=derivatives,
        miscount=miscount,
        warnings={key: f"{loss.rstrip('.')}. The trial's outputs still count." for key, loss in losses.items()},
        remarks=[*outcome.remarks, *losses.values()],
    )


def _gradient_files(stage: Stage, directory: WorkingDirectory) -> list[Path]:
    files = []
    for source in (each.source for each in stage.gradients if each.source.file):
        with suppress(EvaluationError):
            files += directory.seen_by(source).fresh(source.file)[-1:]
    return files


def without_env(text: str, env: Mapping[str, str]) -> str:
    """The solver's text with `$NAME` for each value of `env` and each variable in it, since it may be a secret.

    A quotation may have escaped one, or may end within one.
    """
    secrets = []
    for name, written in env.items():
        template = string.Template(written)
        parts = {each: os.environ.get(each, "") for each in template.get_identifiers()}
        for label, value in (parts | {name: template.safe_substitute(os.environ)}).items():
            plain = " ".join(value.split())
            secrets += [(label, plain), (label, repr(plain)[1:-1])]
    for name, value in sorted(secrets, key=lambda entry: -len(entry[1])):
        if len(value) >= _SHORTEST_PART:
            text = text.replace(value, f"${name}")
        elif len(value) >= _SHORTEST_SECRET:
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", f"${name}".replace("\\", r"\\"), text)
        body = text.rstrip("'\"")
        cut = next(
            (value[:end] for end in range(len(value), _SHORTEST_SECRET - 1, -1) if body.endswith(value[:end])), ""
        )
        if cut:
            text = f"{body.removesuffix(cut)}${name}{text[len(body) :]}"
    return text
