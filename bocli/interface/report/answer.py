"""The top of the page: the best design against the baseline, its constraint margins, and cautions."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bocli.engine.analysis.accuracy import trust
from bocli.engine.analysis.findings import Findings, bound_of
from bocli.interface.report.table import result_names
from bocli.problem.parameters import Choice, Parameter, describe
from bocli.problem.problem import Goal, Objective
from bocli.problem.standing import Margin, NoBest, at_bounds, margins
from bocli.trial import Origin, Status, Trial
from bocli.values import Value, is_number
from bocli.wording import change, counted, extra_digits, figure, listed, percent

POOR_R2 = 0.5
_MANY_FAILURES = 0.25
_BASELINES = {Origin.START: "the start", Origin.IMPORT: "the best imported row"}
_NO_BASELINE = {Status.FAILED: " The start failed.", Status.REJECTED: " The start was rejected."}


@dataclass(frozen=True)
class Headline:
    """One of the cards at the top of the page."""

    caption: str
    value: str
    detail: str


@dataclass(frozen=True)
class ComparedDesign:
    """A column of the comparison table. The margins and the slices are those of the `chosen` design."""

    title: str
    trial: Trial
    chosen: bool = False


@dataclass(frozen=True)
class ComparisonRow:
    """A row of the comparison table. For a parameter, `positions` has each design's place in the range, from 0 to 1."""

    name: str
    about: str
    cells: list[str]
    change: str = ""
    positions: tuple[float | None, ...] = ()


@dataclass(frozen=True)
class ConstraintRow:
    """A row of the table of constraints, for the chosen design."""

    constraint: str
    value: str
    margin: str
    holds: bool
    active: bool = False


class Answer:
    def __init__(self, findings: Findings, setup_changes: Sequence[str] = ()) -> None:
        self._findings, self._problem, self._setup_changes = findings, findings.problem, setup_changes
        self.chosen = findings.best or findings.nearest_miss
        self.designs = list(self._designs()) if self.chosen else []

    @property
    def compares(self) -> bool:
        """Whether the first design is the baseline, and the second the chosen one."""
        return bool(self.designs) and not self.designs[0].chosen

    def headlines(self) -> Iterator[Headline]:
        findings, optimized = self._findings, self._problem.optimized
        if not findings.done:
            yield self._no_best()
            return
        if optimized and not findings.best:
            yield self._no_best()
        elif len(optimized) == 1:
            yield self._best(optimized[0])
        elif findings.best:
            detail = f"None beats another in every objective. Trial {findings.best.id} is the most balanced."
            if len(findings.front) == 1:
                detail = f"Trial {findings.best.id} is the best in every objective."
            yield Headline("Pareto front", counted(len(findings.front), "design"), detail)
        yield from (self._learnt(each.name) for each in self._problem.objectives if each.goal is Goal.LEARN)

    def _no_best(self) -> Headline:
        nearest = f"Trial {self.chosen.id} comes nearest." if self.chosen else "No done trial is in today's bounds."
        words = {
            NoBest.NONE_DONE: ("None yet", "No trial is done."),
            NoBest.ONLY_COARSE: ("None yet", "No trial is done at the last level."),
            NoBest.NONE_STANDS: ("None yet", "No result stands under today's setup."),
            NoBest.ONLY_LUCKY: ("None is surely feasible", "Some meet the limits, but only within their noise."),
            NoBest.INFEASIBLE: ("None is feasible", nearest),
        }
        return Headline("Best design", *words[self._findings.why_no_best])

    def _best(self, objective: Objective) -> Headline:
        best, baseline = self._findings.front[0], self._findings.baseline
        value, detail = self._findings.value(best, objective.name), f"Trial {best.id}"
        if baseline is best:
            detail += f", {self._baseline_name}: no trial has beaten it."
        elif baseline and is_number(before := self._findings.value(baseline, objective.name)):
            flaw = "" if self._problem.is_feasible(baseline) else ", which is not feasible"
            gain = change(before, value)
            against = f"{self._baseline_name} ({self._figure(before, objective.name)})"
            detail += f" is {gain or 'no different'} than {against}{flaw}."
        else:
            detail += "." + (_NO_BASELINE.get(baseline.status, "") if baseline else "")
        if self._findings.estimates.of(best):
            observed = self._figure(self._problem.values(best)[objective.name], objective.name)
            detail += f" The results are noisy, so these are the model's means; the run itself gave {observed}."
        if lucky := self._findings.best_observed:
            observed = self._figure(self._problem.values(lucky)[objective.name], objective.name)
            detail += f" The best observed is {observed}, in trial {lucky.id}, which the model puts down to noise."
        return Headline(
            f"{'Highest' if objective.sign < 0 else 'Lowest'} {objective.name}{', unconfirmed' if best.doubt else ''}",
            self._figure(value or 0, objective.name),
            detail,
        )

    def _learnt(self, name: str) -> Headline:
        caption = f"Can the model of {name} be trusted?"
        if not self._findings.modelled:
            return Headline(caption, "Not known yet", f"It takes {self._findings.needed} done trials to tell.")
        if (fine := int((~self._findings.dataset.coarse).sum())) < self._findings.needed:
            return Headline(
                caption,
                "Not known yet",
                f"It takes {self._findings.needed} trials at the last level to tell, and there are {fine}.",
            )
        answer, reasons = trust(name, self._findings.accuracy(name), self._findings.sparsity(name))
        return Headline(caption, answer, " ".join(reasons))

    @property
    def _baseline_name(self) -> str:
        baseline = self._findings.baseline
        return _BASELINES.get(baseline.origin if baseline else Origin.USER, "the first result")

    def _designs(self) -> Iterator[ComparedDesign]:
        findings, several = self._findings, len(self._findings.front) > 1
        if findings.baseline and findings.baseline is not self.chosen:
            yield ComparedDesign(self._baseline_name.removeprefix("the ").capitalize(), findings.baseline)
        if self.chosen:
            title = "Best" if findings.best else "Nearest miss"
            yield ComparedDesign("Balanced" if several else title, self.chosen, chosen=True)
        if findings.best_observed and findings.best_observed is not findings.baseline:
            yield ComparedDesign("Best observed", findings.best_observed)
        if several:
            for objective in self._problem.optimized:
                yield ComparedDesign(f"Best {objective.name}", findings.champion(objective))

    def _figure(self, value: Value, name: str, digits: int = 4) -> str:
        value = self._problem.as_typed({name: value})[name]
        return figure(value, digits + extra_digits(self._findings.value(trial, name) for trial in self._findings.ended))

    def _row(self, name: str, about: str = "", positions: tuple[float | None, ...] = ()) -> ComparisonRow:
        values = [self._findings.value(design.trial, name) for design in self.designs]
        cells = ["" if value is None else self._figure(value, name, 5) for value in values]
        inactive = [name in self._problem.inactive(design.trial.parameters) for design in self.designs]
        cells = ["inactive" if idle else cell for cell, idle in zip(cells, inactive, strict=True)]
        gain = change(*values[:2]) if self.compares and not positions else ""
        return ComparisonRow(name, about, cells, gain, positions)

    def results(self) -> list[ComparisonRow]:
        goals = {objective.name: str(objective.goal) for objective in self._problem.objectives}
        rows = (self._row(name, goals.get(name, "")) for name in dict.fromkeys([*goals, *result_names(self._findings)]))
        return [row for row in rows if any(row.cells)]

    def parameters(self) -> list[ComparisonRow]:
        return [
            self._row(
                each.name,
                textwrap.shorten(describe(each), 70, placeholder=" …"),
                tuple(self._position(each, design.trial) for design in self.designs),
            )
            for each in self._problem.parameters
        ]

    def _position(self, parameter: Parameter, trial: Trial) -> float | None:
        value = trial.parameters.get(parameter.name)
        if isinstance(parameter, Choice) or parameter.name in self._problem.inactive(trial.parameters):
            return None
        if not is_number(value) or not parameter.low <= value <= parameter.high or parameter.top == parameter.low:
            return None
        return min(parameter.position(value), 1.0)

    def margins(self) -> list[ConstraintRow]:
        if (trial := self.chosen) is None:
            return []
        values = self._problem.values(trial)
        return [
            _constraint_row(each, values, self._findings.is_active(each.constraint, trial))
            for each in margins(self._problem, trial)
        ]

    def cautions(self) -> Iterator[str]:
        """Warnings of the usual reasons why a study does not converge, or ends short of the optimum."""
        findings = self._findings
        yield from self._setup_changes
        if doubts := [(trial.id, trial.doubt.reason) for trial in findings.front if trial.doubt]:
            others = f" So are {len(doubts) - 1} more of the front." if doubts[1:] else ""
            yield f"Trial {doubts[0][0]} is unconfirmed, since it {doubts[0][1]}.{others}"
        if findings.best and findings.modelled:
            sides = [
                f"{name} at its {side}" for name, side in at_bounds(self._problem, findings.best.parameters).items()
            ]
            if sides:
                yield f"Trial {findings.best.id} has {listed(sides, 8)}. Wider bounds may hold a better design."
        if findings.modelled:
            yield from self._model_cautions()
        failed = findings.statuses[Status.FAILED]
        if failed > _MANY_FAILURES * len(findings.ended):
            yield f"{failed} of {counted(len(findings.ended), 'trial')} failed. The reasons are under Failures."
        dataset = findings.dataset
        modelled = findings.trials(dataset.ids[dataset.done])
        if outside := sum(not self._problem.contains(trial.parameters) for trial in modelled):
            yield f"Outside today's bounds, steps or choices, and so never the best: {counted(outside, 'trial')}."

    def _model_cautions(self) -> Iterator[str]:
        for objective in (each for each in self._problem.objectives if self._findings.can_check(each.name)):
            r2 = self._findings.accuracy(objective.name).r2
            if r2 is None:
                yield f"Every trial gave the same {objective.name}. Check that the parameters reach the solver."
            elif r2 < POOR_R2:
                yield (
                    f"The model predicts {objective.name} poorly: it explains {percent(max(r2, 0))} of its variation "
                    "in unseen trials, so its plots are rough. More trials help; “bocli models” shows whether another "
                    "kernel does."
                )


def _constraint_row(found: Margin, values: dict[str, Value], active: bool) -> ConstraintRow:
    constraint, holds, margin = found
    if constraint.logical or math.isinf(margin):
        return ConstraintRow(constraint.text, "", "", holds)
    bound = abs(bound_of(constraint))
    # If both sides vary, the quantity is their difference. That only repeats the margin, so it is not shown.
    value = figure(constraint.quantity.number(values), 5) if bound or constraint.quantity.text in values else ""
    if constraint.equality and holds:
        return ConstraintRow(constraint.text, value, "", holds)
    share = f" ({percent(margin / bound)})" if 1e-3 * bound <= abs(margin) < bound else ""
    return ConstraintRow(constraint.text, value, figure(margin, 3) + share, holds, active)
