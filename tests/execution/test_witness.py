"""Which changes of a shared file are an overwrite."""

import os

import pytest

from bocli.execution.witness import SharedFiles

LONG = "a" * 50_000


@pytest.mark.parametrize(
    ("after", "is_overwritten"),
    [(f"{LONG}1{LONG}more", False), (f"{LONG}1{LONG}", False), (f"{LONG}2{LONG}", True), ("", True)],
    ids=["appended", "an append has set the time, and not yet the size", "changed in the middle", "emptied"],
)
def test_only_lost_content_counts(tmp_path, after, is_overwritten):
    path = tmp_path / "shared"
    path.write_text(f"{LONG}1{LONG}")
    os.utime(path, (1, 1))
    files = SharedFiles({str(path): False})
    path.write_text(after)
    os.utime(path, (1, 2))
    files.look()
    assert files.overwritten == ({str(path)} if is_overwritten else set())
