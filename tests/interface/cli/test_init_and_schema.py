import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from bocli.config.document import Document
from bocli.interface.cli import group
from tests import needs
from tests.commands import X

pytestmark = pytest.mark.usefixtures("configured")


def test_init_overwrites_nothing():
    assert CliRunner().invoke(group, ["init"]).exit_code == 0
    Path("config.yaml").write_text("mine")
    assert (CliRunner().invoke(group, ["init"]).exit_code, Path("config.yaml").read_text()) == (2, "mine")


def test_the_schema_accepts_every_config_and_refuses_a_misspelt_key():
    validator = Draft202012Validator(json.loads(CliRunner().invoke(group, ["schema"]).stdout))
    patterns = ("configs/*.yaml", "examples/*/config.yaml", "bocli/cli/starter/*.yaml", "tests/storage/*/*.yaml")
    configs = [Document.read(path).root.plain() for pattern in patterns for path in needs.ROOT.glob(pattern)]
    assert len(configs) > 10
    assert [error.message for config in configs for error in validator.iter_errors(config)] == []
    assert validator.is_valid(X | {"search": {"noise": "auto", "acquisition": "ucb"}, "executor": "slurm"})
    assert not validator.is_valid(X | {"budgte": 3})
