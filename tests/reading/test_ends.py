"""The end of a long log, which is read without the rest."""

import pytest

from bocli.reading.text import last_lines

STEPS = "".join(f"\x1b[1mstep {step}: µ drag = {step}.5\x1b[0m\r\n" for step in range(20_000))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_last_lines_are_plain_text(tmp_path, encoding):
    path = tmp_path / "log"
    path.write_bytes(f"{STEPS}half".encode(encoding))
    assert last_lines(path, 41) == ["19998.5\n", "step 19999: µ drag = 19999.5\n", "half"]
    path.write_bytes("one\ntwo\n".encode(encoding))
    assert last_lines(path) == ["one\n", "two\n"]


@pytest.mark.parametrize("entry", [{}, {"regex": r"drag = (\S+)"}])
@pytest.mark.parametrize(
    ("reduction", "value"),
    [({}, 19999.5), ({"last": 3, "reduce": "min"}, 19997.5), ({"last": 20_000, "reduce": "min"}, 0.5)],
)
def test_the_last_values_are_found_however_far_back_they_reach(read, entry, reduction, value):
    assert read(STEPS, "drag", **entry, **reduction) == value
