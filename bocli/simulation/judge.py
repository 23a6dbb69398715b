"""The outcome of a job that has finished: its outputs, a failure of the design, or a transient failure."""

import os
import signal
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from bocli.config.settings import FailurePattern
from bocli.execution.job import EndReason, ExitRecord, Job
from bocli.problem.expression import EvaluationError
from bocli.problem.problem import Problem
from bocli.simulation.attempt import Attempt
from bocli.simulation.error_line import error_line
from bocli.simulation.gradients import with_gradients
from bocli.simulation.outcome import Failure, FailureKind, Outcome
from bocli.simulation.outputs.files import WorkingDirectory
from bocli.simulation.outputs.read import Outputs, matched_failure, read_outputs
from bocli.simulation.plan import Run
from bocli.simulation.transient import NOT_STARTED, excused_failure, untrusted_results


def judge(attempt: Attempt, run: Run, job: Job, scheduler_failure: str = "") -> Outcome:
    """Read a finished job. `scheduler_failure` is the scheduler's verdict against it, such as a time limit."""
    limit = _split(FailureKind.SCHEDULER_LIMIT, scheduler_failure) if scheduler_failure else None
    if (record := job.record()) is None:  # without it, nothing says which files are stale
        unread = limit or Failure(FailureKind.CUT_OFF, "its record has gone")
        return Outcome(failure=unread.within(run.stage), started=job.started())
    problem, directory = attempt.config.problem, attempt.directory(run, job)
    outputs = read_outputs(run.stage.outputs, directory)
    if failure := watched_failure(job):
        failure = replace(failure, solver_line=error_line(job.folder, run.logs, directory.older, or_last=False))
    elif failure := limit or bad_ending(record, job, run):
        line = error_line(job.folder, run.logs, directory.older, or_last=record.ending == "exited")
        step = job.spec.steps[record.step - 1]
        line += _misplaced_file_hint(line, step, directory)
        failure = replace(failure, detail=failure.detail or line, step=step, solver_line=line)
    elif failure := bad_results(outputs, run.stage.failure_rules, directory, estimated_outputs(run, job, problem)):
        failure = replace(failure, solver_line=error_line(job.folder, run.logs, directory.older, or_last=False))
    files = _files_read(outputs, run, directory)
    transient = untrusted_results(attempt, job, record, files, failure) or excused_failure(failure, record, run, files)
    failure = transient or failure
    outcome = Outcome(
        outputs=by_column(outputs, run, problem),
        failure=failure.within(run.stage) if failure else None,
        started=datetime.fromtimestamp(record.started, UTC),
        seconds=round(record.seconds, 4),
        warnings={name: source.doubt for name, source in outputs.sources.items() if source.doubt},
        settled=settled_flag(run, job),
        error_bars=error_bars(job),
        remarks=_remarks(attempt, run, job, record),
    )
    return outcome if outcome.error_bars else with_gradients(outcome, run.stage, directory, problem)


def _files_read(outputs: Outputs, run: Run, directory: WorkingDirectory) -> list[Path]:
    """The files, other than stdout, that the outputs and the gradients come from."""
    files = [source.path for source in outputs.sources.values() if source.path != directory.stdout]
    for source in (each.source for each in run.stage.gradients if each.source.file):
        with suppress(EvaluationError):
            files += directory.seen_by(source).fresh(source.file)[-1:]
    return files


def watched_failure(job: Job) -> Failure | None:
    """The failure for which a driver had the job ended, if one did."""
    request = job.early_end()
    if request is None or request.reason is not EndReason.FAILED:
        return None
    record = job.record()
    when = f"ended after {record.seconds:.3g} s" if record else ""
    return Failure(FailureKind.WATCH, request.text, "; ".join(filter(None, [request.detail, when])))


def settled_flag(run: Run, job: Job) -> dict[str, bool]:
    """Whether the run was ended for having settled, by its name. Nothing for a run that cannot settle."""
    if not ((run.stage.watch and run.stage.watch.settle) or job.early_end()):
        return {}
    request = job.early_end()
    return {run.name: request is not None and request.reason is EndReason.SETTLED}


def error_bars(job: Job) -> dict[str, float]:
    """The error bars of a pruned job's outputs, by column. Any other job has none."""
    request = job.early_end()
    return request.error_bars if request else {}


def estimated_outputs(run: Run, job: Job, problem: Problem) -> list[str]:
    """The names of the outputs that have such an error bar."""
    bars = error_bars(job)
    return [each.name for each in run.stage.outputs if problem.name_in(run.stage.case, each.name) in bars]


def _remarks(attempt: Attempt, run: Run, job: Job, record: ExitRecord) -> list[str]:
    """What the trial's note says of a warm start and of an early end."""
    start, request = attempt.start(run), job.early_end()
    remarks = [f"started from trial {start.source}"] if start and start.source else []
    if request:
        remarks.append(f"ended after {record.seconds:.3g} s: {request.text}")
    return [f"{run.name} {remark}".strip() for remark in remarks]


def by_column(outputs: Outputs, run: Run, problem: Problem) -> dict[str, float]:
    """A run's values by their names in trials.csv, such as `cd[cruise]`."""
    return {problem.name_in(run.stage.case, name): value for name, value in outputs.values.items()}


def bad_ending(record: ExitRecord, job: Job, run: Run) -> Failure | None:
    """A timeout, or an exit code that is not in `ok_exit_codes`. The code says nothing after TERM, or after pruning."""
    steps = job.spec.steps
    where = f" in step {record.step} ({steps[record.step - 1].split()[0].rstrip(':')})" if len(steps) > 1 else ""
    if record.ending == "timeout":
        return Failure(FailureKind.TIMEOUT, f"timeout after {job.spec.timeout:g} s{where}")
    if record.code in run.stage.ok_exit_codes or job.was_signalled() or error_bars(job):
        return None
    meanings = {128 + each.value: f"killed by {each.name}" for each in signal.Signals} | NOT_STARTED
    meaning = f" ({meanings[record.code]})" if record.code in meanings else ""
    return Failure(FailureKind.EXIT_CODE, f"exit code {record.code}{meaning}{where}")


def bad_results(
    outputs: Outputs, fail_if: Iterable[object], directory: WorkingDirectory, estimated: Collection[str]
) -> Failure | None:
    """A match of one of the patterns in `fail_if`, or else the first output that could not be read.

    A pruned run does not claim to be whole, so it only has to give its `estimated` outputs.
    """
    for pattern in (each for each in fail_if if isinstance(each, FailurePattern) and not estimated):
        if message := matched_failure([pattern], directory):
            reason = f"fail_if '{pattern.regex.pattern}'"
            return Failure(FailureKind.FAIL_IF, reason, message.removeprefix(f"{reason}: "))
    for name, fault in outputs.read_faults.items():
        if name in estimated or not estimated:
            return _split(FailureKind.UNREADABLE_OUTPUT, fault.message)
    return None


def _split(kind: FailureKind, message: str) -> Failure:
    reason, _, detail = message.partition(": ")
    return Failure(kind, reason, detail)


def _misplaced_file_hint(line: str, step: str, directory: WorkingDirectory) -> str:
    """A hint for a file that the solver's error names and that is beside the config, not in the working directory."""
    beside = str(directory.values["config_dir"])
    for word in step.split():
        if word in line and os.path.isfile(os.path.join(beside, word)) and not os.path.exists(directory.folder / word):
            return " (put it in the template, or write {{config_dir}}/" + word.removeprefix("./") + ")"
    return ""
