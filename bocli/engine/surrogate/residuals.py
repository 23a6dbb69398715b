"""The residuals of a match near one design: their Jacobian, how sure that is, and what it leaves of each direction.

The Jacobian J of the weighted residuals gives the misfit's Gauss-Newton curvature 2 JᵀJ, and the parameters'
covariance (JᵀJ)⁻¹. Here it is the slope of the local models.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, null_space
from scipy.special import chdtri

from bocli.engine.arrays import Array
from bocli.engine.space.region import Region
from bocli.engine.surrogate.fitting import Ball
from bocli.engine.surrogate.surrogate import Surrogate

SURE = 0.05
"""The doubt, which is a slope's standard error over the slope, up to which further runs would change little."""
LEAST_SLOPE = 2.0
"""Along a direction with less, the 95% interval is wider than the unit cube, and so the data fix nothing."""
SIGNIFICANCE = 0.002
"""The chance that a model which is right is said not to explain the data, by each of the tests for that."""
_PROBE_SIGMAS, _SHORTEST_PROBE, _LONGEST_PROBE = 4.0, 0.005, 0.05
_NUDGE = 1e-5


class Residuals:
    """The local models of the residuals around `centre`, each weighted as the misfit weighs it there."""

    def __init__(self, local: Surrogate, centre: Array) -> None:
        dataset, match = local.dataset, local.dataset.problem.match
        assert match is not None
        self.centre, groups = centre, dataset.curves.residuals
        formula = local.together([local.formula(match.name)], [each for own in groups for each in own])
        self._composite = local.model_of(formula).composite
        self._weights = np.ones(len(formula.quantities))
        parts = np.split(self.at(centre[None])[0], np.cumsum(list(map(len, groups)))[:-1])
        weights = [group.weight(each @ each) for group, each in zip(match.groups, parts, strict=True)]
        self._weights = np.sqrt(np.repeat(weights, list(map(len, groups))))

    def at(self, u: Array) -> Array:
        """The residuals (m, q) at some points."""
        return np.nan_to_num(self._composite.means(u) * self._weights, posinf=0, neginf=0)

    @cached_property
    def jacobian(self) -> Array:
        """Their derivatives (q, width) at the centre."""
        steps = _NUDGE * np.eye(len(self.centre))
        return np.asarray(self.at(self.centre + steps) - self.at(self.centre - steps)).T / (2 * _NUDGE)

    def errors(self, step: Array) -> Array:
        """A matrix E, where EᵀE is the covariance of the models' error in the residuals' change over this step."""
        sample, ends = self._composite, np.array([self.centre, self.centre + step])
        means, factors = sample.latent_means(ends[:1]), []
        for posterior in sample.posteriors:
            covariance = posterior.covariance_with(ends)(ends)[0]
            variance = max(np.array([1, -1]) @ covariance @ [1, -1], 0.0)
            factors.append(np.sqrt(variance) * posterior.output_factor())
        shifts = block_diag(*factors)[:, None]
        above, below = (sample.costs(ends[:1], means + side * shifts)[0][:, 0] for side in (1, -1))
        return np.asarray(np.nan_to_num((above - below) / 2 * self._weights, posinf=0, neginf=0))


class Directions:
    """The principal directions `axes` (count, width) in which a design can vary, the best determined first.

    `slopes` are how much the residuals change along each, in standard deviations per unit. `errors` are the models'
    standard errors in those. `probes` are the steps at which a run would tell most about each: well beyond a solver's
    jitter, and still where the residuals are nearly linear. Choices and coarse steps are held.
    """

    def __init__(self, surrogate: Surrogate, region: Region, centre: Array) -> None:
        self.local = Surrogate(surrogate.dataset, surrogate.spec, Ball(centre, _LONGEST_PROBE))
        self.residuals, space = Residuals(self.local, centre), region.space
        self.columns = space.continuous & space.active(centre[None])[0]
        free = np.eye(space.width)[:, self.columns]
        if region.equalities.any():
            margins = region.margins(np.vstack([centre, centre + _NUDGE * free.T]))[:, region.equalities]
            free = free @ null_space((margins[1:] - margins[0]).T, rcond=1e-6)
        jacobian = self.residuals.jacobian @ free
        padded = np.vstack([jacobian, np.zeros((max(free.shape[1] - len(jacobian), 0), free.shape[1]))])
        changes, self.slopes, axes = np.linalg.svd(padded, full_matrices=False)
        self.axes, changes = axes @ free.T, changes[: len(jacobian)]
        lengths = (_PROBE_SIGMAS / self.slopes.clip(1e-9)).clip(_SHORTEST_PROBE, _LONGEST_PROBE)
        self.probes, self.errors = lengths[:, None] * self.axes, np.zeros(len(lengths))
        for index, probe in enumerate(self.probes):
            # An error that looks like a move along a better determined direction only turns this one a little.
            errors, better = self.residuals.errors(probe), changes[:, :index]
            self.errors[index] = np.linalg.norm(errors - errors @ better @ better.T) / lengths[index]

    @property
    def doubts(self) -> Array:
        """Each slope's error over the slope. It is 0 for one that is surely too small to fix anything."""
        return np.where(self.slopes + 2 * self.errors < LEAST_SLOPE, 0.0, self.errors / self.slopes.clip(1e-9))


def most_misfit(size: int) -> float:
    """The largest sum of so many squared standard normal errors that chance explains."""
    return float(chdtri(max(size, 1), SIGNIFICANCE))
