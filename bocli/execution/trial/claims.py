"""Claims on result files outside a trial's folder, so that two runs never write one such file at the same time.

The claims are in a hidden file beside the config, where every study of that config sees them. A claim names a job,
and ends by itself once that job's results have been read, or the job is gone.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from bocli.config.settings import Sharing, sharing_of
from bocli.errors import BocliError
from bocli.execution.executors import Dispatcher
from bocli.execution.job import Job, Phase
from bocli.execution.trial.attempt import Attempt, Run, is_read
from bocli.setup.scripts import CONTROL
from bocli.storage.locks import DriverLock, locked
from bocli.values import Value


class FileInUseError(BocliError):
    """Another run, which will end by itself, has a claim on a file that this one would write."""


@dataclass(frozen=True)
class _Claim:
    study: str
    folder: str
    control: str
    executor: str

    def job(self) -> Job | None:
        return Job.find(Path(self.folder), self.control)


@contextmanager
def claiming(
    attempt: Attempt, run: Run, run_values: Mapping[str, Value], study: Path, dispatcher: Dispatcher
) -> Iterator[None]:
    """Claim the run's shared files. Launch it within the block, so that no other run sees a claim without a job.

    Raises FileInUseError while another run has one, and BocliError if that run's results wait to be collected.
    """
    directory = attempt.directory(run)
    shared = (
        file for file in run.stage.result_files if sharing_of(file, run.stage, attempt.config) is not Sharing.NOBODY
    )
    files = [os.path.normpath(directory.folder / file.fill({**directory.values, **run_values})) for file in shared]
    register = Path(attempt.launch.config_dir, f"{CONTROL}-claims")
    if not files or not os.access(register.parent, os.W_OK):
        yield
        return
    own = _Claim(str(study), str(attempt.folder_of(run)), run.control, run.stage.executor.type)
    with locked(register.with_suffix(".lock")):
        claims = _read(register)
        for file in files:
            if file in claims and claims[file] != own:
                _require_ended(claims[file], file, dispatcher)
        kept = {file: claim for file, claim in claims.items() if (job := claim.job()) and not is_read(job)}
        register.write_text(
            json.dumps({file: asdict(each) for file, each in (kept | dict.fromkeys(files, own)).items()})
        )
        yield


def _read(register: Path) -> dict[str, _Claim]:
    with suppress(FileNotFoundError, ValueError):
        return {file: _Claim(**claim) for file, claim in json.loads(register.read_bytes()).items()}
    return {}


def _require_ended(claim: _Claim, file: str, dispatcher: Dispatcher) -> None:
    if (job := claim.job()) is None:
        ended = dispatcher.end_strays([claim.executor], Path(claim.folder))
    elif is_read(job):
        ended = True
    else:
        phase = dispatcher.poll([job])[job].phase
        if phase is Phase.FINISHED and not DriverLock(Path(claim.study)).holder():
            raise BocliError(
                f"{file} holds the results of {claim.folder}, which are not recorded yet. Collect them with "
                f"`bocli stop CONFIG --study {claim.study}`, or delete that folder."
            )
        ended = phase is Phase.CUT_OFF and dispatcher.release(job)
    if not ended:
        raise FileInUseError(f"it would share {file} with the run in {claim.folder}")
