"""`bocli report`: where the page and its figures are written."""

import re
from pathlib import Path

import click

from bocli.errors import InputError
from bocli.interface.cli import command, notify
from bocli.interface.cli.arguments import with_study
from bocli.interface.cli.terminal import Waiting
from bocli.storage.files import mode_of, write_atomically, writing
from bocli.study.study import Study
from bocli.wording import counted


@command("report")
@with_study
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Where to write the page. Default: report.html in the study's folder.",
)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write each plot into this folder, as PNG and as SVG.",
)
def report_command(study: Study, output: Path | None, figures: Path | None) -> None:
    path = output or study.folder / "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        if path.exists():
            raise InputError("this file exists and is not a web page. Give -o a name that ends in .html.", str(path))
        if re.fullmatch(r"\.[a-z][a-z0-9]{1,3}", path.suffix.lower()):  # another format's ending, unlike `wing.v2.1`
            message = "the report is a web page. Give -o a name that ends in .html; a browser prints it as a PDF."
            raise InputError(message, str(path))
    with Waiting("Reading the study") as waiting:
        from bocli.engine.analysis.findings import Findings
        from bocli.interface.report.page import Report
        from bocli.interface.report.table import Folders

        mode = mode_of(study.folder / "trials.csv")  # the page holds all of that
        findings = Findings(study.config, study.read(), study.seed)
        report = Report(findings, Folders(study.folder, study.trial_folder), waiting.say)
        _write(path, report.page(_title(study.folder.resolve()), study.setup_change()).encode(errors="replace"), mode)
        written = [_write(figures / name, data) for name, data in report.figures()] if figures else []
    click.echo(path)
    if figures:
        notify(f"Wrote {counted(len({each.stem for each in written}), 'figure')} to {figures}.")


def _write(path: Path, data: bytes, mode: int | None = None) -> Path:

    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data, durable=False, mode=mode)
    return path


def _title(folder: Path) -> str:
    """A study that is called config is known by the folder that it lies in."""
    name = folder.name.removesuffix(".study")
    return folder.parent.name or name if name == "config" else name
