"""Where the initial design of the default search lies, with and without a start point."""

import numpy as np
import pytest

from bocli.trial import Origin
from tests.engine.search.studies import bowl, optimizer, points, run
from tests.sample_studies import box


def design_of(study, solver, trials):
    return np.array(points(trial for trial in run(study, solver, trials) if trial.origin is Origin.DESIGN))


def distances(parameters, solver, trials, **config):
    """Of each design point from a start at 0.8, as a root mean square over the parameters."""
    study = optimizer(parameters, start=[dict.fromkeys(box(parameters), 0.8)], **config)
    return np.sqrt(((design_of(study, solver, trials) - 0.8) ** 2).mean(axis=1))


def test_the_default_design_is_small_and_lies_in_the_middle_half_of_the_box():
    design = design_of(optimizer(6), bowl, 6)
    assert len(design) == 5
    assert 0.2 < np.abs(design - 0.5).max() <= 0.25


def test_the_default_design_reaches_the_first_and_the_last_of_unordered_choices():
    space = {**box(4), "kind": {"choices": list("abcd")}}
    assert {trial.parameters["kind"] for trial in run(optimizer(space), bowl, 4)} == set("abcd")


def test_in_many_parameters_the_design_stays_near_the_start():
    assert distances(12, bowl, 7) == pytest.approx([0.16] * 6, abs=0.04)


def test_in_few_parameters_it_does_so_once_a_trial_has_crashed_and_closer_after_each_crash():
    first, *later = distances(4, lambda point: 1.0 if point["x1"] == 0.8 else None, 5)
    assert first > 0.25
    assert later == pytest.approx([0.16 * 0.7, 0.16 * 0.7**2, 0.16 * 0.7**3])


def test_under_a_constraint_on_outputs_the_design_lies_around_the_start():
    found = distances(4, lambda point: {"f": bowl(point), "g": point["x1"]}, 5, constraints=["g >= 0.6"])
    assert found == pytest.approx([0.12] * 4, abs=0.02)


def test_a_start_that_crashed_is_not_trusted():
    assert distances(12, lambda point: None if point["x1"] == 0.8 else bowl(point), 4).min() > 0.25


def test_a_design_that_the_config_sizes_covers_the_box_despite_a_start():
    assert distances(12, bowl, 5, search={"design_size": 4}).min() > 0.25
