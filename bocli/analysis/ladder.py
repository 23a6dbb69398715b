"""The ladder of models, from a straight line to the default Gaussian process, compared by leave-one-out error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import get_args

import numpy as np

from bocli.analysis.accuracy import Accuracy
from bocli.config.load import parse_kernel
from bocli.config.settings import KernelFormula, KernelName, SearchSettings
from bocli.errors import BocliError
from bocli.problem.expression import Expression
from bocli.problem.problem import Problem
from bocli.surrogate.hyperparameters import Fitted, Mixing, crash_hyperparameters, hyperparameters, mixing
from bocli.surrogate.regressions import LEAST_TRIALS, REGRESSIONS, Regression, TooFewTrialsError
from bocli.surrogate.surrogate import Surrogate
from bocli.trial import History

KERNELS = (*reversed(get_args(KernelName)), "auto")


@dataclass(frozen=True)
class Rung:
    """One model of one quantity. With no `accuracy`, `note` says why it could not be fitted."""

    model: str
    accuracy: Accuracy | None = None
    fitted: list[Fitted] = field(default_factory=list)
    mixing: Mixing | None = None
    note: str = ""

    @property
    def is_gp(self) -> bool:
        return self.model not in REGRESSIONS

    @property
    def rmse(self) -> float:
        return self.accuracy.rmse if self.accuracy else math.inf


@dataclass(frozen=True)
class Ladder:
    quantity: str
    trials: int
    rungs: list[Rung]

    @property
    def best(self) -> Rung:
        return min(self.rungs, key=lambda rung: rung.rmse)

    def accuracy(self, kernel: str) -> Accuracy:
        return next(rung.accuracy for rung in self.rungs if rung.model == kernel and rung.accuracy)


@dataclass(frozen=True)
class Crashes:
    """The classifier of failures. Each trial is judged from all the others, at even odds."""

    trials: int
    failed: int
    foreseen: int
    false_alarms: int
    fitted: list[Fitted]


@dataclass(frozen=True)
class Comparison:
    """`winner` is the kernel with the least error on the objectives; it is `clear` if that is unlikely to be luck."""

    ladders: list[Ladder]
    current: str
    winner: str
    clear: bool
    crashes: Crashes | None


def kernel_name(formula: KernelFormula | None) -> str:
    return "auto" if formula is None else " + ".join(" * ".join(term) for term in formula)


def searched_quantities(surrogate: Surrogate) -> list[Expression]:
    """What the search models: the objectives, then what the learnt constraints bound."""
    objectives = [Expression.of_name(objective.name) for objective in surrogate.problem.objectives]
    return list(dict.fromkeys([*objectives, *(band.quantity for band in surrogate.bands)]))


def compare(problem: Problem, settings: SearchSettings, history: History, seed: int) -> Comparison:
    @cache
    def under(kernel: str) -> Surrogate:
        return Surrogate(problem, replace(settings, kernel=parse_kernel(kernel)), history, seed)

    current = kernel_name(settings.kernel)
    kernels, surrogate = list(dict.fromkeys([*KERNELS, current])), under(current)
    for objective in problem.objectives:
        if (count := len(surrogate.data(objective.name).y)) < LEAST_TRIALS:
            raise BocliError(
                f"comparing models takes {LEAST_TRIALS} done trials with a value of {objective.name}, and the study "
                f"has {count}. Run or import more."
            )
    quantities = [each for each in searched_quantities(surrogate) if len(surrogate.data(each).y) >= LEAST_TRIALS]
    ladders = [_ladder(quantity, kernels, under, surrogate) for quantity in quantities]
    of_objectives = ladders[: len(problem.objectives)]
    winner = min([current, *kernels], key=lambda kernel: _mean_log_error(of_objectives, kernel))
    clear = any(_clearly_better(each.accuracy(winner), each.accuracy(current)) for each in of_objectives)
    return Comparison(ladders, current, winner, clear, _crashes(surrogate))


def _ladder(quantity: Expression, kernels: Sequence[str], under: Callable[[str], Surrogate], own: Surrogate) -> Ladder:
    rungs = [_regression(kind, own, quantity) for kind in REGRESSIONS]
    rungs += [_process(kernel, under(kernel), quantity) for kernel in kernels]
    return Ladder(quantity.text, len(own.model(quantity).rows), rungs)


def _process(kernel: str, surrogate: Surrogate, quantity: Expression) -> Rung:
    model, widened = surrogate.model(quantity), surrogate.predictor(quantity)
    fitted = hyperparameters(model, surrogate.problem.parameters, whole=kernel == "auto")
    if widened is not model:
        fitted.append(Fitted("band widening", math.sqrt(widened.members[0].scale / model.members[0].scale)))
    return Rung(kernel, Accuracy.of(surrogate, quantity), fitted, mixing(model))


def _crashes(surrogate: Surrogate) -> Crashes | None:
    if (latent := surrogate.crash_model) is None:
        return None
    # The classifier stands in for each label with a value of the label's sign.
    failed, expected = latent.z > 0, latent.leave_one_out()[0] > 0
    fitted = crash_hyperparameters(latent, surrogate.problem.parameters)
    return Crashes(len(failed), int(failed.sum()), int(expected[failed].sum()), int(expected[~failed].sum()), fitted)


def _regression(kind: str, surrogate: Surrogate, quantity: Expression) -> Rung:
    try:
        regression = Regression(kind, surrogate, quantity)
    except TooFewTrialsError as error:
        return Rung(kind, note=str(error))
    return Rung(kind, Accuracy(regression.observed, regression.left_out), regression.fitted)


def _mean_log_error(ladders: Sequence[Ladder], kernel: str) -> float:
    """The logarithm makes each objective count alike, whatever its units."""
    return float(np.mean([math.log(max(ladder.accuracy(kernel).rmse, 1e-300)) for ladder in ladders]))


def _clearly_better(winner: Accuracy, other: Accuracy) -> bool:
    """Whether the squared errors are lower, trial by trial, by more than two standard errors."""
    unit = other.rmse or 1.0
    gains = ((other.predicted - other.observed) / unit) ** 2 - ((winner.predicted - winner.observed) / unit) ** 2
    return bool(gains.mean() > 2 * gains.std(ddof=1) / math.sqrt(len(gains)))
