"""The kernel interface, and sums, products and weights of kernels.

`x` is (n, d) training points, `u` is (m, d) query points, and `theta` holds the logarithms of the hyperparameters.
A *pullback* is a vector-Jacobian product: it takes weights W on a result K, and returns the gradient of sum(W * K).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from bocli.arrays import Array, Pullback
from bocli.gp.priors import Hyperparameter

Differentiable = Callable[[Array], tuple[Array, Pullback]]


class Kernel(ABC):
    """A covariance function with its derivatives.

    `gram` and `cross` return functions, so that work which depends only on their own arguments is done once.
    """

    hyperparameters: tuple[Hyperparameter, ...] = ()

    @property
    def size(self) -> int:
        """The length of theta."""
        return sum(hyperparameter.size for hyperparameter in self.hyperparameters)

    @abstractmethod
    def gram(self, x: Array) -> Differentiable:
        """The function from theta to k(x, x) as (n, n), and its pullback to theta for symmetric weights."""

    @abstractmethod
    def cross(self, theta: Array, x: Array) -> Differentiable:
        """The function from u to k(u, x) as (m, n), and its pullback to u."""

    def movable_gram(self, theta: Array, x: Array) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        """k(x, x), and its pullback both to theta and to x, for symmetric weights."""
        values, to_theta = self.gram(x)(theta)
        return values, lambda weights: (to_theta(weights), 2 * self.cross(theta, x)(x)[1](weights))

    def diagonal(self, theta: Array, u: Array) -> tuple[Array | float, Array | float]:
        """k(u, u) for each point, and its gradient by u. Either is a plain number if it is the same everywhere."""
        return 1.0, 0.0

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(self, other)


class _Pair(Kernel):
    """Two kernels that are combined entry by entry. Theta is that of the left one, then that of the right."""

    def __init__(self, left: Kernel, right: Kernel) -> None:
        self.left, self.right, self.hyperparameters = left, right, left.hyperparameters + right.hyperparameters
        self._split = left.size

    @abstractmethod
    def _join(self, a: Array, b: Array) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        """The combined values, and the function that splits weights on them into weights on each side."""

    def gram(self, x: Array) -> Differentiable:
        left, right = self.left.gram(x), self.right.gram(x)

        def at(theta: Array) -> tuple[Array, Pullback]:
            (a, pull_a), (b, pull_b) = left(theta[: self._split]), right(theta[self._split :])
            values, share = self._join(a, b)

            def pullback(weights: Array) -> Array:
                on_a, on_b = share(weights)
                return np.concatenate([pull_a(on_a), pull_b(on_b)])

            return values, pullback

        return at

    def cross(self, theta: Array, x: Array) -> Differentiable:
        left, right = self.left.cross(theta[: self._split], x), self.right.cross(theta[self._split :], x)

        def at(u: Array) -> tuple[Array, Pullback]:
            (a, pull_a), (b, pull_b) = left(u), right(u)
            values, share = self._join(a, b)

            def pullback(weights: Array) -> Array:
                on_a, on_b = share(weights)
                return pull_a(on_a) + pull_b(on_b)

            return values, pullback

        return at


class Sum(_Pair):
    def _join(self, a: Array, b: Array) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        return a + b, lambda weights: (weights, weights)

    def diagonal(self, theta: Array, u: Array) -> tuple[Array | float, Array | float]:
        a, slope_a = self.left.diagonal(theta[: self._split], u)
        b, slope_b = self.right.diagonal(theta[self._split :], u)
        return a + b, slope_a + slope_b


class Product(_Pair):
    def _join(self, a: Array, b: Array) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
        return a * b, lambda weights: (weights * b, weights * a)

    def diagonal(self, theta: Array, u: Array) -> tuple[Array | float, Array | float]:
        a, slope_a = self.left.diagonal(theta[: self._split], u)
        b, slope_b = self.right.diagonal(theta[self._split :], u)
        return a * b, slope_a * np.reshape(b, (-1, 1)) + slope_b * np.reshape(a, (-1, 1))


class Weighted(Kernel):
    """w · k with a fitted weight w, so that a term of a sum fades if the data do not support it."""

    def __init__(self, weight: Hyperparameter, kernel: Kernel) -> None:
        self.kernel, self.hyperparameters = kernel, (weight, *kernel.hyperparameters)

    def gram(self, x: Array) -> Differentiable:
        inner = self.kernel.gram(x)

        def at(theta: Array) -> tuple[Array, Pullback]:
            weight, (values, pullback) = np.exp(theta[0]), inner(theta[1:])
            return weight * values, lambda w: weight * np.concatenate([[np.vdot(w, values)], pullback(w)])

        return at

    def cross(self, theta: Array, x: Array) -> Differentiable:
        weight, inner = np.exp(theta[0]), self.kernel.cross(theta[1:], x)

        def at(u: Array) -> tuple[Array, Pullback]:
            values, pullback = inner(u)
            return weight * values, lambda w: weight * pullback(w)

        return at

    def diagonal(self, theta: Array, u: Array) -> tuple[Array | float, Array | float]:
        weight, (values, slope) = np.exp(theta[0]), self.kernel.diagonal(theta[1:], u)
        return weight * values, weight * slope
