"""The search under a stage's `require`, with the rows that a driver would write."""

import numpy as np
import pytest

from bocli.config.load import load_config
from bocli.problem.budget import budget_spent
from bocli.study.study import Study
from bocli.trial import Origin, Status, Trial
from tests.sample_studies import box

CENTRE = np.array([0.3, 0.2, 0.35])


def gap(x):
    """It changes sign under x → 1 − x, so it rejects exactly half of the box. It is 0 on the plane Σx = 1.5."""
    return float(np.tanh(2 * (x.sum() - 1.5)) * np.exp(x[0] - x[1]))


def searched(seed, budget=25):
    config = {"parameters": box(3), "objectives": {"f": "minimize"}, "constraints": ["gap >= 0"]}
    study = Study(load_config(config | {"budget": budget, "seed": seed}))
    while budget_spent(study.config.problem, study.read()) < budget and len(study.read()) < 4 * budget:
        trial = study.ask()
        x = np.array(list(trial.parameters.values()))
        status, outputs = Status.REJECTED, {"gap": gap(x)}
        if gap(x) >= 0:
            status, outputs = Status.DONE, outputs | {"f": float(((x - CENTRE) ** 2).sum())}
        with study.editing() as history:
            history.put(Trial(trial.id, status, trial.parameters, outputs, trial.origin))
    return study


@pytest.mark.slow
def test_it_avoids_a_gate_that_rejects_half_of_the_box_and_finds_the_optimum_on_its_boundary():
    study = searched(seed=1)
    proposed = [trial.status for trial in study.read() if trial.origin is Origin.MODEL]
    assert proposed.count(Status.REJECTED) < len(proposed) / 4
    (best,) = study.best()
    assert best.outputs["f"] == pytest.approx((1.5 - CENTRE.sum()) ** 2 / 3, rel=0.005)
    assert 0 <= best.outputs["gap"] < 0.005


def test_it_proposes_a_point_while_only_rejected_trials_have_the_objective():
    config = {"parameters": box(1), "objectives": {"area": "minimize"}, "constraints": ["gap >= 0"], "seed": 1}
    study = Study(load_config(config))
    with study.editing() as history:
        for number, x in enumerate(np.linspace(0, 0.5, 8).tolist(), 1):
            history.put(Trial(number, Status.REJECTED, {"x1": x}, {"area": x, "gap": x - 0.7}, Origin.DESIGN))
    assert study.ask().parameters["x1"] > 0.6  # the rejected trials end at 0.5, and the gate opens at 0.7
