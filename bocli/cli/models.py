"""bocli models"""

import json
from typing import TYPE_CHECKING

import click

from bocli.cli import with_study

if TYPE_CHECKING:
    from bocli.study import Study


@click.command("models")
@with_study
@click.option("--json", "as_json", is_flag=True, help="Print every figure and fitted value as JSON.")
def command(study: "Study", as_json: bool) -> None:
    """Compare regression models and kernels by leave-one-out error."""
    from bocli.display.waiting import Waiting

    config = study.config
    with Waiting("Reading the study") as waiting:
        from bocli.comparison import text
        from bocli.comparison.ranking import compare

        comparison = compare(config.problem, config.search, study.read(), study.seed, waiting.say)
    if as_json:
        click.echo(json.dumps(text.as_data(comparison), indent=2))
    else:
        click.echo("\n".join(text.lines(comparison)))
