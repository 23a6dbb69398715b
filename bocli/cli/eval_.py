"""bocli eval"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bocli import cli
from bocli.cli.design import parse_design, with_design
from bocli.errors import InputError

if TYPE_CHECKING:
    from bocli.study import Study


@click.command("eval")
@cli.with_study
@with_design
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), metavar="DIR", help="A new or empty folder."
)
@click.option("--no-run", is_flag=True, help="Only fill in the files.")
def command(study: "Study", source: str | None, words: tuple[str, ...], output: Path, no_run: bool) -> None:
    """Run one design outside the study, and keep its folder.

    A NAME may also be a constant of `derived`, such as the size of the mesh.
    """
    from bocli.cli.check import run_and_show
    from bocli.display.preview import command_lines
    from bocli.display.words import near_path, printable
    from bocli.problem.expression import EvaluationError
    from bocli.problem.rounding import as_run
    from bocli.problem.standing import why_not_allowed
    from bocli.simulation.folders import disk_errors
    from bocli.simulation.prepare import Preparer, search_problem
    from bocli.simulation.trial_run import Site
    from bocli.steering import evaluate
    from bocli.trial import Status, Trial

    design = parse_design(study, source, words, evaluate.settable_constants(study.config))
    config, folder = evaluate.config_for(study.config, design.others), output.absolute()
    evaluate.check_folder(output, config, study.folder)
    held = search_problem(config, study.folder)
    if reason := why_not_allowed(config.problem, design.point):
        cli.notify(f"Warning: this design {reason}")
    preparer = Preparer(config, study.folder)
    try:
        trial = Trial(0, Status.RUNNING, as_run(held, design.point))  # a number that no trial of the study has
        commands = list(command_lines(preparer.attempt(trial, folder)))
        with disk_errors(folder), study.running_outside():
            if no_run:
                for name in evaluate.fill_without_running(preparer.prepare(trial, folder), preparer):
                    cli.notify(
                        f"Warning: some files of {name} are left out, since they name an earlier stage's outputs."
                    )
                click.echo(printable("\n".join(commands)))
            else:
                run_and_show(trial, folder, Site(preparer))
    except EvaluationError as error:
        raise InputError(f"a placeholder cannot be filled at this design: {error}.", str(config.path)) from None
    click.echo(printable(f"\nFolder: {near_path(folder)}"))
