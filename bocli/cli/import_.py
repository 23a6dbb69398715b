"""The `bocli import` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bocli.cli import with_study
from bocli.errors import InputError

if TYPE_CHECKING:
    from bocli.study import Study


@click.command("import")
@with_study
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--map", "maps", multiple=True, metavar="THEIRS=OURS", help="The file's column for one of our names.")
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 leaves it in doubt.")
@click.option("--partial", is_flag=True, help="Also take rows that lack some outputs.")
def command(
    study: "Study", file: Path, maps: tuple[str, ...], sheet: str | None, decimal: str | None, partial: bool
) -> None:
    """Add earlier results from a spreadsheet, Dakota, Optuna or Ax."""
    from bocli.display.imported import import_lines
    from bocli.display.words import printable
    from bocli.importing.merge import import_table
    from bocli.importing.results import ImportOptions, read_results

    problem = study.config.problem
    names = [*(each.name for each in problem.parameters), *problem.results, "status"]
    constants = {name: value for name, value in problem.constants.items() if study.setups.today.uses(name)}
    options = ImportOptions(_renames(maps, names), sheet, decimal, partial, constants, _current_setups(file, study))
    table = read_results(file, study.config, options)
    click.echo(printable("\n".join(import_lines(problem, table, import_table(study, table)))))


def _current_setups(file: Path, study: "Study") -> list[int]:
    """The setups of another study's trials.csv that are like this study's, or else like that study's own latest."""
    from bocli.storage.manifest import Manifest

    manifest = Manifest.read(file.with_name("study.json")) if file.name == "trials.csv" else None
    if manifest is None or (theirs := manifest.setups) is None:
        return []
    numbers = range(1, len(theirs.known) + 1)
    like_ours = list(filter(theirs.moved_to(study.setups.today).is_current, numbers))
    return like_ours if like_ours and study.setups.today.runs else list(filter(theirs.is_current, numbers))


def _renames(maps: tuple[str, ...], names: list[str]) -> dict[str, str]:
    """The file's title for each of our names that a `--map THEIRS=OURS` gives."""
    renames: dict[str, str] = {}
    for word in maps:
        ours = max((name for name in names if word.endswith(f"={name}")), key=len, default=None)
        if ours is None:
            raise InputError(f"--map {word} is not THEIRS=OURS, where OURS is one of {', '.join(names)}.")
        if ours in renames:
            raise InputError(f"--map gives {ours} two columns. Keep one.")
        renames[ours] = word.removesuffix(f"={ours}")
    return renames
