"""Maximizing an acquisition: score many random points, then search locally from the best few."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from bocli.acquisition.acquisition import Acquisition
from bocli.arrays import Array
from bocli.space.designs import perturbed
from bocli.space.region import Region

UNIFORM_CANDIDATES = 300
NEARBY_CANDIDATES = 400
STARTS_PER_POOL = 2
_ROUNDS = 4


class Maximizer:
    """Ranks points of the feasible region by an acquisition. `may_propose` masks out those that are not wanted."""

    def __init__(self, acquisition: Acquisition, region: Region, may_propose: Callable[[Array], Array]) -> None:
        self.acquisition, self.region, self.space, self.may_propose = acquisition, region, region.space, may_propose
        # Steps of one parameter at a time make slow progress along a constraint, so fine steps are taken as real.
        self._free = self.space.real | (self.space.continuous & region.constrained)

    def ranked(self, rng: np.random.Generator) -> Array:
        """Encoded points that meet the parameter constraints, best first."""
        pools = [
            self.region.candidates(UNIFORM_CANDIDATES, rng),
            self.region.repaired(perturbed(self.acquisition.incumbents, NEARBY_CANDIDATES, self.space, rng)),
        ]
        scored = [self._scored(pool) for pool in pools]
        starts = np.vstack([points[:STARTS_PER_POOL] for points, _ in scored])
        scored.append(self._scored(self._refine(starts)))
        points, values = map(np.concatenate, zip(*scored, strict=True))
        return np.asarray(points[np.argsort(-values, kind="stable")])

    def _scored(self, points: Array) -> tuple[Array, Array]:
        """The points that may be proposed and their values, best first."""
        points = points[self.may_propose(points)]
        values = self.acquisition.values(points) if len(points) else np.empty(0)
        order = np.argsort(-values, kind="stable")
        return points[order], values[order]

    def _refine(self, points: Array) -> Array:
        """The points visited by turns of gradient ascent on real parameters and neighbour search on discrete ones."""
        reached = [points]
        for _ in range(_ROUNDS):
            if len(points) and self._free.any():
                points = self._ascend_all(points)
                reached.append(points)
            if not len(points) or not self.space.discrete:
                break
            moved = np.array([self._best_neighbour(point) for point in points])
            points = np.unique(moved[(moved != points).any(axis=1)], axis=0)
            reached.append(points)
        return np.vstack(reached)

    def _best_neighbour(self, point: Array) -> Array:
        """The point reached by changing one discrete parameter at a time, while that raises the acquisition."""
        value = self.acquisition.values(point[None])[0] if self.may_propose(point[None])[0] else -np.inf
        for _ in range(2 * len(self.space.discrete)):
            others, values = self._scored(self.region.neighbours(point))
            if not len(others) or values[0] <= value:
                break
            point, value = others[0], values[0]
        return point

    def _ascend_all(self, points: Array) -> Array:
        # Joined into one vector, the starts share SciPy's overhead. But they also share a line search, which stalls for
        # all of them when one meets a steep feasibility term.
        together = not self.acquisition.steep and not self.region.constraints
        groups = [points] if together else list(points[:, None])
        return self.region.repaired(np.vstack([self._ascend(group) for group in groups]))

    def _ascend(self, starts: Array) -> Array:
        """The local maxima over the real parameters: by SLSQP under parameter constraints, else by L-BFGS-B."""
        free, active = self._free, self.space.active(starts)
        unit = 0.05  # SciPy's first step has a length of 1, so the variables are scaled to make that a short one

        def placed(vector: Array) -> Array:
            points = starts.copy()
            points[:, free] = (unit * vector).clip(0, 1).reshape(len(starts), -1)
            return points

        def loss(vector: Array) -> tuple[float, Array]:
            values, gradients = self.acquisition.values_and_gradients(placed(vector))
            return -values.sum(), -unit * (gradients * active)[:, free].ravel()

        start, bounds = starts[:, free].ravel() / unit, Bounds(0, 1 / unit)
        if self.region.constraints:
            constraints = self.region.for_slsqp(lambda vector: placed(vector)[0], starts[0], free, unit)
            solver = {"method": "SLSQP", "constraints": constraints, "options": {"maxiter": 40, "ftol": 1e-5}}
        else:
            solver = {"method": "L-BFGS-B", "options": {"maxiter": 40, "maxfun": 60, "ftol": 1e-3}}
        return placed(np.nan_to_num(minimize(loss, start, jac=True, bounds=bounds, **solver).x))
