"""The next point, as a pure function of the config, the data set, the seed and the trial's number."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from bocli.acquisition.build import build_acquisition
from bocli.acquisition.step import Step
from bocli.arrays import Array, in_blocks, one_thread
from bocli.config.settings import SearchSettings
from bocli.problem.problem import Problem
from bocli.search.by_cases import acquisition_by_cases
from bocli.search.gradient_policy import GradientPolicy
from bocli.search.maximize import Maximizer
from bocli.search.policies import DefaultPolicy, Policy, choose_policy
from bocli.search.start import NearStart
from bocli.space.conditional import space_of
from bocli.space.designs import InitialDesign, compact_design, default_size, farthest_first
from bocli.space.encoding import Decoded
from bocli.space.exhaustion import SAME_POINT, remaining_point, require_points
from bocli.space.region import Region
from bocli.surrogate.dataset import Dataset
from bocli.surrogate.fitting import ModelSpec
from bocli.surrogate.noise import known_noisy
from bocli.surrogate.surrogate import Surrogate

_SPACE_FILLING_ATTEMPTS = 3
MOST_FOR_A_DEFAULT_GRID = 5
"""With more parameters, a grid that varies them all is so large that the config has to ask for its size."""


@dataclass(frozen=True)
class Proposal:
    """A point to run, which either a model or a design of experiments has chosen."""

    parameters: Decoded
    from_model: bool


@dataclass(frozen=True)
class Strategy:
    """Runs the initial design, then the policy's steps. If neither gives a new point, it takes a space-filling one."""

    region: Region
    design: InitialDesign
    model: ModelSpec
    policy: Policy
    seed: int
    near_start: NearStart | None = None
    gradient_policy: GradientPolicy | None = None

    @classmethod
    def of(cls, problem: Problem, settings: SearchSettings, seed: int, budget: int | None) -> Self:
        """The strategy that a config asks for. Only the search with gradients plans for the `budget`.

        An initial design that the config sizes or names covers the whole box.
        """
        space, count = space_of(problem), len(problem.parameters)
        region, model = Region(problem, space), ModelSpec.of(settings, space, seed)
        policy = choose_policy(problem, settings)
        descent = GradientPolicy(budget) if isinstance(policy, DefaultPolicy) else None
        if isinstance(policy, DefaultPolicy) and settings.design == "sobol" and settings.design_size is None:
            return cls(region, compact_design(count), model, policy, seed, NearStart(), descent)
        corners = 2**count if settings.design == "grid" and count <= MOST_FOR_A_DEFAULT_GRID else 0
        size = max(default_size(count), corners) if settings.design_size is None else settings.design_size
        return cls(region, InitialDesign(settings.design, size), model, policy, seed, None, descent)

    def seeded(self, points: Sequence[Mapping[str, Any]]) -> Self:
        """The strategy that also knows of these points, from which it can spread over a region too thin to find."""
        return replace(self, region=self.region.seeded(self.region.space.encode(points)))

    def holding(self, values: Decoded) -> Self:
        """The strategy that proposes only points with these parameter values."""
        return replace(self, region=self.region.holding(values)) if values else self

    def check(self) -> None:
        """Raises InputError, naming the constraint, if no point is found that meets the parameter constraints."""
        require_points(self.region)

    def propose(self, dataset: Dataset, number: int) -> Proposal:
        """The point for trial `number`. Raises SpaceExhaustedError if no new allowed point is found."""
        rng = np.random.default_rng([self.seed, number])
        taken, region = self._taken(dataset), self.region.seeded(dataset.x)
        with one_thread():
            for points, from_model in self._candidates(dataset, region, taken, rng):
                for point in points:
                    # Decoding rounds the values, so both checks are made again on what the solver would get.
                    parameters = region.space.decode(point)
                    if is_new(region.space.encode([parameters]), taken)[0] and region.allows(parameters):
                        return Proposal(parameters, from_model)
        return Proposal(remaining_point(region, taken), from_model=False)

    def _taken(self, dataset: Dataset) -> Array:
        """The points that must not be proposed.

        A done point may run again only if the solver is known to be noisy. Noise in a fitted model is no proof of that.
        """
        objectives, is_taken = dataset.problem.objectives, ~np.isin(dataset.ids, list(dataset.repeatable))
        if any(known_noisy(dataset.observations(each.name), self.model.noise) for each in objectives):
            is_taken &= ~dataset.done
        return np.asarray(dataset.x[is_taken])

    def _candidates(
        self, dataset: Dataset, region: Region, taken: Array, rng: np.random.Generator
    ) -> Iterator[tuple[Array, bool]]:
        """Batches of points, best first, each with whether a model chose it. A later batch is a fallback."""
        # Gradients take the place of the default design, but not of one that the config asks for.
        is_design_due = self.near_start is None and self._in_initial_design(dataset)
        if self.gradient_policy and self.gradient_policy.applies(dataset) and not is_design_due:
            with suppress(np.linalg.LinAlgError):
                yield self.gradient_policy.ranked(Surrogate(dataset, self.model), region, rng), True
        if self._in_initial_design(dataset):
            self.design.check(self.region.space)
            if self.near_start:
                yield self.near_start.points(dataset, region, rng), False
            if not region.space.held:  # or each held value would get the same first point
                yield self._design_points[is_new(self._design_points, dataset.x)], False
        elif _can_model(dataset):
            with suppress(np.linalg.LinAlgError):
                yield self._ranked_by_model(dataset, region, taken, rng), True
        for _ in range(_SPACE_FILLING_ATTEMPTS):
            yield farthest_first(region, dataset.x, rng), False

    @cached_property
    def _design_points(self) -> Array:
        return self.region.inside(self.design.points(self.region.space, self.seed))

    def _in_initial_design(self, dataset: Dataset) -> bool:
        """Whether the design is unfinished. Other trials count as half a design point each, as they tend to cluster."""
        designed, size = dataset.progress.designed, self.design.size
        others = len(dataset.x) - designed
        if self.design.kind == "grid" and size:
            return designed < len(self._design_points) and others < 2 * size
        return designed + others // 2 < size

    def _ranked_by_model(self, dataset: Dataset, region: Region, taken: Array, rng: np.random.Generator) -> Array:
        surrogate = Surrogate(dataset, self.model)

        def may_propose(u: Array) -> Array:
            return np.asarray(is_new(u, taken) & self.policy.allows(dataset, u))

        def ranked_for(step: Step) -> Array:
            by_cases = acquisition_by_cases(surrogate, step, region, rng)
            acquisition = by_cases or build_acquisition(surrogate, step, region, rng)
            return Maximizer(acquisition, region, may_propose).ranked(rng)

        if region.space.held:  # a trust region round the best trial may not reach the held values
            return ranked_for(self.policy.neutral_step(surrogate))
        step = self.policy.step(surrogate)
        ranked = ranked_for(step)
        if len(ranked) and (replacement := self.policy.replacement(surrogate, step, ranked[0])):
            return ranked_for(replacement)
        return ranked


def _can_model(dataset: Dataset) -> bool:
    """Whether each objective has two values. After a crash one is enough, since it shows where the solver runs."""
    needed = 1 if dataset.crashed.any() else 2
    return all(len(dataset.observations(each.name)) >= needed for each in dataset.problem.objectives)


def is_new(points: Array, taken: Array) -> Array:
    """A mask of the encoded points that differ from every taken one by more than rounding."""
    if not len(points) or not len(taken):
        return np.ones(len(points), dtype=bool)
    return np.concatenate([cdist(block, taken, "chebyshev").min(axis=1) > SAME_POINT for block in in_blocks(points)])
