"""What a test needs from outside the project: it skips where that is absent, and fails instead in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def absent(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def programs(*names):
    if missing := [name for name in names if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")]:
        absent(f"not installed: {', '.join(missing)}")


def outside_data(name):
    """A real file by other authors, which its licence keeps out of the project."""
    path = Path(os.environ.get("BOCLI_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        absent(f"no sample file {name}; set BOCLI_TEST_DATA to its folder")
    return path
