"""The residuals of a match near one design: their Jacobian, how sure that is, and what it leaves of each direction.

The Jacobian J of the weighted residuals gives the misfit's Gauss-Newton curvature 2 JᵀJ, and the parameters'
covariance (JᵀJ)⁻¹. Here it is the slope of the local models.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy.linalg import block_diag, null_space
from scipy.special import chdtri

from bocli.engine.arrays import Array
from bocli.engine.space.region import Region
from bocli.engine.surrogate.curves import ROUGHNESS
from bocli.engine.surrogate.dataset import Dataset
from bocli.engine.surrogate.fitting import Ball
from bocli.engine.surrogate.surrogate import Surrogate

SURE = 0.05
"""The doubt, which is a slope's standard error over the slope, up to which further runs would change little."""
LEAST_SLOPE = 2.0
"""Along a direction with less, the 95% interval is wider than the unit cube, and so the data fix nothing."""
SIGNIFICANCE = 0.002
"""The chance that a model which is right is said not to explain the data, by each of the tests for that."""
_PROBE_SIGMAS, _SHORTEST_PROBE, LONGEST_PROBE = 4.0, 0.005, 0.05
_UNSEEN = 3.0
_MOST_PROFILES = 3
_REACHES, _FURTHER = 0.98 * 1.13 ** np.arange(-3, 21), 1.2  # in half widths of a linear interval
_NUDGE = 1e-5


@dataclass(frozen=True)
class FitSoFar:
    """A calibration's best `row`, and what its residuals show without a model.

    `scale` is the change of the misfit if all of them shrank, per share of their squares. `excess` is how many times
    larger those are than noise would leave them, or 1 if chance explains the difference. `found` is the first row that
    was within a standard error of it.
    """

    row: int
    scale: float
    excess: float
    found: int

    @classmethod
    def of(cls, dataset: Dataset, row: int | None = None) -> Self | None:
        """That of any row, by default the best. None unless the study is a calibration that has a feasible trial."""
        match = dataset.problem.match
        if match is None or not dataset.problem.is_calibration or not dataset.feasible.any():
            return None
        misfits = np.where(dataset.feasible, dataset.columns[match.name], np.inf)
        row = int(misfits.argmin()) if row is None else row
        scale, excesses = 0.0, [1.0]
        for group, residuals in zip(match.groups, dataset.curves.residuals, strict=True):
            formula = dataset.formula(*residuals)
            values = formula.evaluate(
                dataset.x[[row]], {name: dataset.columns[name][[row]] for name in formula.outputs}
            )[0]
            squares = float(np.nansum(values**2))
            scale += group.weight(squares) * squares
            if not group.is_estimated:
                excess = squares / group.size
            else:
                excess = 1 / dataset.columns[ROUGHNESS][row] if ROUGHNESS in dataset.columns else 1.0
            excesses += [excess] if excess * group.size > chdtri(group.size, SIGNIFICANCE) else []
        return cls(row, scale, max(excesses), int(np.argmax(misfits <= misfits[row] + max(excesses))))


class Residuals:
    """The local models of the residuals around `centre`, each weighted as the misfit weighs it there.

    The models are as sure as if they had seen runs at the `believed` points.
    """

    def __init__(self, local: Surrogate, centre: Array, believed: Array) -> None:
        dataset, match = local.dataset, local.dataset.problem.match
        assert match is not None
        self.centre, groups = centre, dataset.curves.residuals
        formula = local.together([local.formula(match.name)], [each for own in groups for each in own])
        self._composite = local.model_of(formula).kriging_believer(believed).composite
        self._weights = np.ones(len(formula.quantities))
        parts = np.split(self.at(centre[None])[0], np.cumsum(list(map(len, groups)))[:-1])
        weights = [group.weight(each @ each) for group, each in zip(match.groups, parts, strict=True)]
        self._weights = np.sqrt(np.repeat(weights, list(map(len, groups))))

    def at(self, u: Array) -> Array:
        """The residuals (m, q) at some points."""
        return np.asarray(np.nan_to_num(self._composite.means(u) * self._weights, posinf=0, neginf=0))

    def linearized(self, u: Array, axes: Array) -> tuple[Array, Array]:
        """The residuals (q,) at one point, and their derivatives (q, axes) along some directions."""
        values = self.at(np.vstack([u, u + _NUDGE * axes, u - _NUDGE * axes]))
        above, below = np.split(values[1:], 2)
        return values[0], (above - below).T / (2 * _NUDGE)

    @cached_property
    def jacobian(self) -> Array:
        """Their derivatives (q, width) at the centre."""
        return self.linearized(self.centre, np.eye(len(self.centre)))[1]

    def linear_gain(self) -> float:
        """What a Gauss-Newton step from the centre would take off the misfit, if nothing limited it."""
        step = np.linalg.lstsq(self.jacobian, self.at(self.centre[None])[0], rcond=None)[0]
        return float(np.sum((self.jacobian @ step) ** 2))

    def descended(self, point: Array, axes: Array, steps: int) -> Array:
        """Where so many Gauss-Newton steps along some directions lead from a point."""
        for _ in range(steps if len(axes) else 0):
            residuals, jacobian = self.linearized(point, axes)
            point = point - np.linalg.lstsq(jacobian, residuals, rcond=None)[0] @ axes
        return point

    def rise(self, point: Array) -> float:
        """How much higher the misfit is at a point than at the centre."""
        there, here = np.sum(self.at(np.array([point, self.centre])) ** 2, axis=1)
        return float(there - here)

    def errors(self, step: Array) -> Array:
        """A matrix E, where EᵀE is the covariance of the models' error in the residuals' change over this step."""
        sample, ends = self._composite, np.array([self.centre, self.centre + step])
        means, factors = sample.latent_means(ends[:1]), []
        for posterior in sample.posteriors:
            covariance = posterior.covariance_with(ends)(ends)[0]
            variance = max(np.array([1, -1]) @ covariance @ [1, -1], 0.0)
            factors.append(np.sqrt(variance) * posterior.output_factor())
        shifts = block_diag(*factors, np.empty((0, 0)))[:, None]
        above, below = (sample.costs(ends[:1], means + side * shifts)[0][:, 0] for side in (1, -1))
        if sample.corrections:
            variances = np.array([[1, -1] @ each.covariance(ends) @ [1, -1] for each in sample.corrections])
            offsets = np.diag(np.sqrt(variances.clip(0)))[:, None]
            further = (sample.costs(ends[:1], means + 0 * offsets, side * offsets)[0][:, 0] for side in (1, -1))
            above, below = map(np.vstack, zip((above, below), further, strict=True))
        return np.asarray(np.nan_to_num((above - below) / 2 * self._weights, posinf=0, neginf=0))

    def discounted(self, step: Array) -> Callable[[Array], tuple[float, Array]]:
        """The misfit rᵀ(I + EᵀE)⁻¹r, for the models' errors over about this step, and its gradient at a point.

        That is generalized least squares. The plain misfit would bend a step to cancel the models' own errors,
        which are largest in a few directions. The smallest stands for those that no trial has shown yet.
        """
        errors, sample = self.errors(step), self._composite
        _, sizes, directions = np.linalg.svd(errors, full_matrices=False)
        count = min(len(sizes), len(errors) - 1)  # the mean takes up one trial
        variances = 1 + sizes[:count] ** 2 + _UNSEEN * sizes[max(count - 1, 0) :][:1] ** 2
        shares = variances[-1:] / variances
        weights = np.eye(errors.shape[1]) + directions[:count].T * (shares - 1) @ directions[:count]
        weights *= np.outer(self._weights, self._weights)

        def misfit(u: Array) -> tuple[float, Array]:
            residuals, pullback = sample.outcomes(u[None], np.zeros((1, 1, len(sample.outputs))))
            return float(residuals[0, 0] @ weights @ residuals[0, 0]), pullback(2 * residuals @ weights)[0]

        return misfit


class Directions:
    """The principal directions `axes` (count, width) in which a design can vary, the best determined first.

    `slopes` are how much the residuals change along each, in standard deviations per unit. `errors` are the models'
    standard errors in those. `probes` are the steps at which a run would tell most about each: well beyond a solver's
    jitter, and still where the residuals are nearly linear. Choices and coarse steps are held.
    """

    def __init__(self, surrogate: Surrogate, region: Region, centre: Array, believed: Array) -> None:
        # A cluster of trials at the best fit would crowd out those that show the slopes.
        self.local = Surrogate(surrogate.dataset, surrogate.spec, Ball(centre, LONGEST_PROBE, _SHORTEST_PROBE / 2))
        self.residuals, space = Residuals(self.local, centre, believed), region.space
        self._region, self.columns = region, space.continuous & space.active(centre[None])[0]
        free = np.eye(space.width)[:, self.columns]
        if region.equalities.any():
            margins = region.margins(np.vstack([centre, centre + _NUDGE * free.T]))[:, region.equalities]
            free = free @ null_space((margins[1:] - margins[0]).T, rcond=1e-6)
        jacobian = self.residuals.jacobian @ free
        padded = np.vstack([jacobian, np.zeros((max(free.shape[1] - len(jacobian), 0), free.shape[1]))])
        changes, self.slopes, axes = np.linalg.svd(padded, full_matrices=False)
        self.axes, changes = axes @ free.T, changes[: len(jacobian)]
        lengths = (_PROBE_SIGMAS / self.slopes.clip(1e-9)).clip(_SHORTEST_PROBE, LONGEST_PROBE)
        self.probes, self.errors = lengths[:, None] * self.axes, np.zeros(len(lengths))
        for index, probe in enumerate(self.probes):
            # An error that looks like a move along a better determined direction only turns this one a little.
            errors, better = self.residuals.errors(probe), changes[:, :index]
            self.errors[index] = np.linalg.norm(errors - errors @ better @ better.T) / lengths[index]

    @property
    def doubts(self) -> Array:
        """Each slope's error over the slope. A flat direction's counts too, since others may be correlated with it."""
        return np.asarray(self.errors / self.slopes.clip(LEAST_SLOPE))

    def allows(self, u: Array) -> Array:
        """A mask of the points that are within the bounds, and are expected to meet the constraints."""
        allowed = self._region.contains(u)
        for limits in self.local.all_limits:
            allowed &= limits.hold(u, 0.0)
        return allowed

    def valley(self, sigmas: float) -> list[Array]:
        """The paths that fit within so many standard errors of the centre, but lead further than a linear model's.

        Each is a profile of the misfit: it follows one of the least determined directions, while Gauss-Newton steps
        along the others keep it on the valley's floor. Directions that are flat or very tight are left out.
        """
        centre, known = self.residuals.centre, np.flatnonzero(self.slopes >= LEAST_SLOPE)
        paths = []
        linear = sigmas * np.linalg.norm(self.axes[known].T / self.slopes[known], axis=1) + _NUDGE
        loose = known[sigmas / self.slopes[known] > _SHORTEST_PROBE]
        for index, side in product(loose[-_MOST_PROFILES:], (1, -1)):
            others, point, path = self.axes[known[known != index]], centre, []
            for stride in np.diff(_REACHES, prepend=0) * side * sigmas / self.slopes[index]:
                point = self.residuals.descended(point + stride * self.axes[index], others, steps=2)
                if self.residuals.rise(point) > sigmas**2 or not self.allows(point[None])[0]:
                    break
                path += [point] if (np.abs(point - centre) > _FURTHER * linear).any() else []
            paths += [np.array(path)] if path else []
        return paths
