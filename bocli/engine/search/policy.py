"""The search policy: a cycle of local and global moves, which depends on what the study tells of its problem.

A policy holds no state, so a proposal depends on the data set alone.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bocli.config.schema import SearchSettings
from bocli.engine.arrays import Array
from bocli.engine.surrogate.dataset import Dataset
from bocli.engine.surrogate.surrogate import Surrogate

PLATEAU_RADIUS, MOST_TIES = 0.03, 3
"""How far proposals keep from a plateau, for each tie up to the most."""
ELSEWHERE = 0.1
"""How far a run that tests convergence keeps from the best trial, as a share of the cube's diagonal."""
_MOST_COMPARED = 100


@dataclass(frozen=True)
class Move:
    """One entry of a cycle. A `local` move steps within a trust region, and gives way to the global one if it cannot.

    A global move maximizes the acquisition over the whole space, with the settings that `Step` explains. With `trend`,
    it takes a model that looks for the overall bowl.
    """

    local: bool = False
    trend: bool = False
    sigma_scale: float = 1.0
    reference_margin: float = 0.25


NEUTRAL, TREND = Move(), Move(trend=True)
EXPLOIT, EXPLORE = Move(sigma_scale=0.15), Move(sigma_scale=3.0)
EXTEND = Move(sigma_scale=0.15, reference_margin=1.5)
"""It looks past the ends of a Pareto front."""
LOCAL = Move(local=True)


def cycle(dataset: Dataset, settings: SearchSettings) -> tuple[Move, ...]:
    """The moves that take turns, one for each unit of budget."""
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
    if not has_gradients(dataset):
        return LOCAL, LOCAL, LOCAL, EXPLOIT
    is_whole = dataset.observations(problem.optimized[0].name).known_derivatives[1].all()
    return (LOCAL,) if is_whole else (LOCAL, LOCAL, NEUTRAL)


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
