"""The driver's changes to the rows of trials.csv."""

from dataclasses import replace
from datetime import UTC, datetime

from bocli.problem.problem import Problem
from bocli.study.study import Study
from bocli.trial import Status, Trial


def as_pending(row: Trial, problem: Problem) -> Trial:
    outputs = problem.outputs_of(row.parameters, {}, None)
    return Trial(row.id, Status.PENDING, row.parameters, outputs, row.origin)


def as_running(row: Trial, problem: Problem, setup: int) -> Trial:
    now = datetime.now(UTC).replace(microsecond=0)  # so that it equals what is read back
    return replace(as_pending(row, problem), status=Status.RUNNING, started=now, setup=setup)


def as_ended(row: Trial, judged: Trial, study: Study) -> Trial:
    """The row with the verdict of the config that it was launched with, and the columns of today's."""
    problem = study.problem_of(row)
    measured = {
        name: judged.outputs[name] for name in (*problem.outputs, *problem.watch_columns) if name in judged.outputs
    }
    return replace(
        judged, parameters=row.parameters, outputs=problem.outputs_of(row.parameters, measured, judged.seconds)
    )


def replace_row(study: Study, expected: Trial, new: Trial) -> bool:
    """Write a row, unless someone else has changed it since it was read. Returns whether it was written."""
    with study.editing() as history:
        if unchanged := history.get(expected.id) == expected:
            history.put(new)
    return unchanged
