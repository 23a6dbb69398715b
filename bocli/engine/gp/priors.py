"""Hyperparameters and their priors. Each is positive, and is handled as its logarithm θ."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from bocli.engine.arrays import Array

_DEGREES_OF_FREEDOM = 3


class Kind(Enum):
    """What a hyperparameter measures, where that matters outside its kernel."""

    NUMBER = auto()
    LENGTH = auto()
    """A length scale: a distance in the unit cube."""
    PERIOD = auto()
    PERIODIC_SCALE = auto()
    """The length scale of a periodic kernel. It divides a sine, and so has no unit."""
    POWER = auto()
    """The exponent of an input warp. It is θ itself, and not exp(θ)."""
    WARP = auto()
    """An offset of one output's warp."""
    NOISE = auto()


@dataclass(frozen=True)
class Hyperparameter:
    """A group of `size` values from `low` to `high`, such as the length scales of all the parameters.

    The mean of their logarithms is normal, with this `median` and `variance`. Each differs from that mean by a Student
    t with the squared scale `spread`. So the parameters share what little is known early on, but the heavy tails let an
    irrelevant one take a far longer length scale. A fit begins at `start`, or else at the median.
    """

    name: str
    median: float
    variance: float
    low: float
    high: float
    size: int = 1
    start: float | None = None
    kind: Kind = Kind.NUMBER
    spread: float = 0.7


class Prior:
    """The joint prior of several hyperparameters, over their concatenated logarithms."""

    def __init__(self, hyperparameters: Sequence[Hyperparameter]) -> None:
        self.hyperparameters = tuple(hyperparameters)
        self._sizes = np.array([hyperparameter.size for hyperparameter in hyperparameters])
        self._group_of = np.repeat(np.arange(len(hyperparameters)), self._sizes)
        self._centre = np.log([hyperparameter.median for hyperparameter in hyperparameters])
        self._variance = np.array([hyperparameter.variance for hyperparameter in hyperparameters])
        self._spread = np.array([hyperparameter.spread for hyperparameter in hyperparameters])[self._group_of]
        self.low = np.log([hyperparameter.low for hyperparameter in hyperparameters])[self._group_of]
        self.high = np.log([hyperparameter.high for hyperparameter in hyperparameters])[self._group_of]
        self.start = self.clip(
            np.log([hyperparameter.start or hyperparameter.median for hyperparameter in hyperparameters])[
                self._group_of
            ]
        )
        self.deviation: Array = np.sqrt(self._variance)[self._group_of]

    def clip(self, theta: Array) -> Array:
        return np.asarray(np.clip(theta, self.low, self.high))

    def log_density(self, theta: Array) -> tuple[float, Array]:
        """The log density up to a constant, and its gradient."""
        means = np.bincount(self._group_of, theta) / self._sizes
        offset, from_mean = means - self._centre, theta - means[self._group_of]
        width = _DEGREES_OF_FREEDOM * self._spread
        value = -0.5 * (offset**2 / self._variance).sum()
        value -= (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(from_mean**2 / width).sum()
        t_gradient = -(_DEGREES_OF_FREEDOM + 1) * from_mean / (width + from_mean**2)
        through_mean = (-offset / self._variance - np.bincount(self._group_of, t_gradient)) / self._sizes
        return float(value), t_gradient + through_mean[self._group_of]

    def named(self, theta: Array) -> list[tuple[Hyperparameter, Array]]:
        """Each hyperparameter, with its values exp(θ)."""
        return [
            (hyperparameter, np.exp(theta[self._group_of == index]))
            for index, hyperparameter in enumerate(self.hyperparameters)
        ]
