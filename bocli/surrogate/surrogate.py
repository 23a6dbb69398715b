"""The models of one history: each output, each learnt constraint, and where the solver crashes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bocli.config.settings import SearchSettings
from bocli.errors import BocliError
from bocli.models.arrays import Array, one_thread
from bocli.problem.expression import EvaluationError, Expression
from bocli.problem.problem import Estimates, Goal, Problem
from bocli.surrogate.model import Model, Prediction, Recipe, fit
from bocli.surrogate.space import Space
from bocli.trial import History, Point, Status, Trial

CRASH_LEVEL = 0.5
_NOISE_THAT_MATTERS = 0.005
_DECISIVE_EVIDENCE = 4.0


@dataclass(frozen=True)
class Data:
    """The done trials that have a value of one quantity, encoded."""

    trials: list[Trial]
    x: Array
    y: Array


@dataclass(frozen=True)
class Band:
    """All the learnt limits on one quantity."""

    quantity: Expression
    low: float
    high: float


class Surrogate:
    """Each model is fitted when it is first needed. A quantity is a name or an expression."""

    def __init__(self, problem: Problem, settings: SearchSettings, history: History, seed: int) -> None:
        self.problem, self.settings, self.space = problem, settings, Space(problem.parameters)
        self.recipe = Recipe(settings, tuple(self.space.owners.tolist()), seed)
        self.done, self.done_x = self._placed(history.having(Status.DONE))
        self.failed, self.failed_x = self._placed(history.having(Status.FAILED))
        self.waiting_x = self._placed(history.having(Status.PENDING, Status.ASKED, Status.RUNNING))[1]
        self._data: dict[Expression, Data] = {}
        self._models: dict[Expression, Model] = {}

    def _placed(self, trials: list[Trial]) -> tuple[list[Trial], Array]:
        x = self.space.encode([trial.parameters for trial in trials])
        rows = np.flatnonzero((np.abs(x) < 1e6).all(axis=1))
        return [trials[row] for row in rows], x[rows]

    @cached_property
    def names(self) -> list[str]:
        """The outputs that can be predicted: objectives first, then every other measured number."""
        problem = self.problem
        derived = [name for name in problem.derived if name in problem.measured]
        names = dict.fromkeys([*(objective.name for objective in problem.objectives), *problem.outputs, *derived])
        return [name for name in names if len(self.data(name).y)]

    @cached_property
    def feasible_rows(self) -> Array:
        """Indexes into `done`."""
        return np.flatnonzero([self.problem.is_feasible(trial) for trial in self.done])

    @cached_property
    def bands(self) -> list[Band]:
        bands: dict[Expression, Band] = {}
        for limit in self.problem.limits:
            if limit.learnt:
                band = bands.get(limit.quantity, Band(limit.quantity, -math.inf, math.inf))
                bands[limit.quantity] = replace(band, low=max(band.low, limit.low), high=min(band.high, limit.high))
        return [band for band in bands.values() if len(self.data(band.quantity).y)]

    def data(self, quantity: str | Expression) -> Data:
        expression = Expression.of_name(quantity) if isinstance(quantity, str) else quantity
        if expression not in self._data:
            y = np.array([_number(expression, self.problem.values(trial)) for trial in self.done])
            rows = np.flatnonzero(np.isfinite(y))
            self._data[expression] = Data([self.done[row] for row in rows], self.done_x[rows], y[rows])
        return self._data[expression]

    def model(self, quantity: str | Expression) -> Model:
        expression = Expression.of_name(quantity) if isinstance(quantity, str) else quantity
        if expression not in self._models:
            data = self.data(expression)
            if not len(data.y):
                raise BocliError(f"no trial has a value of {expression.text} yet, so there is nothing to model.")
            objective = next((each for each in self.problem.objectives if each.name == expression.text), None)
            recipe = self.recipe if objective else replace(self.recipe, settings=replace(self.settings, noise=None))
            sign, focused = (objective.sign, objective.goal is not Goal.LEARN) if objective else (1, False)
            with one_thread():
                self._models[expression] = fit(recipe, data.x, data.y, sign, focused)
        return self._models[expression]

    @cached_property
    def crash_model(self) -> Model | None:
        """A plain Gaussian process on labels, 1 for a failure and 0 otherwise; None while nothing has failed."""
        if not self.failed:
            return None
        order = np.argsort([trial.id for trial in self.done + self.failed])
        labels = np.r_[np.zeros(len(self.done)), np.ones(len(self.failed))]
        recipe = replace(self.recipe, settings=SearchSettings(kernel=(("matern52",),)))
        with one_thread():
            return fit(recipe, np.vstack([self.done_x, self.failed_x])[order], labels[order])

    def predict(self, points: Sequence[Point]) -> dict[str, Prediction]:
        if not self.names:
            raise BocliError("no trial is done yet, so there is nothing to predict from.")
        u = self.space.encode(points)
        with one_thread():
            return {name: self.model(name).predict(u) for name in self.names}

    def feasible_chance(self, points: Sequence[Point]) -> Array:
        """That every constraint holds: 0 where one on the parameters alone does not."""
        allowed = np.array([self.problem.allows(point) for point in points], dtype=float)
        return np.asarray(allowed * self.feasible_chance_at(self.space.encode(points)))

    def feasible_chance_at(self, u: Array) -> Array:
        """That the learnt constraints hold at encoded points."""
        chances = [self.model(band.quantity).chance_within(u, band.low, band.high) for band in self.bands]
        return np.asarray(np.prod([np.ones(len(u)), *chances], axis=0))

    def survival_chance(self, points: Sequence[Point]) -> Array:
        return self.survival_chance_at(self.space.encode(points))

    def survival_chance_at(self, u: Array) -> Array:
        """The labels' noise counts here: it stands for failures that have nothing to do with the design."""
        if self.crash_model is None:
            return np.ones(len(u))
        return self.crash_model.chance_within(u, -math.inf, CRASH_LEVEL, with_noise=True)

    def loo_rmse(self, name: str) -> float | None:
        """The leave-one-out error in the user's units; None with too few trials to tell."""
        if len(self.data(name).y) < 3:
            return None
        model = self.model(name)
        return math.hypot(*(model.leave_one_out()[0].mean - model.observed)) / math.sqrt(len(model.observed))

    def repeats_differ(self, name: str) -> bool | None:
        """Whether runs of one point gave different values; None if no point was run twice."""
        data, seen = self.data(name), defaultdict(list)
        for row, value in zip(data.x, data.y, strict=True):
            seen[row.tobytes()].append(value)
        repeats = [values for values in seen.values() if len(values) > 1]
        return any(min(values) < max(values) for values in repeats) if repeats else None

    def is_noisy(self, name: str) -> bool:
        """Whether the noise is large enough to reorder the best trials."""
        if self.settings.noise is not None:
            return self.settings.noise > 0
        if (differ := self.repeats_differ(name)) is not None:
            return differ
        if len(self.data(name).y) < 10:
            return False
        model = self.model(name)
        if np.sqrt(model.members[0].scale * model.members[0].noise) <= _NOISE_THAT_MATTERS * model.members[0].z.std():
            return False
        # A rough but deterministic function is fitted about as well with no noise at all.
        with one_thread():
            exact = fit(
                replace(self.recipe, settings=replace(self.settings, noise=0.0)), model.process.x, model.process.y
            )
            evidence, against = (each.process.log_likelihood(each.inferred.thetas[0]) for each in (model, exact))
        return evidence - against > _DECISIVE_EVIDENCE

    def estimates(self) -> Estimates:
        """The model's mean at each done trial, for the objectives whose noise matters."""
        estimates: dict[int, dict[str, float]] = defaultdict(dict)
        for objective in self.problem.optimized:
            data = self.data(objective.name)
            if len(data.y) > 1 and self.is_noisy(objective.name):
                for trial, mean in zip(data.trials, self.model(objective.name).predict(data.x).mean, strict=True):
                    estimates[trial.id][objective.name] = float(mean)
        return dict(estimates)


def _number(expression: Expression, values: Point) -> float:
    if expression.text in values:
        value = values[expression.text]
        return math.nan if isinstance(value, str) else float(value)
    try:
        return expression.number(values) if expression.names else math.nan
    except EvaluationError:
        return math.nan
