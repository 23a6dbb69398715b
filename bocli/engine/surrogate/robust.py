"""The surrogate of designs: each statistic as a process of its own, so that all that works on models works on them."""

import ast
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from bocli.engine.arrays import Array, Pullback, one_thread
from bocli.engine.gp.inference import Inferred
from bocli.engine.gp.kernels import Differentiable
from bocli.engine.gp.posterior import Moments, Posterior
from bocli.engine.gp.warp import Warp
from bocli.engine.surrogate.dataset import Dataset, OutcomeConstraint, Quantity, as_expression, quantities_of
from bocli.engine.surrogate.feasibility import CrashModel
from bocli.engine.surrogate.fitting import Fit
from bocli.engine.surrogate.formula import Formula
from bocli.engine.surrogate.model import Correlated
from bocli.engine.surrogate.scatter import Estimator, Scattering, estimator_of
from bocli.engine.surrogate.surrogate import Surrogate
from bocli.expressions.expression import Expression
from bocli.problem.problem import Estimates, Problem
from bocli.problem.robust import index_bounds

ROUGH, FAIR, FINE = 32, 256, 4096
"""The sizes of clouds: for comparing hundreds of designs, for a step, and for a figure that is stated."""
SURE_ERRORS = 1.0
"""By how many of its errors a limit on a statistic has to hold. Such an error takes the worst at every point."""
_MOST_WORK = 2**26  # kernel values, for the figures of all trials
_WORK_OF_A_POINT = 50
_MOST_WITH_FULL_CLOUDS = 100


def index_name(chance: str) -> str:
    return f"the index of {chance}"


def with_indexes(judged: Problem) -> Problem:
    """The problem in which the statistics are outputs. A chance follows from its reliability index, which is one."""
    chances = [name for name, each in judged.statistics.items() if each.kind == "chance"]
    constraints = []
    for constraint in judged.constraints:
        if bounds := index_bounds(judged, constraint):
            quantity = Expression.of_name(index_name(bounds[0]))
            constraint = replace(constraint, quantity=quantity, low=bounds[1], high=bounds[2])
        constraints.append(constraint)
    return replace(
        judged,
        outputs=(*judged.outputs, *(index_name(name) if name in chances else name for name in judged.statistics)),
        derived={**{name: _normal_cdf(index_name(name)) for name in chances}, **judged.derived},
        constraints=tuple(constraints),
        statistics={},
        match=None,
    )


def _normal_cdf(name: str) -> Expression:
    erf = ast.Call(ast.Name("erf"), [ast.BinOp(ast.Name(name), ast.Div(), ast.Constant(math.sqrt(2)))], [])
    return Expression.of_tree(ast.BinOp(ast.BinOp(erf, ast.Add(), ast.Constant(1)), ast.Div(), ast.Constant(2)))


def at_nominal(dataset: Dataset, u: Array) -> Array:
    """The designs of encoded points: each uncertain condition is put at its nominal value."""
    designs, nominal = u.copy(), dataset.problem.nominal
    for axis, columns in dataset.space.columns:
        if axis.name in nominal:
            designs[:, columns] = axis.encode([nominal[axis.name]])
    return dataset.space.canonical(designs)


def fewest_results(problem: Problem) -> int:
    """How many values a model needs before it is shown, or its statistics are."""
    return min(max(len(problem.dimensions) + 2, 5), 12)


def plain_outputs(dataset: Dataset) -> list[str]:
    """The outputs whose values at the design itself enter an objective, a constraint or a formula of statistics."""
    problem = dataset.problem
    derived = problem.robust.derived.values() if problem.robust else ()
    aims = [*(each.quantity for each in problem.judged.constraints), *derived]
    return dataset.formula(*(each.name for each in problem.judged.objectives), *aims).outputs


def can_judge(dataset: Dataset, fewest: int) -> bool:
    """Whether each output that the statistics, objectives and constraints rest on has this many values."""
    arguments = (each.argument for each in dataset.problem.judged.statistics.values())
    outputs = {*plain_outputs(dataset), *dataset.formula(*arguments).outputs}
    return bool(dataset.done.any()) and all(len(dataset.observations(name)) >= fewest for name in outputs)


@dataclass(frozen=True)
class StatisticPosterior(Posterior):
    """A statistic with clouds of one `size`. Its errors at two designs are taken to go together."""

    estimator: Estimator
    size: int
    _known: dict[bytes, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, estimator: Estimator, size: int, offset: float) -> Self:
        shift = Warp(np.array([offset]), np.array([offset + 1]), np.ones(1))
        return cls(shift, np.empty((0, 1)), np.array([estimator.unit**2]), 0.0, estimator, size)

    def values(self, u: Array) -> Array:
        """The values and the errors (2, m). Each design is computed once, though several terms may ask for it."""
        keys = [row.tobytes() for row in u]
        if new := {key: row for key, row in zip(keys, u, strict=True) if key not in self._known}:
            self._known.update(zip(new, self.estimator.values(np.array(list(new.values())), self.size).T, strict=True))
        return np.array([self._known[key] for key in keys]).reshape(-1, 2).T

    def means(self, u: Array) -> Array:
        return np.asarray(self.values(u)[0][:, None])

    def unscaled(self, u: Array) -> Moments:
        is_one = len(u) > 0 and (u == u[0]).all()  # as in a local step, which will ask for the gradients too
        estimate = self.estimator.at(u[:1], self.size) if is_one else None
        value, error = np.repeat(estimate[:2], len(u), axis=1) if estimate else self.values(u)
        error = error / self.estimator.unit

        def pullback(on_mean: Array, on_variance: Array) -> Array:
            on_error = 2 * on_variance * error / self.estimator.unit
            if estimate is None:
                return self.estimator.at(u, self.size).pullback(on_mean[:, 0], on_error)
            gradients = np.zeros(u.shape)
            for row in np.flatnonzero((on_mean[:, 0] != 0) | (on_error != 0)):
                gradients[row] = estimate.pullback(on_mean[row], on_error[[row]])[0]
            return gradients

        return value[:, None], error**2, pullback

    def covariance_with(self, others: Array) -> Differentiable:
        theirs = np.sqrt(self.unscaled(others)[1])

        def at(u: Array) -> tuple[Array, Pullback]:
            mean, variance, pull = self.unscaled(u)
            errors = np.sqrt(variance).clip(1e-150)
            return np.outer(errors, theirs), lambda weights: pull(0 * mean, weights @ theirs / (2 * errors))

        return at

    def leave_one_out(self) -> tuple[Array, Array]:
        """A statistic has no observations."""
        return self.z, self.z

    def kriging_believer(self, u: Array) -> "StatisticPosterior":
        return replace(self, estimator=self.estimator.believing(u), _known={}) if len(u) else self


class DesignSurrogate(Surrogate):
    """The models of a study's judged problem, on the `runs`' models of its outputs.

    Each done row of its data set stands for that trial's design, and has the statistics that the models give it.
    Their clouds have the given `size`, and their limits are to hold by `sigmas` errors.
    """

    def __init__(
        self, runs: Surrogate, dataset: Dataset, estimators: Mapping[str, Estimator], size: int, sigmas: float = 0.0
    ) -> None:
        super().__init__(dataset, runs.spec)
        self.runs, self.estimators, self._size, self._sigmas = runs, estimators, size, sigmas
        self._offsets: dict[str, float] = {}

    @classmethod
    def on(cls, runs: Surrogate, size: int = ROUGH) -> Self:
        """The surrogate whose data set has rough statistics. The runs' data set must pass `can_judge`."""
        data, estimators = runs.dataset, _estimators(runs)
        problem, rows = with_indexes(data.problem.judged), np.flatnonzero(data.done)
        x = np.where(data.done[:, None], at_nominal(data, data.x), data.x)
        columns: dict[str, Array] = {each.text: np.full(len(x), np.nan) for each in quantities_of(problem)}
        columns |= data.columns
        aims = [Expression.of_name(each.name) for each in problem.objectives]
        aims += [each.quantity for each in problem.constraints if each.on_outputs]
        formula, is_moved = Formula(problem, data.space, aims, data.whole), (x != data.x).any(axis=1)
        with one_thread():
            for name, estimator in estimators.items():
                columns[name][rows] = estimator.smoothed().values(x[rows], ROUGH)[0]
            for name in (each for each in formula.outputs if each not in estimators and is_moved.any()):
                columns[name] = np.where(is_moved, runs.model_of(data.formula(name)).median(x), columns[name])
        values = formula.evaluate(x, {name: columns[name] for name in formula.outputs})[0]
        columns |= {each.text: np.where(data.done, own, np.nan) for each, own in zip(aims, values.T, strict=True)}
        feasible = data.feasible & np.isfinite(values).all(axis=1)
        for each in (each for each in problem.constraints if each.on_outputs):
            feasible &= (each.low <= columns[each.quantity.text]) & (columns[each.quantity.text] <= each.high)
        bars = {name: data.error_bars.get(name, np.zeros(len(x))) for name in columns}
        designs = replace(
            data,
            problem=problem,
            x=x,
            columns=columns,
            error_bars=bars,
            feasible=feasible,
            correction=None,
            gradients={},
        )
        return cls(runs, designs, estimators, size)

    def varied(self, size: int, sigmas: float = 0.0, dataset: Dataset | None = None) -> "DesignSurrogate":
        return DesignSurrogate(self.runs, dataset or self.dataset, self.estimators, size, sigmas)

    def agreeing_at(self, design: Array) -> "DesignSurrogate":
        """The surrogate whose statistics are shifted, so that at this design they are those that would be stated."""
        other, size = self.varied(self._size, self._sigmas), stated_size(self.runs.dataset)
        for name, estimator in self.estimators.items():
            stated, own = estimator.at(design[None], size), estimator.smoothed().at(design[None], self._size)
            other._offsets[name] = float(np.nan_to_num(stated.value[0] - own.value[0]))
        return other

    def formula(self, quantity: Quantity) -> Formula:
        return Formula(self.dataset.problem, self.dataset.space, [as_expression(quantity)], self.runs.dataset.whole)

    def fit_of(self, name: str, calibrate: bool = False) -> Fit:
        if name not in self.estimators:
            return self.runs.fit_of(name, calibrate)
        if name not in self._fits:
            posterior = StatisticPosterior.of(
                self.estimators[name].smoothed(), self._size, self._offsets.get(name, 0.0)
            )
            observations = replace(self.dataset.observations(name), sign=1)
            self._fits[name] = Fit(self.spec, [observations], (posterior,), Inferred(np.empty((1, 0))))
        return self._fits[name]

    def _is_statistical(self, quantity: Quantity) -> bool:
        return not self.estimators.keys().isdisjoint(self.formula(quantity).outputs)

    def is_noisy(self, quantity: Quantity) -> bool:
        return any(self.runs.is_noisy(name) for name in self.formula(quantity).outputs if name not in self.estimators)

    def sigmas(self, constraint: OutcomeConstraint) -> float:
        if self._is_statistical(constraint.quantity) or not self._sigmas:
            return self._sigmas
        return max(self.runs.sigmas(constraint), self._sigmas)

    @cached_property
    def unsure(self) -> dict[int, str]:
        return self.runs.unsure

    @cached_property
    def crash_model(self) -> CrashModel | None:
        return self.runs.crash_model

    def sources(self, quantity: Quantity, design: Array) -> Iterator[tuple[Correlated, Array, Array]]:
        """What a quantity's error at one design comes from: processes of outputs, some points, and their weights.

        A weight is the change of the quantity for a unit of that process's deviation at that point.
        """
        composite = self.model(quantity).composite
        for posterior, slopes in composite.parts(composite.sensitivities(design[None], np.ones((1, 1)))):
            if isinstance(posterior, StatisticPosterior):
                estimate = posterior.estimator.at(design[None], self._size)
                inner = posterior.estimator.model.kriging_believer(self.dataset.x[self.dataset.pending]).composite
                for each, own in inner.parts(inner.sensitivities(estimate.points, slopes[0, 0] * estimate.influence)):
                    yield each, estimate.points, np.abs(own) @ np.sqrt(each.scale)
            else:
                believer = posterior.kriging_believer(self.dataset.x[self.dataset.pending])
                yield believer, design[None], np.abs(slopes) @ np.sqrt(posterior.scale)


def _estimators(runs: Surrogate, scattering: Scattering | None = None) -> dict[str, Estimator]:
    """By their names in `with_indexes`."""
    judged = runs.dataset.problem.judged
    scattering = scattering or Scattering(runs.dataset, judged.scatter)
    return {
        index_name(name) if each.kind == "chance" else name: estimator_of(runs, scattering, each)
        for name, each in judged.statistics.items()
    }


class Figures:
    """The statistics that are stated for some designs, from the outputs that these have or are predicted to have."""

    def __init__(
        self, runs: Surrogate, u: Array, outputs: Mapping[str, Array], size: int, scattering: Scattering | None = None
    ) -> None:
        self._data, self._u, self._size = runs.dataset, u, size
        self._problem, self._estimators = with_indexes(runs.dataset.problem.judged), _estimators(runs, scattering)
        estimates = {name: each.values(u, size) for name, each in self._estimators.items()}
        self._outputs = {**outputs, **{name: value for name, (value, _) in estimates.items()}}
        self._model_errors = {name: error for name, (_, error) in estimates.items()}

    def with_errors(self) -> dict[str, tuple[Array, Array]]:
        """The values and errors of each statistic, and of each name that is derived from one.

        An error is the model's together with the cloud's, which a smaller cloud shows.
        """
        errors = {}
        for name, estimator in self._estimators.items():
            with one_thread():
                of_cloud = self._outputs[name] - estimator.values(self._u, self._size // 4)[0]
            errors[name] = np.hypot(self._model_errors[name], np.nan_to_num(of_cloud))
        judged, statistical = self._data.problem.judged, self._data.problem.statistical
        names = (name for name in (*judged.statistics, *judged.derived) if name in statistical)
        return {name: self._propagated(Expression.of_name(name), errors) for name in names}

    @cached_property
    def margins(self) -> dict[str, Array]:
        """How far each constraint on statistics holds, by its text. The unit is the model's error, as in the search."""
        problem, margins = self._data.problem, {}
        for written, limit in zip(problem.judged.constraints, self._problem.constraints, strict=True):
            if problem.statistical.intersection(written.quantity.mentions):
                value, error = self._propagated(limit.quantity, self._model_errors)
                margin = np.nan_to_num(np.minimum(value - limit.low, limit.high - value), nan=-np.inf)
                if_exact = np.where(margin < 0, -np.inf, np.inf)
                margins[written.text] = np.divide(margin, error, out=if_exact, where=error > 0)
        return margins

    def _propagated(self, quantity: Expression, errors: Mapping[str, Array]) -> tuple[Array, Array]:
        """A quantity's values, and the error that these errors of the statistics give it, to first order."""
        formula = Formula(self._problem, self._data.space, [quantity], self._data.whole)
        values, pullback = formula.evaluate(self._u, {name: self._outputs[name] for name in formula.outputs})
        slopes = pullback(np.ones(values.shape))[1]
        effects = [slopes[name] * errors[name] for name in slopes.keys() & errors.keys()]
        return values[:, 0], np.hypot.reduce([np.zeros(len(self._u)), *np.nan_to_num(effects, posinf=0, neginf=0)])

    @classmethod
    def predicted(cls, runs: Surrogate, u: Array, size: int, scattering: Scattering | None = None) -> Self:
        """The figures of designs that need not have run."""
        outputs = {name: runs.model_of(runs.dataset.formula(name)).median(u) for name in plain_outputs(runs.dataset)}
        return cls(runs, u, outputs, size, scattering)


def chance_of_limits(runs: Surrogate, u: Array) -> Array:
    """The probability that the designs of these points meet the limits on statistics. Many get smaller clouds."""
    size = stated_size(runs.dataset) if len(u) <= _MOST_WITH_FULL_CLOUDS else FAIR
    margins = Figures.predicted(runs, at_nominal(runs.dataset, u), size).margins.values()
    return np.asarray(np.prod([ndtr(each) for each in margins], axis=0))


def stated_size(dataset: Dataset) -> int:
    """The size of the clouds behind a study's figures. It shrinks in a large study, whose every design has them."""
    statistics, designs = dataset.problem.judged.statistics.values(), len(_nominal_rows(dataset))
    models = sum(len(dataset.formula(each.argument).outputs) for each in statistics)
    work = max(designs * models, 1) * (len(dataset.x) + _WORK_OF_A_POINT)
    return int(np.clip(2 ** math.floor(math.log2(_MOST_WORK / work)), FAIR, FINE))


def _nominal_rows(dataset: Dataset) -> Array:
    return np.flatnonzero(dataset.done & (at_nominal(dataset, dataset.x) == dataset.x).all(axis=1))


def _figures_of(runs: Surrogate, rows: Array) -> Figures:
    outputs = {name: column[rows] for name, column in runs.dataset.columns.items()}
    with one_thread():
        return Figures(runs, runs.dataset.x[rows], outputs, stated_size(runs.dataset))


def are_sure(runs: Surrogate, rows: Array) -> Array:
    """A mask of those of these done rows whose limits on statistics hold as they would be stated."""
    margins = _figures_of(runs, rows).margins.values() if len(rows) else ()
    return np.asarray(np.min([np.full(len(rows), np.inf), *margins], axis=0) >= SURE_ERRORS)


def with_statistics(estimates: Estimates, runs: Surrogate) -> Estimates:
    """The estimates with the statistics of each done trial that ran at the nominal conditions."""
    data, rows = runs.dataset, _nominal_rows(runs.dataset)
    if not len(rows) or not can_judge(data, fewest_results(data.problem)):
        return estimates
    figures = _figures_of(runs, rows)
    numbers, unsure = data.ids[rows].tolist(), dict(estimates.unsure)
    quantities = {each.text: each.quantity.text for each in data.problem.judged.constraints}
    for text, margins in figures.margins.items():
        unsure |= dict.fromkeys(data.ids[rows[margins < SURE_ERRORS]].tolist(), quantities[text])

    statistics: dict[int, dict[str, float]] = {number: {} for number in numbers}
    errors: dict[int, dict[str, float]] = {number: {} for number in numbers}
    for name, (own_values, own_errors) in figures.with_errors().items():
        for number, value, error in zip(numbers, own_values.tolist(), own_errors.tolist(), strict=True):
            if math.isfinite(value):
                statistics[number][name], errors[number][name] = value, error
    return replace(estimates, unsure=unsure, statistics=statistics, errors=errors)
