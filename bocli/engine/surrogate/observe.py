"""From the history to the data set. No other part of the engine reads a trial."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bocli.engine.arrays import Array
from bocli.engine.space.region import space_of
from bocli.engine.surrogate import discrepancy
from bocli.engine.surrogate.curves import without_curves
from bocli.engine.surrogate.dataset import Dataset, Progress, encoded_gradients, quantities_of, with_formulas
from bocli.engine.surrogate.formula import Formula
from bocli.engine.surrogate.gradient_checks import contradiction
from bocli.engine.surrogate.level_table import LevelTable
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expression import Expression
from bocli.problem.budget import budget_spent, level_costs
from bocli.problem.points import as_run
from bocli.problem.problem import Problem
from bocli.trial import Grade, History, Origin, Status, Trial, error_bar_name
from bocli.values import Point, Value, format_value, rounded

_FARTHEST = 1e6  # in widths of the box; a point beyond that would overflow a kernel


def observe(problem: Problem, history: History, with_bases: bool = False) -> Dataset:
    """The data set of a history. A trial whose point cannot be encoded has no row, but still spends budget.

    With levels it is the data set of `problem.without_levels`, in which coarse results are corrected to the last level.
    Its problem has single values in the place of curves. `with_bases` adds those from which whole curves are predicted.
    """
    if problem.fidelity:
        return observe_levels(problem, history, with_bases).corrected()
    space, everything = space_of(problem), list(history)
    x = space.encode([trial.parameters for trial in everything])
    rows = np.flatnonzero((np.abs(x) < _FARTHEST).all(axis=1))
    trials = [everything[row] for row in rows]
    single, results, curves = without_curves(problem, [_results(problem, trial) for trial in trials], with_bases)
    quantities = quantities_of(single)

    def having(*statuses: Status) -> Array:
        return np.array([trial.status in statuses for trial in trials], dtype=bool)

    dataset = Dataset(
        problem=single,
        space=space,
        progress=Progress(
            spent=int(budget_spent(problem, everything, unfinished=True)),
            designed=sum(trial.origin is Origin.DESIGN for trial in everything),
            starts=tuple(trial.id for trial in trials if trial.origin is Origin.START),
        ),
        ids=np.array([trial.id for trial in trials], dtype=int),
        x=x[rows],
        columns={each.text: np.array([_number(single, each, values) for values in results]) for each in quantities},
        error_bars={},
        done=having(Status.DONE, Status.PARTIAL),
        crashed=having(Status.FAILED),
        pending=having(Status.PENDING, Status.ASKED, Status.RUNNING),
        feasible=np.array([problem.is_feasible(trial) for trial in trials], dtype=bool),
        searched=np.array([trial.origin is Origin.MODEL for trial in trials], dtype=bool),
        coarse=np.zeros(len(trials), dtype=bool),
        repeatable=frozenset(each.id for each in trials if _lacks_a_case(problem, each)),
        curves=curves,
    )
    dataset = replace(dataset, error_bars=_error_bars(dataset, results))
    if any(trial.gradients for trial in trials):
        dataset = _with_gradients(dataset, trials, results)
    return dataset if all(trial.stands for trial in trials) else _with_stand_ins_corrected(dataset, trials)


def _with_stand_ins_corrected(dataset: Dataset, trials: list[Trial]) -> Dataset:
    groups = defaultdict(list)
    for row, trial in enumerate(trials):
        if trial.doubt and trial.doubt.grade is not Grade.UNCONFIRMED:
            groups[trial.doubt.family, trial.doubt.grade].append(row)
    designs = [tuple(format_value(each.parameters[name]) for name in sorted(each.parameters)) for each in trials]
    return discrepancy.corrected(dataset, designs, groups.values(), np.array([each.is_repeated for each in trials]))


def _lacks_a_case(problem: Problem, trial: Trial) -> bool:
    return bool(problem.cases) and trial.status is Status.DONE and bool(problem.lacking(problem.values(trial)))


def _with_gradients(dataset: Dataset, trials: list[Trial], results: list[Point]) -> Dataset:
    """The data set with the gradients of the outputs whose values do not contradict them."""
    given, names = [trial.gradients for trial in trials], {each.name for each in dataset.problem.parameters}
    dataset = replace(dataset, gradients=encoded_gradients(dataset, results, given))
    # A trial's level is no parameter of the data set, and trials of different levels or setups cannot be compared.
    others = ([each for each in trial.parameters.items() if each[0] not in names] for trial in trials)
    families = (trial.doubt.family if trial.doubt and not trial.stands else None for trial in trials)
    levels = np.array([str(each) for each in zip(others, families, strict=True)])
    found = {name: contradiction(dataset.observations(name), levels) for name in dataset.problem.outputs}
    contradictions = {name: each for name, each in found.items() if each}
    trusted = {name: each * np.nan if name in contradictions else each for name, each in dataset.gradients.items()}
    return with_formulas(replace(dataset, contradictions=contradictions), dataset.columns, trusted, dataset.coarse)


def dropped_levels(problem: Problem, history: History) -> dict[Value, str]:
    """The levels that the search no longer runs, each with the reason."""
    if (fidelity := problem.fidelity) is None:
        return {}
    return {fidelity.choices[level]: why.value for level, why in observe_levels(problem, history).dropped.items()}


def observe_levels(problem: Problem, history: History, with_bases: bool = False) -> LevelTable:
    """The trials of a study with levels. One at a level that is no longer listed is left out."""
    fidelity, designs = problem.fidelity, problem.without_levels
    assert fidelity is not None
    level_of = {trial.id: fidelity.index(trial.parameters[fidelity.name]) for trial in history}
    listed = History(_as_run(problem, trial) for trial in history if level_of[trial.id] is not None)
    trials = observe(designs, listed, with_bases)
    unconstrained = replace(designs, constraints=designs.parameter_constraints)
    admissible = [trial.id for trial in listed if unconstrained.is_feasible(trial)]
    levels = np.array([level_of[number] for number in trials.ids.tolist()], dtype=int)
    trials = _with_level_formulas(trials, fidelity.name, is_coarse=levels < len(fidelity.choices) - 1)
    return LevelTable(trials, levels, np.isin(trials.ids, admissible), level_costs(fidelity, history))


def _with_level_formulas(trials: Dataset, level: str, is_coarse: Array) -> Dataset:
    """The data set that knows which formulas bring in the level, as `total / steps` does. They are corrected whole.

    Their gradients follow from the last level's formula, and so are left out at the others.
    """
    problem, by_level = trials.problem, set[str]()
    for quantity in quantities_of(problem):
        names = set(problem.derived.get(quantity.text, quantity).mentions)
        if names & problem.measured and level in problem.with_inputs(names - problem.measured):
            by_level.add(quantity.text)
    gradients = {
        name: np.where(is_coarse[:, None] & (name in by_level), np.nan, each) for name, each in trials.gradients.items()
    }
    return replace(trials, by_level=frozenset(by_level), gradients=gradients)


def _as_run(problem: Problem, trial: Trial) -> Trial:
    """The trial with the digits that a solver gets, so that an imported design equals its run at another level."""
    point = {name: rounded(value) if isinstance(value, float) else value for name, value in trial.parameters.items()}
    with suppress(EvaluationError):
        point = dict(as_run(problem, point))
    return trial if point == trial.parameters else replace(trial, parameters=point)


def _results(problem: Problem, trial: Trial) -> Point:
    """The values of a trial that the models may learn from. The time of a run that ended early is not among them."""
    values = problem.values(trial)
    if trial.status is Status.DONE:
        return values
    if trial.status in (Status.PARTIAL, Status.REJECTED):
        return _without(problem, values, ["seconds"])
    if trial.status is Status.FAILED:
        own = [name for name in problem.declared_outputs if name in problem.per_case]
        of_cases = [[problem.name_in(case, name) for name in own] for case in problem.cases]
        unfinished = [names for names in of_cases if not all(name in values for name in names)]
        # With every case's outputs there, nothing says which case is to blame.
        if 0 < len(unfinished) < len(of_cases):
            return _without(problem, values, ["seconds", *(name for names in unfinished for name in names)])
    return {}


def _without(problem: Problem, values: Point, names: Iterable[str]) -> Point:
    """The values without these names, and without any that is derived from one of them."""
    left_out = {name for name in names if name in values}
    for name, expression in problem.derived.items():
        if left_out.intersection(expression.mentions):
            left_out.add(name)
    return {name: value for name, value in values.items() if name not in left_out}


def _error_bars(dataset: Dataset, results: list[Point]) -> dict[str, Array]:
    """Each quantity's standard deviation in each trial, beyond any noise that is stated for the quantity itself.

    A formula with none of its own gets those of its inputs, to first order and added in quadrature.
    """
    problem, bars = dataset.problem, {name: np.zeros(len(results)) for name in dataset.columns}
    for name in bars.keys() & problem.outputs:
        bars[name] = np.abs([float(values.get(error_bar_name(name), 0.0)) for values in results])
    known = {name: each for name, each in bars.items() if each.any()}
    for name in bars.keys() & problem.noise.keys():
        known[name] = np.hypot(bars[name], _stated_bars(problem, problem.noise[name], results))
    for quantity in quantities_of(problem) if known else ():
        if not isinstance(problem.noise.get(quantity.text), float):
            formula = Formula(problem, dataset.space, [quantity], whole=known)
            values, pullback = formula.evaluate(dataset.x, {name: dataset.columns[name] for name in formula.outputs})
            effects = [slope * known.get(name, 0.0) for name, slope in pullback(np.ones(values.shape))[1].items()]
            finite = np.nan_to_num([np.zeros(len(results)), *effects], posinf=0, neginf=0)
            bars[quantity.text] = np.hypot.reduce(finite)
    return bars


def _stated_bars(problem: Problem, source: float | str, results: list[Point]) -> Array:
    """A constant, or each trial's value of the name `source`. A trial that lacks it gets the median of the others."""
    if not isinstance(source, str):
        return np.full(len(results), source)
    column = np.abs([_number(problem, Expression.of_name(source), values) for values in results])
    known = np.isfinite(column)
    return np.where(known, column, np.median(column[known]) if known.any() else 0.0)


def _number(problem: Problem, quantity: Expression, values: Point) -> float:
    """The quantity's value among one trial's results, or NaN if it has none."""
    if quantity.text in values:
        value = values[quantity.text]
        return math.nan if isinstance(value, str) else float(value)
    # A missing output that is called `e` or `pi` is not that constant.
    if not quantity.names or any(name in problem.measured and name not in values for name in quantity.mentions):
        return math.nan
    try:
        return quantity.number(values)
    except EvaluationError:
        return math.nan
