"""The problems of meshes.py for hours.py, with gradients. Each costs as much as a run at its level."""

from dataclasses import replace

import numpy as np
from meshes import PROBLEMS as WITH_LEVELS


def with_gradients(problem):
    spans = {name: spec["max"] - spec["min"] for name, spec in problem.parameters.items()}

    def gradients(point, level):
        def values(name, step):
            outputs = problem.function(point | {name: point[name] + step}, level) or problem.function(point, level)
            return np.array([outputs[output] for output in ("f", *problem.constraints)])

        slopes = [
            (values(name, 1e-6 * span) - values(name, -1e-6 * span)) / (2e-6 * span) for name, span in spans.items()
        ]
        return dict(zip(("f", *problem.constraints), np.transpose(slopes), strict=True))

    return replace(problem, name=f"adjoint-meshes-{problem.name}", gradients=gradients, slack=1e-4)


PROBLEMS = [with_gradients(each) for each in WITH_LEVELS if each.name not in ("absorbers-4", "rippled-valley-4")]
