"""What to say when no new point is found. That none exists, or that all were tried, is said only with a proof."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from bocli.arrays import Array, in_blocks
from bocli.errors import InputError, SpaceExhaustedError
from bocli.problem.constraints import Constraint
from bocli.problem.parameters import Real, format_value
from bocli.space.cover import cover
from bocli.space.encoding import Decoded
from bocli.space.region import Region
from bocli.space.rules import names_behind

SAME_POINT = 1e-9
_EFFORT = 3_000_000
_MOST_TO_CHECK = 200_000


def require_points(region: Region) -> None:
    """Raises InputError if no allowed point is found, naming the first constraint that leaves none."""
    if _has_points(region):
        return
    constraints = region.constraints

    def leave_none(some: Sequence[Constraint]) -> bool:
        return not _has_points(Region(region.problem, region.space, some).seeded(region.seeds))

    # Bisection, since each test that fails takes a while, and a constraint on a vector has many parts.
    fine, count = 0, len(constraints)
    while count - fine > 1:
        middle = (fine + count) // 2
        fine, count = (fine, middle) if leave_none(constraints[:middle]) else (middle, count)
    *earlier, culprit = constraints[:count]
    if earlier and leave_none([culprit]):
        earlier = []
    named = f"the constraint '{culprit.text}'"
    if earlier:
        named += " together with " + ", ".join(f"'{each.text}'" for each in earlier)
    proved = _remaining(Region(region.problem, region.space, [*earlier, culprit]), region.seeds[:0]) is not None
    held = _held(region)
    remedy = "Hold other values, or fewer parameters" if held else "Widen the bounds or loosen the constraint"
    if proved:
        message = f"no point{held} within the parameters' bounds and steps meets {named}. {remedy}."
    else:
        message = f"no point{held} was found that meets {named}, though one may exist. {remedy}."
        message += "" if held else " If you know such a point, give it under `start`."
    behind = names_behind(region.problem, [each.quantity for each in (*earlier, culprit)])
    parameters = (each for each in region.problem.parameters if each.name in behind)
    if formatted := [each.name for each in parameters if isinstance(each, Real) and each.grid]:
        message += f" Only values of {formatted[0]} that its placeholder's format holds count, so more digits may help."
    raise InputError(message, culprit.where)


def remaining_point(region: Region, taken: Array) -> Decoded:
    """An allowed point that is not among the encoded `taken` ones, from an exhaustive search.

    Raises InputError if the region has no point at all, and otherwise SpaceExhaustedError if there is no new one.
    """
    remaining = _remaining(region, taken)
    if remaining is not None and (point := next(remaining, None)) is not None:
        return point
    require_points(region)
    if remaining is None:
        raise SpaceExhaustedError(
            f"no new allowed point{_held(region)} was found, though more may exist. If you know one, add it as a trial."
        )
    raise SpaceExhaustedError(f"every allowed point{_held(region) or ' of the search space'} has been tried.")


def all_tried(region: Region, taken: Array) -> bool:
    """Whether it is proved that every allowed point is among the encoded `taken` ones."""
    if is_new(region.candidates(300, np.random.default_rng(0)), taken).any():
        return False
    remaining = _remaining(region, taken)
    return remaining is not None and next(remaining, None) is None


def _remaining(region: Region, taken: Array) -> Iterator[Decoded] | None:
    """All the allowed points that are not taken, or None if they cannot be listed."""
    points = cover(region, _EFFORT).points(_MOST_TO_CHECK)
    return None if points is None else _allowed(region, points[is_new(points, taken)])


def is_new(points: Array, taken: Array) -> Array:
    """A mask of the encoded points that differ from every taken one by more than rounding."""
    if not len(points) or not len(taken):
        return np.ones(len(points), dtype=bool)
    return np.concatenate([cdist(block, taken, "chebyshev").min(axis=1) > SAME_POINT for block in in_blocks(points)])


def _allowed(region: Region, points: Iterable[Array]) -> Iterator[Decoded]:
    """The points that meet the constraints with the rounded values that a solver would get."""
    return filter(region.allows, map(region.space.decode, points))


def _has_points(region: Region) -> bool:
    def any_allowed(points: Array) -> bool:
        return next(_allowed(region, points), None) is not None

    if any_allowed(region.space.snap(region.seeds)) or any_allowed(region.candidates(300, np.random.default_rng(0))):
        return True
    remaining = None if region.space.real.any() else _remaining(region, region.seeds[:0])
    return remaining is not None and next(remaining, None) is not None


def _held(region: Region) -> str:
    """The held values as a phrase, such as " with a = 1, b = 2", or nothing."""
    held = ", ".join(f"{name} = {format_value(value)}" for name, value in region.space.held.items())
    return f" with {held}" if held else ""
