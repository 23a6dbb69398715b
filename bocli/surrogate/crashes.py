"""The classifier of where the solver crashes."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from bocli.arrays import Array
from bocli.gp.classifier import Classifier
from bocli.gp.inference import find_mode
from bocli.gp.kernels.catalog import crash_kernel
from bocli.gp.priors import Hyperparameter, Prior
from bocli.surrogate.fitting import refit_count, thinned_rows
from bocli.surrogate.predictive import Predictive

MOST_FOR_HYPERPARAMETERS = 128
MOST_FOR_POSTERIOR = 500


class CrashModel:
    """A Gaussian process of a latent function that is above zero where the solver crashes."""

    def __init__(self, parameter_of: tuple[int, ...], x: Array, crashed: Array) -> None:
        labels = np.where(crashed, 1.0, -1.0)
        training = thinned_rows(labels[: refit_count(len(labels))], MOST_FOR_HYPERPARAMETERS)
        theta = _map_fit(parameter_of, x[training].tobytes(), labels[training].tobytes())
        rows = thinned_rows(labels, MOST_FOR_POSTERIOR)
        self._posterior = _classifier(parameter_of, x[rows], labels[rows]).posterior(theta)

    @property
    def latent(self) -> Predictive:
        return self._posterior

    def success_probability(self, u: Array) -> Array:
        """The probability of no crash. It includes the noise, which stands for failures unrelated to the design."""
        mean, deviation = self._posterior.predict(u)
        return np.asarray(ndtr(-mean / np.sqrt(deviation**2 + self._posterior.noise))[:, 0])

    def leave_one_out(self) -> tuple[Array, Array]:
        """For each training point, whether it crashed, and whether a model of the other points predicts a crash."""
        # Expectation propagation replaces each label by a pseudo-observation of the same sign.
        return self._posterior.z[:, 0] > 0, self._posterior.leave_one_out()[0][:, 0] > 0

    def hyperparameters(self) -> list[tuple[Hyperparameter, Array]]:
        """Each of the kernel's hyperparameters and its values, in the unit cube."""
        covariance = self._posterior.covariance
        return Prior(covariance.kernel.hyperparameters).named(covariance.theta)


def _classifier(parameter_of: tuple[int, ...], x: Array, labels: Array) -> Classifier:
    return Classifier(crash_kernel(np.array(parameter_of), parameter_of[-1] + 1), x, labels)


@lru_cache(maxsize=2)
def _map_fit(parameter_of: tuple[int, ...], x: bytes, labels: bytes) -> Array:
    classifier = _classifier(parameter_of, np.frombuffer(x).reshape(-1, len(parameter_of)), np.frombuffer(labels))
    return find_mode(classifier, classifier.prior.start, with_prior=True)
