"""A trial's logs, as `bocli logs` shows them."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

from bocli.driver.overview import running_trials
from bocli.errors import BocliError
from bocli.execution.executor import Phase
from bocli.execution.job import is_log
from bocli.simulation.attempt import Attempt
from bocli.simulation.outputs.block import Block
from bocli.study import Study
from bocli.tables.encoding import open_text
from bocli.trial import Status, Trial

TAIL_LINES = 20
_PAUSE_SECONDS = 0.2
_LOOKS_PER_CHECK = 10
_PIECE = 1 << 16


def latest_trial(study: Study) -> Trial:
    """The newest trial that is running or, if none is, the newest that has a folder."""
    history = study.read()
    trials = history.having(Status.RUNNING) or [trial for trial in history if study.trial_folder(trial.id).is_dir()]
    if not trials:
        raise BocliError("no trial has run yet, so there are no logs.")
    return trials[-1]


def whole_logs(study: Study, trial: Trial) -> Iterator[tuple[Path, str]]:
    """The text of each log, in pieces."""
    for path in log_files(study, trial):
        with open_text(path) as file:
            while piece := file.read(_PIECE):
                yield path, piece


def followed_logs(study: Study, trial: Trial) -> Iterator[tuple[Path, str]]:
    """The last lines of each log, and then all that is written to any log until the trial ends."""
    with ExitStack() as stack:
        files: dict[Path, TextIO] = {}
        for path in log_files(study, trial):
            files[path] = stack.enter_context(open_text(path))
            files[path].seek(0, 2)
            yield path, "".join(line for _, line in deque(Block(path).tail().lines(), TAIL_LINES))
        goes_on = True
        while goes_on:
            goes_on = _goes_on(study, trial.id)
            for _ in range(_LOOKS_PER_CHECK if goes_on else 1):
                for path in log_files(study, trial):
                    with suppress(FileNotFoundError):
                        if path not in files:
                            files[path] = stack.enter_context(open_text(path))
                        while piece := files[path].read(_PIECE):
                            yield path, piece
                time.sleep(_PAUSE_SECONDS if goes_on else 0)


def log_files(study: Study, trial: Trial) -> list[Path]:
    """The logs that are not empty, in the order of their last change. A case's copies of earlier logs are left out."""
    if (attempt := Attempt.find(trial.id, study.trial_folder(trial.id), study.config)) is None:
        return []
    found: dict[tuple[int, str, int], Path] = {}
    first = attempt.job(attempt.runs[0])
    of_template = {
        (path.name, size, modified) for path, (size, modified, _) in ((first and first.before()) or {}).items()
    }
    for folder in dict.fromkeys([attempt.folder, *map(attempt.folder_of, attempt.runs)]):
        for path in filter(is_log, folder.glob("*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                if status.st_size and (path.name, status.st_size, status.st_mtime_ns) not in of_template:
                    found.setdefault((status.st_mtime_ns, path.name, status.st_size), path)
    return [found[key] for key in sorted(found)]


def _goes_on(study: Study, number: int) -> bool:
    """Whether the trial has a live job, or a driver that will give it one."""
    row, is_driven = study.read().get(number), study.driver.holder() is not None
    if row is None or row.status not in (Status.PENDING, Status.RUNNING):
        return False
    if is_driven or row.status is Status.PENDING:
        return is_driven
    return any(job.state.phase in (Phase.RUNNING, Phase.QUEUED) for job in running_trials(study, [row], False)[0].jobs)
