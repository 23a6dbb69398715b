"""The quadratic trend of a gradient-enhanced process, as basis functions in groups.

Each group has one prior variance, which is fitted. So a group costs little where the function lacks its structure,
and where it has it, one or two gradients give a Hessian that a quasi-Newton method takes many steps to learn.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag

from bocli.arrays import Array, Pullback

GROUPS = ("constant", "linear", "spherical", "diagonal", "Toeplitz")
"""The last three are forms of the Hessian. The last couples parameters that are neighbours, as along a shape."""

_LAGS = 3


@dataclass(frozen=True)
class Trend:
    """Basis functions that are sums of products of two of (1, v₁, ..., v_d).

    The rows of `left` and `right` pick each product's factors, `mixing` (products, functions) adds the products up,
    and `groups` gives each function's index in GROUPS.
    """

    left: Array
    right: Array
    mixing: Array
    groups: Array

    def _factors(self, v: Array) -> tuple[Array, Array]:
        padded = np.hstack([np.ones((len(v), 1)), v])
        return padded @ self.left.T, padded @ self.right.T

    def at(self, v: Array) -> tuple[Array, Pullback]:
        """The functions at the points as (n, functions), and the pullback to v."""
        left, right = self._factors(v)

        def pullback(weights: Array) -> Array:
            on_products = weights @ self.mixing.T
            return np.asarray((on_products * right) @ self.left + (on_products * left) @ self.right)[:, 1:]

        return (left * right) @ self.mixing, pullback

    def gradients(self, v: Array) -> Array:
        """The functions' gradients as (n, d, functions)."""
        pairs = zip(*self._factors(v), strict=True)
        return np.array([(self.left.T * right + self.right.T * left)[1:] @ self.mixing for left, right in pairs])


@lru_cache(maxsize=4)
def trend_in(dimensions: int) -> Trend:
    """The trend in this many dimensions."""
    pick = np.eye(dimensions + 1)
    one, axes = pick[:1], pick[1:]
    lags = range(1, min(_LAGS + 1, dimensions))
    left = np.vstack([one, axes, axes, *(axes[:-lag] for lag in lags)])
    right = np.vstack([one, one.repeat(dimensions, axis=0), axes, *(axes[lag:] for lag in lags)])
    blocks = [np.eye(1), np.eye(dimensions), np.hstack([np.ones((dimensions, 1)), np.eye(dimensions)]) / 2]
    blocks += [np.full((dimensions - lag, 1), 2.0 ** (1 - lag)) for lag in lags]
    groups = [0, *[1] * dimensions, 2, *[3] * dimensions, *[4] * len(lags)]
    return Trend(left, right, block_diag(*blocks), np.array(groups))
