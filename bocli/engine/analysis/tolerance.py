"""Tolerance analysis: a normal scatter of the parameters, carried through the surrogate by quasi-Monte Carlo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from bocli.engine.analysis.effects import importances_over, sample_size
from bocli.engine.arrays import Array, one_thread
from bocli.engine.search.acquisition import learning
from bocli.engine.search.terms import averaged
from bocli.engine.space.region import Region, is_new
from bocli.engine.surrogate.dataset import OutcomeConstraint, Quantity, as_expression
from bocli.engine.surrogate.model import Model
from bocli.engine.surrogate.surrogate import Surrogate, root_mean_square
from bocli.errors import BocliError
from bocli.problem.constraints import Constraint
from bocli.problem.parameters import MOST_SIGMAS, Scatter
from bocli.values import Point

DOUBTFUL = 0.5
"""The model's error, as a share of a spread, from which that spread is not to be trusted."""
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

    `chances` has each constraint's probability of holding, or None while its quantity has no model. `feasible` is that
    of all together. `outside` is the share of the scatter beyond the bounds. `runs` are the designs that would most
    reduce the model's error in the doubtful spreads.
    """

    spreads: dict[str, Spread]
    chances: dict[str, float | None]
    feasible: float
    no_crash: float
    outside: float
    runs: list[Point]


def analyse(surrogate: Surrogate, design: Point, scatters: Sequence[Scatter]) -> Robustness:
    """The tolerance analysis of one design. Raises BocliError if the study has too few results for a model."""
    dataset = surrogate.dataset
    names = [name for name in dataset.output_names if len(dataset.observations(name)) >= _FEWEST_TRIALS]
    if not names:
        raise BocliError(f"a tolerance analysis needs {_FEWEST_TRIALS} done trials at least. Run or import more first.")
    with one_thread():
        cloud = _Cloud(surrogate, design, scatters)
        spreads = {name: cloud.spread(name) for name in names}
        # A constraint such as `lift >= 2 * drag` has a spread of its own, which may be doubtful too.
        others = {each.quantity.text: each.quantity for each in dataset.outcome_constraints}
        spreads |= {name: cloud.spread(quantity) for name, quantity in others.items() if name not in spreads}
        doubtful = [
            (surrogate.model(others.get(name, name), True), each) for name, each in spreads.items() if each.doubtful
        ]
        allowed = Region(dataset.problem, dataset.space).violations(cloud.u) == 0
        return Robustness(
            spreads=spreads,
            chances={constraint.text: cloud.chance(constraint) for constraint in dataset.problem.constraints},
            feasible=float(np.mean(allowed * surrogate.feasible_probability(cloud.u))),
            no_crash=float(np.mean(cloud.has_values * surrogate.success_probability(cloud.u))),
            outside=float(np.mean((np.abs(cloud.u - 0.5) > 0.5 + 1e-9).any(axis=1))),
            runs=cloud.settling_runs(doubtful),
        )


class _Cloud:
    """The scattered designs, encoded. `u` and `_other` are two independent samples, as Sobol indices need."""

    def __init__(self, surrogate: Surrogate, design: Point, scatters: Sequence[Scatter]) -> None:
        self._surrogate, self._design, self._scatters = surrogate, design, scatters
        self._problem, self._space = surrogate.dataset.problem, surrogate.dataset.space
        self._centre = self._space.encode([design])
        self._axes = {axis.name: (axis, columns) for axis, columns in self._space.columns}
        uniform = qmc.Sobol(2 * len(scatters), rng=0).random(_SAMPLES)
        self._normal, other = np.hsplit(ndtri(uniform).clip(-MOST_SIGMAS, MOST_SIGMAS), 2)
        self.u, self._other = self._encoded(self._normal), self._encoded(other)
        self.has_values = np.ones(_SAMPLES, dtype=bool)

    def _encoded(self, normal: Array) -> Array:
        """The designs that lie these many standard deviations from the centre, from (points, scatters)."""
        u = np.tile(self._centre, (len(normal), 1))
        for scatter, sigmas in zip(self._scatters, normal.T, strict=True):
            axis, columns = self._axes[scatter.name]
            if scatter.of_range:
                u[:, columns] += scatter.sd * sigmas[:, None]
            else:
                u[:, columns] = axis.encode((float(self._design[scatter.name]) + scatter.sd * sigmas).tolist())
        return u

    def spread(self, quantity: Quantity) -> Spread:
        model, name = self._surrogate.model(quantity, calibrate=True), as_expression(quantity).text
        nominal, *rest = model.median(self._space.canonical(np.vstack([self._centre, self.u]))).tolist()
        values = np.array(rest)[has_value := np.isfinite(rest)]
        # Where a formula of outputs has no value the run fails, which is one of the risks that the scatter brings.
        if not np.isfinite(nominal) or not (has_value.any() if model.fits else has_value.all()):
            raise BocliError(f"{name} has no value for part of this scatter. Give a smaller --sd.")
        self.has_values &= has_value
        if model.fits and np.ptp(self._surrogate.observations(quantity).y) == 0:
            return Spread(nominal, nominal, 0.0, nominal, nominal, 0.0, {})
        mean, (low, high) = float(values.mean()), np.quantile(values, [0.025, 0.975]).tolist()
        sd = root_mean_square(values - mean) if np.ptp(values) else 0.0
        return Spread(nominal, mean, sd, low, high, self._error(model), self._shares(model) if sd else {})

    def _error(self, model: Model) -> float:
        return root_mean_square(np.nan_to_num(model.predict(self._near).sd))

    @cached_property
    def _near(self) -> Array:
        return self._space.canonical(self.u[:_CANDIDATES])

    def _shares(self, model: Model) -> dict[str, float]:
        if len(self._scatters) == 1:
            return {self._scatters[0].name: 1.0}
        count, columns = (
            sample_size(model, len(self._scatters)),
            {each.name: self._axes[each.name][1] for each in self._scatters},
        )
        return {
            each.parameter: each.total for each in importances_over(model, self.u[:count], self._other[:count], columns)
        }

    def chance(self, constraint: Constraint) -> float | None:
        """The probability that the constraint holds, over the scatter and the model's own uncertainty."""
        if not constraint.on_outputs:
            return float(np.mean(Region(self._problem, self._space, [constraint]).violations(self.u) == 0))
        if not self._surrogate.dataset.observations(constraint.quantity):
            return None
        (limit,) = self._surrogate.limits(
            [OutcomeConstraint(constraint.quantity, constraint.low, constraint.high)], True
        )
        return float(limit.probability(self._space.canonical(self.u)).mean())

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
