import math

import pytest

from bocli.engine.analysis.accuracy import trust
from bocli.engine.analysis.findings import Findings
from bocli.trial import History
from tests.interface.report.pages import render, sections
from tests.sample_studies import Sample, box

LEARN = {"parameters": box(2), "objectives": {"f": "learn"}}
SMOOTH = Sample(LEARN, lambda p: {"f": math.sin(3 * p["x1"]) + p["x2"] ** 2}, 40)


def in_a_strip():
    trials = (trial for trial in SMOOTH.history(trials=80) if trial.parameters["x1"] < 0.35)
    return Findings(SMOOTH.config, History(trials), 1)


@pytest.mark.parametrize(
    ("findings", "answer"),
    [
        (SMOOTH.findings, "Yes"),
        (in_a_strip, "Only near the trials"),
        (Sample(LEARN, lambda p: {"f": math.sin(90 * p["x1"] * p["x2"])}, 20).findings, "Not yet"),
        (Sample(LEARN, lambda p: {"f": p["x1"] + 0.12 * math.sin(900 * p["x2"])}, 30).findings, "For trends only"),
    ],
)
def test_the_plain_answer(findings, answer):
    found = findings()
    assert trust("f", found.accuracy("f"), found.sparsity("f"))[0] == answer


@pytest.mark.slow
def test_a_slice_warns_where_it_is_far_from_every_trial():
    findings = in_a_strip()
    along, across = (findings.viewer.view(name) for name in ("x1", "x2"))
    far, x = along.far(findings.sparsity("f")), along.sweeps[0].positions
    assert far[x > 0.55].all() and not far[(x > 0.15) & (x < 0.35)].any()
    assert across.far(findings.sparsity("f")).mean() < 0.2
    page = render(findings)
    assert "Can the model of f be trusted?</h2><strong>Only near the trials" in page
    assert "of this slice is far from every trial." in sections(page)["slices"]
