"""Regressions of one quantity, each with the degree, penalty and length scale of least leave-one-out error."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bocli.arrays import Array, in_blocks, one_thread
from bocli.comparison.hyperparameters import OF_EACH_RANGE, Fitted, extent
from bocli.comparison.linear import KernelRidge, Ridge, expand, kernel_ridges, least_squares, monomials, ridges
from bocli.errors import BocliError
from bocli.problem.expression import Expression
from bocli.problem.parameters import Choice, value_text
from bocli.surrogate.model import Z_95, Prediction
from bocli.surrogate.surrogate import Surrogate

LEAST_TRIALS = 3
_PENALTIES = (10.0 ** np.arange(-6, 3.1, 0.5)).tolist()
_LENGTHS = 2.0 ** np.arange(-4, 2.1, 0.5)
_HIGHEST_DEGREE = 5
_MOST_TERMS = 500
_MOST_FOR_TUNING = 300


class TooFewTrialsError(BocliError):
    def __init__(self, needed: int) -> None:
        super().__init__(f"needs {needed} done trials")


@dataclass(frozen=True)
class _Fit:
    """A fitted smoother, the `basis` that maps encoded points to its columns, and the values to show the user."""

    smoother: Ridge | KernelRidge
    basis: Callable[[Array], Array]
    fitted: list[Fitted]


class Regression:
    """One of REGRESSIONS. It is fitted to the same trials as the Gaussian process, so that their errors compare."""

    def __init__(self, kind: str, surrogate: Surrogate, quantity: str | Expression) -> None:
        rows = surrogate.model(quantity).rows
        self._space, self._parameters = surrogate.dataset.space, surrogate.dataset.problem.parameters
        _require(LEAST_TRIALS, rows)
        self._x, self.observed = surrogate.dataset.x[rows], surrogate.model(quantity).observed
        # Fitted on a unit scale, so that no square overflows.
        self._span = float(np.ptp(self.observed)) or 1.0
        self._level = float(self.observed.mean())
        self._y = (self.observed - self._level) / self._span
        with one_thread():
            self._fit = _FITTERS[kind](self)
        self.fitted = self._fit.fitted
        self.left_out: Array = self.observed - self._span * self._fit.smoother.errors

    def predict(self, u: Array) -> Prediction:
        """The prediction at encoded points. The band is that of a new observation, as a regression's error is noise."""
        blocks = [self._fit.smoother.predict(self._fit.basis(block)) for block in in_blocks(u)]
        mean, deviation = self._span * np.concatenate(blocks, axis=1)
        mean += self._level
        return Prediction(mean, deviation, mean - Z_95 * deviation, mean + Z_95 * deviation)

    def _simple(self) -> _Fit:
        return _best(self._linear([index]) for index in range(len(self._parameters)))

    def _multiple(self) -> _Fit:
        _require(self._free_columns + 2, self._y)
        return self._linear(range(len(self._parameters)))

    @property
    def _free_columns(self) -> int:
        """The number of independent columns. A choice's columns sum to a constant, so it has one fewer."""
        return sum(max(axis.width - 1, 1) for axis in self._space.axes)

    def _linear(self, indexes: Sequence[int]) -> _Fit:
        columns = np.isin(self._space.parameter_of, indexes)
        line = least_squares(self._x[:, columns], self._y)
        slopes = np.zeros(self._space.width)
        slopes[columns] = self._span * line.weights
        return _Fit(line, lambda u: u[:, columns], [each for index in indexes for each in self._slopes(index, slopes)])

    def _slopes(self, index: int, slopes: Array) -> list[Fitted]:
        parameter, (axis, columns) = self._parameters[index], self._space.columns[index]
        if isinstance(parameter, Choice) and not parameter.ordered:
            first, *effects = (axis.encode(parameter.choices) @ slopes[columns]).tolist()
            against = f"against {value_text(parameter, parameter.choices[0])}"
            pairs = zip(parameter.choices[1:], effects, strict=True)
            return [
                Fitted("effect", value - first, parameter.name, f"for {value_text(parameter, c)} {against}")
                for c, value in pairs
            ]
        length, unit = extent(parameter)
        per = f"per {unit.split()[0].removesuffix('s')}" if unit else ""
        return [Fitted("slope", float(slopes[columns][0]) / (length or 1), parameter.name, per)]

    def _polynomial(self) -> _Fit:
        _require(2 * self._free_columns + 2, self._y)
        shapes = [(degree, interactions) for degree in range(2, _HIGHEST_DEGREE + 1) for interactions in (False, True)]
        room = min(len(self._y) - 2, _MOST_TERMS)
        possible = [shape for shape in shapes if self._terms(*shape) <= room] or shapes[:1]
        return _best(fit for shape in possible for fit in self._expanded(*shape, [0.0]))

    def _ridge(self) -> _Fit:
        shapes = [(1, False), (2, False), (2, True), (3, True)]
        possible = [shape for shape in shapes if self._terms(*shape) <= _MOST_TERMS] or shapes[:1]
        return _best(fit for shape in possible for fit in self._expanded(*shape, _PENALTIES))

    def _terms(self, degree: int, interactions: bool) -> int:
        width = self._space.width
        return math.comb(width + degree, degree) - 1 if interactions else width * degree

    def _expanded(self, degree: int, interactions: bool, penalties: Sequence[float]) -> Iterable[_Fit]:
        terms = monomials(self._space.width, degree, interactions)
        shape = [
            Fitted("degree", degree),
            Fitted("terms", len(terms), unit="with interactions" if interactions else ""),
        ]

        def basis(u: Array) -> Array:
            return expand(2 * u - 1, terms)

        for ridge in ridges(basis(self._x), self._y, penalties):
            penalty = [Fitted("penalty", ridge.penalty)] if ridge.penalty > 0 else []
            yield _Fit(ridge, basis, shape + penalty)

    def _kernel_ridge(self) -> _Fit:
        stride = math.ceil(len(self._y) / _MOST_FOR_TUNING)
        tune = partial(kernel_ridges, self._x[::stride], self._y[::stride], penalties=_PENALTIES)
        lengths = (_LENGTHS * math.sqrt(len(self._parameters))).tolist()
        best = min((each for length in lengths for each in tune(length)), key=lambda each: each.rmse)
        fitted = [Fitted("length scale", best.length, unit=OF_EACH_RANGE), Fitted("penalty", best.penalty)]
        return _Fit(next(kernel_ridges(self._x, self._y, best.length, [best.penalty])), lambda u: u, fitted)


_FITTERS = {
    "simple": Regression._simple,
    "multiple": Regression._multiple,
    "polynomial": Regression._polynomial,
    "ridge": Regression._ridge,
    "kernel-ridge": Regression._kernel_ridge,
}
REGRESSIONS = tuple(_FITTERS)


def _require(needed: int, y: Array) -> None:
    if len(y) < needed:
        raise TooFewTrialsError(needed)


def _best(fits: Iterable[_Fit]) -> _Fit:
    """The fit with the least error. Of those that differ only by rounding, it is the first, which is the simplest."""
    return min(fits, key=lambda fit: round(fit.smoother.rmse, 10))
