"""Finding the local jobs whose control folder was deleted, by looking at this machine's processes."""

from contextlib import suppress
from pathlib import Path

import psutil

from bocli.execution.job import holds_job, was_launched_for


def find_strays(folder: Path, supervisor_tag: str, control_tag: str) -> set[str]:
    """The tokens of the live jobs that were launched for `folder` or a folder inside it, and have lost their own.

    A supervisor's working directory is its control folder, wherever that has moved. A solver whose supervisor is dead
    can give no result any more, so for it the path at launch decides.
    """
    launched_in: dict[str, Path] = {}
    supervisors: dict[str, psutil.Process] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, ValueError):
            for name, value in process.environ().items():
                if name.startswith(control_tag):
                    launched_in[name.removeprefix(control_tag)] = Path(value)
                elif name.startswith(supervisor_tag):
                    supervisors[name.removeprefix(supervisor_tag)] = process
    return {
        token
        for token, control in launched_in.items()
        if was_launched_for(control, folder)
        and not holds_job(control, token)
        and not (token in supervisors and _has_moved(supervisors[token], token))
    }


def _has_moved(supervisor: psutil.Process, token: str) -> bool:
    with suppress(psutil.Error, OSError):
        return holds_job(Path(supervisor.cwd()), token)
    return False
