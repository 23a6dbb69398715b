"""Predictions and function draws at a user's points, as named columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bocli.config.settings import Config
from bocli.engine.arrays import Array, one_thread
from bocli.engine.surrogate.model import Prediction
from bocli.engine.surrogate.observe import observe
from bocli.engine.surrogate.surrogate import Surrogate
from bocli.errors import BocliError, InputError
from bocli.problem.budget import up_to_level
from bocli.problem.parameters import Fidelity
from bocli.trial import History, Status
from bocli.values import Point, Value, format_value
from bocli.wording import Say, silent

MOST_JOINT_POINTS = 2000
MOST_SAMPLES = 10_000
MOST_DRAWN_VALUES = 5_000_000
_BLOCK = 5000

Columns = list[tuple[str, Array]]
Regress = Callable[[Surrogate, str], Callable[[Array], Prediction]]
"""Fits a regression to one quantity, and gives its predictions at encoded points."""


class Predictor:
    """Predicts from one history, by the config's model or by a `regression`."""

    def __init__(self, config: Config, history: History, seed: int, regression: Regress | None = None) -> None:
        self._config, self._history, self._seed, self._regression = config, history, seed, regression
        self._coarse: dict[Value, Predictor] = {}
        self._surrogate = Surrogate.of(observe(config.problem, history), config.search, seed)
        if not self._surrogate.dataset.output_names:
            raise BocliError("no trial is done yet, so there is nothing to predict from. Run or import some first.")

    def columns(self, points: Sequence[Point]) -> Columns:
        """NAME_mean, NAME_sd, NAME_low and NAME_high for each modelled output, then p_feasible and p_no_crash."""
        return self._by_level(points, Predictor._columns)

    def _columns(self, points: Sequence[Point]) -> Columns:
        surrogate, dataset = self._surrogate, self._surrogate.dataset
        u = dataset.space.encode(points)
        allowed = np.array([dataset.problem.allows(point) for point in points])
        columns: Columns = []
        with one_thread():
            for name, predict in self._models.items():
                columns.extend((f"{name}_{part}", values) for part, values in vars(predict(u)).items())
            columns.append(("p_feasible", allowed * surrogate.feasible_probability(u)))
            columns.append(("p_no_crash", surrogate.success_probability(u)))
        return columns

    def _by_level(self, points: Sequence[Point], compute: Callable[["Predictor", Sequence[Point]], Columns]) -> Columns:
        """The columns that `compute` gives, with each point's values from the predictor of its own level."""
        problem = self._config.problem
        if problem.fidelity is None or not any(map(problem.is_coarse, points)):
            return compute(self, points)
        levels, columns = [point[problem.fidelity.name] for point in points], dict[str, Array]()
        for level in dict.fromkeys(levels):
            rows = [row for row, each in enumerate(levels) if each == level]
            for title, values in compute(self._of_level(problem.fidelity, level), [points[row] for row in rows]):
                columns.setdefault(title, np.full(len(points), np.nan))[rows] = values
        return list(columns.items())

    def _of_level(self, fidelity: Fidelity, level: Value) -> "Predictor":
        """The predictor of the study as if it ended at this level."""
        if level == fidelity.last:
            return self
        if level not in self._coarse:
            if not any(each.parameters[fidelity.name] == level for each in self._history.having(Status.DONE)):
                raise BocliError(
                    f"no trial is done at {fidelity.name}={format_value(level)}, so it cannot be predicted."
                )
            config = replace(self._config, problem=up_to_level(self._config.problem, level))
            self._coarse[level] = Predictor(config, self._history, self._seed, self._regression)
        return self._coarse[level]

    def summaries(self, points: Sequence[Point], say: Say = silent) -> Iterator[tuple[Sequence[Point], Columns]]:
        """Blocks of the points with their `columns`, so that memory does not grow with the number of points."""
        for start in range(0, len(points), _BLOCK):
            block = points[start : start + _BLOCK]
            yield block, self.columns(block)
            say(f"Predicted {start + len(block):,} of {len(points):,} points")

    @cached_property
    def _models(self) -> dict[str, Callable[[Array], Prediction]]:
        surrogate, regress = self._surrogate, self._regression
        names = surrogate.dataset.output_names
        return {name: regress(surrogate, name) if regress else surrogate.model(name, True).predict for name in names}

    def draws(self, points: Sequence[Point], count: int, prior: bool) -> Columns:
        """`count` columns for each output. Each is one function, drawn jointly at all the points of a level."""
        return self._by_level(points, lambda predictor, own: predictor._draws(own, count, prior))

    def _draws(self, points: Sequence[Point], count: int, prior: bool) -> Columns:
        surrogate = self._surrogate.without_gradients if prior else self._surrogate
        if len(points) > MOST_JOINT_POINTS:
            raise InputError(f"joint draws are limited to {MOST_JOINT_POINTS:,} points, and there are {len(points):,}.")
        if count > (
            most := min(MOST_SAMPLES, MOST_DRAWN_VALUES // (len(points) * len(surrogate.dataset.output_names)))
        ):
            raise InputError(f"--samples is limited to {most:,} for this many points and outputs.")
        u, names = surrogate.dataset.space.encode(points), surrogate.dataset.output_names
        with one_thread():
            model = surrogate.model_of(surrogate.together(list(map(surrogate.formula, names))), calibrate=True)
            draws = model.draw(u, count, np.random.default_rng(self._seed), prior).transpose(2, 0, 1)
        return [
            (f"{name}_sample_{number}", each)
            for name, own in zip(names, draws, strict=True)
            for number, each in enumerate(own, 1)
        ]
