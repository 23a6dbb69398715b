"""What all commands print with: safe lines, tables, and a line that shows what a long command is doing."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from bocli.problem.problem import Problem
from bocli.study.verdict import Failure
from bocli.trial import Grade, Status, Trial
from bocli.values import Value
from bocli.wording import near_path, printable, short, trial_numbers

DONE_WORDS = ("done", "infeasible", "repeated", Grade.OUTDATED, Grade.REFUTED)
"""What `status_word` makes of a done trial."""

QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.25


def status_word(problem: Problem, trial: Trial) -> str:
    """The trial's status. A done one may instead be `infeasible`, or have a result that does not stand.

    Constraints are meant for the last level, so a coarse trial is just `done`.
    """
    if trial.status is Status.DONE and trial.doubt and not trial.stands:
        return "repeated" if trial.is_repeated else trial.doubt.grade
    return "infeasible" if problem.is_final(trial) and not problem.is_feasible(trial) else trial.status


def results(problem: Problem, trial: Trial) -> dict[str, Value]:
    """The objectives, and what the learnt constraints depend on."""
    values = problem.values(trial)
    names = (*(each.name for each in problem.objectives), *problem.needed)
    return {name: values[name] for name in names if name in values}


def standing(problem: Problem, best: Sequence[Trial]) -> str:
    """The best value so far, or the size of the front."""
    if not problem.optimized:
        return ""
    if not best:
        return "nothing feasible yet" + (" at the last level" if problem.fidelity else "")
    if len(problem.optimized) > 1:
        return f"front of {len(best)}"
    doubt = ", unconfirmed" if best[0].doubt else ""
    return f"best {short(problem.values(best[0])[problem.optimized[0].name])} (trial {best[0].id}{doubt})"


def failure_lines(failures: Sequence[tuple[str, list[int]]], most: int = 10) -> list[str]:
    lines = [f"  {len(numbers):>4}  {reason} ({trial_numbers(numbers)})" for reason, numbers in failures[:most]]
    if len(failures) > most:
        lines.append(f"        and {len(failures) - most} more reasons")
    return ["Failures:", *lines] if lines else []


def failure_details(failure: Failure, folder: Path) -> list[str]:
    """The indented lines below a failed trial."""
    details = {
        "reason": failure.reason if failure.detail == failure.solver_line else failure.note,
        "step": " ".join(failure.step.split())[:200],
        "solver": failure.solver_line,
        "folder": near_path(folder),
    }
    return [f"    {name + ':':<7} {text}" for name, text in details.items() if text]


def table(rows: Sequence[Sequence[tuple[str, str]]]) -> Iterator[str]:
    """Aligned lines, from rows in which each cell comes with its heading."""
    lines = [[heading for heading, _ in rows[0]], *([cell for _, cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield "  " + "  ".join(map(str.ljust, line, widths)).rstrip()


class Waiting:
    """A context that shows the current step and the time so far on stderr, after 2 s and only on a terminal."""

    def __init__(self, step: str) -> None:
        self._step, self._began = step, time.monotonic()
        self._lock, self._over = threading.Lock(), threading.Event()
        self._shown = ""
        self._thread = threading.Thread(target=self._keep_drawing, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        with self._lock:
            self._draw("")

    def say(self, step: str) -> None:
        self._step = step

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """A context in which to print whole lines, with this one out of the way."""
        with self._lock:
            self._draw("")
            yield

    def _keep_drawing(self) -> None:
        delay = QUIET_SECONDS
        while not self._over.wait(delay):
            delay = _REDRAW_SECONDS
            clock = f" ({time.monotonic() - self._began:.0f} s)"
            room = max(shutil.get_terminal_size().columns - len(clock) - 4, 0)
            with self._lock:
                if not self._over.is_set():
                    self._draw(" ".join(printable(self._step).split())[:room] + clock)

    def _draw(self, line: str) -> None:
        if line != self._shown:
            with suppress(OSError):  # a terminal that is gone must not end the work
                sys.stderr.write(f"\r\x1b[K{line}")
                sys.stderr.flush()
            self._shown = line
