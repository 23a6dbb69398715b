"""Bayesian optimization of expensive simulators. Only the names exported here are public."""

from typing import TYPE_CHECKING, Any

from bocli.errors import BocliError, InputError, SpaceExhaustedError
from bocli.trial import Trial

if TYPE_CHECKING:
    from bocli.interface.optimizer import Optimizer

__all__ = ["BocliError", "InputError", "Optimizer", "SpaceExhaustedError", "Trial"]


def __getattr__(name: str) -> Any:
    """Loads the optimizer on first use, so that `bocli --help` stays quick."""
    if name != "Optimizer":
        raise AttributeError(f"module 'bocli' has no attribute '{name}'")
    from bocli.interface.optimizer import Optimizer

    return Optimizer
