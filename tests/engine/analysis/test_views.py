import numpy as np
import pytest

from bocli.engine.analysis.effects import Viewer
from tests.sample_studies import SAMPLES, WING


def viewer_of(name, through, **options):
    findings = SAMPLES[name].findings(**options)
    return Viewer(findings.prospects, through)


def predicted(viewer, name, point):
    return viewer.surrogate.model(name, calibrate=True).predict(viewer.surrogate.dataset.space.encode([point]))


def test_a_plane_holds_the_predictions_at_its_positions():
    through = WING["start"][0]
    viewer = viewer_of("wing", through, trials=20)
    view = viewer.view("tol", "scheme")
    tol, scheme = view.sweeps
    assert (tol.log, tol.positions[0], tol.positions[-1]) == (True, pytest.approx(1e-9), pytest.approx(1e-3))
    expected = predicted(viewer, "drag", {**through, "tol": tol.positions[7], "scheme": scheme.labels[2]})
    assert view.prediction("drag").mean[7, 2] == pytest.approx(expected.mean[0])


def test_what_the_constraints_on_parameters_rule_out_is_marked():
    view = viewer_of("wing", WING["start"][0], trials=20).view("layers", "gap")
    np.testing.assert_array_equal(view.allowed, np.outer(*(sweep.positions for sweep in view.sweeps)) <= 50 + 1e-9)


def test_the_rest_of_a_mixture_keeps_its_sum():
    viewer = viewer_of("mixture", {"x1": 0.2, "x2": 0.7, "x3": 0.1})
    assert viewer.view("x1").allowed.all()
    view = viewer.view("x1", "x2")
    np.testing.assert_array_equal(view.allowed, np.add.outer(*(sweep.positions for sweep in view.sweeps)) <= 1 + 1e-9)
    x1, x2 = view.sweeps[0].positions[5], view.sweeps[1].positions[20]
    expected = predicted(viewer, "f", {"x1": x1, "x2": x2, "x3": 1 - x1 - x2})
    assert view.prediction("f").mean[5, 20] == pytest.approx(expected.mean[0])
