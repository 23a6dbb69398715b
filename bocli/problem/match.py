"""The measurements that a study matches, and the misfit: how far a trial's results lie from them.

The misfit is −2 log L for independent normal errors, up to a constant. Where their standard deviation is given, that is
the sum S of the squared residuals in those units. Where it is not, the likeliest one is put in, which leaves n log S
for n values. In both forms a parameter is one standard error off where the misfit is 1 above its least, and a trial's
misfit depends on no other trial.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from bocli.expressions.curves import Grids, evaluate_curves, of_curves
from bocli.expressions.expression import Expression
from bocli.values import Value

if TYPE_CHECKING:
    from numpy import intp
    from numpy.typing import NDArray

    from bocli.curve import Numbers

MISFIT = "misfit"
LEAST_SD = 1e-6
"""The least standard deviation that is ever estimated, as a share of the measured values' spread."""
FEWEST_FOR_OWN_SD = 5
"""Entries with fewer values and no `sd` share one estimate, relative to their sizes, or else follow another entry.

Alone, each could be met exactly, and its estimate would be 0.
"""


@dataclass(frozen=True, eq=False)
class Measurement:
    """The measured `values` of one entry of `match`, or of one of its cases.

    `simulated` is the tree that should give them: a curve on these `grids` or, with no grids, a list of single values.
    `units` has each value's standard deviation. Where that is estimated, it has the least that it can be.
    """

    name: str
    simulated: ast.expr
    grids: Grids
    values: "Numbers"
    units: "Numbers"
    abscissae: "Numbers | None" = None
    over: str = ""

    @property
    def rms_name(self) -> str:
        return f"rms({self.name})"

    @cached_property
    def order(self) -> "NDArray[intp]":
        """The indexes of its points along the curve."""
        import numpy as np

        return np.arange(len(self.values)) if self.abscissae is None else np.argsort(self.abscissae, kind="stable")

    def simulation(self, values: Mapping[str, Value]) -> "Numbers":
        """A trial's counterparts of the measured values. Raises EvaluationError if it has none."""
        return evaluate_curves(self.simulated, self.grids, values)

    def residuals(self, weighted: bool = True) -> list[ast.expr]:
        """The tree of each residual, in `units` if it is `weighted`. A curve has one tree for all its points."""
        units = self.units if weighted else self.units**0
        if self.grids:
            return [_residual(self.simulated, self.values, units)]
        assert isinstance(self.simulated, ast.List)
        return list(map(_residual, self.simulated.elts, self.values.tolist(), units.tolist()))

    def sum_of_squares(self, weighted: bool = True) -> ast.expr:
        squares = sum_of_squares(self.residuals(weighted))
        if not self.grids:
            return squares
        return of_curves(_call("sum", squares), self.grids, f"the squared residuals of {self.name}")

    @property
    def rms(self) -> Expression:
        """The root mean square of the residuals, in the units of the values."""
        mean = ast.BinOp(self.sum_of_squares(weighted=False), ast.Div(), ast.Constant(len(self.values)))
        return Expression(f"the RMS error of {self.name}", _call("sqrt", mean))


@dataclass(frozen=True, eq=False)
class Group:
    """The measurements whose standard deviations are given, or some for which one factor on `units` `is_estimated`."""

    measurements: tuple[Measurement, ...]
    is_estimated: bool

    @cached_property
    def size(self) -> int:
        return sum(len(each.values) for each in self.measurements)

    def misfit(self, squares: ast.expr) -> ast.expr:
        """Its part of the misfit, from the sum of its squared residuals."""
        if not self.is_estimated:
            return squares
        size = ast.Constant(self.size)
        return ast.BinOp(size, ast.Mult(), _call("log1p", ast.BinOp(squares, ast.Div(), size)))

    def weight(self, squares: float) -> float:
        """The derivative of its part of the misfit by that sum."""
        return self.size / (self.size + squares) if self.is_estimated else 1.0


@dataclass(frozen=True, eq=False)
class Match:
    """All that is matched. `name` is that of the misfit. `warnings` name the rows that a file's reading left out."""

    name: str
    groups: tuple[Group, ...]
    warnings: tuple[str, ...] = ()

    @cached_property
    def measurements(self) -> list[Measurement]:
        return [each for group in self.groups for each in group.measurements]

    @cached_property
    def size(self) -> int:
        return sum(group.size for group in self.groups)

    def misfit(self, squares: Sequence[ast.expr]) -> Expression:
        """The misfit, from each group's sum of squared residuals."""
        parts = [group.misfit(each) for group, each in zip(self.groups, squares, strict=True)]
        return Expression("the misfit of match", _call("sum", *parts))

    @cached_property
    def derived(self) -> dict[str, Expression]:
        """The values that it adds to each trial: the misfit, and each measurement's RMS error."""
        squares = [_call("sum", *(each.sum_of_squares() for each in group.measurements)) for group in self.groups]
        return {self.name: self.misfit(squares)} | {each.rms_name: each.rms for each in self.measurements}


def sum_of_squares(trees: Sequence[ast.expr]) -> ast.expr:
    return _call("squares", *trees)


def _residual(simulated: ast.expr, measured: "float | Numbers", unit: "float | Numbers") -> ast.expr:
    values, units = (ast.Constant(each) for each in (measured, unit))  # type: ignore[arg-type]
    return ast.BinOp(ast.BinOp(simulated, ast.Sub(), values), ast.Div(), units)


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(arguments), [])
