"""The config's template, and the simulator as a whole."""

import os
import re
from dataclasses import replace
from pathlib import Path

from bocli.config.document import Document
from bocli.config.placeholders import WARM
from bocli.config.schema import ConfigFile
from bocli.config.settings import Simulator, Stage
from bocli.errors import InputError
from bocli.problem.placeholders import mentions_of


def build_simulator(file: ConfigFile, document: Document, stages: tuple[Stage, ...], folder: Path) -> Simulator:
    """`folder` is the one that the template's path is relative to."""
    template = None if file.template is None else _template(document, folder)
    links = tuple(_link(document, index, template) for index in range(len(file.link)))
    simulator = Simulator(stages, template, links, _template_fault(document, template, links))
    return replace(simulator, fault=_unowned(file, document, simulator) or _shared_stop(file, document, simulator))


def _unowned(file: ConfigFile, document: Document, simulator: Simulator) -> InputError | None:
    """The fault of a top-level `watch` or `warm_start`, unless the last of several stages is clearly the solver."""
    if len(stages := simulator.written_stages) == 1:
        return None
    last = stages[-1]
    texts = (*last.command, *last.env.values())
    # It prints or writes the series itself. A top-level file may as well be an earlier stage's.
    gives_series = any(each.is_series and not (each.file and each.of_any_stage) for each in last.outputs)
    is_watched = last.watch is not None and (not file.watch or gives_series)
    targets = [os.path.basename(name) for name in last.warm_start.copy.values()] if last.warm_start else []
    takes_files = any(WARM in mentions_of(text.placeholders) for text in texts) or any(
        name in re.findall(r"[\w.-]+", text.source) for text in texts for name in targets
    )
    for key, is_clear in (("watch", is_watched), ("warm_start", is_watched or takes_files)):
        if getattr(file, key) and not is_clear:
            names = ", ".join(stage.name for stage in stages)
            message = f"{key} could belong to any of the stages {names}. Move it into the one that runs the solver"
            return InputError(
                message + (", with the outputs that it watches." if key == "watch" else "."), document.where(key)
            )
    return None


def _shared_stop(file: ConfigFile, document: Document, simulator: Simulator) -> InputError | None:
    """The fault of a `stop_with` that does the same in the same folder for trials that run at once."""
    watch = simulator.stages[0].watch
    if watch and watch.stop_with and not watch.stop_with.placeholders and not simulator.runs_in_trial_folder:
        message = (
            "stop_with runs in the config's folder, which all trials share, so it may end other runs too. Use a "
            "template, or name the run with {{trial}} or {{trial_dir}}."
        )
        return InputError(message, document.where("watch", "stop_with"))
    return None


def _template(document: Document, folder: Path) -> Path:
    with document.at("template"):
        if "\0" in document.text("template"):
            raise InputError("this text has a NUL character, which no command or path can hold.")
    return Path(os.path.realpath(folder / os.path.expanduser(document.text("template"))))


def _template_fault(document: Document, template: Path | None, links: tuple[str, ...]) -> InputError | None:
    if template is None:
        return None
    if not os.path.exists(template):
        message = f"the template {template} does not exist. Its path is relative to the config's folder."
        return InputError(message, document.where("template"))
    for index, link in enumerate(links):
        if not os.path.exists(template / link):
            message = f"{link} is not in the template. Give its path within {template}."
            return InputError(message, document.where("link", index))
    return None


def _link(document: Document, index: int, template: Path | None) -> str:
    link = Path(document.text("link", index))
    with document.at("link", index):
        if template is None or os.path.isfile(template):
            raise InputError("link names parts of a template folder, and there is none. Set template.")
        if link.is_absolute() or ".." in link.parts:
            raise InputError(f"{link} is not in the template. Give its path within {template}.")
    return link.as_posix()
