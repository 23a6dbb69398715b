"""Runs one trial's command, keeps its logs, enforces its timeout and writes its exit record.

A program of its own, which outlives the driver: `python -I -S supervisor.py CONTROL_FOLDER TOKEN PSUTIL_FOLDER`.
It starts in milliseconds because it imports little, and nothing of bocli. `job.py` describes what it reads and writes.
Its own files are named relative to the control folder, so that the study can be moved meanwhile.
"""

import ctypes
import fcntl
import glob
import json
import os
import select
import signal
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STRAGGLER_SECONDS = 1.0
SIGNAL_RACE_SECONDS = 0.3
BACKLOG_BYTES = 16 << 20
PR_SET_CHILD_SUBREAPER = 36


class Log:
    """One output stream. It passes through a pipe, because a full disk would silently drop a redirected one."""

    def __init__(self, name: str) -> None:
        self.file = os.open(f"../{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        self.source, self.sink = os.pipe()
        self.backlog = bytearray()
        self.open = True
        self.was_refused = False

    def receive(self) -> None:
        data = os.read(self.source, 1 << 20)
        self.open = bool(data)
        self.backlog += data

    def flush(self) -> bool:
        try:
            while self.backlog:
                del self.backlog[: os.write(self.file, self.backlog)]
        except OSError:
            self.was_refused = True
        return not self.backlog


class Supervisor:
    def __init__(self, order: "dict[str, Any]") -> None:
        self.order = order
        self.tag = f"BOCLI_TRIAL_{order['token']}"
        self.logs = [Log("stdout.log"), Log("stderr.log")]
        self.adopts_orphans = (
            sys.platform == "linux" and ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        )
        self.shell = 0
        self.code: int | None = None
        self.terminated = False
        self.wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, self._note_termination)
        for number in (signal.SIGUSR1, signal.SIGUSR2):  # a scheduler's warning is for the solver
            signal.signal(number, lambda *_: None)

    def _note_termination(self, *_: object) -> None:
        self.terminated = True

    def run(self) -> None:
        found, guarded = signatures(existing_files(self.order)), signatures(self.order["guarded"])
        started, start = time.time(), time.monotonic()
        self._spawn()
        deadline = start + (self.order["timeout"] or float("inf"))
        while self._has_children() and self.code is None and not self.terminated and time.monotonic() < deadline:
            self._pump(deadline)
        seconds, ending = time.monotonic() - start, self._ending()
        self._end_the_rest(patiently=ending == "exited")
        self._write(
            {
                "ending": ending,
                "code": self.code,
                "started": started,
                "seconds": seconds,
                "step": current_step(),
                "disk_full": any(log.was_refused for log in self.logs) or not has_room(),
                "stale": [path for path, now in signatures(list(found)).items() if now == found[path]],
                "altered": [path for path, now in signatures(list(guarded)).items() if now != guarded[path]],
            }
        )

    def _spawn(self) -> None:
        lock = os.open("solver.lock", os.O_RDWR | os.O_CREAT, 0o666)
        with suppress(OSError):  # some clusters' file systems have no locks; only local trials need this one
            fcntl.flock(lock, fcntl.LOCK_EX)
        fcntl.fcntl(lock, fcntl.F_DUPFD, 50)  # inherited, and above the descriptors that scripts use
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("BOCLI_SUPERVISOR_")}
        workdir = "'" + self.order["workdir"].replace("'", "'\\''") + "'"
        self.shell = os.posix_spawnp(
            "bash",
            ["bash", "-o", "pipefail", "-c", f"cd {workdir} || exit; {self.order['script']}"],
            {**inherited, **self.order["env"], self.tag: "1"},
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                *((os.POSIX_SPAWN_DUP2, log.sink, number) for number, log in enumerate(self.logs, 1)),
            ],
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT),
        )
        for log in self.logs:
            os.close(log.sink)

    def _has_children(self) -> bool:
        """Also reaps those that have ended, and notes the shell's exit code."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.shell:
                    code = os.waitstatus_to_exitcode(child[1])
                    self.code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def _pump(self, deadline: float) -> bool:
        """Wait for output or a signal, and say whether any came. A long backlog holds the solver up."""
        sources = {log.source: log for log in self.logs if log.open and len(log.backlog) < BACKLOG_BYTES}
        patience = 0.5 if any(log.backlog for log in self.logs) else 3600
        ready = select.select([self.wakeup, *sources], [], [], max(min(deadline - time.monotonic(), patience), 0))[0]
        for source in ready:
            if source in sources:
                sources[source].receive()
            else:
                os.read(self.wakeup, 4096)
        for log in self.logs:
            log.flush()
        return bool(ready)

    def _ending(self) -> str:
        if self.code is None:
            return "terminated" if self.terminated else "timeout"
        # A shutdown or a scheduler signals every process, and the solver may be the first to go.
        if self.order["executor"] != "local" or self.code - 128 in (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
            deadline = time.monotonic() + SIGNAL_RACE_SECONDS
            while not self.terminated and time.monotonic() < deadline:
                self._pump(deadline)
        return "terminated" if self.terminated else "exited"

    def _end_the_rest(self, patiently: bool) -> None:
        """A `tee` in the background gets a moment to finish; then nothing of the trial is left running."""
        # Where orphans become our children, we can see that a signal to the group was enough, with no slow scan.
        signalled = self.adopts_orphans and not patiently
        if signalled:
            with suppress(OSError):
                os.killpg(self.shell, signal.SIGTERM)
        deadline = time.monotonic() + (STRAGGLER_SECONDS if patiently else SIGNAL_RACE_SECONDS * signalled)
        while remains := self._has_children() or any(log.open for log in self.logs):
            if time.monotonic() >= deadline:
                break
            self._pump(deadline)
        if remains:
            import runpy

            sys.path.append(sys.argv[3])
            end_all = runpy.run_path(os.path.join(os.path.dirname(__file__), "processes.py"))["end_all"]
            end_all(self.tag, session=self.shell, parent=os.getpid(), signalled_group=self.shell if signalled else None)
            self._has_children()
            deadline = time.monotonic() + STRAGGLER_SECONDS
            while self._pump(0) and time.monotonic() < deadline:
                pass

    def _write(self, record: "dict[str, Any]") -> None:
        """The logs first, then the record, for as long as it takes the disk to have room."""
        while True:
            try:
                if all([log.flush() for log in self.logs]):  # noqa: C419 - each log gets its turn
                    for log in self.logs:
                        os.fsync(log.file)
                    with open("exit.tmp", "w") as file:
                        json.dump(record, file)
                        file.flush()
                        os.fsync(file.fileno())
                    os.replace("exit.tmp", "exit.json")
                    return
            except FileNotFoundError:
                return  # the folder was deleted
            except OSError:
                pass
            if record["ending"] == "terminated":
                return
            time.sleep(0.5)


def existing_files(order: "dict[str, Any]") -> list[str]:
    """All that could be taken for a result. Paths in the trial's folder begin with `..`; others are absolute."""
    trial = os.path.realpath("..")
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(trial) for name in names]
    for pattern in order["watched"]:
        paths += [
            os.path.join(order["workdir"], name)
            for name in glob.glob(pattern, root_dir=order["workdir"], recursive=True)
        ]
    real = map(os.path.realpath, paths)
    return [".." + path[len(trial) :] if path.startswith(trial + os.sep) else path for path in real]


def signatures(paths: list[str]) -> dict[str, tuple[int, int, int] | None]:
    found: dict[str, tuple[int, int, int] | None] = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            found[path] = (status.st_mtime_ns, status.st_size, status.st_ino)
    return found


def current_step() -> int:
    with suppress(OSError, ValueError), open("step") as file:
        return int(file.read())
    return 1


def has_room() -> bool:
    try:
        with open("exit.tmp", "wb", buffering=0) as file:
            return file.write(bytes(4096)) == 4096
    except OSError:
        return False


def main() -> None:
    os.chdir(sys.argv[1])
    with open("order.json") as file:
        order = json.load(file)
    # A scheduler may start a job twice, or late, once the folder belongs to a later attempt.
    if order["token"] != sys.argv[2]:
        return
    try:
        os.mkdir("claim")
    except FileExistsError:
        return
    os.mkdir("claim/taken")
    for descriptor in sys.argv[4:]:  # the lock that says that this process lives
        os.set_inheritable(int(descriptor), False)
    Supervisor(order).run()


if __name__ == "__main__":
    main()
