from typing import TYPE_CHECKING

import click

from bocli import cli

if TYPE_CHECKING:
    from bocli.study import Study


@click.command("reread")
@cli.with_study
def command(study: "Study") -> None:
    """Read the outputs again from the kept folders, after `outputs` or `fail_if` changed."""
    from bocli.display.words import printable, trial_numbers
    from bocli.driver.reread import differences, reread

    if not study.read():
        click.echo("There are no trials to read.")
        return
    result = reread(study)
    for old, new in result.changes:
        click.echo(printable(f"trial {old.id}: {'; '.join(differences(old, new))}"))
    click.echo(f"Read {result.read} again, and changed {len(result.changes)}.")
    for name, numbers in result.lacking.items():
        click.echo(f"No {name} was found for {trial_numbers(numbers)}; `bocli check --run` shows how it is read.")
    for name, numbers in result.corrected.items():
        click.echo(f"Your own {name} stays in {trial_numbers(numbers)}. To have it read again, empty its cell.")
    if result.without_files:
        click.echo(f"Left as they are, for want of their own files: {trial_numbers(result.without_files)}.")
    if result.backup:
        click.echo(f"The file as it was before is {result.backup}.")
