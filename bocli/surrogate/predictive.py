"""What an acquisition term may ask of a model."""

from collections.abc import Callable
from typing import Protocol

from bocli.arrays import Array, Pullback


class Predictive(Protocol):
    """The distribution of q quantities as functions of the encoded point, on a latent scale z.

    z rises with the cost y, which is the quantity signed so that lower is better. Points `u` are (m, width), and the
    quantities are the last axis of every other array.
    """

    def to_latent(self, y: Array) -> Array:
        """The latent values of costs."""

    def from_latent(self, z: Array) -> Array:
        """The costs of latent values."""

    def log_slope_at(self, z: Array) -> Array:
        """log dz/dy at latent values."""

    def means(self, u: Array) -> Array:
        """The latent values (m, q) if every output comes out at its mean."""

    def moments(self, u: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """μ, σ without the noise, and the function that takes weights on both to a gradient by u.

        They are (m, q) for a normal distribution, and (components, m, q) for an equal mixture of normal ones.
        """


class Correlated(Protocol):
    """The covariance of a Gaussian process, in units of its signal variance. `noise` is that of a new observation."""

    @property
    def noise(self) -> float: ...

    def unscaled(self, u: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """The means (m, k), the variance (m,), and the function that takes weights on both to a gradient by u."""

    def covariance_with(self, others: Array) -> Callable[[Array], tuple[Array, Pullback]]:
        """The function from u to its covariance with `others`, and the pullback to u."""
