"""Fitted numbers, taken from the unit cube and the warped scale back to the user's units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bocli.models.posterior import Posterior
from bocli.problem.parameters import Choice, Parameter, Stepped
from bocli.surrogate.model import Model

OF_EACH_RANGE = "of each range"


@dataclass(frozen=True)
class Fitted:
    """One number. `parameter` is the one that it belongs to; with no `unit`, it has its subject's own or none."""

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


def extent(parameter: Parameter) -> tuple[float, str]:
    """The length of the unit cube's side along a parameter, and its unit where that is not the parameter's own."""
    if isinstance(parameter, Choice):
        return (len(parameter.choices) - 1, "places in the list") if parameter.ordered else (1, "changes of choice")
    high = parameter.level(parameter.count - 1) if isinstance(parameter, Stepped) else parameter.high
    return (math.log10(high / parameter.low), "decades") if parameter.log else (high - parameter.low, "")


def hyperparameters(model: Model, parameters: Sequence[Parameter]) -> list[Fitted]:
    """Under a sampler, each is the geometric mean of its samples."""
    fitted: list[Fitted] = []
    for name, values in model.process.prior.named(model.inferred.thetas.mean(axis=0)):
        if name != "noise":
            fitted.extend(_in_units(name, values.tolist(), parameters))
    mean, signal, noise = np.median([_levels(member) for member in model.members], axis=0).tolist()
    return [*fitted, Fitted("mean", model.sign * mean), Fitted("signal sd", signal), Fitted("noise sd", noise)]


def _in_units(name: str, values: Sequence[float], parameters: Sequence[Parameter]) -> Iterator[Fitted]:
    # A periodic kernel's length scale divides a sine, so it has no unit.
    distance = name.endswith(("length scale", "period")) and not name.startswith("periodic")
    if len(values) != len(parameters) or not name.endswith(("length scale", "period")):
        yield from (Fitted(name, value, unit=OF_EACH_RANGE if distance else "") for value in values)
        return
    for value, parameter in zip(values, parameters, strict=True):
        length, unit = extent(parameter) if distance else (1, "")
        yield Fitted(name, value * length, parameter.name, unit)


def _levels(member: Posterior) -> list[float]:
    """The prior's mean, and its deviation and the noise's through the warp's slope at the median observation."""
    signal = math.sqrt(member.scale) / np.exp(member.warp.log_slope(member.warp.inverse(np.median(member.z)[None]))[0])
    return [member.warp.inverse(np.array([member.mean]))[0], signal, signal * math.sqrt(member.noise)]


def mixing(model: Model) -> Mixing | None:
    if (chain := model.inferred.chain) is None:
        return None
    return Mixing(
        len(chain.draws), chain.acceptance, float(chain.effective_sizes.min()), float(chain.split_r_hats.max())
    )
