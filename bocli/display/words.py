"""Values, durations and standings in few characters."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bocli.problem.parameters import format_value
from bocli.problem.problem import Problem
from bocli.simulation.outcome import Failure
from bocli.trial import Grade, Status, Trial, Value

DONE_WORDS = ("done", "infeasible", "repeated", Grade.OUTDATED, Grade.REFUTED)
"""What `status_word` makes of a done trial."""


def printable(text: str) -> str:
    """A solver's or a user's text, without the control characters that would steer the terminal."""
    return "".join(each if each.isprintable() or each in "\n\t" else " " for each in text)


def short(value: Value) -> str:
    return f"{value:.6g}" if isinstance(value, float) else format_value(value)


def assignments(values: Mapping[str, Value], most: int = 8) -> str:
    shown = [f"{name}={short(value)}" for name, value in values.items()]
    return " ".join(shown[:most]) + (f" (and {len(shown) - most} more)" if len(shown) > most else "")


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes:02d} min" if hours else f"{minutes} min {rest:02d} s"


def budget_amount(spent: float) -> str:
    """An amount of budget, which has a fraction only in a study with levels."""
    return f"{spent:.1f}".removesuffix(".0")


def trial_numbers(numbers: Sequence[int], most: int = 8) -> str:
    listed = ", ".join(map(str, numbers[:most])) + (", ..." if len(numbers) > most else "")
    return f"trial {listed}" if len(numbers) == 1 else f"trials {listed}"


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


def near_path(path: Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)
