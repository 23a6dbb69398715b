"""`bocli init` and `bocli schema`: what a user needs to write a config."""

import shlex
from pathlib import Path

import click

from bocli.config.load import json_schema
from bocli.errors import InputError
from bocli.interface.cli import command, echo, echo_json
from bocli.storage.files import writing


@command("init")
@click.argument("folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default=".")
def init_command(folder: Path) -> None:
    sources = [Path(__file__).with_name("starter") / name for name in ("config.yaml", "simulate.sh")]
    if taken := [source.name for source in sources if (folder / source.name).exists()]:
        raise InputError(f"{folder / taken[0]} already exists. Give another folder: bocli init DIR.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for source in sources:
            (folder / source.name).write_bytes(source.read_bytes())
    echo(f"Wrote config.yaml and simulate.sh. Next: bocli run {shlex.quote(str(folder / 'config.yaml'))}")


@command("schema")
def schema_command() -> None:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    echo_json(dialect | json_schema())
