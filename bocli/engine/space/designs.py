"""Designs of experiments, and other ways to draw points without a model."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bocli.config.schema import Design
from bocli.engine.arrays import Array
from bocli.engine.space.encoding import DiscreteAxis, Space
from bocli.engine.space.region import Region
from bocli.errors import InputError


@dataclass(frozen=True)
class InitialDesign:
    """The points that run before there is a model. A Sobol design starts within `centre_offset` of the centre.

    It covers the middle `extent` of each ordered parameter's range.
    """

    kind: Design
    size: int
    centre_offset: float = 0.05
    extent: float = 1.0

    def check(self, space: Space) -> None:
        """Raises InputError for a grid that is too small to vary every parameter."""
        varied = sum(axis.count > 1 for axis in space.axes)
        if self.kind == "grid" and 0 < self.size < 2**varied:
            enough = f"Set `search.design_size` to {2**varied} or more, or use" if varied <= 10 else "Use"
            raise InputError(
                f"a grid of {self.size} points cannot vary all {varied} parameters, since it needs two values of each. "
                f"{enough} `design: sobol`, which varies them all in any number of points."
            )

    def points(self, space: Space, seed: int) -> Array:
        """The encoded points, in the order in which they run. A grid may have fewer than `size`."""
        rng, dimensions = np.random.default_rng([seed, 0]), len(space.axes)
        if self.kind == "grid":
            return _grid(self.size, space)
        if self.kind == "random":
            return space.random(self.size, rng)
        from scipy.stats import qmc  # importing it takes 0.3 s and 25 MB, which later steps do not need

        if self.kind == "lhs":
            return space.spread(qmc.LatinHypercube(dimensions, rng=rng).random(self.size))
        points = qmc.Sobol(dimensions, rng=rng).random_base2(math.ceil(math.log2(self.size)))[: self.size]
        # Users centre their bounds on a design that they expect to work.
        first = rng.uniform(0.5 - self.centre_offset, 0.5 + self.centre_offset, dimensions)
        extents = np.ones(dimensions)
        extents[space.parameter_of[space.ordered]] = self.extent
        return space.spread(_starting_at(first, points) * extents + (1 - extents) / 2)


def default_size(parameters: int) -> int:
    """The size of the initial design: d + 1, at least 5 and at most 10. A model's points teach more."""
    return min(max(parameters + 1, 5), 10)


def compact_design(parameters: int) -> InitialDesign:
    """The design before the default search: d / 2 + 2 points, from 3 to 6, in the middle half of each range.

    Far points have extreme values, which tell a model little about the way down.
    """
    return InitialDesign("sobol", min(max(parameters // 2 + 2, 3), 6), extent=0.5)


def star(centre: Array, index: int, step: float, space: Space, seed: int) -> Array:
    """Two opposite points around the centre. `step` is their root mean square move over the continuous parameters.

    Each `index` has another direction, at right angles to those before it.
    """
    count, points = int(space.continuous.sum()), np.tile(centre, (2, 1))
    if count:
        directions = np.linalg.qr(np.random.default_rng([seed, 1, index // count]).standard_normal((count, count)))[0]
        points[:, space.continuous] += np.outer([1, -1], step * math.sqrt(count) * directions[index % count])
    return _inside_first(points)


def along_axis(centre: Array, index: int, step: float, space: Space, seed: int) -> Array:
    """Points that differ from the centre in one parameter, by `step` to either side. Each `index` has another one.

    A choice or a coarse step gets other values, of which those nearest to such a step come first.
    """
    rng = np.random.default_rng([seed, 1])
    order, sides = rng.permutation(len(space.axes)), rng.choice([-1, 1], len(space.axes))
    number = order[index % len(order)]
    (axis, where), points = space.columns[number], np.tile(centre, (2, 1))
    if isinstance(axis, DiscreteAxis) and not space.continuous[where.start]:
        others = rng.permutation(axis.neighbours(centre[where]))
        points = np.tile(centre, (len(others), 1))
        points[:, where] = others[
            np.argsort(np.abs(cdist(others, [centre[where]])[:, 0] - step).round(9), kind="stable")
        ]
        return points
    points[:, where.start] += step * sides[number] * np.array([1, -1])
    return _inside_first(points)


def _inside_first(points: Array) -> Array:
    return points[np.argsort(np.abs(points - points.clip(0, 1)).sum(axis=1), kind="stable")]


def _starting_at(first: Array, points: Array) -> Array:
    """The Sobol points after the digital shift that moves their first to `first`. That keeps their uniformity."""
    digits = (np.vstack([first, points]) * 2**30).astype(np.int64)
    return np.asarray((digits[1:] ^ digits[1] ^ digits[0]) / 2**30)


def _grid(size: int, space: Space) -> Array:
    """The finest full grid of at most `size` points, from bound to bound. A single level lies in the middle."""
    levels = _grid_levels(size, space)
    ticks = [np.linspace(0, 1, count) if count > 1 else np.array([0.5]) for count in levels]
    varied = [index for index, count in enumerate(levels) if count > 1]
    uniform = np.full((math.prod(levels), len(levels)), 0.5)
    for index, grid in zip(varied, np.meshgrid(*(ticks[index] for index in varied), indexing="ij"), strict=True):
        uniform[:, index] = grid.ravel()
    return space.spread(uniform)


def _grid_levels(size: int, space: Space) -> list[int]:
    """Each parameter's number of levels. They grow evenly, until a parameter runs out of values or the grid is full."""
    levels = [1] * len(space.axes)
    while True:
        unfinished = [index for index, axis in enumerate(space.axes) if levels[index] < axis.count]
        if not unfinished:
            return levels
        coarsest = min(unfinished, key=lambda index: levels[index])
        if math.prod(levels) // levels[coarsest] * (levels[coarsest] + 1) > size:
            return levels
        levels[coarsest] += 1


def farthest_first(region: Region, taken: Array, rng: np.random.Generator) -> Array:
    """Random allowed points, of which the first 20 are sorted by their distance from the taken ones, farthest first.

    If all were sorted, the corners of the box would always win.
    """
    points = rng.permutation(region.candidates(200, rng))
    if len(taken) and len(points):
        points[:20] = points[np.argsort(-cdist(points[:20], taken).min(axis=1))]
    return points


def perturbed(centres: Array, count: int, space: Space, rng: np.random.Generator) -> Array:
    """Random points near the centres.

    Each moves all the parameters of one centre, about three, or just one. The step is log-uniform from 0.001 to 1.
    """
    parameters = len(space.axes)
    share = rng.choice([1.0, min(3 / parameters, 1.0), 0.0], size=(count, 1))
    moving = rng.random((count, parameters)) < share
    moving[np.arange(count), rng.integers(parameters, size=count)] = True
    steps = 10 ** rng.uniform(-3, 0, (count, 1)) * rng.standard_normal((count, space.width))
    return space.snap(centres[rng.integers(len(centres), size=count)] + steps * moving[:, space.parameter_of])
