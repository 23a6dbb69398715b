"""`bocli ask` and `bocli tell`, for work that is done by hand or elsewhere."""

import shlex

import click

from bocli.errors import InputError, SpaceExhaustedError
from bocli.interface.cli import command, echo, echo_json, notify
from bocli.interface.cli.arguments import with_study
from bocli.interface.cli.terminal import Waiting, trial_json
from bocli.problem.budget import budget_spent
from bocli.problem.given import parse_derivatives, parse_elements
from bocli.problem.parameters import value_text
from bocli.problem.points import held_values
from bocli.reading.numbers import parse_number
from bocli.study.study import Study


@command("ask")
@with_study
@click.argument("words", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("-n", "count", type=click.IntRange(1, 10_000), default=1, metavar="N", help="How many points.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of trials.")
def ask_command(study: Study, words: tuple[str, ...], count: int, as_json: bool) -> None:
    """NAME=VALUE holds a parameter at that value in these points, and the search chooses the others."""
    problem = study.config.problem
    fixed = held_values(problem, parse_elements(problem, words, problem.parameter_names))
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
                        click.echo(f"trial {trial.id}: {shlex.join(values)}")  # to be copied, so every character stays
    except SpaceExhaustedError as error:
        if not asked:
            raise
        notify(f"Only {len(asked)} of {count}: {error}")
    finally:
        if as_json and asked:
            echo_json([trial_json(problem, trial) for trial in asked])
    budget = study.config.budget
    if budget and budget_spent(problem, study.read(), unfinished=True) > budget:
        notify(f"The study is now past its budget of {budget} trials.")


@command("tell")
@with_study
@click.argument("number", metavar="TRIAL", type=int)
@click.argument("words", metavar="NAME=VALUE...", nargs=-1)
@click.option("--failed", is_flag=True, help="The trial gave no result.")
@click.option("--partial", is_flag=True, help="Some outputs are missing; a later tell adds them.")
@click.option("--note", default="", metavar="TEXT", help="With --failed: why.")
def tell_command(study: Study, number: int, words: tuple[str, ...], failed: bool, partial: bool, note: str) -> None:
    """The VALUE of a curve is the solver's file, or a list with commas."""
    if failed == bool(words):
        raise InputError("give either the results, as NAME=VALUE, or --failed.")
    if failed and partial:
        raise InputError("a trial is either --failed or --partial.")
    if note and not failed:
        raise InputError("--note says why a trial failed, so it needs --failed.")
    problem, results = study.config.problem, dict[str, float | str]()
    values, derivatives = parse_derivatives(problem, words)
    for name, text in (parse_elements(problem, values, problem.results) | derivatives).items():
        try:
            results[name] = text if name in problem.grids else parse_number(text)
        except InputError as error:
            raise InputError(error.message, name) from None
    trial = study.tell(number, None if failed else results, note.strip(), partial)
    echo(f"trial {trial.id}: {trial.status}" + (f" ({trial.note})" if trial.note else ""))
