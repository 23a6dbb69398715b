"""The files that a command names: the scripts that it runs, its data, and the files that it may overwrite.

They are found by their names in the text, without running anything. A file that is taken wrongly costs one check when
it is edited, and one that is missed can give a wrong answer, so a name is looked for wherever it may lead.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from bocli.config.settings import Config, Stage
from bocli.expressions.evaluation import EvaluationError
from bocli.problem.parameters import Choice
from bocli.problem.placeholders import Text, mentions_of
from bocli.values import Point

MOST_SHARED_FILES, MOST_SCRIPTS = 50, 300
_LONGEST_SCRIPT, _MOST_FOLDERS = 200_000, 12
_VARYING, _CONFIG_DIR = "\x01", "\x02"  # in place of a value that differs between trials, and of the config's folder
_WORD = re.compile(r"""[^\s;&|()<>'"`=,:]+""")
_QUOTED = re.compile(r"""["']([^"'\n]* [^"'\n]*)["']""")
_COMMENT = re.compile(r"(?<!\S)#[ \t].*")
_REDIRECTION = re.compile(rf"""(?<![>=-])(>>|>\|?|\btee[ \t]+(?:-a)?)[ \t]*["']?({_WORD.pattern})""")
_UNKNOWN_FOLDER = re.compile(r"\A(?:.*\$\{?\w+\}?)?/")  # as of `$HERE/solve.sh` and `$(dirname "$0")/solve.sh`
_IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?(?:\bimport|(?<= )-m) +(\([^)]*|[\w., *]+)")
_SUFFIXES = {".sh", ".bash", ".csh", ".zsh", ".py", ".pl", ".rb", ".r", ".jl", ".m", ".awk", ".tcl", ".lua", ".js"}

_INTERPRETER = re.compile(r"(?:.*/)?(?:(?:ba|da|z|k|t?c)?sh|python[\d.]*|perl|ruby|julia|Rscript|node|source|\.)")

CONTROL = ".bocli"
LOGS = ("stdout.log", "stderr.log")

PARAMETERS_FILE = "parameters.json"


_SUFFIXES |= {".jou", ".java", ".scm", ".wbjn", ".mac", ".geo", ".edp", ".slurm", ".sbatch", ".pbs"}


def config_dir(config: Config) -> Path:
    return (config.path.parent if config.path else Path()).resolve()


def command_text(stage: Stage, config: Config) -> str:
    """The stage's steps and `env`, each on a line, with the placeholders filled that are the same in every trial.

    A line that names a choice comes once more for each of its values.
    """
    known = {**config.problem.constants, "config_dir": _CONFIG_DIR}
    choices = [each for each in config.problem.parameters if isinstance(each, Choice)]
    lines = []
    for text in (*stage.command, *stage.env.values()):
        names = mentions_of(text.placeholders)
        variants = [{each.name: value} for each in choices if each.name in names for value in each.choices]
        lines += [_filled(text, known | variant) for variant in ({}, *variants)]
    return "\n".join(lines)


def _filled(text: Text, values: Point) -> str:
    parts = []
    for part in text.parts:
        try:
            parts.append(part if isinstance(part, str) else part.fill(values))
        except EvaluationError:
            parts.append(_VARYING)
    return "".join(parts)


def words_of(text: str) -> list[str]:
    """Whatever in a command or a script may be a path. One with a space in it stands in quotes."""
    words = (*_WORD.findall(text), *_QUOTED.findall(text))
    return [word for word in words if _VARYING not in word and "\0" not in word]


class NamedFiles:
    """The files that a stage's command leads to.

    `scripts` are those that it names, with its programs, and all that they name in turn, in that order. `data` are the
    other files with a suffix that the command names, or that `{{config_dir}}` leads to. `written` has the target of
    each redirection, with whether that overwrites it. `text` is that of the command and the scripts together.

    `inputs` are files that the solver reads, and that may name further ones. `trial_folder` stands for any trial's.
    """

    def __init__(
        self, stage: Stage, config: Config, inputs: Collection[Path] = (), trial_folder: Path | None = None
    ) -> None:
        self._folder, simulator = config_dir(config), config.simulator
        self._trial_folder = trial_folder and trial_folder / (stage.case or "")
        self.scripts: list[Path] = []
        self.data: list[Path] = []
        self.written: dict[Path, bool] = {}
        self._texts: list[str] = []
        home = simulator.template if simulator.runs_in_trial_folder else self._folder
        folders = [home.parent if home.is_file() else home] if home else []
        self._home = folders[0] if folders else None
        self._command = _COMMENT.sub("", command_text(stage, config))
        self._follow(self._command, folders, is_command=True)
        for path in inputs:
            self._follow(_text_of(path), folders)
        self.text = "\n".join(self._texts)

    def is_started_first(self, path: Path) -> bool:
        """Whether the command begins by running this script, so that no step can have written it."""
        first, second = [*words_of(self._command), "", ""][:2]
        word = second if _INTERPRETER.fullmatch(first) else first
        return os.path.basename(word) == path.name

    @property
    def names_config_dir(self) -> bool:
        return _CONFIG_DIR in self.text or str(self._folder) in self.text

    def _follow(self, text: str, folders: list[Path], is_command: bool = False, language: str = "") -> None:
        """Add what a text names, in any of these folders or in one that it names itself."""
        self._texts.append(text)
        names, redirections = _names_in(text, language)
        for word, overwrites in redirections:
            if path := next(self._places(word, [self._home] if self._home else []), None):
                self.written[path] = self.written.get(path) or overwrites
        below = {entry for folder in folders for entry in _subfolders(folder)}
        named = (word for word in names if word in below or "/" in word or word == _CONFIG_DIR)
        inner = (
            path for word in named if word.strip("/.") for path in self._places(word, folders) if os.path.isdir(path)
        )
        folders = list(dict.fromkeys((*folders, *inner)))[:_MOST_FOLDERS]
        for word, is_interpreted in names.items():
            is_script = is_interpreted or os.path.splitext(word)[1].lower() in _SUFFIXES
            if is_script or is_command or "/" in word:
                for path in filter(os.path.isfile, self._places(word, folders)):
                    self._add(path, word, is_script, is_command, folders)

    def _add(self, path: Path, word: str, is_script: bool, is_command: bool, folders: list[Path]) -> None:
        if path in self.written or path in self.scripts or len(self.scripts) >= MOST_SCRIPTS:
            return
        is_own = is_command or path.is_relative_to(self._folder)
        if is_script or (os.access(path, os.X_OK) and (is_own or _text_of(path).startswith("#!"))):
            self.scripts.append(path)
            self._follow(_text_of(path), list(dict.fromkeys((path.parent, *folders))), language=path.suffix)
        elif path.suffix and (is_command or _CONFIG_DIR in word) and not is_log_name(path) and path not in self.data:
            self.data.append(path)

    def _places(self, word: str, folders: Iterable[Path]) -> Iterator[Path]:
        """Each path that a word may stand for."""
        name = os.path.expanduser(re.sub(r"\A\$\{?HOME\b\}?", "~", word).replace(_CONFIG_DIR, str(self._folder)))
        if os.path.isabs(name):
            yield Path(os.path.normpath(name))
        if name.startswith("../") and self._trial_folder and self._home != self._folder:
            yield Path(os.path.normpath(self._trial_folder / name))
        if _CONFIG_DIR not in word:
            yield from (Path(os.path.normpath(folder / _UNKNOWN_FOLDER.sub("", name))) for folder in folders)


@lru_cache(maxsize=1024)
def _names_in(text: str, language: str) -> tuple[dict[str, bool], list[tuple[str, bool]]]:
    """The words that may name files, each with whether it follows an interpreter, and the targets of redirections."""
    names, is_interpreted = dict[str, bool](), False
    for word in words_of(text):
        names[word] = names.get(word) or is_interpreted
        is_interpreted = bool(_INTERPRETER.fullmatch(word)) or (is_interpreted and word[0] == "-" and word != "-c")
    names |= dict.fromkeys(_modules(text), False)
    if language == ".m":  # MATLAB finds a function's file by its name
        names |= {f"{name}.m": False for name in re.findall(r"[A-Za-z]\w*", text)}
    return names, [(word, how in (">", ">|")) for how, word in _REDIRECTION.findall(text)]


def _modules(text: str) -> Iterator[str]:
    """The files that Python's imports, and `python -m`, may load."""
    for package, imported in _IMPORT.findall(text):
        above = "../" * (len(package) - len(package.lstrip(".")) - 1)
        for name in re.findall(r"[\w.]+", imported) or [""]:
            parts = [part for part in f"{package}.{name}".split(".") if part]
            for module in (above + "/".join(parts[:count]) for count in range(1, len(parts) + 1)):
                yield from (f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py")


def _subfolders(folder: Path) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.name for entry in entries if entry.is_dir()]
    return []


def shared_files(stage: Stage, config: Config) -> dict[str, bool]:
    """The paths in the config's folder that the command or its scripts name, and that are the same in every trial.

    Each comes with whether a redirection overwrites it. Logs and the scripts themselves are left out.
    """
    folder, named, found = config_dir(config), NamedFiles(stage, config), dict[str, bool]()
    for word in dict.fromkeys(words_of(named.text)):
        path = Path(os.path.normpath(folder / word.replace(_CONFIG_DIR, str(folder))))
        is_overwritten = named.written.get(path, False)
        has_suffix = re.fullmatch(r"[\w./\x02-]*[^\W\d][\w-]*\.\w{1,8}", word)
        may_be_a_file = is_overwritten or has_suffix or os.path.isfile(path)
        if may_be_a_file and path.is_relative_to(folder) and not is_log_name(path) and path not in named.scripts:
            found[str(path)] = is_overwritten
    found.pop(str(config.path), None)
    likeliest = sorted(found, key=lambda path: (not found[path], not os.path.exists(path), _is_code(path, named.text)))
    return {path: found[path] for path in likeliest[:MOST_SHARED_FILES]}


def _is_code(path: str, text: str) -> bool:
    """Whether a word such as `np.sin` is called or indexed, so that it is hardly a file."""
    name = os.path.basename(path)
    return f"{name}(" in text or f"{name}[" in text


def _text_of(path: Path) -> str:
    """The text of a script without its comments, or "" for a program or a file that cannot be read."""
    with suppress(OSError), path.open(errors="replace") as file:
        if "\0" not in (text := file.read(_LONGEST_SCRIPT)):
            return _COMMENT.sub("", re.sub(r"\{\{ *config_dir *\}\}", _CONFIG_DIR, text))
    return ""


def is_log(path: Path) -> bool:
    return is_log_name(path) and path.is_file()


def is_log_name(path: Path) -> bool:
    return path.name.startswith("log.") or path.suffix == ".log"
