"""What the models expect from the designs that have not been tried."""

from functools import cached_property

import numpy as np

from bocli.config.schema import AcquisitionSettings
from bocli.engine.arrays import Array
from bocli.engine.search.global_move import GlobalMoves, Maximizer
from bocli.engine.search.terms import Acquisition
from bocli.engine.space.region import Region, all_tried, is_new
from bocli.engine.surrogate.surrogate import Surrogate
from bocli.problem.problem import Objective
from bocli.values import Point

_CANDIDATES, _DRAWS = 300, 200


class Prospects:
    """Estimates of what is left to gain, from the untried points that the search ranks highest."""

    def __init__(self, surrogate: Surrogate, settings: AcquisitionSettings) -> None:
        self.surrogate, self._settings = surrogate, settings
        self.region = Region(surrogate.dataset.problem, surrogate.dataset.space).seeded(surrogate.dataset.x)

    @cached_property
    def acquisition(self) -> Acquisition:
        return GlobalMoves(self.surrogate, self._settings, self.region).neutral_acquisition(np.random.default_rng(0))

    def _untried(self, u: Array) -> Array:
        dataset = self.surrogate.dataset
        return is_new(u, dataset.x[~dataset.pending])

    @cached_property
    def _candidates(self) -> Array:
        """The untried points that the search ranks highest."""
        return Maximizer(self.acquisition, self.region, self._untried).ranked(np.random.default_rng(0))[:_CANDIDATES]

    @cached_property
    def _probabilities(self) -> Array:
        """The probability that each candidate does not crash and is feasible."""
        return self.surrogate.usable_probability(self._candidates)

    @property
    def exhausted(self) -> bool:
        """Whether it is proved that every allowed point has been tried."""
        dataset = self.surrogate.dataset
        return all_tried(self.region, dataset.x[~dataset.pending])

    @property
    def best_probability(self) -> float:
        """The highest probability, among the candidates, of a feasible result."""
        return float(self._probabilities.max()) if len(self._candidates) else 0.0

    def gain_left(self, objective: Objective, best: Point) -> float:
        """By how much the best feasible candidate beats the point `best`, in two joint draws of three.

        The median would be too hopeful: among many uncertain candidates, one is lucky in half of the draws.
        """
        if not len(self._candidates):
            return 0.0
        u = np.vstack([self.surrogate.dataset.space.encode([best]), self._candidates])
        model, rng = self.surrogate.model(objective.name), np.random.default_rng(0)
        count = min(_DRAWS, model.composite.count)  # a formula of very many outputs takes fewer
        costs = objective.sign * model.draw(u, count, rng)[..., 0]
        # Nearby candidates are feasible together, so each draw has one threshold for all of them. With independent
        # thresholds, some unlikely candidate would pass in nearly every draw.
        feasible = self._probabilities > rng.random((count, 1))
        gains = np.where(feasible, np.nan_to_num(costs[:, :1] - costs[:, 1:]), 0)
        return float(np.quantile(gains.max(axis=1).clip(0), 1 / 3))
