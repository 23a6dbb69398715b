"""What signals mean to the driver, its sleep between ticks, and ending it and its jobs from another process."""

import os
import select
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bocli.errors import BocliError
from bocli.execution.executors import Dispatcher
from bocli.execution.job import Job
from bocli.setup.scripts import CONTROL
from bocli.storage.locks import DriverLock, Holder

STOP_SIGNAL = signal.SIGUSR1
SHORTEST_SLEEP, LONGEST_SLEEP = 0.1, 2.0
SLEEP_PER_WORK = 120
SLEEP_PER_WATCHING = 30

PATIENCE_SECONDS = 10.0


class Detached(SystemExit):
    """Raised by a hang-up or a TERM. The driver is safe to end at any instant, and the trials run on."""


class Signals:
    """The first Ctrl-C sets `finish`; the second, or `bocli stop`, sets `abort`."""

    def __init__(self, wakeup: int) -> None:
        self.finish = self.abort = False
        self._wakeup, self._worked_until = wakeup, time.thread_time()
        self._detached: Detached | None = None

    def receive(self, number: int, _frame: object) -> None:
        if number in (signal.SIGHUP, signal.SIGTERM):
            self._detached = Detached(128 + number)
            raise self._detached
        if number != signal.SIGCHLD:
            self.abort = self.finish or number == STOP_SIGNAL
            self.finish = True

    def begin_tick(self) -> None:
        """The next sleep goes by the work from here on, so that a proposal does not lengthen it."""
        self._worked_until = time.thread_time()

    def wait(self, is_watching: bool = False) -> None:
        """Sleep until a signal comes or a supervisor ends, or long enough that polling costs under 1% of a core.

        Watching may cost about 3%, since a run that is ended late costs more.
        """
        if self._detached:  # Python drops an exception that is raised within a finalizer
            raise self._detached
        work = time.thread_time() - self._worked_until
        sleep = work * (SLEEP_PER_WATCHING if is_watching else SLEEP_PER_WORK)
        if select.select([self._wakeup], [], [], min(max(sleep, SHORTEST_SLEEP), LONGEST_SLEEP))[0]:
            os.read(self._wakeup, 4096)
        self._worked_until = time.thread_time()


@contextmanager
def listening() -> Iterator[Signals]:
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signals = Signals(wakeup)
    with ExitStack() as undo:
        undo.callback(os.close, wakeup)
        undo.callback(os.close, alarm)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(alarm, warn_on_full_buffer=False))
        for number in (signal.SIGINT, STOP_SIGNAL, signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                undo.callback(signal.signal, number, signal.signal(number, signals.receive))
        yield signals


def end_driver(folder: Path) -> Holder | None:
    """End the driver, and return who it was. Its process id is believed only because it holds the lock."""
    lock = DriverLock(folder)
    holder = lock.holder()
    if holder is None:
        return None
    if holder.pid is None or holder.host != socket.gethostname():
        raise BocliError(f"the study is being run by {holder}. Stop it from there.")
    # One that is deep in a proposal is killed, which is safe at any instant.
    for signals in ((STOP_SIGNAL, signal.SIGCONT), (signal.SIGKILL,)):
        try:
            with suppress(ProcessLookupError):
                for number in signals:
                    os.kill(holder.pid, number)
        except PermissionError:
            raise BocliError(f"the study is being run by {holder}, which belongs to another user.") from None
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if lock.holder() != holder:
                return holder
            time.sleep(0.05)
    raise BocliError(f"the driver, {holder}, does not end.")


def end_jobs(folder: Path) -> int:
    """End every job in the study's folders that has not ended, whatever its row says. Returns how many were live."""
    controls = (path for pattern in ("*", "*/*") for path in (folder / "trials").glob(f"{pattern}/{CONTROL}*"))
    found = (Job.find(control.parent, control.name) for control in controls)
    return end_jobs_in([job for job in found if job])


def end_jobs_in(jobs: Sequence[Job]) -> int:
    """End those of these jobs that have not ended, and return how many were live."""
    unended, dispatcher = [job for job in jobs if job.record() is None], Dispatcher()
    live = [job for job, state in dispatcher.poll(unended).items() if state.phase.live]
    dispatcher.cancel(live)
    for job in unended:
        dispatcher.release(job)
    return len(live)
