import io
import os
import pty
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from bocli.interface.cli import terminal
from bocli.interface.cli.terminal import Waiting
from tests.sample_studies import SAMPLES

ERASE = "\r\x1b[K"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_quick_work_and_a_pipe_show_nothing(monkeypatch):
    for stream, quiet in ((Terminal(), 60), (io.StringIO(), 0)):
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(terminal, "QUIET_SECONDS", quiet)
        with Waiting("Fitting"):
            time.sleep(0.05)
        assert stream.getvalue() == ""


def test_the_line_makes_way_for_output_and_is_gone_at_the_end(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    with Waiting("Fitting\x1b[2J") as line:
        while "Fitting" not in stream.getvalue():
            time.sleep(0.01)
        with line.cleared():
            assert stream.getvalue().endswith(ERASE)
        line.say("Drawing")
        while "Drawing (" not in stream.getvalue():
            time.sleep(0.01)
    assert stream.getvalue().endswith(ERASE) and "\x1b[2J" not in stream.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("words", ["ask", "models", "predict x=0 y=0", "report", "tolerance --sd x=1%"])
def test_each_long_command_shows_progress_on_a_terminal(words, tmp_path):
    command, *rest = words.split()
    script = "from bocli.interface.cli import main, terminal; terminal.QUIET_SECONDS = 0; main()"
    ours, theirs = pty.openpty()
    call = [sys.executable, "-c", script, command, SAMPLES["two"].save(Path(tmp_path)), *rest]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal says that its other end is closed
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert b"\x1b" not in process.stdout.read()
    os.close(ours)
    assert process.returncode == 0 and b" s)" in shown
