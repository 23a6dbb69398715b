"""Finding and ending every process of a trial. The supervisor loads this file too, so it imports nothing of bocli."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 3.0
KILL_SECONDS = 10.0


def tagged(variables: Collection[str]) -> set[psutil.Process]:
    """The processes that have one of these variables in their environment."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if not process.environ().keys().isdisjoint(variables):
                found.add(process)
    return found


def send(processes: Iterable[psutil.Process], *signals: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            for number in signals:
                process.send_signal(number)


def end_all(
    tag: str, session: int | None = None, parent: int | None = None, signalled_group: int | None = None
) -> None:
    """TERM, so that they can clean up, and then KILL. A process that starts meanwhile is found by a later scan."""
    found = _members(tag, session, parent)
    for process in found:
        with suppress(OSError):  # a second TERM would cut a clean-up short
            if os.getpgid(process.pid) != signalled_group:
                send([process], signal.SIGTERM)
    send(found, signal.SIGCONT)
    deadline = time.monotonic() + GRACE_SECONDS
    while (found := _living(found) or _members(tag, session, parent)) and time.monotonic() < deadline:
        time.sleep(0.02)
    while found and time.monotonic() < deadline + KILL_SECONDS:
        send(found := _living(found) | _members(tag, session, parent), signal.SIGKILL)
        time.sleep(0.02)


def _members(tag: str, session: int | None, parent: int | None) -> set[psutil.Process]:
    """The tagged processes, those in a session that one of them leads, and all their descendants.

    MPI ranks leave the process group, `setsid` the session, a daemon the tree, and `env -i` drops the tag.
    """
    found = tagged([tag])
    leaders = {session, *(process.pid for process in found)}
    children: dict[int | None, list[psutil.Process]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            children.setdefault(process.ppid(), []).append(process)
            if os.getsid(process.pid) in leaders:
                found.add(process)
    ancestors = [parent, *(process.pid for process in found)]
    while ancestors:
        offspring = children.pop(ancestors.pop(), [])
        found.update(offspring)
        ancestors += [process.pid for process in offspring]
    return _living(process for process in found if process.pid != os.getpid())


def _living(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    living = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.add(process)
    return living
