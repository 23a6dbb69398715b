import itertools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from bocli.interface.report import canvas, model_plots, trial_plots
from tests.sample_studies import SAMPLES, Sample, box


def marks(axes, label):
    return np.vstack([line.get_xydata() for line in axes.lines if line.get_label() == label])


def test_convergence_is_scaled_to_the_feasible_trials():
    def amplifier(p):
        return {"f": 1e6 * (1 + p["x1"]) * (1e4 if p["x2"] > 0.4 else 1), "g": p["x2"]}

    settings = {"parameters": box(2), "objectives": {"f": "maximize"}, "constraints": ["g <= 0.4"]}
    findings = Sample(settings, amplifier, 20).findings()
    axes = trial_plots.convergence(findings, findings.problem.objectives[0], canvas.WIDE)
    low, high = axes.get_ylim()
    assert axes.get_yscale() == "linear" and 0.9e6 < low < high < 2.1e6
    assert len(marks(axes, "done")) == len(findings.feasible)
    assert sum(len(line.get_xdata()) for line in axes.lines if line.get_marker() == "^") == 20 - len(findings.feasible)


def test_a_log_axis_says_so():
    findings = SAMPLES["decades"].findings()
    axes = trial_plots.convergence(findings, findings.problem.objectives[0], canvas.WIDE)
    assert (axes.get_yscale(), axes.get_ylabel()) == ("log", "f (log scale)")


def test_a_front_has_linear_axes_that_show_its_knee_and_its_points_have_numbers():
    def hyperbola(p):
        return {"f": 100 ** p["x1"], "h": 100 ** (1 - p["x1"]) * (1e3 if p["x2"] > 0.7 else 1)}

    findings = Sample(
        {"parameters": box(2), "objectives": {"f": "minimize", "h": "minimize"}}, hyperbola, 14
    ).findings()
    axes = trial_plots.front(findings, *findings.problem.objectives, (10.9, 4.4))
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "linear") and axes.get_ylim()[1] < 200
    numbers = {int(text.get_text()): text.xy for text in axes.texts}
    assert findings.best.id in numbers and len(numbers) > len(findings.front) / 2
    for trial in findings.trials(numbers):
        assert numbers[trial.id] == (trial.outputs["f"], trial.outputs["h"])


@pytest.mark.parametrize(("constraint", "dotted"), [("g <= 0.5", 0.8), ("g >= 0.5", 0.2)])
def test_a_map_marks_the_infeasible_side(constraint, dotted):
    sample = Sample({"parameters": box(2), "constraints": [constraint]}, lambda p: {"f": p["x2"], "g": p["x1"]}, 12)
    findings = sample.findings()
    view = findings.viewer.view("x1", "x2")
    axes = model_plots.mean_map(findings, "f", view, view.prediction("f"), canvas.SMALL)
    ((area,),) = (each.get_paths() for each in axes.collections if getattr(each, "hatches", None) == ["..."])
    assert area.contains_point((dotted, 0.5)) and not area.contains_point((1 - dotted, 0.5))


@pytest.mark.parametrize("size", [canvas.SMALL, (4.3, 3.4), canvas.WIDE])
def test_long_tick_labels_do_not_run_into_each_other(size):
    with canvas.styled():
        axes = canvas.new_axes(size)
        axes.set_xlim(0.005995, 0.006165)
        canvas.slant_crowded_ticks(axes)
        FigureCanvasAgg(axes.figure).draw()
    boxes = [each.get_window_extent() for each in axes.get_xticklabels() if not each.get_rotation()]
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


def test_ticks_keep_to_one_notation():
    assert canvas.tick_labels(np.array([0, 5e5, 1e6, 1.5e6])) == ["0", "5e5", "1e6", "1.5e6"]
