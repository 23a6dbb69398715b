"""Ending a study's driver and its trials from another process."""

import os
import signal
import socket
import time
from contextlib import suppress

from bocli.driver.signals import STOP_SIGNAL
from bocli.errors import BocliError
from bocli.storage.locks import Holder
from bocli.study import Study

PATIENCE_SECONDS = 10.0


def end_driver(study: Study) -> Holder | None:
    """Returns the driver that there was. Its process id is believed only because it holds the lock."""
    holder = study.driver.holder()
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
            if study.driver.holder() != holder:
                return holder
            time.sleep(0.05)
    raise BocliError(f"the driver, {holder}, does not end.")
