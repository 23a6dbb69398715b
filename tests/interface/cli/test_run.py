"""`bocli run` as a terminal shows it."""

import io
import re
import sys

import pytest

from bocli.config.load import load_config
from bocli.execution.driver.stopping import Ending, Rule
from bocli.execution.job import Phase, State
from bocli.interface.cli.run import LiveView
from bocli.study.study import Study
from bocli.trial import Status, Trial

WIDTH = 50
POINT = {"inlet_velocity": 14.8087, "wall_thickness": 0.00911377, "fillet_radius": 0.123456}


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def lines(self):
        return re.split(r"[\r\n]", re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.getvalue()))


@pytest.fixture
def shown(monkeypatch):
    def show(ending=None):
        monkeypatch.setattr(sys, "stderr", terminal := Terminal())
        monkeypatch.setenv("COLUMNS", str(WIDTH))
        monkeypatch.setenv("TERM", "xterm")
        study = Study(load_config({"parameters": {name: {"min": 0, "max": 20} for name in POINT}, "budget": 9}))
        done = Trial(1, Status.DONE, POINT, {"value": 1.99862}, seconds=60.0)
        with study.editing() as history:
            history.put(done)
            history.put(Trial(2, Status.RUNNING, POINT))
        view = LiveView(study)
        with view.showing():
            view.ended(done, None, {})
            view.in_flight({(2, ""): State(Phase.RUNNING)}, ending)
        return terminal.lines()

    return show


def test_a_narrow_terminal_breaks_no_number_and_has_room_for_the_echo_of_ctrl_c(shown):
    lines = shown()
    assert max(map(len, lines)) <= WIDTH
    assert {"wall_thickness=0.00911377", "fillet_radius=0.123456", "value=1.99862"} <= set(" ".join(lines).split())
    assert all(len(line + "^C") < WIDTH for line in lines if "running" in line) and "running" in "".join(lines)


def test_after_ctrl_c_the_rest_of_the_budget_is_not_counted_as_time_left(shown):
    usual, interrupted = (
        " ".join(shown(reason)).rpartition("1/9")[2] for reason in (None, Ending(Rule.INTERRUPTED, "interrupted"))
    )
    assert "left" in usual and "left" not in interrupted
