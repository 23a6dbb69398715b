"""bocli init"""

from pathlib import Path

import click

from bocli.errors import InputError


@click.command("init")
@click.argument("folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=".")
def command(folder: Path) -> None:
    """Write a commented config and a script that run as they are."""
    import shlex

    from bocli.storage.files import writing

    sources = [Path(__file__).with_name("starter") / name for name in ("config.yaml", "simulate.sh")]
    if taken := [source.name for source in sources if (folder / source.name).exists()]:
        raise InputError(f"{folder / taken[0]} already exists. Give another folder: bocli init DIR.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for source in sources:
            (folder / source.name).write_bytes(source.read_bytes())
    click.echo(f"Wrote config.yaml and simulate.sh. Next: bocli run {shlex.quote(str(folder / 'config.yaml'))}")
