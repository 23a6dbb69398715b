"""`bocli tolerance`: how a design's outputs spread when its parameters scatter."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from bocli.engine.analysis.tolerance import Robustness, Spread, analyse
from bocli.errors import InputError
from bocli.interface.cli import command, echo, echo_json, notify
from bocli.interface.cli.arguments import parse_design, with_design, with_study
from bocli.interface.cli.terminal import Waiting, table
from bocli.problem.given import as_lists, parse_elements
from bocli.problem.parameters import MOST_SIGMAS, Choice, Real, Scatter, Stepped
from bocli.problem.points import check_predictable, outside_warnings
from bocli.problem.problem import Problem
from bocli.reading.numbers import POINT, parse_number
from bocli.study.study import Study
from bocli.values import Point, format_value
from bocli.wording import assignments, counted, extra_digits, figure, percent

_MOST_SHARES = 4
_LEAST_SHARE = 0.005
_MUCH_OUTSIDE = 0.05


class _ListingCommand(click.Command):
    """Lets one --sd take several words. Click would count all but the first towards the design."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        listing = False
        for word in args:
            if word.startswith("-"):
                listing = word.partition("=")[0] == "--sd"
            elif listing and "=" in word and words[-1] != "--sd":
                words.append("--sd")
            words.append(word)
        return super().parse_args(ctx, words)


@command("tolerance", _ListingCommand)
@with_study
@with_design
@click.option(
    "--sd",
    "deviations",
    multiple=True,
    metavar="NAME=SD...",
    help="Each parameter's standard deviation, in its units or as a percentage of its range. Give it after the design.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def tolerance_command(study: Study, source: str | None, words: list[str], deviations: list[str], as_json: bool) -> None:
    """It gives each output's spread, each constraint's chance of holding, and each parameter's share,
    with no solver run.
    """
    problem = study.config.problem
    if not deviations:
        raise InputError(f"say how the parameters scatter, as in --sd {problem.parameters[0].name}=2%.")
    with Waiting("Carrying the scatter through the models"):
        design = parse_design(study, source, words)
        point, start = design.point, design.source
        check_predictable(problem, point)
        if problem.fidelity and problem.is_coarse(point):
            raise InputError(
                f"tolerance answers for the last level alone. Add {problem.fidelity.name}="
                f"{format_value(problem.fidelity.last)} before --sd."
            )
        scatters = _parse_scatters(problem, point, deviations)
        found = analyse(study.surrogate(), point, scatters)
    trial = start.id if start and start.parameters == point else None
    if as_json:
        echo_json(_tolerance_json(problem, point, trial, found))
    else:
        echo(*_tolerance_lines(problem.as_typed(point), trial, scatters, found))
    for warning in outside_warnings(problem, [point]):
        notify(f"Warning: {warning}")
    if problem.fidelity:
        notify("Note: coarse results are corrected to the last level here, and that correction is taken as exact.")
    queue = [*_queue_command(), *(["--from", str(start.id)] if start else [])]
    notify(*_tolerance_warnings(found, queue, start.parameters if start else None))


def _queue_command() -> list[str]:
    """`bocli queue` for the study that this command was called on."""
    given = click.get_current_context().params
    return ["bocli", "queue", str(given["config"]), *(["--study", str(given["folder"])] if given["folder"] else [])]


def _tolerance_lines(design: Point, trial: int | None, scatters: Sequence[Scatter], found: Robustness) -> Iterator[str]:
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


def _tolerance_warnings(found: Robustness, queue: Sequence[str], source: Point | None) -> Iterator[str]:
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


def _tolerance_json(problem: Problem, design: Point, trial: int | None, found: Robustness) -> Mapping[str, Any]:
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


def _parse_scatters(problem: Problem, design: Point, words: Sequence[str]) -> list[Scatter]:
    """The scatter of each active parameter that has one. Raises InputError for one that cannot be used."""
    try:
        texts = parse_elements(problem, words, problem.parameter_names)
    except InputError as error:
        raise InputError(f"--sd: {error.message}") from None
    inactive, scatters = problem.inactive(design), []
    for parameter in (each for each in problem.parameters if each.name in texts):
        if isinstance(parameter, Choice):
            raise InputError(f"--sd: {parameter.name} is a choice, and only a parameter with a range can scatter.")
        scatter = _scatter(parameter, texts[parameter.name])
        if scatter.sd and parameter.name not in inactive:
            _check_reach(parameter, float(design[parameter.name]), scatter)
            scatters.append(scatter)
    if not scatters:
        idle = [name for name in texts if name in inactive]
        why = f"{', '.join(idle)} is inactive in this design" if idle else "every standard deviation is 0"
        raise InputError(f"--sd: nothing scatters, since {why}.")
    return scatters


def _scatter(parameter: Real | Stepped, text: str) -> Scatter:
    of_range = text.strip().endswith("%")
    try:
        number = parse_number(text.strip().removesuffix("%"), POINT)
    except InputError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(
            f"--sd: '{text[:40]}' is no standard deviation for {parameter.name}. Give a number from 0 up, in its own "
            f"units, or a percentage of its range, as in {parameter.name}=2%."
        )
    return Scatter(parameter.name, number / 100 if of_range else number, of_range)


def _check_reach(parameter: Real | Stepped, value: float, scatter: Scatter) -> None:
    name = parameter.name
    if parameter.top == parameter.low:
        raise InputError(f"--sd: {name} has only one value in this study, so the model knows nothing of its effect.")
    if scatter.sd > (1 if scatter.of_range else parameter.top - parameter.low):
        raise InputError(f"--sd: the scatter of {name} is wider than its whole range, which is all the model knows.")
    if parameter.log and not scatter.of_range and value <= MOST_SIGMAS * scatter.sd:
        raise InputError(
            f"--sd: {name} has a log scale, and {format_value(value)} with this scatter would fall below 0. Give a "
            f"smaller one, or a percentage of its logarithmic range, as in {name}=2%."
        )
