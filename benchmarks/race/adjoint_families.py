"""The smooth tuning functions of families.py with gradients, for hours.py. Every other one's are inexact."""

from dataclasses import replace

import numpy as np
from adjoints import differentiated
from families import TUNED


def with_gradients(families):
    """Each family in twice its dimensions, as gradients allow."""
    problems = []
    for index, family in enumerate(each for each in families if not each.noise):
        plain = replace(
            family, dims=family.dims if family.dims < 3 or family.name in ("powell", "wood") else 2 * family.dims
        ).problem()

        def model(x, _, plain=plain):
            return plain.function(dict(enumerate(x)))

        bounds = np.tile([0, 1], (len(plain.parameters), 1))
        problems.append(differentiated(f"adjoint-{plain.name}", bounds, model, 60, 0, error=0.08 * (index % 2)))
    return problems


PROBLEMS = with_gradients(TUNED)
