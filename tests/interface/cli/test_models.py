import json
import math
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from bocli.config.load import load_config
from bocli.interface.cli import group
from tests.sample_studies import SAMPLES, Sample, box

REGRESSIONS = ["simple", "multiple", "polynomial", "ridge", "kernel-ridge"]
KERNELS = ["linear", "periodic", "exponential", "rbf", "matern32", "matern52", "auto"]


def run(*words):
    return CliRunner().invoke(group, list(map(str, words)), catch_exceptions=False)


def compared(config):
    return json.loads(run("models", config, "--json").stdout, parse_constant=pytest.fail)


def test_the_comparison_with_a_straight_lines_scores_as_refitting_gives_them(tmp_path):
    sample = Sample({"parameters": box(1)}, lambda p: {"f": math.exp(2 * p["x1"])}, 12)
    models = compared(sample.save(tmp_path))["outputs"]["f"]["models"]
    assert [each["model"] for each in models] == REGRESSIONS + KERNELS
    x, y = np.array([(trial.parameters["x1"], trial.outputs["f"]) for trial in sample.history()]).T
    errors = [np.polyval(np.polyfit(np.delete(x, k), np.delete(y, k), 1), x[k]) - y[k] for k in range(12)]
    squared = np.mean(np.square(errors))
    assert (models[0]["rmse"], models[0]["r2"]) == pytest.approx((math.sqrt(squared), 1 - squared / y.var()))
    assert [each["coverage"] is None for each in models] == [True] * 5 + [False] * 7


def test_the_printed_lines_select_the_winner(tmp_path):
    settings = {"parameters": box(1, 0, 2 * math.pi), "search": {"kernel": "linear + exponential"}}
    config = Sample(settings, lambda p: {"f": math.sin(p["x1"])}, 30).save(tmp_path)
    output, data = run("models", config).stdout, compared(config)
    errors = {each["model"]: each["rmse"] for each in data["outputs"]["f"]["models"][5:]}
    assert data["search"] == {"kernel": min(errors, key=errors.get)}
    assert any(line.startswith("linear + exponential") and line.endswith("in use") for line in output.splitlines())
    config.write_text("parameters: {x1: {min: 0, max: 7}}\n" + output[output.index("search:") :])
    assert load_config(config).search.kernel in (None, ((data["search"]["kernel"],),))


def test_a_clear_lead_is_told_from_a_doubtful_one(tmp_path):
    sample = replace(SAMPLES["two"], settings={**SAMPLES["two"].settings, "search": {"kernel": "linear"}})
    assert "clearly ahead of linear" in run("models", sample.save(tmp_path)).stdout


def test_a_lead_that_could_be_chance_leaves_the_default_kernel_in_place(tmp_path):
    rng = np.random.default_rng(0)
    config = Sample({"parameters": box(2)}, lambda p: {"f": p["x1"] + 0.3 * rng.normal()}, 12).save(tmp_path)
    assert run("models", config).stdout.endswith("could be chance. The safe choice is:\n\nsearch:\n  kernel: auto\n")
    assert compared(config)["search"] == {"kernel": "auto"}


def test_every_row_can_predict_and_constrained_outputs_are_compared_too(tmp_path):
    config = SAMPLES["infeasible"].save(tmp_path)
    assert list(compared(config)["outputs"]) == ["f", "g"]
    outputs = {run("predict", config, "x=1", "y=1", "--model", model).stdout for model in REGRESSIONS + KERNELS}
    assert len(outputs - {""}) == 12


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["metropolis", "slice"])
def test_a_samplers_diagnostics(tmp_path, inference):
    config = Sample(
        {"parameters": box(1), "search": {"inference": inference}}, lambda p: {"f": math.sin(9 * p["x1"])}, 8
    ).save(tmp_path)
    sampler = compared(config)["outputs"]["f"]["models"][-1]["sampler"]
    assert 1 <= sampler["effective_size"] <= sampler["draws"]
    assert (sampler["acceptance"] is None) == (inference == "slice")
    assert "worst R-hat" in run("models", config).stdout


def test_a_constant_has_no_r2(tmp_path):
    assert {each["r2"] for each in compared(SAMPLES["constant"].save(tmp_path))["outputs"]["f"]["models"]} == {None}


def test_a_row_says_how_many_trials_it_needs(tmp_path):
    assert "needs 6 done trials" in run("models", SAMPLES["two"].save(tmp_path, trials=4)).stdout


def test_too_few_trials(tmp_path):
    result = run("models", SAMPLES["few"].save(tmp_path))
    assert result.exit_code == 1
    assert "takes 3 done trials with a value of f, and the study has 2" in result.stderr


def test_the_classifier_is_scored_once_a_trial_has_failed(tmp_path):
    sample = Sample({"parameters": box(1)}, lambda p: "no mesh" if p["x1"] > 0.6 else {"f": p["x1"]}, 14)
    config, failed = sample.save(tmp_path), sum(trial.parameters["x1"] > 0.6 for trial in sample.history())
    crashes = compared(config)["crashes"]
    assert (crashes["trials"], crashes["failed"], crashes["fitted"][0]["parameter"]) == (14, failed, "x1")
    assert crashes["foreseen"] >= failed - 1 and crashes["false_alarms"] <= 1
    assert f"{crashes['foreseen']} of {failed} foreseen" in run("models", config).stdout
