"""When the values so far show that a run has settled, or that it cannot win."""

import math
from collections.abc import Sequence

PRUNE_SPANS = 3.0
"""How many spans of its last third a run must be behind. On recorded SU2 and OpenFOAM runs, the gain that was still
to come never exceeded 1.2 of those spans."""

DECAY = 0.7
"""The most that a stretch of a run may move, as a share of the stretch before it, to be dying down. If it went on
like that, the rest of the run would add less than PRUNE_SPANS times as much."""

ERROR_PER_SPAN = 0.5


def span(values: Sequence[float]) -> float:
    """The highest value minus the lowest, or infinity if one is not finite."""
    return max(values) - min(values) if all(map(math.isfinite, values)) else math.inf


def late_span(values: Sequence[float], window: int) -> float:
    """The span of the last third of the values, or of the last `window` if those are more.

    A window alone is too short: a slow oscillation, or a plateau, looks settled within it.
    """
    return span(values[-_stretch(values, window) :]) if len(values) >= window else math.inf


def _stretch(values: Sequence[float], window: int) -> int:
    return max(window, len(values) // 3)


def has_settled(values: Sequence[float], window: int, tolerance: float) -> bool:
    """Whether the late values span less than the tolerance, after the run has moved by more.

    Values that have never moved say nothing, since a solver may report its starting value for a while.
    """
    return late_span(values, window) < tolerance <= span(values)


def is_hopeless(costs: Sequence[float], window: int, best: float) -> bool:
    """Whether a run with these costs so far, where lower is better, clearly cannot get below `best`."""
    movement, length = late_span(costs, window), _stretch(costs, window)
    if len(costs) < 2 * length or not (0 < movement < math.inf and costs[-1] - PRUNE_SPANS * movement > best):
        return False
    # The second test sees a slow drift behind a quick start, which passes the first.
    half = max(length // 2, 2)
    is_dying_down = movement <= DECAY * span(costs[-2 * length : -length])
    return is_dying_down and span(costs[-half:]) <= math.sqrt(DECAY) * span(costs[-2 * half : -half])
