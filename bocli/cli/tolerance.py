"""bocli tolerance"""

import json
from typing import TYPE_CHECKING

import click

from bocli.cli import notify, with_study
from bocli.cli.design import parse_design, with_design
from bocli.errors import InputError

if TYPE_CHECKING:
    from bocli.study import Study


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


@click.command("tolerance", cls=_ListingCommand)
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
def command(study: "Study", source: str | None, words: list[str], deviations: list[str], as_json: bool) -> None:
    """Predict how a design's outputs spread when its parameters scatter.

    It gives each output's spread, each constraint's chance of holding, and each parameter's share, with no solver run.
    """
    from bocli.display.waiting import Waiting
    from bocli.display.words import printable
    from bocli.importing.points import check_point, outside_warnings
    from bocli.problem.parameters import format_value
    from bocli.problem.scatter import parse_scatters

    problem = study.config.problem
    if not deviations:
        raise InputError(f"say how the parameters scatter, as in --sd {problem.parameters[0].name}=2%.")
    with Waiting("Carrying the scatter through the models"):
        from bocli.analysis.tolerance import analyse
        from bocli.display.tolerance import tolerance_json, tolerance_lines, tolerance_warnings

        design = parse_design(study, source, words)
        point, start = check_point(problem, design.point), design.source
        if problem.fidelity and problem.is_coarse(point):
            raise InputError(
                f"tolerance answers for the last level alone. Add {problem.fidelity.name}="
                f"{format_value(problem.fidelity.last)} before --sd."
            )
        scatters = parse_scatters(problem, point, deviations)
        found = analyse(study.surrogate(), point, scatters)
    trial = start.id if start and start.parameters == point else None
    if as_json:
        click.echo(json.dumps(tolerance_json(problem, point, trial, found), indent=2))
    else:
        click.echo(printable("\n".join(tolerance_lines(problem.labelled(point), trial, scatters, found))))
    for warning in outside_warnings(problem, [point]):
        notify(printable(f"Warning: {warning}"))
    if problem.fidelity:
        notify("Note: coarse results are corrected to the last level here, and that correction is taken as exact.")
    queue = [*_queue_command(), *(["--from", str(start.id)] if start else [])]
    for line in tolerance_warnings(found, queue, start.parameters if start else None):
        notify(printable(line))


def _queue_command() -> list[str]:
    """`bocli queue` for the study that this command was called on."""
    given = click.get_current_context().params
    return ["bocli", "queue", str(given["config"]), *(["--study", str(given["folder"])] if given["folder"] else [])]
