"""Runs one job's script, keeps its logs, enforces its timeout and writes its exit record.

This is a program of its own, which outlives the driver. `Job.supervisor_command` calls `main` with the arguments

    CONTROL_FOLDER TOKEN PSUTIL_FOLDER [LOCK_DESCRIPTOR]

`job.py` lists the files that it reads and writes. It names them relative to the control folder, so that the study can
be moved meanwhile. To start in milliseconds it imports little, and not the bocli package. It must run on every build
of CPython: it does without `posix_spawn`, and without `ctypes` where that is missing. It loads psutil only to signal
processes outside the script's process group. A crash leaves its traceback in supervisor.log, for the driver to quote.
"""

import errno
import fcntl
import glob
import json
import os
import select
import signal
import string
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

CHECK_SECONDS = 1.0  # between two looks at the control folder and the free space
STRAGGLER_SECONDS = 1.0  # for background processes to finish after the script
OBSERVING_SECONDS = 3.0  # to see whether those that are left still work on the results
BUSY_SHARE = 0.2  # of a core, which no idle daemon uses
SHARED_LOOK_SECONDS, SHARED_LOOKS_FOR = 0.005, 3.0  # jobs that start together write their inputs at nearly one time
SIGNAL_RACE_SECONDS = 0.3  # between a signal's arrival at the solver and at the supervisor
STOP_WITH_SECONDS = 300.0  # for the solver to obey a request's script, before TERM
WRITING_SECONDS = 60.0  # for a solver that is ended early to write its files after TERM, before KILL
SQUEUE_SECONDS = 15.0
BACKLOG_BYTES = 16 << 20
NEARLY_FULL_BYTES = 1 << 20
LOCK_DESCRIPTOR = 50  # above those that scripts use
PR_SET_CHILD_SUBREAPER = 36
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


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

    def flush(self) -> None:
        """Write the backlog, and keep what the disk does not take."""
        try:
            while self.backlog:
                count = os.write(self.file, self.backlog)
                del self.backlog[:count]
        except OSError:
            self.was_refused = True


class Stopwatch:
    """The job's running time. It leaves out a suspension, which stops the supervisor too and ends with SIGCONT."""

    def __init__(self) -> None:
        self._start = self._last_read = time.monotonic()
        signal.signal(signal.SIGCONT, self._skip_suspension)

    def _skip_suspension(self, *_: object) -> None:
        now = time.monotonic()
        self._start += now - self._last_read
        self._last_read = now

    def seconds(self) -> float:
        """The time so far. Read it often: a suspension is taken to have begun at the last reading."""
        self._last_read = time.monotonic()
        return self._last_read - self._start


class Supervisor:
    def __init__(self, spec: "dict[str, Any]") -> None:
        self.spec = spec
        self.tag = f"BOCLI_TRIAL_{spec['token']}"
        self.logs = [Log(name) for name in spec["logs"]]
        self.adopts_orphans = become_subreaper()
        self.shell = 0
        self.code: int | None = None
        self.exits: list[int] = []  # the codes of the shell and of each adopted orphan; a signal's is negative
        self.witness = load("execution", "witness")
        self.shared = self.witness["SharedFiles"](spec["shared"])
        self.terminated = False
        self.disk_was_full = False
        self.request: dict[str, Any] | None = None
        self.signalled = False
        self.to_forward: list[int] = []
        self.wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # only a signal with a handler writes to the wakeup pipe
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, self._note_termination)
        for number in (signal.SIGUSR1, signal.SIGUSR2):  # a scheduler's warning is for the solver
            signal.signal(number, lambda received, _: self.to_forward.append(received))

    def _note_termination(self, *_: object) -> None:
        self.terminated = True

    def run(self) -> None:
        logs = {f"../{name}" for name in self.spec["logs"]}
        found = self.witness["snapshots"](set(folder_files()) - logs, watched_files(self.spec))
        with suppress(OSError), open("before.json", "w") as file:
            json.dump({path: (each.size, each.modified, each.mark) for path, each in found.items()}, file)
        guarded = signatures(self.spec["guarded"])
        started, stopwatch = time.time(), Stopwatch()
        self._spawn()
        self._watch(stopwatch)
        ended, seconds, ending = time.time(), stopwatch.seconds(), self._ending()
        self.shared.look()
        unfinished = self._await_the_background() if ending == "exited" and not self.signalled else ""
        cut_short = self.signalled and not self._ended_in_order()
        self._end_the_rest(with_term=ending != "exited")
        record = {
            "ending": ending,
            "code": self.code,
            "started": started,
            "seconds": seconds,
            "ended": ended,
            "step": current_step(),
            "disk_full": self.disk_was_full or any(log.was_refused for log in self.logs) or not has_room(),
            "older": {path: count for path, each in found.items() if (count := each.older_bytes())},
            "written": {path: now[:2] for path, now in signatures(watched_files(self.spec)).items() if now},
            "altered": [path for path, now in signatures(list(guarded)).items() if now != guarded[path]],
            "overwritten": sorted(self.shared.overwritten),
            "unfinished": unfinished,
            "cut_short": cut_short,
        }
        self._write(record, preempted=self.spec["executor"] == "slurm" and ending != "terminated" and was_preempted())

    def _spawn(self) -> None:
        hold_solver_lock()
        self.shell = os.fork()
        if self.shell == 0:
            self._become_shell(self.spec["script"], [log.sink for log in self.logs])
        for log in self.logs:
            os.close(log.sink)

    def _become_shell(self, script: str, outputs: list[int]) -> "NoReturn":
        """In the forked child: run a script under bash, in a session of its own."""
        try:
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT):  # Python or the driver's shell ignores them
                signal.signal(number, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for descriptor, output in enumerate(outputs, 1):
                os.dup2(output, descriptor)
            env = {name: value for name, value in os.environ.items() if not name.startswith("BOCLI_SUPERVISOR_")}
            for name, value in self.spec["env"].items():
                env[name] = string.Template(value).safe_substitute(env)
            workdir = "'" + self.spec["workdir"].replace("'", "'\\''") + "'"
            arguments = ["bash", "-o", "pipefail", "-c", f"cd {workdir} || exit; {script}"]
            # bash is looked up on our own PATH, since the job's may lack it.
            candidates = (os.path.join(folder, "bash") for folder in os.get_exec_path())
            bash = next((path for path in candidates if os.access(path, os.X_OK)), "/bin/bash")
            os.execve(bash, arguments, {**env, self.tag: "1"})
        except (OSError, ValueError) as error:
            os.write(2, f"error: cannot start bash: {error}\n".encode(errors="replace"))
        finally:
            os._exit(126)

    def _watch(self, stopwatch: Stopwatch) -> None:
        """Wait until the script ends, its time is up, the job is terminated, or a driver has it ended early."""
        timeout = self.spec["timeout"] or float("inf")
        next_check, signal_at = 0.0, float("inf")
        while self._has_children() and self.code is None and not self.terminated:
            elapsed = stopwatch.seconds()
            if self.request and elapsed >= min(signal_at, timeout):
                self._signal_early_end(patiently=self.request["reason"] != "failed")
                return
            if elapsed >= timeout:
                return
            if elapsed >= next_check:
                self.disk_was_full = self.disk_was_full or is_full(".") or is_full(self.spec["workdir"])
                if folder_is_deleted():
                    self.terminated = True
                    return
                if self.request is None and self._take_request():
                    signal_at = elapsed + (STOP_WITH_SECONDS if self._run_stop_script() else 0)
                next_check = elapsed + min(0.05 + elapsed / 20, CHECK_SECONDS)  # a short run gets several samples too
            while self.to_forward:
                load_processes()["forward"](self.to_forward.pop(0), self.shell)
            self.shared.look()
            next_look = elapsed + SHARED_LOOK_SECONDS if self.spec["shared"] and elapsed < SHARED_LOOKS_FOR else timeout
            self._pump(time.monotonic() + min(timeout, next_check, next_look, signal_at) - elapsed)

    def _take_request(self) -> bool:
        """Whether a driver asks for the job to end early."""
        with suppress(OSError, ValueError), open("end.json") as file:
            request = json.load(file)
            mark("asked")
            self.request = request
        return self.request is not None

    def _run_stop_script(self) -> bool:
        """Start the request's script, and return whether it has one. Its output goes to the job's stderr."""
        script = self.request and self.request["script"]
        if script and os.fork() == 0:
            self._become_shell(script, [self.logs[1].file] * 2)
        return bool(script)

    def _signal_early_end(self, patiently: bool) -> None:
        """Send TERM to the whole job. With `patiently`, the solver then has a while to write its files."""
        self.exits.clear()
        with suppress(OSError):
            mark("signalled")
            os.killpg(self.shell, signal.SIGTERM)
        self.signalled = True
        if not self._await_the_rest(SIGNAL_RACE_SECONDS):
            load_processes()["terminate"](self.tag, session=self.shell, parent=os.getpid(), signalled_group=self.shell)
        deadline = time.monotonic() + (WRITING_SECONDS if patiently else 0)
        while not self._await_the_rest(CHECK_SECONDS) and not self.terminated and time.monotonic() < deadline:
            pass
        if self.code is None:
            self.code = 128 + signal.SIGKILL

    def _ended_in_order(self) -> bool:
        """Whether a solver handled the TERM and exited with success. Wrapper scripts simply die of it.

        One with no handler has no such exit. `mpirun` kills its ranks within seconds, and then exits with a failure.
        """
        codes = set(self.exits) - {-signal.SIGTERM, 128 + signal.SIGTERM}
        return bool(codes) and codes <= {0, *self.spec["ok_exit_codes"]} and not self._has_children()

    def _await_the_background(self) -> str:
        """Wait a little for what the script has left running. Returns its name, if it did not finish the results.

        An idle daemon, such as a virtual display, is no part of the work.
        """
        self.exits.clear()
        files, worker = signatures(watched_files(self.spec)), ""
        if not self._await_the_rest(STRAGGLER_SECONDS):
            activity, printed = load_processes()["activity"], os.fstat(self.logs[0].file).st_size
            before = activity(self.tag, self.shell, os.getpid())
            if not self._await_the_rest(OBSERVING_SECONDS):
                now, results = activity(self.tag, self.shell, os.getpid()), set(map(os.path.realpath, files))
                used = {pid: seconds - before.get(pid, ("", 0))[1] for pid, (_, seconds, _) in now.items()}
                worker = now[max(used, key=used.__getitem__)][0] if now else ""
                is_busy = sum(used.values()) > BUSY_SHARE * OBSERVING_SECONDS
                holds_a_result = any(results.intersection(writing) for _, _, writing in now.values())
                if is_busy or holds_a_result or os.fstat(self.logs[0].file).st_size > printed:
                    return worker
        has_written = signatures(watched_files(self.spec)) != files
        return (worker or ("a program that failed" if any(self.exits) else "")) if has_written else ""

    def _has_children(self) -> bool:
        """Whether any child lives. Also reaps those that have ended, and notes the shell's exit code."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return True
                self.exits.append(code := os.waitstatus_to_exitcode(status))
                if pid == self.shell:
                    self.code = code if code >= 0 else 128 - code  # a signal's number, as a shell reports it
        except ChildProcessError:
            return False

    def _pump(self, deadline: float) -> bool:
        """Wait for output or a signal, and return whether any came. A long backlog holds the solver up."""
        sources = {log.source: log for log in self.logs if log.open and len(log.backlog) < BACKLOG_BYTES}
        ready, _, _ = select.select([self.wakeup, *sources], [], [], max(deadline - time.monotonic(), 0))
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
        was_killed = not self.signalled and self.code - 128 in (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
        if self.spec["executor"] != "local" or was_killed:
            deadline = time.monotonic() + SIGNAL_RACE_SECONDS
            while not self.terminated and time.monotonic() < deadline:
                self._pump(deadline)
        return "terminated" if self.terminated else "exited"

    def _end_the_rest(self, with_term: bool) -> None:
        """End every process of the job. With `with_term`, the script's own group is still there to be signalled."""
        signalled_group = None
        if not with_term:
            all_ended = self._await_the_rest(0)
        elif self.adopts_orphans:  # then we can see whether a signal to the group was enough, with no slow scan
            signalled_group = self.shell
            with suppress(OSError):
                os.killpg(self.shell, signal.SIGTERM)
            all_ended = self._await_the_rest(SIGNAL_RACE_SECONDS)
        else:
            all_ended = False
        if all_ended:
            return
        load_processes()["end_all"](self.tag, session=self.shell, parent=os.getpid(), signalled_group=signalled_group)
        self._has_children()
        deadline = time.monotonic() + STRAGGLER_SECONDS
        while self._pump(0) and time.monotonic() < deadline:
            pass

    def _await_the_rest(self, seconds: float) -> bool:
        """Whether, within this time, all children ended and both logs were closed."""
        deadline = time.monotonic() + seconds
        while self._has_children() or any(log.open for log in self.logs):
            if time.monotonic() >= deadline:
                return False
            self._pump(deadline)
        return True

    def _write(self, record: "dict[str, Any]", preempted: bool) -> None:
        """Write the logs and then the exit record, waiting for as long as the disk has no room."""
        while not folder_is_deleted():
            for log in self.logs:
                log.flush()
            if not any(log.backlog for log in self.logs):
                with suppress(OSError):
                    for log in self.logs:
                        os.fsync(log.file)
                    if preempted:
                        mark("preempted")
                    write_json("exit.json", record)
                    return
            if record["ending"] == "terminated":
                return
            time.sleep(0.5)


def load(package: str, module: str) -> "dict[str, Any]":
    """The names that one of bocli's modules defines, without importing bocli itself."""
    if (folder := os.path.join(PACKAGE, package)) not in sys.path:
        sys.path.append(folder)
    return vars(__import__(module))


def load_processes() -> "dict[str, Any]":
    if sys.argv[3] not in sys.path:
        sys.path.append(sys.argv[3])
    return load("execution", "processes")


def become_subreaper() -> bool:
    """Ask Linux to make orphaned descendants our children, and return whether it does."""
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        return sys.platform == "linux" and bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    return False


def hold_solver_lock() -> None:
    """Lock solver.lock on a descriptor that the script inherits."""
    lock = os.open("solver.lock", os.O_RDWR | os.O_CREAT, 0o666)
    acquire = load("storage", "dual_lock")["acquire"]
    with suppress(OSError):  # a compute node may have no locks; there, the queue says whether the job lives
        acquire(lock)
    try:
        fcntl.fcntl(lock, fcntl.F_DUPFD, LOCK_DESCRIPTOR)
    except OSError:  # `ulimit -n` is lower
        os.set_inheritable(lock, True)


def folder_files() -> list[str]:
    """Every file in the job's folder but the records, named as in the exit record."""
    paths = []
    for folder, subfolders, names in os.walk(".."):
        subfolders[:] = [name for name in subfolders if not name.startswith(".bocli")]
        paths += [os.path.join(folder, name) for name in names]
    return record_names(paths)


def watched_files(spec: "dict[str, Any]") -> list[str]:
    """The files that match the watched globs, named as in the exit record."""
    workdir = spec["workdir"]
    names = [name for pattern in spec["watched"] for name in glob.glob(pattern, root_dir=workdir, recursive=True)]
    return record_names([os.path.join(workdir, name) for name in names])


def record_names(paths: list[str]) -> list[str]:
    """The real paths, with `..` in place of the job's folder. Nothing, if that folder is deleted."""
    try:
        folder = os.path.realpath("..")
        real = [os.path.realpath(path) for path in paths]
    except FileNotFoundError:
        return []
    return [".." + path.removeprefix(folder) if path.startswith(folder + os.sep) else path for path in real]


def signatures(paths: list[str]) -> dict[str, tuple[int, int, int] | None]:
    """The (mtime_ns, size, inode) of each file, or None for one that is missing."""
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


def folder_is_deleted() -> bool:
    """Whether the spec is gone. It is opened, because NFS may answer `stat` from its cache."""
    try:
        os.close(os.open("job.json", os.O_RDONLY))
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ESTALE)
    return False


def is_full(path: str) -> bool:
    """Whether the path's file system reports no free inodes, or next to no free space. A quota does not show here."""
    try:
        disk = os.statvfs(path)
    except OSError:
        return False
    free_blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
    no_space = free_blocks * disk.f_frsize < NEARLY_FULL_BYTES and free_blocks < disk.f_blocks / 100
    no_inodes = disk.f_files > 0 and disk.f_favail == 0
    return no_space or no_inodes


def has_room() -> bool:
    """Whether a block can be written now."""
    try:
        with open("exit.tmp", "wb", buffering=0) as file:
            return file.write(bytes(4096)) == 4096
    except OSError:
        return False


def was_preempted() -> bool:
    """Whether Slurm has chosen this job for preemption.

    During a GraceTime only the job's steps are signalled, so the script may end as if all were well. The driver asks
    the queue too, but that may have forgotten the job by the time that a driver runs.
    """
    import subprocess

    squeue = os.environ.get("BOCLI_SUPERVISOR_SQUEUE", "squeue")
    command = [squeue, "--noheader", "--all", f"--jobs={os.environ.get('SLURM_JOB_ID')}", "--Format=PreemptTime"]
    with suppress(OSError, subprocess.TimeoutExpired):
        answer = subprocess.run(command, capture_output=True, timeout=SQUEUE_SECONDS)
        return answer.stdout[:4].isdigit()  # a year, or "N/A"
    return False


def mark(name: str) -> None:
    """Record an event as an empty file. An empty folder would be lost when the study is copied with git."""
    os.close(os.open(name, os.O_CREAT | os.O_WRONLY, 0o666))


def write_json(name: str, content: "dict[str, Any]") -> None:
    """Write a file whole or not at all, and so that it outlasts a power cut."""
    with open("exit.tmp", "w") as file:
        json.dump(content, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace("exit.tmp", name)


def main() -> None:
    os.chdir(sys.argv[1])
    with open("job.json") as file:
        spec = json.load(file)
    # A scheduler may start a job twice, or late, once the folder belongs to a later attempt.
    if spec["token"] != sys.argv[2]:
        return
    try:
        os.mkdir("claim")
    except FileExistsError:
        return
    os.mkdir("claim/taken")
    for descriptor in sys.argv[4:]:  # supervisor.lock, which must end with this process
        os.set_inheritable(int(descriptor), False)
    Supervisor(spec).run()
    os._exit(0)  # all is written, and the driver waits for this process while the interpreter tidies up
