import moocore
import numpy as np
import pytest

from tests.sample_studies import SAMPLES


@pytest.mark.parametrize("name", ["front", "three", "four"])
def test_hypervolume_matches_moocore(name):
    findings = SAMPLES[name].findings()
    costs = np.array([findings.problem.costs(trial, findings.estimates) for trial in findings.feasible])
    front = moocore.filter_dominated(costs)
    sides = 1.1 * np.ptp(front, axis=0)
    exact = [moocore.hypervolume(costs[: n + 1], ref=front.min(axis=0) + sides) for n in range(len(costs))]
    np.testing.assert_allclose(findings.hypervolume.values, exact / sides.prod(), atol=1e-12)


def test_the_best_so_far_passes_over_infeasible_trials():
    findings = SAMPLES["wing"].findings()
    curve = findings.progress(findings.problem.objectives[0])
    lifting = [trial for trial in findings.history if trial.outputs.get("lift", 0) >= 0.8]
    assert curve.at(30) == min(trial.outputs["drag"] for trial in lifting if trial.id <= 30)


def test_the_learning_curve_holds_the_error_that_each_earlier_study_had():
    sample = SAMPLES["learn"]
    findings = sample.findings(trials=28)
    curve = findings.progress(findings.problem.objectives[0])
    assert curve.at(16) == pytest.approx(sample.surrogate(trials=16).loo_rmse("f"))
    assert curve.at(28) == pytest.approx(findings.accuracy("f").rmse)
