"""A calibration as text and JSON: the intervals for `best`, and a trial's residuals for `check --run` and `eval`."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bocli.expressions.evaluation import EvaluationError
from bocli.interface.cli.terminal import table
from bocli.problem.problem import Problem
from bocli.trial import Trial
from bocli.wording import counted, figure, short

if TYPE_CHECKING:
    from bocli.engine.analysis.intervals import Uncertainty

MOST_POINTS = 20
_BAR = 10  # characters on each side


def uncertainty_json(uncertainty: "Uncertainty") -> dict[str, Any]:
    intervals = {
        name: {key: interval and getattr(interval, key) for key in ("sd", "low", "high")}
        for name, interval in uncertainty.intervals.items()
    }
    return {"intervals": intervals, "correlations": uncertainty.correlations, "remarks": list(uncertainty.remarks())}


def uncertainty_lines(problem: Problem, uncertainty: "Uncertainty") -> Iterator[str]:
    headings = ("parameter", "value", "sd", "95% interval")
    if rows := [list(zip(headings, (name, *cells), strict=True)) for name, cells in uncertainty.cells().items()]:
        yield ""
        yield from table(rows)
    yield from filter(None, [uncertainty.on_correlations()])
    for measurement in problem.match.measurements if problem.match else ():
        if sd := uncertainty.estimated_sd(measurement):
            yield f"The sd of {measurement.name} is estimated from the residuals: {figure(sd, 2)}."
    yield from uncertainty.remarks()


def residual_lines(problem: Problem, trial: Trial) -> Iterator[str]:
    """For each measurement, a table of some points, evenly spread, with the simulation and the residual at each."""
    for measurement in problem.match.measurements if problem.match else ():
        try:
            simulated = measurement.simulation(problem.values(trial))
        except EvaluationError:  # the trial's failure says why
            continue
        residuals, count = simulated - measurement.values, len(simulated)
        shown = measurement.order[
            [round(each * max((count - 1) / (MOST_POINTS - 1), 1)) for each in range(min(count, MOST_POINTS))]
        ]
        if not (largest := float(abs(residuals).max())) < math.inf:
            continue
        part = f", of which these are {MOST_POINTS}" if count > MOST_POINTS else ""
        yield f"\n{measurement.name} at {counted(count, 'measured point')}{part}:"
        abscissae, rows = measurement.abscissae, []
        for index in shown.tolist():
            length = round(_BAR * residuals[index] / (largest or 1))
            rows.append(
                [
                    ("point", str(index))
                    if abscissae is None
                    else (measurement.over or "at", short(float(abscissae[index]))),
                    ("measured", short(float(measurement.values[index]))),
                    ("simulated", short(float(simulated[index]))),
                    ("residual", figure(float(residuals[index]), 3)),
                    ("", f"{'#' * -length:>{_BAR}}|{'#' * length}"),
                ]
            )
        yield from table(rows)
