"""Setting trials' folders aside and emptying them, and the errors of their disk."""

import errno
import glob
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from bocli.errors import BocliError
from bocli.execution.job import CONTROL, is_log

PARAMETERS_FILE = "parameters.json"
_EMPTIED = Path(CONTROL, "emptied")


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
