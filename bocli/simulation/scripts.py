"""The files that a command names: the scripts that it runs, and the files that it may overwrite."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bocli.config.settings import Config, Stage
from bocli.execution.job import is_log_name
from bocli.problem.expression import EvaluationError

MOST_SHARED_FILES = 50
_LONGEST_SCRIPT = 200_000
_VARYING = "\x01"  # in place of a value that differs between trials
_WORD = re.compile(r"""[^\s;&|()<>'"`=,:]+""")
_QUOTED = re.compile(r"""["']([^"'\n]* [^"'\n]*)["']""")
_SUFFIXES = {".sh", ".bash", ".csh", ".zsh", ".py", ".pl", ".rb", ".r", ".jl", ".m", ".awk", ".tcl", ".lua", ".js"}
_SUFFIXES |= {".jou", ".java", ".scm", ".wbjn", ".mac", ".geo", ".edp", ".slurm", ".sbatch", ".pbs"}
_INTERPRETER = re.compile(r"(?:.*/)?(?:(?:ba|da|z|k|t?c)?sh|python[\d.]*|perl|ruby|julia|Rscript|node|source|\.)")


def config_dir(config: Config) -> Path:
    return (config.path.parent if config.path else Path()).resolve()


def command_text(stage: Stage, config: Config) -> str:
    """The stage's steps, with the placeholders filled that are the same in every trial. Each step's line is its own."""
    known, parts = {**config.problem.constants, "config_dir": "\x02"}, []
    for step in stage.command:
        for part in step.parts:
            try:
                parts.append(part if isinstance(part, str) else part.fill(known))
            except EvaluationError:
                parts.append(_VARYING)
        parts.append("\n")
    return "".join(parts)


def words_of(text: str) -> list[str]:
    """Whatever in a command or a script may be a path. One with a space in it stands in quotes."""
    return [
        word for word in (*_WORD.findall(text), *_QUOTED.findall(text)) if _VARYING not in word and "\0" not in word
    ]


def named_scripts(stage: Stage, config: Config) -> dict[str, Path]:
    """The scripts outside the template that the command names, and then those that they name, by name as written.

    A program in the config's folder counts as one. A script that the command writes does not.
    """
    text = command_text(stage, config)
    found = dict(_scripts_in(text, config))
    for path in list(found.values()):
        found = found | dict(_scripts_in(_text_of(path), config)) | found
    return found


def _scripts_in(text: str, config: Config) -> Iterator[tuple[str, Path]]:
    folder, simulator, interpreted = config_dir(config), config.simulator, False
    for word in words_of(text):
        follows_interpreter = interpreted
        interpreted = bool(_INTERPRETER.fullmatch(word)) or (interpreted and word.startswith("-") and word != "-c")
        name = os.path.expanduser(word.replace("\x02", str(folder)))
        if (simulator.runs_in_trial_folder and not os.path.isabs(name)) or _is_written(word, text):
            continue
        path = Path(os.path.normpath(folder / name))
        label = str(path.relative_to(folder)) if path.is_relative_to(folder) else str(path)
        if not os.path.isfile(path):
            if path.suffix.lower() in _SUFFIXES:  # it may have been left behind when the study was copied
                yield label, path
            continue
        is_program = os.access(path, os.X_OK) and (follows_interpreter or not path.suffix or _has_shebang(path))
        is_own = "/" in word and (path.resolve().is_relative_to(folder) or _has_shebang(path))
        if path.suffix.lower() in _SUFFIXES or follows_interpreter or (is_program and is_own):
            yield label, path


def shared_files(stage: Stage, config: Config) -> dict[str, bool]:
    """The paths in the config's folder that the command or its scripts name, and that are the same in every trial.

    Each comes with whether a redirection overwrites it. Logs and the scripts themselves are left out.
    """
    folder, scripts = config_dir(config), named_scripts(stage, config)
    text = "\n".join([command_text(stage, config), *map(_text_of, scripts.values())])
    found = {}
    for word in dict.fromkeys(words_of(text)):
        path = Path(os.path.normpath(folder / word.replace("\x02", str(folder))))
        is_overwritten = _is_written(word, text)
        may_be_a_file = (
            is_overwritten or re.fullmatch(r"[\w./\x02-]*[^\W\d][\w-]*\.\w{1,8}", word) or os.path.isfile(path)
        )
        if may_be_a_file and path.is_relative_to(folder) and not is_log_name(path) and path not in scripts.values():
            found[str(path)] = is_overwritten
    found.pop(str(config.path), None)
    quoted_first = sorted(found, key=lambda path: (not found[path], not os.path.exists(path), _is_code(path, text)))
    return {path: found[path] for path in quoted_first[:MOST_SHARED_FILES]}


def _is_code(path: str, text: str) -> bool:
    """Whether a word such as `np.sin` is called or indexed, so that it is hardly a file."""
    return re.search(re.escape(os.path.basename(path)) + r"[(\[]", text) is not None


def _is_written(word: str, text: str) -> bool:
    return re.search(rf"""(?<![>=-])>\|?[ \t]*["']?{re.escape(word)}(?![^\s;&|)"'])""", text) is not None


def _has_shebang(path: Path) -> bool:
    return _text_of(path).startswith("#!")


def _text_of(path: Path) -> str:
    """The text of a script, or "" for a program or a file that cannot be read."""
    with suppress(OSError), path.open(errors="replace") as file:
        text = file.read(_LONGEST_SCRIPT)
        return "" if "\0" in text else text
    return ""
