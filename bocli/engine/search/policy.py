"""The search policy: a cycle of local and global moves, which depends on what the study tells of its problem.

A policy holds no state, so a proposal depends on the data set alone.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bocli.config.schema import SearchSettings
from bocli.engine.arrays import Array
from bocli.engine.surrogate.dataset import Dataset
from bocli.engine.surrogate.residuals import FitSoFar
from bocli.engine.surrogate.surrogate import Surrogate

PLATEAU_RADIUS, MOST_TIES = 0.03, 3
"""How far proposals keep from a plateau, for each tie up to the most."""
ELSEWHERE = 0.1
"""How far a run that tests convergence keeps from the best trial, as a share of the cube's diagonal."""
POOR_FIT, SLOW_GAIN, SLOW_TRIALS = 3.0, 0.43, 3
"""A poor fit's squared residuals are this many times the noise's. A slow one gains this share in so many trials."""
PATIENCE_PER_COLUMN = 4
"""For how many trials a fit that does not explain the data has to stand, before it is taken to be the best."""
_MOST_COMPARED = 100


@dataclass(frozen=True)
class Move:
    """One entry of a cycle. A `local` move steps within a trust region, and gives way to the global one if it cannot.

    A global move maximizes the acquisition over the whole space, with the settings that `Step` explains. With `trend`,
    it takes a model that looks for the overall bowl. A move that `polishes` a fit takes gains that are far within its
    standard errors.
    """

    local: bool = False
    polishes: bool = False
    trend: bool = False
    sigma_scale: float = 1.0
    reference_margin: float = 0.25


NEUTRAL, TREND = Move(), Move(trend=True)
EXPLOIT, EXPLORE = Move(sigma_scale=0.15), Move(sigma_scale=3.0)
EXTEND = Move(sigma_scale=0.15, reference_margin=1.5)
"""It looks past the ends of a Pareto front."""
LOCAL, POLISH = Move(local=True), Move(local=True, polishes=True)


def cycle(dataset: Dataset, settings: SearchSettings, left: float = math.inf) -> tuple[Move, ...]:
    """The moves that take turns, one for each unit of budget. `left` is the number of runs that it still pays for."""
    problem = dataset.problem
    if len(problem.optimized) < len(problem.objectives):
        return (NEUTRAL,)
    if len(problem.optimized) > 1:
        return (LOCAL, LOCAL, EXTEND) if has_gradients(dataset) else (EXTEND, NEUTRAL, EXPLOIT, NEUTRAL)
    if lacks_slopes(dataset, len(dataset.x)):
        return (LOCAL,)
    if not has_gradients(dataset) and not is_structured(dataset):
        return TREND, EXPLOIT, LOCAL
    # What a descent cannot use or vary needs global moves: a method that the config names, or a choice.
    if settings != SearchSettings(settings.design, settings.design_size, noise=settings.noise):
        return LOCAL, LOCAL, NEUTRAL
    if fit := FitSoFar.of(dataset):
        return _of_calibration(dataset, fit, left)
    if not has_gradients(dataset):
        return LOCAL, LOCAL, LOCAL, EXPLOIT
    is_whole = dataset.observations(problem.optimized[0].name).known_derivatives[1].all()
    return (LOCAL,) if is_whole else (LOCAL, LOCAL, NEUTRAL)


def _of_calibration(dataset: Dataset, fit: FitSoFar, left: float) -> tuple[Move, ...]:
    """A descent on residuals is fast, so it has every turn, unless it is slow while the fit is still poor."""
    if fit.excess == 1:
        return LOCAL, LOCAL, POLISH
    if is_closing(dataset, left):
        return (LOCAL,)
    misfits = np.where(dataset.feasible, dataset.columns[dataset.problem.objectives[0].name], np.inf)[~dataset.pending]
    gain = misfits[:-SLOW_TRIALS].min(initial=np.inf) - misfits.min()
    if len(misfits) > dataset.space.width + 1 + SLOW_TRIALS and fit.excess > POOR_FIT and gain < SLOW_GAIN * fit.scale:
        return NEUTRAL, LOCAL
    return (LOCAL,) if dataset.space.ordered.all() else (LOCAL, LOCAL, LOCAL, EXPLOIT)


def is_closing(dataset: Dataset, left: float) -> bool:
    """Whether a calibration has only the runs left that its intervals may need."""
    return bool(0 < left <= dataset.space.continuous.sum() + 1)


def may_probe(dataset: Dataset, left: float) -> bool:
    """Whether a calibration's best fit is likely to be its answer, and so worth the runs that make its intervals sure.

    A fit that leaves only noise cannot be beaten by much. Any other must have stood up to a search elsewhere.
    """
    if (fit := FitSoFar.of(dataset)) is None:
        return False
    has_stood = len(dataset.x) - fit.found > PATIENCE_PER_COLUMN * (dataset.space.width + 1)
    return fit.excess == 1 or is_closing(dataset, left) or has_stood


def leaves_only_noise(dataset: Dataset) -> bool:
    """Whether a calibration fits so well that a global move can at best find another fit that is as good."""
    return (fit := FitSoFar.of(dataset)) is not None and fit.excess == 1


def looks_elsewhere(dataset: Dataset) -> bool:
    """Whether a calibration whose descent has ended should keep away from it. A coarse step may still gain nearby."""
    return dataset.problem.is_calibration and bool(dataset.space.continuous.all() or dataset.progress.spent % 2)


def is_structured(dataset: Dataset) -> bool:
    """Whether the solver tells more than a score: a constraint on outputs, or an objective that is a formula."""
    formulas = (dataset.formula(each.name) for each in dataset.problem.optimized)
    has_limits = any(each.on_outputs for each in dataset.problem.constraints)
    return has_limits or not all(each.is_rescaling() for each in formulas)


def is_lost_in_noise(surrogate: Surrogate) -> bool:
    """Whether a descent would have only noisy scores to go by. Its centre would then be a lucky trial."""
    dataset, objective = surrogate.dataset, surrogate.dataset.problem.optimized[0]
    return not dataset.gradients and not is_structured(dataset) and surrogate.is_noisy(objective.name)


def lacks_slopes(dataset: Dataset, trials: int) -> bool:
    """Whether so many trials are too few for the local models of a structured study to know every slope."""
    return trials <= dataset.space.continuous.sum() and not dataset.gradients and is_structured(dataset)


def has_gradients(dataset: Dataset) -> bool:
    """Whether gradients are coming in: one of the last few values of an output that the search models has one."""
    if not dataset.gradients:
        return False
    problem = dataset.problem
    quantities = [*(each.name for each in problem.optimized)]
    names = (
        dataset.formula(*quantities).outputs
        or dataset.formula(*(each.quantity for each in dataset.outcome_constraints)).outputs
    )
    return any(np.isfinite(dataset.observations(name).gradients[-5:]).any() for name in names)


def off_plateau(dataset: Dataset, u: Array) -> Array:
    """A mask of the points that are clear of distinct points that tie for a lone objective's best value.

    A coarse mesh or a few printed digits make flat plateaus, on which a smooth model keeps seeing a slope.
    """
    points, costs = dataset.ranking if dataset.problem.has_lone_objective else (u[:0], np.empty(0))
    tied = np.unique(points[costs == costs[:1]], axis=0)[:_MOST_COMPARED]
    if len(tied) < 2:
        return np.ones(len(u), dtype=bool)
    return np.asarray(cdist(u, tied).min(axis=1) > PLATEAU_RADIUS * min(len(tied) - 1, MOST_TIES))


def elsewhere(dataset: Dataset, u: Array) -> Array:
    """A mask of the points that are far from a lone objective's best trial. A sure model would only polish that one."""
    best = dataset.ranking[0][:1] if dataset.problem.has_lone_objective else u[:0]
    return np.asarray((cdist(u, best) > ELSEWHERE * np.sqrt(u.shape[1])).all(axis=1))
