"""bocli ask"""

import json
from typing import TYPE_CHECKING

import click

from bocli.cli import notify, with_study
from bocli.errors import SpaceExhaustedError

if TYPE_CHECKING:
    from bocli.study import Study


@click.command("ask")
@with_study
@click.argument("words", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("-n", "count", type=click.IntRange(1, 10_000), default=1, metavar="N", help="How many points.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of trials.")
def command(study: "Study", words: tuple[str, ...], count: int, as_json: bool) -> None:
    """Record and print the next points, for work done by hand or elsewhere.

    NAME=VALUE holds a parameter at that value in these points, and the search chooses the others.
    """
    import shlex

    from bocli.display.best import trial_json
    from bocli.display.waiting import Waiting
    from bocli.problem.budget import budget_spent
    from bocli.problem.parameters import value_text
    from bocli.problem.points import held_values, parse_elements

    problem = study.config.problem
    fixed = held_values(problem, parse_elements(problem, words, [each.name for each in problem.parameters]))
    asked = []
    try:
        with Waiting("Choosing the next point") as waiting:
            for index in range(count):
                if count > 1:
                    waiting.say(f"Choosing point {index + 1:,} of {count:,}")
                asked.append(trial := study.ask(fixed=fixed))
                if not as_json:
                    values = (
                        f"{each.name}={value_text(each, trial.parameters[each.name])}" for each in problem.parameters
                    )
                    with waiting.cleared():
                        click.echo(f"trial {trial.id}: {shlex.join(values)}")
    except SpaceExhaustedError as error:
        if not asked:
            raise
        notify(f"Only {len(asked)} of {count}: {error}")
    finally:
        if as_json and asked:
            click.echo(json.dumps([trial_json(problem, trial) for trial in asked], indent=2))
    budget = study.config.budget
    if budget and budget_spent(problem, study.read(), unfinished=True) > budget:
        notify(f"The study is now past its budget of {budget} trials.")
