"""Whether two runs of one design gave the same results."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from bocli.problem.parameters import is_number
from bocli.problem.problem import Problem, Tolerance
from bocli.trial import History, Point, Shortcut, Status, Trial

SHARE_OF_SPREAD, SHARE_OF_VALUE = 0.02, 1e-4
"""Two results agree within this share of the distance to other designs' results, or of their own size."""


@dataclass(frozen=True)
class Pair:
    """A stand-in, and the trial that shows what it should have been.

    `shift` is the check's values minus the stand-in's. `disagreement` is empty if they agree.
    """

    stand_in: Trial
    check: Trial
    shift: dict[str, float]
    disagreement: str


@dataclass(frozen=True)
class Agreement:
    """Compares trials of a history.

    `tolerances` are those of `settle`, and `noise` is the standard deviation that is stated for the objectives.
    """

    problem: Problem
    history: History
    tolerances: Mapping[str, Tolerance]
    noise: float

    def pair(self, stand_in: Trial, check: Trial) -> Pair | None:
        """The comparison of two runs of one design, if both gave results. Their times need not agree."""
        if stand_in.status is not Status.DONE or check.status is not Status.DONE:
            return None
        problem = self.problem
        before, after = problem.values(stand_in), problem.shifted_values(check)
        names = [name for name in problem.needed if is_number(before.get(name)) and is_number(after.get(name))]
        shift = {name: float(after[name]) - float(before[name]) for name in names}
        for name in names:
            is_timed = "seconds" in problem.lacking((), [name])
            if not is_timed and abs(shift[name]) > self._allowance(name, stand_in, check):
                values = f"{before[name]:.6g} in trial {stand_in.id} and {after[name]:.6g} in trial {check.id}"
                return Pair(stand_in, check, shift, f"{name} is {values}, a full run of the same design")
        return Pair(stand_in, check, shift, "" if names else "they have no value in common")

    def _allowance(self, name: str, stand_in: Trial, check: Trial) -> float:
        """How far two results may differ and still agree. Later trials do not bear on it, so the verdict stays."""
        problem, values = self.problem, self.problem.values(stand_in)
        value, is_coarse = float(values[name]), problem.is_coarse(stand_in.parameters)
        others = (
            each.outputs.get(name)
            for each in self.history.having(Status.DONE)
            if each.id < check.id and each.id != stand_in.id
            if each.setup == stand_in.setup and problem.is_coarse(each.parameters) == is_coarse
        )
        distances = [abs(other - value) for other in others if is_number(other)]
        noise = problem.noise.get(name, self.noise if any(each.name == name for each in problem.objectives) else 0)
        noise = values.get(noise, 0) if isinstance(noise, str) else noise
        has_settled = Shortcut.SETTLE in (*stand_in.took, *check.took)
        return max(
            SHARE_OF_SPREAD * fmean(distances or [0]),
            SHARE_OF_VALUE * abs(value),
            3 * math.sqrt(2) * abs(float(noise)),  # three standard deviations of a difference
            2 * self.settling_error(name, values) if has_settled else 0,
        )

    def settling_error(self, name: str, values: Point) -> float:
        """How far a value moves when each of those that settle moves by its tolerance."""
        total = 0.0
        for settling, tolerance in self.tolerances.items():
            if is_number(value := values.get(settling)):
                moved = {settling: value + tolerance.at(value)}
                problem = self.problem.holding(moved) if settling in self.problem.derived else self.problem
                total += abs(float(problem.derive({**values, **moved}).get(name, values[name])) - float(values[name]))
        return total
