"""Further calibration problems for fits.py: curved valleys, resonances and sharp fronts."""

import numpy as np
from curves import synthetic
from scipy.integrate import odeint
from scipy.special import erfc


def ladder(x):
    """The step response of examples/filter."""
    resistance, inductance, first, second = x
    matrix = np.array([
        [-resistance / inductance, -1 / inductance, 0],
        [1 / first, -1 / (47 * first), 1 / (47 * first)],
        [0, 1 / (47 * second), -(1 / 47 + 1 / 330) / second],
    ])  # fmt: skip
    steady, (rates, modes) = np.linalg.solve(matrix, [-1 / inductance, 0, 0]), np.linalg.eig(matrix)
    decays = np.exp(np.outer(np.linspace(1e-5, 1e-3, 60), rates))
    return steady[2] - (decays @ (modes[2] * np.linalg.solve(modes, steady))).real


def absorber(x):
    """The frequency response, in decibels, of a mass with a tuned absorber."""
    stiffness, damping, mass, spring, damper = x
    w = np.linspace(0.3, 2.5, 70)
    link = spring + 1j * w * damper
    return -20 * np.log10(np.abs(stiffness + 1j * w * damping - w**2 - link * mass * w**2 / (link - mass * w**2)))


def tracer(x):
    """A decaying tracer that breaks through at two depths of a column."""
    speed, dispersion, decay, inlet = x
    t, depth = np.tile(np.linspace(0.5, 30, 30), 2), np.repeat([4, 10], 30)
    return inlet / 2 * np.exp(-decay * depth / speed) * erfc((depth - speed * t) / (2 * np.sqrt(dispersion * t)))


def epidemic(x):
    """The infectious share of a population that is susceptible, exposed, infectious or recovered."""

    def rates(y, _):
        new = x[0] * y[0] * y[2]
        return [-new, new - x[1] * y[1], x[1] * y[1] - x[2] * y[2]]

    return odeint(rates, [1, 0, x[3]], np.linspace(0, 120, 41), rtol=1e-10, atol=1e-13)[1:, 2]


def impedance(x):
    """The real and imaginary parts of a Randles cell's impedance, with a constant phase element."""
    series, transfer, capacity, power, warburg = x
    s = 1j * np.geomspace(0.1, 1e4, 30)
    z = series + 1 / (capacity * s**power + 1 / (transfer + warburg / np.sqrt(s)))
    return np.r_[z.real, z.imag]


def rubber(x):
    """The stress of an Ogden material with two terms, in tension and in equibiaxial tension."""
    stretch, terms = np.linspace(1.1, 4, 20), list(zip(x[::2], x[1::2], strict=True))
    return np.concatenate(
        [sum(mu * (stretch ** (a - 1) - stretch ** (-n * a - 1)) for mu, a in terms) for n in (0.5, 2)]
    )


def row(*numbers):
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))


PROBLEMS = [
    synthetic("ladder-4", ladder, 0.004, *row(1, 6, 100, 1e-4, 1e-3, 3e-3, 1e-6, 2.2e-6, 3e-5, 1e-7, 6.8e-7, 1e-5)),
    synthetic(
        "absorber-5",
        absorber,
        0.01,
        *row(0.5, 1.7, 3, 0.01, 0.06, 0.3, 0.05, 0.12, 0.5, 0.05, 0.17, 0.6, 0.005, 0.04, 0.2),
        budget=80,
    ),
    synthetic("tracer-4", tracer, 0.01, *row(0.2, 0.55, 2, 0.01, 0.07, 2, 0, 0.03, 0.1, 0.5, 1.3, 2)),
    synthetic("epidemic-4", epidemic, 0.01, *row(0.2, 0.45, 1.2, 0.1, 0.3, 0.6, 0.05, 0.12, 0.3, 1e-5, 3e-4, 1e-2)),
    synthetic(
        "impedance-5", impedance, 0.003, *row(1, 12, 50, 20, 310, 1000, 1e-6, 8e-5, 1e-3, 0.6, 0.86, 1, 5, 45, 300)
    ),
    synthetic("rubber-4", rubber, 0.003, *row(0.2, 0.63, 1.5, 0.8, 1.3, 2.5, -0.05, -0.01, -0.002, -2.5, -2, -1)),
]
