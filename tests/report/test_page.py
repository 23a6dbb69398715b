import re
from dataclasses import replace
from html import unescape

import pytest

from bocli.analysis.findings import Findings
from bocli.report import table
from bocli.report.page import render
from bocli.trial import History
from tests.sample_studies import PLANE, SAMPLES, Sample, branin

pytestmark = pytest.mark.filterwarnings("error")

MODEL = {"importance", "slices", "maps", "check"}
USUAL = {"design", "convergence", "trials"} | MODEL


def sections(page):
    """Each section's text, by its id."""
    found = re.findall(r'<section id="([\w-]+)">(.*?)</section>', page, re.DOTALL)
    return {name: " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split()) for name, html in found}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("one", {"design", "convergence", "slices", "check", "failures", "trials"}),
        ("front", USUAL | {"front", "failures"}),
        ("constant", USUAL),
        ("few", {"design", "convergence", "not-shown", "trials"}),
        ("failing", {"not-shown", "failures", "trials"}),
        ("empty", {"not-shown"}),
        slow("four", USUAL | {"front"}),
        slow("learn", USUAL - {"design"}),
        *(slow(name, USUAL) for name in ("noisy", "mixture", "infeasible", "imported", "decades", "choices")),
    ],
)
def test_each_kind_of_study_has_its_sections(name, expected):
    found = sections(render(SAMPLES[name].findings(), name))
    assert found.keys() == expected
    assert not re.search(r"\b(nan|inf|None)\b", " ".join(found.values()))


def test_log_axes_failures_and_running_trials():
    page = render(SAMPLES["wing"].findings(), "wing")
    found, notes = sections(page), [trial.note for trial in SAMPLES["wing"].history()]
    assert re.search(r"1e−9 1e−\d 1e−\d .{0,20}tol", found["slices"])
    assert f"{sum('diverged' in note for note in notes)} exit code 1 trial" in found["failures"]
    assert "1 running" in page


def test_too_few_trials_are_said():
    assert (
        "take 5 done trials with a value of each objective. This study has 2."
        in (sections(render(SAMPLES["few"].findings(), ""))["not-shown"])
    )


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1e-3, 1e8)])
def test_outputs_of_any_size(scale, offset):
    findings = Sample(PLANE, lambda p: {"f": offset + scale * branin(**p)}, 20).findings()
    found = sections(render(findings, ""))
    assert (
        found["importance"]
        == sections(render(Sample(PLANE, lambda p: {"f": branin(**p)}, 20).findings(), ""))["importance"]
    )
    assert not re.search(r"\b(nan|inf)\b", " ".join(found.values()))


def test_a_long_table_keeps_the_best_and_the_latest(monkeypatch):
    monkeypatch.setattr(table, "MOST_ROWS", 3)
    sample = SAMPLES["two"]
    history = History(replace(trial, outputs={"f": float(trial.id)}) for trial in sample.history(trials=8))
    shown = table.trial_table(Findings(sample.config, history, 1), list(history))
    assert ([(kind, cells[0].number) for kind, cells in shown.rows], shown.left_out) == (
        [("best", 1), ("done", 7), ("done", 8)],
        5,
    )
