"""Finding and signalling the processes of a job. The supervisor loads this file, so it imports nothing of bocli."""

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
    *tags: str, session: int | None = None, parent: int | None = None, signalled_group: int | None = None
) -> None:
    """End a job's processes: with TERM, so that they can clean up, and then with KILL.

    `signalled_group` is a process group that has had its TERM. A later scan finds a process that starts meanwhile.
    """
    found = terminate(*tags, session=session, parent=parent, signalled_group=signalled_group)
    deadline = time.monotonic() + GRACE_SECONDS
    while (found := _living(found) or _members(tags, session, parent)) and time.monotonic() < deadline:
        time.sleep(0.02)
    while found and time.monotonic() < deadline + KILL_SECONDS:
        found = _living(found) | _members(tags, session, parent)
        send(found, signal.SIGKILL)
        time.sleep(0.02)


def terminate(
    *tags: str, session: int | None = None, parent: int | None = None, signalled_group: int | None = None
) -> set[psutil.Process]:
    """Send TERM to a job's processes outside `signalled_group`, and return them all."""
    found = _members(tags, session, parent)
    for process in found:
        with suppress(OSError):  # a second TERM would cut a clean-up short
            if os.getpgid(process.pid) != signalled_group:
                send([process], signal.SIGTERM)
    send(found, signal.SIGCONT)
    return found


def activity(tag: str, session: int, parent: int) -> dict[int, tuple[str, float, list[str]]]:
    """By the id of each of a job's processes: its name, its CPU seconds, and the files that it has open for writing."""
    found = {}
    for process in _members([tag], session, parent):
        with suppress(psutil.Error, OSError):
            writing = [each.path for each in process.open_files() if getattr(each, "mode", "r") != "r"]
            found[process.pid] = process.name(), sum(process.cpu_times()[:4]), writing
    return found


def forward(number: int, pid: int) -> None:
    """Send a signal to the outermost processes that handle it, among a process and its descendants.

    Any other process, such as a wrapper script or `tee`, would die of it. `srun` and `mpirun` pass it on themselves.
    """
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        if _handles(process, number):
            process.send_signal(number)
        else:
            for child in process.children():
                forward(number, child.pid)


def _handles(process: psutil.Process, number: int) -> bool:
    """Whether the process has a handler for the signal, by the mask SigCgt of proc(5)."""
    with open(f"/proc/{process.pid}/status", "rb") as status:
        mask = next(int(line.split()[1], 16) for line in status if line.startswith(b"SigCgt:"))
    caught = {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}
    # With an EXIT trap, bash catches every fatal signal, even SIGVTALRM, but only to run that trap and die.
    only_cleans_up = process.name() == "bash" and signal.SIGVTALRM in caught
    return number in caught and not only_cleans_up


def _members(tags: Collection[str], session: int | None, parent: int | None) -> set[psutil.Process]:
    """The tagged processes, those in a session that one of them leads, and all their descendants.

    No one test finds them all: MPI ranks leave the process group, `setsid` leaves the session, a daemon leaves the
    process tree, and `env -i` drops the tag.
    """
    found = tagged(tags)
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
