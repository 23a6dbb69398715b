"""bocli queue"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bocli import cli
from bocli.cli.design import parse_design, with_design
from bocli.errors import InputError

if TYPE_CHECKING:
    from bocli.steering.queue import Queued
    from bocli.study import Study


@click.command("queue")
@cli.with_study
@with_design
@click.option(
    "--sweep",
    type=click.IntRange(2, 1000),
    metavar="N",
    help="Vary each parameter in turn, over N values of its range.",
)
def command(study: "Study", source: str | None, words: tuple[str, ...], sweep: int | None) -> None:
    """Queue a design, a sweep or a table of points to run next.

    In place of NAME=VALUE, give the path of a table with a column for each parameter.
    """
    from bocli.display.steering import queued_lines
    from bocli.importing.points import read_points
    from bocli.problem.points import inactive_notes
    from bocli.steering import queue

    problem = study.config.problem
    if len(words) == 1 and ("=" not in words[0] or os.path.exists(words[0])):
        if source or sweep:
            raise InputError("a table of points goes with neither --from nor --sweep.")
        points = read_points(problem, Path(words[0]), notify=cli.notify)
        for note in inactive_notes(problem, points):
            cli.notify(f"Note: {note}")
        queued = queue.queue(study, points, words[0])
    elif sweep:
        points, ruled_out = queue.sweep(study.search_problem, parse_design(study, source, words).point, sweep)
        if not points:
            raise InputError("every design of this sweep breaks a constraint. Nothing was queued.")
        if ruled_out:
            cli.notify(f"Left out {ruled_out} of the sweep's designs, which break a constraint.")
        queued = queue.queue(study, points, only_new=True)
    else:
        queued = queue.queue(study, [parse_design(study, source, words).point])
    for line in _remarks(queued):
        cli.notify(line)
    numbers = [trial.id for trial in queued.trials]
    click.echo("\n".join(queued_lines(study, numbers)) if numbers else "Nothing was queued.")


def _remarks(queued: "Queued") -> Iterator[str]:
    """A line for each way in which the new trials differ from what was asked for, or repeat others."""
    from bocli.display.words import trial_numbers

    if queued.rounded:
        yield f"Rounded {', '.join(queued.rounded)} to the digits that the placeholders' formats hold."
    if queued.twice:
        yield f"Left out {queued.twice} of the designs, as the same run is among those before."
    if queued.present:
        yield f"Left out what the study has already: {trial_numbers(queued.present)}."
    if queued.repeated:
        yield f"This runs the design of {trial_numbers(queued.repeated)} again, which only a noisy solver needs."
