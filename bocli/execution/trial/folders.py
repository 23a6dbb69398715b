"""Trials' folders: setting them aside, emptying them, the errors of their disk, and the telling lines of their logs."""

import errno
import glob
import os
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from bocli.errors import BocliError
from bocli.reading.text import last_lines
from bocli.setup.scripts import CONTROL, PARAMETERS_FILE, is_log

_EMPTIED = Path(CONTROL, "emptied")

_SEARCHED_LINES = 60
_LONGEST_LAST_LINE = 4096
NO_ROOM = re.compile("No space left on device|Disk quota exceeded")
# What follows an error, such as "run aborted", says less than the error itself.
_ERROR = re.compile(rf"error\s*[:!]|^\W*error\b|fatal|{NO_ROOM.pattern}", re.IGNORECASE)
_TROUBLE = re.compile(
    r"error\b|\bfail(?!\w*\W+0\b)|not found|no such file|denied|abort|exception\b(?! trap)|segmentation", re.IGNORECASE
)
# Stack frames, rules, and bash's notice of a signal, which the exit code already gives.
_SAYS_NOTHING = re.compile(r"(?:\[\d+\] )?#\d+ +(?!\d)|(?:\[\d+\])?\W*$|bash: line \d+: +\d+ ")
_SPACE_HINT = "OpenFOAM cannot work in a path that has a space; choose another folder with --study"


def set_aside(folder: Path, study: Path) -> Path | None:
    """Move an earlier attempt to `attempts/0007-1`, with its records, so that the next begins clean."""
    return folder.rename(next_attempt_path(folder, study)) if os.path.lexists(folder) else None


def next_attempt_path(folder: Path, study: Path) -> Path:
    """The first free path in `attempts/` for this trial's folder."""
    # Beside the trials' real folder, which may be a link to another file system: a rename is atomic only within one.
    attempts = study / "attempts" if not folder.parent.is_symlink() else folder.parent / "attempts"
    attempts.mkdir(exist_ok=True)
    names = (attempts / f"{folder.name}-{number}" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def empty_scratch(folder: Path) -> Path:
    """A free path in a trial's folder, for what is being copied or deleted, so that it is never seen in part."""
    shutil.rmtree(path := folder / CONTROL / "scratch", ignore_errors=True)
    return path


def paths_in(folder: Path) -> list[str]:
    """The relative path of every file and folder, but not of those within the hidden folders of records."""
    found: list[str] = []
    for parent, folders, files in os.walk(folder):
        found += (os.path.relpath(os.path.join(parent, name), folder) for name in (*folders, *files))
        folders[:] = [name for name in folders if not name.startswith(CONTROL)]
    return found


def empty(folder: Path, study: Path, spared: Collection[str] = (), results: Collection[Path] = ()) -> None:
    """Delete all but the logs, the parameters, the `results` and what matches a glob in `spared`, in each case too."""
    if not (folder / CONTROL).is_dir() or is_emptied(folder):
        return
    # A folder that the user has moved elsewhere, and linked to, is the user's own.
    if folder.resolve() != study.resolve() / folder.absolute().relative_to(study.absolute()):
        return
    cases = {control.parent for control in folder.glob(f"*/{CONTROL}*") if not control.parent.is_symlink()}
    kept = set(results)
    for each in (folder, *cases):
        kept.update(path for path in each.iterdir() if is_log(path) or path.name.startswith(CONTROL))
        kept.update(each / name for pattern in spared for name in glob.glob(pattern, root_dir=each, recursive=True))
        kept.add(each / PARAMETERS_FILE)
    _delete_others(folder, kept, {parent for path in kept for parent in path.parents})
    (folder / _EMPTIED).touch()


def is_emptied(folder: Path) -> bool:
    return (folder / _EMPTIED).exists()


def _delete_others(folder: Path, kept: set[Path], parents: set[Path]) -> None:
    """A link is removed, and never followed."""
    for path in set(folder.iterdir()) - kept:
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        elif path in parents:
            _delete_others(path, kept, parents)
        else:
            shutil.rmtree(path, ignore_errors=True)  # what a solver made undeletable must not stop the study


def check_room(folder: Path) -> None:
    """Raises OSError if the folder's disk is full or read-only. Only a write shows a quota."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(4096))


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """Turns a full or read-only disk into a message."""
    try:
        yield
    except OSError as error:
        advice = "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Put that right"
        raise BocliError(
            f"{error.filename or folder}: {error.strerror}. {advice}, then run again: trials.csv is intact, and the "
            "trials that were running will be collected."
        ) from None


def error_line(folder: Path, logs: tuple[str, str], stale: Collection[Path], or_last: bool) -> str:
    """The last line that reads as an error, from stderr first. With `or_last`, the last of all where none does.

    `logs` are the names of the run's stdout and stderr.
    """
    for path in _logs(folder, logs, stale):
        lines = _telling_lines(path)
        if " " in str(folder) and any("fileName::stripInvalid" in line for line in lines):
            return _SPACE_HINT
        for pattern in (_ERROR, _TROUBLE):
            for index in reversed(range(len(lines))):
                if pattern.search(lines[index]):
                    # OpenFOAM's "--> FOAM FATAL ERROR:" is a heading, with the message below it.
                    is_heading = lines[index].endswith(":") or lines[index].startswith("-->")
                    return " ".join(lines[index : index + (2 if is_heading else 1)])[:300]
        if lines and or_last:
            return lines[-1][:300]
    return ""


def last_log_line(folder: Path, since: datetime) -> str:
    """The last line of the log that was written last since this time. Only the end of the file is read."""
    with suppress(OSError, ValueError):
        logs = [(path.stat(), path) for path in folder.glob("*") if is_log(path)]
        written = [
            (status.st_mtime, path) for status, path in logs if status.st_size and status.st_mtime >= since.timestamp()
        ]
        lines = "".join(last_lines(max(written)[1], _LONGEST_LAST_LINE)).strip().splitlines()
        return " ".join(lines[-1].split()) if lines else ""
    return ""


def _logs(folder: Path, names: tuple[str, str], stale: Collection[Path]) -> list[Path]:
    """The logs to search: stderr, then the newer of stdout and the newest redirected log, such as `log.solver`."""
    stdout, stderr = (folder / name for name in names)
    written = [path for path in folder.glob("*") if is_log(path) and path.resolve() not in stale]
    written.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    redirected = [path for path in written if path.name not in names][:1]
    others = [path for path in written if path in (stdout, *redirected)]
    return [stderr, *others] if stderr in written else others


def _telling_lines(path: Path) -> list[str]:
    """The log's last lines that say something, each fit for a note."""
    lines = deque((line[:400] for line in last_lines(path) if not _SAYS_NOTHING.match(line)), _SEARCHED_LINES)
    return [" ".join("".join(each if each.isprintable() else " " for each in line).split()) for line in lines]
