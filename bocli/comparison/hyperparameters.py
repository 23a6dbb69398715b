"""Fitted values, converted from the unit cube and the latent scale to the user's units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bocli.arrays import Array
from bocli.gp.posterior import DensePosterior
from bocli.gp.priors import Hyperparameter, Kind
from bocli.problem.parameters import Choice, Parameter
from bocli.space.encoding import Space
from bocli.surrogate.crashes import CrashModel
from bocli.surrogate.fitting import Fit

OF_EACH_RANGE = "of each range"


@dataclass(frozen=True)
class Fitted:
    """One fitted number, and the `parameter` that it belongs to, if any.

    An empty `unit` means the unit of that parameter or of the output, or that the number has none.
    """

    name: str
    value: float
    parameter: str | None = None
    unit: str = ""


@dataclass(frozen=True)
class Mixing:
    """A sampler's diagnostics, each for its worst hyperparameter."""

    draws: int
    acceptance: float | None
    effective_size: float
    r_hat: float


def mixing(fit: Fit) -> Mixing | None:
    """The sampler's diagnostics, or None if no sampler was used."""
    if (chain := fit.inferred.chain) is None:
        return None
    return Mixing(
        len(chain.draws), chain.acceptance, float(chain.effective_sizes.min()), float(chain.split_r_hats.max())
    )


def extent(parameter: Parameter) -> tuple[float, str]:
    """The length of the unit cube's side along a parameter, and its unit if that is not the parameter's own."""
    if isinstance(parameter, Choice):
        return (len(parameter.choices) - 1, "places in the list") if parameter.ordered else (1, "changes of choice")
    if parameter.log:
        return math.log10(parameter.top / parameter.low), "decades"
    return parameter.top - parameter.low, ""


def hyperparameters(fit: Fit, parameters: Sequence[Parameter], whole: bool = False) -> list[Fitted]:
    """The values of one output's dense fit: first those of the parameters, and last its mean, signal and noise.

    Under a sampler they are geometric means. The signal is the factor before the kernel, as in a textbook. With `whole`
    it is that of all the kernel's terms together, since the first term of the default kernel may be negligible.
    """
    assert fit.process is not None
    fitted: list[Fitted] = []
    for hyperparameter, values in fit.process.prior.named(fit.inferred.thetas.mean(axis=0)):
        if hyperparameter.kind is Kind.POWER:
            fitted.extend(_powers(np.log(values) + np.logical_not(fit.spec.scales.logarithmic), parameters))
        elif hyperparameter.kind not in (Kind.NOISE, Kind.WARP) or (
            hyperparameter.kind is Kind.WARP and fit.process.y.shape[1] == 1
        ):
            fitted.extend(_in_units(hyperparameter, values.tolist(), parameters))
    fitted.sort(key=lambda each: each.parameter is None)
    mean, signal, noise = np.median(
        [_levels(each, whole) for each in fit.samples if isinstance(each, DensePosterior)], axis=0
    ).tolist()
    return [*fitted, Fitted("mean", fit.outputs[0].sign * mean), Fitted("signal sd", signal), Fitted("noise sd", noise)]


def _levels(posterior: DensePosterior, whole: bool) -> Array:
    """The prior mean, and the deviations of the signal and the noise, by the warp's slope at the median observation."""
    kernel, theta = posterior.covariance.kernel, posterior.covariance.theta
    variance = float(np.mean(kernel.diagonal(theta, posterior.x)[0])) if whole else 1.0
    unit = np.sqrt(posterior.scale) / np.exp(posterior.log_slope_at(np.median(posterior.z, axis=0)))
    return np.append(posterior.from_latent(posterior.mean), unit * np.sqrt([variance, posterior.noise]))


def crash_hyperparameters(model: CrashModel, parameters: Sequence[Parameter]) -> list[Fitted]:
    """The fitted values of the classifier's kernel."""
    fitted: list[Fitted] = []
    for hyperparameter, values in model.hyperparameters():
        fitted.extend(_in_units(hyperparameter, values.tolist(), parameters))
    return fitted


def _powers(by_column: Array, parameters: Sequence[Parameter]) -> Iterator[Fitted]:
    """The power of each parameter that has one, which takes a range of positive numbers."""
    for index, power in zip(Space(parameters).parameter_of.tolist(), by_column.tolist(), strict=True):
        if not isinstance(parameter := parameters[index], Choice) and parameter.low > 0:
            yield Fitted("power", power, parameter.name)


def _in_units(hyperparameter: Hyperparameter, values: Sequence[float], parameters: Sequence[Parameter]) -> list[Fitted]:
    name, is_distance = hyperparameter.name, hyperparameter.kind in (Kind.LENGTH, Kind.PERIOD)
    if hyperparameter.kind in (Kind.NUMBER, Kind.WARP) or len(values) != len(parameters):
        return [Fitted(name, value, unit=OF_EACH_RANGE if is_distance else "") for value in values]
    fitted = []
    for value, parameter in zip(values, parameters, strict=True):
        length, unit = extent(parameter) if is_distance else (1, "")
        fitted.append(Fitted(name, value * length, parameter.name, unit))
    return fitted
