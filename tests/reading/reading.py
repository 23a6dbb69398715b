"""Reads one output from a text, as a trial would."""

import pytest

from bocli.config.load import load_config
from bocli.execution.trial.result_files import WorkingDirectory, read_outputs
from bocli.execution.witness import WHOLE


def stage_of(**keys):
    return load_config(
        {"parameters": {"x": {"min": 0, "max": 1}}, "command": "true", "budget": 1, **keys}
    ).simulator.stages[0]


def read_all(folder, entry, name="y", stale=(), older=None):
    outputs = stage_of(objectives={name: "minimize"}, **({"outputs": {name: entry}} if entry else {})).outputs
    older = dict.fromkeys(stale, WHOLE) | (older or {})
    return read_outputs(outputs, WorkingDirectory(folder, folder / "stdout.log", {"x": 0.5, "trial": 7}, older))


def check(got, expected):
    if isinstance(expected, str):
        assert expected in str(got), got
    else:
        assert got == pytest.approx(expected, rel=1e-12, abs=0), got
