"""bocli predict"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bocli.cli import notify, with_study
from bocli.errors import InputError

if TYPE_CHECKING:
    from bocli.problem.problem import Problem
    from bocli.study import Study
    from bocli.trial import Point


@click.command("predict")
@with_study
@click.argument("words", nargs=-1, required=True, metavar="POINTS.csv | NAME=VALUE...")
@click.option(
    "--samples", type=click.IntRange(min=1), metavar="N", help="Print N functions drawn jointly at the points."
)
@click.option("--prior", is_flag=True, help="Draw the samples from the prior, not the posterior.")
@click.option("--model", metavar="NAME", help="Use this row of `bocli models`. Default: the study's own model.")
@click.option("--sheet", metavar="NAME", help="The sheet of an .xlsx workbook that holds the points.")
def command(
    study: "Study", words: tuple[str, ...], samples: int | None, prior: bool, model: str | None, sheet: str | None
) -> None:
    """Predict the outputs at points that were not run, as CSV.

    Each output gets its mean, standard deviation and 95% band; each point, its chances of being feasible and of not
    crashing.
    """
    from bocli.display.waiting import Waiting
    from bocli.importing.points import outside_warnings

    if prior and not samples:
        raise InputError("--prior says where --samples draws from. Add --samples N.")
    with Waiting("Reading the points") as waiting:
        from bocli.analysis.prediction import Predictor
        from bocli.comparison.ranking import model_named
        from bocli.display.predictions import csv_blocks

        points = _points(study.config.problem, words, sheet)
        waiting.say("Fitting the models")
        config, regression = model_named(model, study.config) if model is not None else (study.config, None)
        if regression and samples:
            raise InputError(f"--samples draws from a Gaussian process, and {model} is a regression.")
        predictor = Predictor(config, study.read(), study.seed, regression)
        blocks = (
            [(points, predictor.draws(points, samples, prior))] if samples else predictor.summaries(points, waiting.say)
        )
        with waiting.cleared():
            for warning in outside_warnings(study.config.problem, points):
                notify(f"Warning: {warning}")
        for text in csv_blocks(blocks):
            with waiting.cleared():
                click.echo(text, nl=False)


def _points(problem: "Problem", words: Sequence[str], sheet: str | None) -> list["Point"]:
    from bocli.importing.points import read_points, typed_point
    from bocli.problem.points import inactive_notes

    if len(words) == 1 and ("=" not in words[0] or os.path.exists(words[0])):
        points = read_points(problem, Path(words[0]), sheet, notify)
    elif sheet is not None:
        raise InputError("--sheet goes with a workbook of points, not with NAME=VALUE.")
    else:
        points = [typed_point(problem, words)]
    for note in inactive_notes(problem, points):
        notify(f"Note: {note}")
    return list(map(problem.canonical, points)) if problem.conditions else points
