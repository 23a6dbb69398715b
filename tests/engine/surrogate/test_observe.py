import ast
import math
from pathlib import Path

import numpy as np

import bocli
from bocli.config.load import load_config
from bocli.engine.surrogate.dataset import Progress
from bocli.engine.surrogate.observe import observe
from bocli.trial import History, Origin, Status, Trial

PROBLEM = load_config(
    {
        "parameters": {"x": {"min": 0, "max": 10}},
        "objectives": {"f": "maximize"},
        "constraints": ["g <= 4", "1 <= g <= 5", "g + f <= 100"],
    }
).problem
HISTORY = History(
    [
        Trial(1, Status.DONE, {"x": 1}, {"f": 3, "g": 2}, Origin.DESIGN),
        Trial(2, Status.FAILED, {"x": 2}, {"f": 99}, Origin.DESIGN),
        Trial(3, Status.DONE, {"x": 3}, {"f": 9, "g": 4.5}, Origin.MODEL),
        Trial(4, Status.DONE, {"x": "wide"}, {"f": 1, "g": 2}, Origin.USER),
        Trial(5, Status.DONE, {"x": 5}, {"f": 7, "g": 3}, Origin.IMPORT),
        Trial(6, Status.DONE, {"x": 6}, {"f": 8}, Origin.IMPORT),
        Trial(7, Status.RUNNING, {"x": 7}, {}, Origin.MODEL),
    ]
)


def test_each_trial_that_can_be_encoded_is_a_row_with_its_state():
    dataset = observe(PROBLEM, HISTORY)
    np.testing.assert_allclose(dataset.x[:, 0], dataset.ids / 10)
    masks = dataset.done, dataset.crashed, dataset.pending, dataset.feasible
    assert [dataset.ids[mask].tolist() for mask in masks] == [[1, 3, 5, 6], [2], [7], [1, 5]]
    assert dataset.progress == Progress(spent=5, designed=2)


def test_a_quantity_is_observed_in_the_done_trials_that_have_it():
    dataset = observe(PROBLEM, HISTORY)
    assert [dataset.observations(name).y.tolist() for name in ("f", "g + f")] == [[3, 9, 7, 8], [5, 13.5, 10]]
    assert dataset.ranking[1].tolist() == [-7, -3]


def test_the_constraints_on_one_quantity_are_merged():
    merged = [(each.quantity.text, each.low, each.high) for each in observe(PROBLEM, HISTORY).outcome_constraints]
    assert merged == [("g", 1, 4), ("g + f", -math.inf, 100)]


def test_no_code_outside_the_models_packages_reads_a_models_private_fields():
    """The layer check sees imports only, and these fields can be reached without one."""
    root = Path(bocli.__file__).parent
    packages = "acquisition", "search", "space", "analysis", "report", "display"
    reads = [
        f"{path.name}:{node.lineno}"
        for package in packages
        for path in (root / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in ("samples", "warp", "process", "inferred")
    ]
    assert reads == []
