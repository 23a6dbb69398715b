"""The trials that are in progress, as `bocli status` shows them."""

from collections.abc import Iterator
from typing import Any

from bocli.display.words import assignments, duration, near_path
from bocli.driver.overview import RunningJob, RunningTrial
from bocli.execution.executor import Phase, State
from bocli.problem.problem import Problem

_SEQUELS = {Phase.FINISHED: ", not yet collected", Phase.CUT_OFF: ", will run again"}


def running_lines(problem: Problem, running: RunningTrial) -> Iterator[str]:
    """A line for each of the trial's jobs, with its folder and the last line of its logs below."""
    label, point = f"  trial {running.trial.id:<3}", assignments(problem.labelled(running.trial.parameters))
    if not running.jobs:
        yield f"{label} {_state(running.state)}  {point}"
    for index, job in enumerate(running.jobs):
        parts = [_state(job.state), job.run.name, _time(job), "" if index else point]
        yield f"{label} {'  '.join(filter(None, parts))}"
        yield f"      folder: {near_path(job.job.folder)}"
        if last_line := job.last_line():
            yield f"      log:    {last_line[:160]}"
        if job.is_overdue:
            yield f"      It is far over its usual time. If stuck, `bocli stop CONFIG {running.trial.id}` ends it."


def _state(state: State) -> str:
    detail = state.detail or state.failure
    return f"{state.phase}{f' ({detail})' if detail else ''}{_SEQUELS.get(state.phase, '')}"


def _time(job: RunningJob) -> str:
    if job.seconds is None:
        return ""
    return duration(job.seconds) + (f" (usually {duration(job.usual_seconds)})" if job.usual_seconds else "")


def running_json(running: RunningTrial) -> dict[str, Any]:
    return {
        "trial": running.trial.id,
        "state": running.state.phase,
        "reason": running.state.detail or running.state.failure,
        "seconds": running.seconds,
        "runs": [
            {
                "stage": job.run.stage.name or None,
                "case": job.run.stage.case,
                "state": job.state.phase,
                "seconds": job.seconds,
                "usual_seconds": job.usual_seconds,
                "overdue": job.is_overdue,
                "folder": str(job.job.folder),
                "last_line": job.last_line(),
            }
            for job in running.jobs
        ],
    }
