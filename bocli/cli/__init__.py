"""The `bocli` command. Each subcommand is a module with a `command`, loaded when it is called."""

import atexit
import functools
import gc
import io
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bocli.errors import BocliError, did_you_mean

if TYPE_CHECKING:
    from bocli.study import Study

TASKS = {
    "Set up": ("init", "check", "schema"),
    "Run and follow": ("run", "status", "logs", "stop"),
    "Steer": ("queue", "retry", "reread"),
    "Work by hand": ("ask", "tell", "import"),
    "Use the answer": ("best", "eval", "tolerance", "predict", "models", "report"),
}
COMMANDS = tuple(name for names in TASKS.values() for name in names)
INTERRUPTED = 130


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            hint = did_you_mean(cmd_name, COMMANDS)
            if cmd_name.endswith((".yaml", ".yml")):
                hint = f" Did you mean 'bocli run {cmd_name}'?"
            ctx.fail(f"No such command '{cmd_name}'.{hint}")
        module = f"{cmd_name}_" if cmd_name in ("import", "eval") else cmd_name
        command: click.Command = import_module(f"bocli.cli.{module}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, names in TASKS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), each.get_short_help_str(200)) for name, each in commands if each]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BocliError as error:
            notify(f"Error: {error}")
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=LazyGroup, name="bocli", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bocli")
def group() -> None:
    """Bayesian optimization of an expensive simulator, from one YAML file.

    To begin: bocli init && bocli run config.yaml
    """


def main() -> None:
    if sys.platform == "win32":
        sys.exit("bocli needs Linux or macOS. On Windows, run it in WSL: https://learn.microsoft.com/windows/wsl/")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal's encoding lacks
    atexit.register(gc.freeze)  # spares the garbage collection at exit, which is slow once SciPy is loaded
    group(prog_name="bocli")


def notify(message: str) -> None:
    """A line for the user that is no part of the result."""
    click.echo(message, err=True)


def with_paths(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command its CONFIG argument and --study, as `config` and `folder`.

    It goes directly under `@click.command`, so that CONFIG comes first.
    """
    config = click.argument("config", type=click.Path(path_type=Path))
    folder = click.option(
        "--study",
        "folder",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="The study's folder. Default: NAME.study beside NAME.yaml.",
    )
    return config(folder(function))


def with_study(function: Callable[..., None]) -> Callable[..., None]:
    """As `with_paths`, but passes the opened study as the command's first argument."""

    @with_paths
    @functools.wraps(function)
    def opened(config: Path, folder: Path | None, **options: Any) -> None:
        function(open_study(config, folder), **options)

    return opened


def open_study(config: Path, folder: Path | None) -> "Study":
    from bocli.config.load import load_config
    from bocli.study import Study

    return Study(load_config(config), folder, notify)
