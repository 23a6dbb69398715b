"""Copies of trials.csv are no more readable than it is."""

import os
import stat

import pytest

from bocli.storage.files import staged, write_atomically
from tests.storage.sample_study import CSV, POINT, edit, study

pytestmark = pytest.mark.usefixtures("sample")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes():
    paths = [*CSV.parent.rglob("*.csv"), CSV.with_name(".replaced.jsonl")]
    assert len(paths) >= 4
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_new_copies_have_the_files_mode(mode):
    edit(CSV, ",0.7,", ",0.9,")
    CSV.chmod(mode)
    study().add(POINT, None)
    assert modes() == {mode}


def test_existing_copies_follow_a_file_that_is_made_private_and_stay_so_when_it_is_deleted():
    edit(CSV, ",0.7,", ",0.9,")
    study().add(POINT, None)
    CSV.chmod(0o600)
    study().read()
    assert modes() == {0o600}
    CSV.unlink()
    study().add(POINT, None)
    assert modes() == {0o600}


def test_a_file_has_its_mode_from_its_creation(tmp_path, monkeypatch):
    (tmp_path / ".copy.tmp").write_text("left by a crash")
    monkeypatch.setattr(os, "fchmod", lambda *_: None)
    with staged(tmp_path / "copy", b"secret", mode=0o600) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    write_atomically(tmp_path / "plain", b"")
    assert stat.S_IMODE((tmp_path / "plain").stat().st_mode) == 0o644
