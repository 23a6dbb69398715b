"""The numbers that users are shown hold where two features meet. Each is checked against the true function."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from bocli import Optimizer
from bocli.engine.analysis.accuracy import trust
from bocli.engine.analysis.tolerance import analyse
from bocli.problem.problem import Tolerance
from bocli.trial import Origin, Status, Trial
from tests.commands import bocli, configure
from tests.engine.search.studies import optimizer, run
from tests.engine.search.test_local_move import CASES, drags
from tests.sample_studies import Sample, box

UNSEEN = [{"x1": x, "x2": y} for x, y in np.random.default_rng(5).random((100, 2)).tolist()]
NOISY_LIMIT = {"parameters": box(2), "constraints": ["c >= 1"], "search": {"noise": {"c": 0.05}}}


def noisy_sum(rng):
    return lambda p: {"f": p["x1"] ** 2 + p["x2"] ** 2, "c": p["x1"] + p["x2"] + 0.05 * rng.normal()}


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.slow
def test_the_best_design_under_a_noisy_limit_truly_meets_it(seed):
    run(study := optimizer(**NOISY_LIMIT, seed=seed), noisy_sum(np.random.default_rng(seed)), 25)
    (best,) = study.best()
    assert 1 <= best.parameters["x1"] + best.parameters["x2"] < 1.15
    assert study.predict(best.parameters)["p_feasible"] > 0.75


@pytest.mark.slow
def test_a_trial_that_meets_a_noisy_limit_by_luck_is_passed_over_and_that_is_said(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(**NOISY_LIMIT)
    study, solver = Optimizer("c.yaml"), noisy_sum(np.random.default_rng(0))
    for x in np.linspace(0.2, 0.8, 12).tolist():
        study.add({"x1": x, "x2": x}, solver({"x1": x, "x2": x}))
    lucky = study.add({"x1": 0.46, "x2": 0.46}, {"f": 2 * 0.46**2, "c": 1.01})
    assert json.loads(bocli("best", "--json"))[0]["parameters"]["x1"] > 0.5
    assert f"Trial {lucky.id} meets the limit on c only within its noise" in bocli("best")
    assert "meets the limit on c only within its noise" in Path(bocli("report").strip()).read_text()


def fine(point):
    return math.sin(3 * point["x1"]) * point["x2"]


def on_meshes(point):
    return {"f": fine(point) + (point["mesh"] == "coarse") * 0.25 * math.sin(5 * point["x1"] + 3 * point["x2"])}


def few_fine_runs():
    """A `learn` study of 50 coarse results, of which three designs have also run at the last level."""
    designs = [{"x1": x, "x2": y} for x, y in np.random.default_rng(1).random((50, 2)).tolist()]
    runs = [*(each | {"mesh": "coarse"} for each in designs), *(each | {"mesh": "fine"} for each in designs[:3])]
    trials = [Trial(number, Status.DONE, each, on_meshes(each), Origin.IMPORT) for number, each in enumerate(runs, 1)]
    parameters = box(2) | {"mesh": {"fidelity": ["coarse", "fine"], "cost": [1, 10]}}
    return Sample({"parameters": parameters, "objectives": {"f": "learn"}}, on_meshes, 0, trials).findings()


def test_with_levels_accuracy_is_judged_on_fine_runs_and_the_band_is_wide_while_pairs_are_few():
    findings, truth = few_fine_runs(), np.array(list(map(fine, UNSEEN)))
    prediction = findings.surrogate.model("f", calibrate=True).predict(findings.dataset.space.encode(UNSEEN))
    accuracy, true_error = findings.accuracy("f"), np.sqrt(np.mean((prediction.mean - truth) ** 2))
    assert len(accuracy.observed) == 3
    assert true_error / 3 < accuracy.rmse < 3 * true_error
    assert np.mean((prediction.low <= truth) & (truth <= prediction.high)) >= 0.8
    assert trust("f", accuracy, findings.sparsity("f"), findings.problem.labels)[0] != "Yes"


def test_a_tolerance_analysis_has_the_uncertainty_of_the_correction():
    surrogate = few_fine_runs().surrogate
    for design in UNSEEN[:4]:
        spread = analyse(surrogate, design, {"x1": Tolerance(0.02)}).spreads["f"]
        assert abs(spread.nominal - fine(design)) < 3 * spread.model_error


def test_a_worst_case_is_predicted_from_its_parts():
    study = optimizer(**CASES, derived={"f": "max(cd)"})
    for point in UNSEEN[:25]:
        study.add(point, drags(point))
    kink = [{"x1": x, "x2": 0.5} for x in np.linspace(0.43, 0.47, 9).tolist()]
    predicted, truth = study.predict(kink), [max(drags(point).values()) for point in kink]
    largest = np.maximum(predicted["cd[a]_mean"], predicted["cd[b]_mean"])
    assert np.abs(predicted["f_mean"] - truth).max() < 1.5 * np.abs(largest - truth).max() + 1e-4 < 0.01


def test_error_bars_count_with_gradients_too():
    def error(with_gradients):
        study, rng = optimizer(search={"noise": {"f": "bar"}}), np.random.default_rng(0)
        for index, point in enumerate(UNSEEN[:20]):
            x, y, bar = point["x1"], point["x2"], 0.5 * (index % 4 == 0)
            gradients = {"f": [3 * math.cos(3 * x) * y, math.sin(3 * x)]} if with_gradients else None
            study.add(point, {"f": fine(point) + bar * rng.normal(), "bar": bar}, gradients=gradients)
        return np.abs(study.predict(UNSEEN[20:])["f_mean"] - list(map(fine, UNSEEN[20:]))).mean()

    assert error(True) < error(False) < 0.02


def with_slopes(point):
    x, y = point["x1"], point["x2"]
    centres = {"cd[a]": 0.2, "cd[b]": 0.7}
    return {name: [9 * (x - at) / np.hypot(1, 3 * (x - at)), 2 * (y - 0.5)] for name, at in centres.items()}


@pytest.mark.parametrize("search", [{}, {"kernel": "matern52"}], ids=["default", "named kernel"])
def test_gradients_help_a_worst_case(search):
    study = optimizer(**CASES, derived={"f": "max(cd)"}, search=search)
    for _ in range(10):
        trial = study.ask()
        study.tell(trial.id, drags(trial.parameters), gradients=with_slopes(trial.parameters))
    assert study.best()[0].outputs["f"] == pytest.approx(1.25, abs=1e-6)


def test_an_exact_limit_with_a_jump_is_not_taken_for_a_noisy_one():
    def solver(point):
        x, y = point.values()
        return {"f": (x - 0.8) ** 2 + (y - 0.7) ** 2, "g": x + y + 0.5 * (x > 0.5)}

    study = optimizer(constraints=["g <= 1"])
    closing_in = [{"x1": 0.5 + side * 0.3 / 2**power, "x2": 0.49} for power in range(9) for side in (-1, 1)]
    trials = [study.add(point, solver(point)) for point in [*UNSEEN[:8], *closing_in]]
    assert study.best() == [min((each for each in trials if each.outputs["g"] <= 1), key=lambda t: t.outputs["f"])]


@pytest.mark.parametrize(("noise", "is_passed_over"), [("auto", True), (0, False)])
def test_a_solver_that_is_said_to_be_deterministic_has_no_noisy_limit(noise, is_passed_over):
    study, solver = optimizer(constraints=["c >= 1"], search={"noise": noise}), noisy_sum(np.random.default_rng(0))
    for x in np.linspace(0.2, 0.8, 30).tolist():
        study.add({"x1": x, "x2": x}, solver({"x1": x, "x2": x}))
    lucky = study.add({"x1": 0.44, "x2": 0.44}, {"f": 2 * 0.44**2, "c": 1.001})
    assert (study.best() != [lucky]) == is_passed_over


@pytest.mark.parametrize("text", ["a if ok == 1 else 10", "a if ok else 10", "10 if not ok or a < -1 else a"])
def test_a_formula_that_takes_an_output_for_a_flag_is_predicted_on_both_sides(text):
    study = optimizer(1, derived={"f": text})
    for x in np.linspace(0, 1, 20).tolist():
        study.add({"x1": x}, {"a": x * x, "ok": int(x < 0.5)})
    assert study.predict([{"x1": 0.2}, {"x1": 0.8}])["f_mean"] == pytest.approx([0.04, 10], abs=1)


def test_a_formula_that_names_the_level_is_corrected_whole():
    parameters = box(2) | {"n": {"fidelity": [10, 100], "cost": [1, 5]}}
    study = optimizer(parameters, derived={"f": "total / n"})
    for point, n in [*((each, 10) for each in UNSEEN[:25]), *((each, 100) for each in UNSEEN[:3])]:
        study.add(point | {"n": n}, {"total": n * fine(point)})
    assert study.predict(UNSEEN[25:35])["f_mean"] == pytest.approx(list(map(fine, UNSEEN[25:35])), abs=0.02)


@pytest.mark.filterwarnings("error")
def test_a_formula_that_spans_hundreds_of_decades_is_minimized():
    study = optimizer(derived={"f": "10**a"})
    run(study, lambda point: {"a": 300 * ((point["x1"] - 0.3) ** 2 + (point["x2"] - 0.6) ** 2)}, 20)
    assert study.best()[0].outputs["f"] < 1.1


@pytest.mark.slow
def test_a_formula_with_no_value_in_a_part_of_the_box_has_a_report_and_a_tolerance(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(parameters=box(2), derived={"f": "b + 0.1 * sqrt(a)"})
    study = Optimizer("c.yaml")
    for point in (each for each in UNSEEN[:20] if each["x1"] > 0.25):
        study.add(point, {"a": point["x1"] - 0.2, "b": point["x2"] ** 2})
    assert bocli("report").strip().endswith("report.html")
    analysis = json.loads(bocli("tolerance", "x1=0.25", "x2=0.5", "--sd", "x1=0.05", "--json"))
    assert analysis["p_no_crash"] == pytest.approx(0.841, abs=0.01)
