"""The trials' derivatives as arrays, per unit of the encoded columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bocli.arrays import Array
from bocli.problem.gradients import derivative_name
from bocli.problem.parameters import Real, Stepped
from bocli.surrogate.dataset import Dataset, quantities_of
from bocli.surrogate.formula import Formula


def encoded_gradients(
    dataset: Dataset, results: Sequence[Mapping[str, float | str]], given: Sequence[Mapping[str, float]]
) -> dict[str, Array]:
    """Each column's gradients as (rows, width), from the derivatives that each row was given. The rest are NaN."""
    problem = dataset.problem
    ranges = {each.name: each for each in problem.parameters if isinstance(each, Real | Stepped)}
    columns = [where.start for axis, where in dataset.space.columns if axis.name in ranges]
    gradients = {name: np.full(dataset.x.shape, np.nan) for name in dataset.columns}
    for row, values in enumerate(results):
        if given[row] and values.keys() >= ranges.keys():
            rates = np.array([_per_unit(parameter, float(values[name])) for name, parameter in ranges.items()])
            inactive = np.isin(list(ranges), list(problem.inactive(values)))
            for output in values.keys() & problem.outputs:
                slopes = np.array([given[row].get(derivative_name(output, name), np.nan) for name in ranges])
                gradients[output][row, columns] = np.where(inactive & np.isfinite(slopes).any(), 0.0, slopes * rates)
    return gradients


def _per_unit(parameter: Real | Stepped, value: float) -> float:
    """The derivative of a parameter by its encoded column."""
    return value * math.log(parameter.top / parameter.low) if parameter.log else parameter.top - parameter.low


def with_formulas(
    dataset: Dataset, columns: Mapping[str, Array], gradients: Mapping[str, Array], rows: Array
) -> Dataset:
    """The data set with other values and gradients of its outputs, from which those of each formula follow.

    A formula's values change only in the masked `rows`. If there are any, one that is modelled whole is left as it is.
    """
    columns, gradients = dict(columns), dict(gradients)
    for quantity in quantities_of(dataset.problem):
        formula = dataset.formula(quantity)
        if formula.is_bare and not rows.any():
            formula = Formula(dataset.problem, dataset.space, [quantity])
        if formula.outputs and not formula.is_bare:
            values, pullback = formula.evaluate(dataset.x, {name: columns[name] for name in formula.outputs})
            if quantity.text not in dataset.whole:
                columns[quantity.text] = np.where(
                    rows & np.isfinite(columns[quantity.text]), values[:, 0], columns[quantity.text]
                )
            if gradients:
                total, by_output = pullback(np.ones(values.shape))
                for name, factor in by_output.items():  # a factor of zero hides an unknown gradient
                    total += np.where(factor[:, None], factor[:, None] * gradients[name], 0.0)
                gradients[quantity.text] = np.where(np.isfinite(total + values), total, np.nan)
    return replace(dataset, columns=columns, gradients=gradients)
