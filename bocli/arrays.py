"""The array types and helpers that all numerical packages share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array = NDArray[Any]
Pullback = Callable[[Array], Array]
"""A vector-Jacobian product: takes weights W of a result's shape, and returns the gradient of sum(W * result)."""


def in_blocks(rows: Array, size: int = 256) -> list[Array]:
    """Consecutive slices of the rows, small enough that a kernel's temporary arrays stay in the CPU's cache."""
    return [rows[start : start + size] for start in range(0, max(len(rows), 1), size)]


def draw_normal(covariance: Array, count: int, rng: np.random.Generator) -> Array:
    """Draws (count, m) from N(0, covariance). Near its data a posterior is singular, and has no Cholesky factor."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(rng.standard_normal((count, len(axes))) @ (axes * np.sqrt(variances.clip(0))).T)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread, so that the solver keeps the cores and results are reproducible."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit
