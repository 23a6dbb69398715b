"""Tolerance analysis: what a scatter of the parameters does to one design's outputs and limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bocli.engine.analysis.effects import importances_over, sample_size
from bocli.engine.arrays import Array, one_thread
from bocli.engine.search.acquisition import learning
from bocli.engine.search.terms import averaged
from bocli.engine.space.region import Region, is_new
from bocli.engine.space.rules import as_constraint
from bocli.engine.surrogate.dataset import Quantity, as_expression
from bocli.engine.surrogate.model import Model
from bocli.engine.surrogate.robust import Figures, can_judge, stated_size
from bocli.engine.surrogate.scatter import Chance, Scattering, sobol_normals
from bocli.engine.surrogate.surrogate import Surrogate, root_mean_square
from bocli.errors import BocliError
from bocli.problem.constraints import Constraint
from bocli.problem.problem import Tolerance
from bocli.problem.robust import wanted_conditions
from bocli.values import Point
from bocli.wording import percent

DOUBTFUL = 0.5
"""The model's error, as a share of a spread, from which that spread is not to be trusted."""
_MUCH_OUTSIDE, _MANY_CRASHES = 0.02, 0.01
_SAMPLES = 4096
_CANDIDATES, _MOST_RUNS = 256, 12
_FEWEST_TRIALS = 3


@dataclass(frozen=True)
class Spread:
    """One quantity under the scatter: its `nominal` value without scatter, and its moments and central 95% with it.

    `model_error` is the root mean square of the model's own standard deviation over the scatter. `shares` are the
    parameters' total Sobol indices, largest first.
    """

    nominal: float
    mean: float
    sd: float
    low: float
    high: float
    model_error: float
    shares: dict[str, float]

    @property
    def doubtful(self) -> bool:
        return self.model_error > DOUBTFUL * self.sd


@dataclass(frozen=True)
class Robustness:
    """The analysis of one design.

    `chances` has each limit's probability of holding, or None while its quantity has no model. `feasible` is that of
    all together. `statistics` has the value and the model's error of those that the config defines. `outside` is the
    share of the scatter that no run may visit. `runs` are the designs that would most reduce the model's error in the
    doubtful spreads.
    """

    spreads: dict[str, Spread]
    chances: dict[str, float | None]
    feasible: float
    statistics: dict[str, tuple[float, float]]
    no_crash: float
    outside: float
    runs: list[Point]


def analyse(surrogate: Surrogate, design: Point, scatter: Mapping[str, Tolerance]) -> Robustness:
    """The tolerance analysis of one design. Raises BocliError if the study has too few results for a model."""
    dataset = surrogate.dataset
    names = [name for name in dataset.output_names if len(dataset.observations(name)) >= _FEWEST_TRIALS]
    if not names:
        raise BocliError(f"a tolerance analysis needs {_FEWEST_TRIALS} done trials at least. Run or import more first.")
    with one_thread():
        cloud = Parts(surrogate, design, scatter)
        spreads = {name: cloud.spread(name) for name in names}
        # A constraint such as `lift >= 2 * drag` has a spread of its own, which may be doubtful too.
        others = {each.quantity.text: each.quantity for each in dataset.outcome_constraints}
        spreads |= {name: cloud.spread(quantity) for name, quantity in others.items() if name not in spreads}
        doubtful = [
            (surrogate.model(others.get(name, name), True), each) for name, each in spreads.items() if each.doubtful
        ]
        return Robustness(
            spreads=spreads,
            chances=cloud.chances(),
            feasible=cloud.chance_of_all(),
            statistics=cloud.statistics(),
            no_crash=cloud.chance_of_running(),
            outside=cloud.share_outside(),
            runs=cloud.settling_runs(doubtful),
        )


def extrapolation(outside: float) -> list[str]:
    """A sentence on the share of a scatter that no run may visit, if that is large enough to matter."""
    sentence = (
        f"{percent(outside)} of the scatter lies outside the bounds or the constraints on parameters, where no run can "
        "check the model. The figures may be off by far more than their errors."
    )
    return [sentence] if outside > _MUCH_OUTSIDE else []


def cautions(surrogate: Surrogate, design: Point) -> list[str]:
    """Sentences on where the statistics of a design take the model's word, under the config's scatter."""
    parts = Parts(surrogate, design, surrogate.dataset.problem.scatter)
    sentences = extrapolation(parts.share_outside())
    if (share := 1 - parts.chance_of_running()) >= _MANY_CRASHES:
        sentences.append(
            f"The solver may fail for roughly {percent(share)} of the scatter. The statistics take the model's word "
            "there, and do not count that as a broken limit."
        )
    return sentences


class Parts:
    """The parts that are made to one design, encoded. `u` and `_other` are two samples, as Sobol indices need."""

    def __init__(self, surrogate: Surrogate, design: Point, scatter: Mapping[str, Tolerance]) -> None:
        self._surrogate, self._dataset, self._space = surrogate, surrogate.dataset, surrogate.dataset.space
        self._problem, self._centre = self._dataset.problem, self._space.encode([design])
        self._scattering = Scattering(self._dataset, scatter)
        self._normal, other = np.hsplit(sobol_normals(_SAMPLES, 2 * len(scatter)), 2)
        self.u, self._other = self._encoded(self._normal), self._encoded(other)
        self._has_values = np.ones(_SAMPLES, dtype=bool)

    def _encoded(self, normal: Array) -> Array:
        return self._scattering.points(self._centre, normal[None])

    def spread(self, quantity: Quantity) -> Spread:
        model, name = self._surrogate.model(quantity, calibrate=True), as_expression(quantity).text
        nominal, *rest = model.median(np.vstack([self._centre, self.u])).tolist()
        values = np.array(rest)[has_value := np.isfinite(rest)]
        # Where a formula of outputs has no value the run fails, which is one of the risks that the scatter brings.
        if not np.isfinite(nominal) or not (has_value.any() if model.fits else has_value.all()):
            raise BocliError(f"{name} has no value for part of this scatter. Give a smaller one.")
        self._has_values &= has_value
        if model.fits and np.ptp(self._surrogate.observations(quantity).y) == 0:
            return Spread(nominal, nominal, 0.0, nominal, nominal, 0.0, {})
        mean, (low, high) = float(values.mean()), np.quantile(values, [0.025, 0.975]).tolist()
        sd = root_mean_square(values - mean) if np.ptp(values) else 0.0
        return Spread(nominal, mean, sd, low, high, self._error(model), self._shares(model) if sd else {})

    def _error(self, model: Model) -> float:
        return root_mean_square(np.nan_to_num(model.predict(self._near).sd))

    @cached_property
    def _near(self) -> Array:
        return self.u[:_CANDIDATES]

    def _shares(self, model: Model) -> dict[str, float]:
        if len(columns := self._scattering.columns) == 1:
            return dict.fromkeys(columns, 1.0)
        count = sample_size(model, len(columns))
        found = importances_over(model, self.u[:count], self._other[:count], columns)
        return {each.parameter: each.total for each in found}

    @cached_property
    def _limits(self) -> dict[str, Constraint | None]:
        """The constraints on a run, and the limits within chances, by their texts. None has no model yet."""
        limits = [*self._problem.constraints, *map(as_constraint, wanted_conditions(self._problem.judged))]
        outputs = (self._dataset.formula(each.quantity).outputs for each in limits)
        is_known = (all(map(self._dataset.observations, own)) for own in outputs)
        return {each.text: each if known else None for each, known in zip(limits, is_known, strict=True)}

    def chances(self) -> dict[str, float | None]:
        """Each limit's probability of holding, over the scatter and the model's own error."""
        return {text: self._chance([each]) if each else None for text, each in self._limits.items()}

    def chance_of_all(self) -> float:
        return self._chance(known) if (known := list(filter(None, self._limits.values()))) else 1.0

    def _chance(self, limits: list[Constraint]) -> float:
        """In a robust study it is the figure that the search goes by, which has no time to calibrate its models."""
        is_robust = self._problem.is_robust
        chance = Chance(self._surrogate, self._scattering, limits, calibrate=not is_robust)
        return float(ndtr(chance.at(self._centre, stated_size(self._dataset) if is_robust else _SAMPLES).value[0]))

    def share_outside(self) -> float:
        """The share of the parts that lie beyond the bounds or break a constraint on parameters."""
        return float(np.mean(~Region(self._problem, self._space).contains(self.u)))

    def chance_of_running(self) -> float:
        """The probability that a part's run does not fail, by the crashes and by the spreads that have been taken."""
        return float(np.mean(self._has_values * self._surrogate.success_probability(self.u)))

    def statistics(self) -> dict[str, tuple[float, float]]:
        surrogate, dataset = self._surrogate, self._dataset
        if not self._problem.statistical or not can_judge(dataset, _FEWEST_TRIALS):
            return {}
        figures = Figures.predicted(surrogate, self._centre, stated_size(dataset), self._scattering)
        stated = figures.with_errors().items()
        return {name: (float(value), float(error)) for name, ((value,), (error,)) in stated if np.isfinite(value)}

    def settling_runs(self, doubtful: list[tuple[Model, Spread]]) -> list[Point]:
        """The designs to run next to reduce the model's error, within two standard deviations of the centre.

        Each removes the most variance over the scatter, if the earlier ones come out as predicted. The list ends once
        every error is half of what would be doubtful.
        """
        region = Region(self._problem, self._space)
        candidates = region.repaired(self._space.snap(self._encoded(self._normal[:_CANDIDATES].clip(-2, 2))))
        taken, runs = self._surrogate.dataset.x, list[Point]()
        while doubtful and len(runs) < _MOST_RUNS and len(candidates := candidates[is_new(candidates, taken)]):
            gains = [averaged(learning(model, self._near))(candidates)[0] for model, _ in doubtful]
            taken = candidates[np.sum(gains, axis=0).argmax()][None]
            runs.append(self._space.decode(taken[0]))
            believed = [(model.kriging_believer(taken), spread) for model, spread in doubtful]
            doubtful = [(model, spread) for model, spread in believed if self._error(model) > DOUBTFUL / 2 * spread.sd]
        return runs
