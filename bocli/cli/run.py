from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bocli import cli

if TYPE_CHECKING:
    from bocli.config.settings import Config
    from bocli.study import Study


@click.command("run")
@cli.with_study
@click.option(
    "--budget", type=click.IntRange(min=1), metavar="N", help="How many trials end, in place of the config's."
)
@click.option("--parallel", type=click.IntRange(min=1), metavar="N", help="How many trials run at once.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The seed, in place of the config's.")
@click.option(
    "--keep-going", is_flag=True, help="Go on even if the first trials all fail, or the command is not found."
)
@click.option("--same-setup", is_flag=True, help="Declare that the edits since the last run leave its results valid.")
def command(study: "Study", keep_going: bool, same_setup: bool, seed: int | None, **overrides: int | None) -> None:
    """Start the study, or resume it."""
    from bocli.config.sharing import check_parallel

    given = {name: value for name, value in overrides.items() if value is not None}
    config = replace(study.config, **given)  # type: ignore[arg-type]
    check_parallel(config)
    raise SystemExit(_drive(config, study.folder, seed, keep_going, same_setup, set(given)))


def _drive(
    config: "Config", folder: Path, seed: int | None, keep_going: bool, same_setup: bool, flags: set[str]
) -> int:
    """Run the study, and return the exit code. `flags` are the config's keys that a flag has set."""
    from bocli.display.live import LiveView
    from bocli.display.summary import closing_lines
    from bocli.display.words import printable
    from bocli.driver import loop
    from bocli.driver.config_warnings import config_warnings
    from bocli.driver.keep import keep_best
    from bocli.driver.live_config import LiveConfig
    from bocli.driver.overview import announce
    from bocli.driver.progress import ModelErrors
    from bocli.driver.signals import Detached, listening
    from bocli.driver.stopping import Rule, Rules
    from bocli.driver.workers import Workers
    from bocli.simulation.folders import disk_errors
    from bocli.study import Study

    study = Study(config, folder, lambda message: view.note(message), seed)  # above the progress bar, not into it
    errors = ModelErrors(study)
    view: LiveView = LiveView(study, errors)
    rules = Rules(study, errors, keep_going)
    workers = Workers(study, view, keep_going)
    _ = workers.site.preparer.template, study.search_problem  # these raise what would spoil every trial
    for warning in config_warnings(config):
        view.note(f"Warning: {warning}")
    if study.config.problem.parameter_constraints and not study.read():
        study.strategy.check()
    try:
        with disk_errors(study.folder), listening() as signals, study.driver.held(), view.showing():
            study.adopt_config()
            changes = study.setup_change()
            for line in changes:
                view.note(
                    line if same_setup else f"{line} If that is harmless, `--same-setup` keeps the earlier results."
                )
            if same_setup:
                view.note(
                    "The earlier results stay valid."
                    if study.declare_same_setup()
                    else "--same-setup does nothing, since there is no new change that a check has not yet judged."
                )
            announce(study)
            ending = loop.run(study, workers, rules, signals, LiveConfig(study, flags))
            keep_best(study)
    except Detached:
        view.note("The trials that are running go on, and the next `bocli run` collects them.")
        raise
    click.echo(printable("\n".join(closing_lines(study, ending, errors))))
    return cli.INTERRUPTED if ending.rule is Rule.INTERRUPTED else 0
