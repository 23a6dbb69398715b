"""The entrants of the race in solver time. Each runs until the meter raises BudgetSpent, or it has no more to try."""

import itertools
import warnings

import numpy as np
from entrants import from_unit


class BudgetSpent(Exception):
    pass


def _config(problem, seed, budget, **more):
    return {
        "parameters": problem.parameters,
        "objectives": {"f": "minimize"},
        "constraints": [f"{name} <= {problem.slack}" for name in problem.constraints],
        "budget": budget,
        "seed": seed,
    } | more


def bocli(problem, seed, meter):
    from bocli import Optimizer

    config = _config(problem, seed, problem.budget)
    if len(problem.costs) > 1:
        level = {"fidelity": list(range(len(problem.costs))), "cost": list(problem.costs)}
        config["parameters"] = problem.parameters | {"level": level}
    if problem.gradients:
        config["budget"] = problem.budget // (2 + len(problem.constraints))
    optimizer = Optimizer(config)
    while True:
        trial = optimizer.ask()
        level = trial.parameters.get("level", -1)
        outputs = meter.run(trial.parameters, level)
        if outputs and problem.gradients:
            optimizer.tell(trial.id, outputs, gradients=meter.gradients(trial.parameters, level))
        else:
            optimizer.tell(trial.id, outputs)


def _study(config, meter, level):
    """The feasible trials of a plain study on one mesh, best first."""
    from bocli import Optimizer

    optimizer, found = Optimizer(config), []
    for _ in range(config["budget"]):
        trial = optimizer.ask()
        outputs = meter.run(trial.parameters, level)
        optimizer.tell(trial.id, outputs)
        if outputs and all(outputs[name] <= meter.problem.slack for name in meter.problem.constraints):
            found.append((outputs["f"], dict(trial.parameters)))
    return [point for _, point in sorted(found, key=lambda each: each[0])]


def fine_only(problem, seed, meter):
    """bocli with no coarse mesh and no gradient."""
    _study(_config(problem, seed, problem.budget), meter, -1)


def two_stage(problem, seed, meter):
    """What engineers do by hand: a coarse study, then a fine one from its best design, in a box 0.4 as wide."""
    found = _study(_config(problem, seed, min(int(0.3 * problem.budget / problem.costs[0]), 80)), meter, 0)
    config = _config(problem, seed, int(problem.budget - meter.spent + 1e-9))
    if found:
        near = {}
        for name, spec in problem.parameters.items():
            reach = 0.2 * (spec["max"] - spec["min"])
            near[name] = {
                "min": max(spec["min"], found[0][name] - reach),
                "max": min(spec["max"], found[0][name] + reach),
            }
        config |= {"parameters": near, "start": found[:1]}
    _study(config, meter, -1)


def random(problem, seed, meter):
    for units in np.random.default_rng(seed).random((problem.budget, len(problem.parameters))):
        meter.run(from_unit(problem, units))


def botorch_mf(problem, seed, meter):
    """BoTorch's multi-fidelity model and cost-weighted GIBBON, with no constraints.

    It never confirms a design itself, so the predicted optimum is run on the finest mesh after each two units.
    """
    import torch
    from botorch.acquisition import FixedFeatureAcquisitionFunction, PosteriorMean
    from botorch.acquisition.cost_aware import InverseCostWeightedUtility
    from botorch.acquisition.max_value_entropy_search import qMultiFidelityLowerBoundMaxValueEntropy
    from botorch.acquisition.utils import project_to_target_fidelity
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskMultiFidelityGP
    from botorch.models.deterministic import GenericDeterministicModel
    from botorch.optim import optimize_acqf, optimize_acqf_mixed
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    torch.set_default_dtype(torch.double)
    dims, top, costs, xs, ys = len(problem.parameters), len(problem.costs) - 1, torch.tensor(problem.costs), [], []
    cube = torch.tensor([[0.0] * (dims + 1), [1.0] * (dims + 1)])
    cost = GenericDeterministicModel(lambda x: costs[(x[..., -1:] * top).round().long()])

    def run(x, level):
        outputs = meter.run(from_unit(problem, x), level)
        xs.append(torch.cat([x, torch.tensor([level / top])]))
        ys.append([-outputs["f"] if outputs else min(ys, default=[0.0])[0]])

    for index, x in enumerate(torch.quasirandom.SobolEngine(dims, scramble=True, seed=seed).draw(2 * dims + 5)):
        run(x, top if index < 3 else 0)
    confirmed = meter.spent
    while True:
        model = SingleTaskMultiFidelityGP(torch.stack(xs), torch.tensor(ys), data_fidelities=[dims])
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if meter.spent >= min(confirmed + 2, problem.budget - 2):
            mean = FixedFeatureAcquisitionFunction(PosteriorMean(model), dims + 1, [dims], [1.0])
            run(optimize_acqf(mean, cube[:, :-1], q=1, num_restarts=5, raw_samples=256)[0][0], top)
            confirmed = meter.spent
            continue
        acquisition = qMultiFidelityLowerBoundMaxValueEntropy(
            model,
            torch.rand(1000, dims),
            cost_aware_utility=InverseCostWeightedUtility(cost),
            project=lambda x: project_to_target_fidelity(x, {dims: 1.0}, dims + 1),
        )
        levels = [{dims: level / top} for level in range(top + 1)]
        x = optimize_acqf_mixed(acquisition, cube, 1, 2, levels, raw_samples=64, options={"maxiter": 30})[0][0]
        run(x[:-1], round(float(x[-1]) * top))


def _descent(method):
    """SciPy's method in the unit cube, from near the centre and then from random points.

    It pays for a gradient only where it asks for one. The objective is scaled so that the first step is a
    tenth of the cube's diagonal, which users find by trial and error.
    """

    def entrant(problem, seed, meter):
        from scipy.optimize import minimize

        rng, dims = np.random.default_rng(seed), len(problem.parameters)
        spans = np.array([spec["max"] - spec["min"] for spec in problem.parameters.values()])
        names, values, slopes = ["f", *problem.constraints], {}, {}

        def value(u):
            if u.tobytes() not in values:
                outputs = meter.run(from_unit(problem, u.clip(0, 1)))
                worst = np.max([v for v in values.values() if v is not None] or [np.ones(len(names))], axis=0)
                values[u.tobytes()] = np.array([outputs[name] for name in names]) if outputs else worst
                slopes.update({} if outputs else {u.tobytes(): np.zeros((len(names), dims))})
            return values[u.tobytes()]

        def slope(u):
            value(u)
            if u.tobytes() not in slopes:
                found = meter.gradients(from_unit(problem, u.clip(0, 1)))
                slopes[u.tobytes()] = np.array([list(found[name].values()) for name in names]) * spans
            return slopes[u.tobytes()]

        for attempt in itertools.count():
            start = rng.random(dims) if attempt else 0.5 + rng.uniform(-0.05, 0.05, dims)
            scale = 0.1 * np.sqrt(dims) / (np.linalg.norm(slope(start)[0]) or 1.0)
            limits = {"type": "ineq", "fun": lambda u: -value(u)[1:], "jac": lambda u: -slope(u)[1:]}
            minimize(
                lambda u, scale=scale: scale * value(u)[0],
                start,
                jac=lambda u, scale=scale: scale * slope(u)[0],
                method="SLSQP" if problem.constraints else method,
                bounds=[(0, 1)] * dims,
                constraints=[limits] if problem.constraints else (),
                tol=1e-12,
            )

    return entrant


ENTRANTS = {
    "bocli": bocli,
    "random": random,
    "fine-only": fine_only,
    "two-stage": two_stage,
    "botorch-mf": botorch_mf,
    "slsqp": _descent("SLSQP"),
    "l-bfgs-b": _descent("L-BFGS-B"),
}

warnings.filterwarnings("ignore", module="botorch|gpytorch|linear_operator|torch|scipy")
