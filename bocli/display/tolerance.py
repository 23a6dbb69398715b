"""What `bocli tolerance` prints."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bocli.analysis.tolerance import Spread, Tolerance
from bocli.display.words import assignments, table
from bocli.problem.parameters import format_value
from bocli.problem.problem import Problem
from bocli.problem.scatter import Scatter
from bocli.problem.vectors import as_lists
from bocli.trial import Point
from bocli.wording import counted, extra_digits, figure, percent

_MOST_SHARES = 4
_LEAST_SHARE = 0.005
_MUCH_OUTSIDE = 0.05


def tolerance_lines(design: Point, trial: int | None, scatters: Sequence[Scatter], found: Tolerance) -> Iterator[str]:
    yield f"Design:  {f'trial {trial}, ' if trial else ''}{assignments(design)}"
    yield f"Scatter: normal and independent, with the standard deviations {_scatter_words(scatters)}"
    yield ""
    yield from table([_spread_row(name, spread) for name, spread in found.spreads.items()])
    chances = [(text, "not known" if chance is None else _chance(chance)) for text, chance in found.chances.items()]
    if len(chances) > 1:
        chances.append(("all of them", _chance(found.feasible)))
    if found.no_crash < 1:
        chances.append(("the run does not fail", _chance(found.no_crash)))
    if chances:
        yield ""
        yield from table([[("constraint", text), ("chance of holding", chance)] for text, chance in chances])


def _scatter_words(scatters: Sequence[Scatter]) -> str:
    return assignments({scatter.name: str(scatter).removesuffix(" of its range") for scatter in scatters})


def _spread_row(name: str, spread: Spread) -> list[tuple[str, str]]:
    digits = 3 + min(extra_digits([spread.low, spread.high]), 5)
    shares = [f"{each} {percent(share)}" for each, share in spread.shares.items() if share >= _LEAST_SHARE]
    return [
        ("output", name),
        ("nominal", figure(spread.nominal, digits)),
        ("mean", figure(spread.mean, digits)),
        ("sd", figure(spread.sd, 3)),
        ("95% within", f"{figure(spread.low, digits)} to {figure(spread.high, digits)}"),
        ("model error", figure(spread.model_error, 2) + (" (!)" if spread.doubtful else "")),
        ("shares of the variance", ", ".join(shares[:_MOST_SHARES]) + (", ..." if shares[_MOST_SHARES:] else "")),
    ]


def _chance(chance: float) -> str:
    """A percentage that claims no more than a few thousand samples can show."""
    if 0.001 <= chance <= 0.999:
        return f"{100 * chance:.1f}%"
    return "over 99.9%" if chance > 0.5 else "under 0.1%"


def tolerance_warnings(found: Tolerance, queue: Sequence[str], source: Point | None) -> Iterator[str]:
    """`queue` is the start of the command that queues a run, and `source` the design that this command starts from."""
    if found.outside > _MUCH_OUTSIDE:
        yield f"Warning: {percent(found.outside)} of the scatter lies outside the bounds, where the model extrapolates."
    if doubtful := [name for name, spread in found.spreads.items() if spread.doubtful]:
        yield (
            f"Warning: the model's own error here is about as large as the spread of {', '.join(doubtful)}, or larger, "
            "so those figures and their constraints' chances are rough."
        )
        if found.runs:
            yield f"It would take about {counted(len(found.runs), 'more run')} near this design to settle them:"
        else:
            yield "No untried design within the bounds and steps is near enough to settle them."
    for run in found.runs:
        changed = {name: value for name, value in run.items() if source is None or source.get(name) != value}
        yield "  " + shlex.join([*queue, *(f"{name}={format_value(value)}" for name, value in changed.items())])


def tolerance_json(problem: Problem, design: Point, trial: int | None, found: Tolerance) -> Mapping[str, Any]:
    return {
        "trial": trial,
        "parameters": as_lists(problem, design),
        "outputs": {name: vars(spread) | {"doubtful": spread.doubtful} for name, spread in found.spreads.items()},
        "constraints": found.chances,
        "p_feasible": found.feasible,
        "p_no_crash": found.no_crash,
        "outside_bounds": found.outside,
        "runs": [as_lists(problem, run) for run in found.runs],
    }
