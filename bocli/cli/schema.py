"""bocli schema"""

import json

import click


@click.command("schema")
def command() -> None:
    """Print the config's JSON Schema, for an editor."""
    from bocli.config.schema import ConfigFile

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    click.echo(json.dumps(dialect | ConfigFile.model_json_schema(), indent=2))
