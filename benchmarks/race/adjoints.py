"""Problems whose solver also gives gradients, for hours.py.

A real adjoint is rarely exact. In the "inexact" problems each derivative is off by up to 10% of itself plus 2% of the
gradient's size, the same at each visit. The horns' optimum is given as 0, which is a bound.
"""

import numpy as np
from meshes import Costed, cantilever, horn, on, reactor, slide
from problems import box, hartmann6, levy, rosenbrock


def differentiated(name, bounds, model, budget, optimum, error=0.0, constraints=()):
    function, spans = on(model, None), np.ptp(bounds, axis=1)

    def gradients(point, level):
        x, outputs = np.array(list(point.values())), ("f", *constraints)

        def values(shift):
            moved = function(dict(zip(point, x + shift, strict=True)), 0) or function(point, 0)
            return np.array([moved[name] for name in outputs])

        slopes = np.array([(values(step) - values(-step)) / 2e-6 for step in np.diag(1e-6 * spans)]).T
        wobble = np.sin(np.arange(len(x)) * 2.4 + 9 * (x / spans).mean()), np.sin(997 * x / spans)
        sizes = np.sqrt((slopes**2).mean(axis=1, keepdims=True))
        slopes = (slopes * (1 + error * wobble[0]) + 0.2 * error * sizes * wobble[1]) / spans
        return {name: dict(zip(point, row.tolist(), strict=True)) for name, row in zip(outputs, slopes, strict=True)}

    kind, slack = "inexact" if error else "exact", 1e-4 if constraints else 0.0
    return Costed(name, kind, box(*bounds), function, budget, optimum, (1.0,), constraints, slack, gradients)


PROBLEMS = [
    differentiated("adjoint-horn-16", [(0.8, 4.5)] * 16, lambda x, _: horn(x, 60), 60, 0),
    differentiated("adjoint-reactor-24", [(298, 398)] * 24, lambda x, _: reactor(x, 100), 50, -0.598113, error=0.1),
    differentiated(
        "adjoint-cantilever-12", [(0.15, 2)] * 12, lambda x, _: cantilever(x, 24), 60, 0.790037, constraints=("g",)
    ),
    differentiated("adjoint-slide-12", [(0.35, 2)] * 12, lambda x, _: slide(x, 120), 50, 1.079376, error=0.1),
    differentiated("adjoint-rosenbrock-8", [(-2, 3)] * 8, lambda x, _: rosenbrock(x), 100, 0),
    differentiated("adjoint-hartmann-6", [(0, 1)] * 6, lambda x, _: hartmann6(x), 60, -3.32237),
    differentiated("adjoint-levy-10", [(-5, 10)] * 10, lambda x, _: levy(x), 80, 0, error=0.1),
    differentiated("adjoint-horn-48", [(0.8, 4.5)] * 48, lambda x, _: horn(x, 100), 60, 0, error=0.1),
]
