"""bocli best"""

import json
from typing import TYPE_CHECKING

import click

from bocli.cli import notify, with_study
from bocli.errors import BocliError

if TYPE_CHECKING:
    from bocli.study import Study


@click.command("best")
@with_study
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="List the N best feasible trials.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of trials.")
def command(study: "Study", top: int | None, as_json: bool) -> None:
    """Show the best feasible trial, or the Pareto front."""
    from bocli.display.best import best_json, best_lines, learnt_lines, outlier_warnings, top_lines, why_none
    from bocli.display.words import printable
    from bocli.problem.standing import leaders
    from bocli.trial import Status

    problem, history = study.config.problem, study.read()
    for line in study.config_changes():
        notify(line)
    estimates = study.estimates(history)
    best = leaders(problem, history, top, estimates) if top else problem.best(history, estimates)
    if as_json:
        click.echo(json.dumps([best_json(study, trial, estimates) for trial in best], indent=2))
    if not problem.optimized and history.having(Status.DONE):
        click.echo("\n".join(learnt_lines(study, history)), err=as_json)
    elif not best:
        raise BocliError(printable("\n".join(why_none(study, history, estimates))))
    elif not as_json:
        lines = top_lines if top else best_lines
        click.echo(printable("\n".join(lines(study, history, best, estimates))))
    for line in outlier_warnings(study, history, best):
        notify(line)
