"""Finding allowed points, spread evenly over the feasible region however thin it is."""

from functools import cached_property

import numpy as np

from bocli.arrays import Array
from bocli.space.billiards import spread_by_billiards
from bocli.space.cover import Cover, cover
from bocli.space.projection import Projector
from bocli.space.rules import names_behind
from bocli.space.walk import Walk

MOST_TO_LIST = 20_000
_EFFORT = 400_000
_POOL, _FEW = 300, 30
_BATCH, _BATCHES = 5000, 10
_LONG_WALK, _SHORT_WALK = 300, 24


class Sampler:
    """Draws points by the first method that works: from a list, by rejection, or by random walks.

    What it caches depends on the problem alone, so a resumed study draws the same points.
    """

    def __init__(self, projector: Projector) -> None:
        self._projector, self._space = projector, projector.space

    @cached_property
    def listed(self) -> Array | None:
        """Every allowed point, if they are known to be few."""
        projector, space = self._projector, self._space
        if space.count <= MOST_TO_LIST:
            return projector.inside(space.every_point())
        if space.count == np.inf:
            return None
        if not projector.problem.conditions and self._allowed_share * space.count > 2 * MOST_TO_LIST:
            return None
        points = self._cover.points(MOST_TO_LIST)
        return None if points is None else projector.inside(points)

    def sample(self, count: int, rng: np.random.Generator, seeds: Array) -> Array:
        """Up to `count` allowed points. Walks also start from the encoded `seeds`, or from allowed points near them."""
        projector, space = self._projector, self._space
        if not projector.constraints:
            return space.canonical(space.random(count, rng))
        if not self._has_real_equality and self._allowed_share * _BATCH * _BATCHES >= count:
            found = projector.inside(space.random(count, rng))
            for _ in range(_BATCHES):
                if len(found) < count:
                    found = np.vstack([found, projector.inside(space.random(_BATCH, rng))])
            return found[:count]
        if self.listed is not None:
            return rng.permutation(self.listed)[:count]
        starts = np.vstack([self._pool, projector.repaired(seeds[-_FEW:])])
        if not len(starts):
            return starts
        walk = Walk(projector, starts[np.resize(rng.permutation(len(starts)), count)], rng)
        points = walk.advance(_SHORT_WALK if len(self._pool) else _LONG_WALK)
        return projector.inside(projector.project(points, space.real))

    @cached_property
    def _allowed_share(self) -> float:
        return len(self._projector.inside(self._space.random(_BATCH, np.random.default_rng(0)))) / _BATCH

    @cached_property
    def _has_real_equality(self) -> bool:
        """Whether a part of the region has no volume, so that no uniform point falls in it."""
        equalities = [each.quantity for each in self._projector.rules.comparisons if each.equality]
        names = names_behind(self._projector.problem, equalities)
        return any(axis.name in names and axis.count == np.inf for axis in self._space.axes)

    @cached_property
    def _cover(self) -> Cover:
        return cover(self._projector, _EFFORT)

    @cached_property
    def _pool(self) -> Array:
        """Points that have walked long enough to forget how they were found."""
        projector, rng = self._projector, np.random.default_rng(0)
        found = np.empty((0, self._space.width))
        # Rounding a projected point seldom meets an equality between whole numbers.
        whole = projector.equalities.any() and not self._has_real_equality
        searches = [self._projected, self._from_landmarks]
        for search in [self._from_cover, *searches] if whole else [*searches, self._from_cover]:
            if len(found) < _FEW:
                found = np.vstack([found, search(rng)])
        if not len(found):
            return found
        starts = found[np.resize(rng.permutation(len(found)), _POOL)]
        if not whole and (spread := spread_by_billiards(projector, starts, rng)) is not None and len(spread) >= _FEW:
            return spread
        walk = Walk(projector, starts, rng)
        if not whole:
            walk.leave_boundary()
        return projector.inside(walk.advance(_LONG_WALK))

    def _projected(self, rng: np.random.Generator) -> Array:
        """Uniform points, each projected onto a random branch."""
        branch = self._projector.rules.random_branch(_POOL, rng)
        return self._projector.repaired(self._space.random(_POOL, rng), branch)

    def _from_landmarks(self, rng: np.random.Generator) -> Array:
        """Points with some real parameters at a bound or an exact value, as a rule like `sum(w > 0) <= 3` needs."""
        projector, space = self._projector, self._space
        u = space.random(2 * _POOL, rng)
        pinned = (rng.random(u.shape) < rng.random((len(u), 1)) ** 0.5) & space.real & projector.constrained
        for axis, columns in space.columns:
            if len(axis.landmarks):
                u[:, columns] = np.where(pinned[:, columns], rng.choice(axis.landmarks, (len(u), 1)), u[:, columns])
        return projector.inside(projector.project(u, space.real, pinned=pinned))

    def _from_cover(self, rng: np.random.Generator) -> Array:
        return self._projector.repaired(self._cover.random(_POOL, rng))
