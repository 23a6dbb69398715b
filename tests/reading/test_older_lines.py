"""Of a file that the run added to, only what it added is read."""

import pytest

from bocli.execution.trial.result_files import WorkingDirectory, matched_failure, read_series
from bocli.reading.entries import FaultKind
from tests.reading.reading import check, read_all, stage_of

TABLE = "step y\n1 9.5\n2 8.5\n"
SUM = {"column": "y", "reduce": "sum"}
BEFORE = "from before the run"


def appended(folder, older, new, encoding="utf-8", line_end="\n"):
    """Writes stdout, and returns how many of its bytes are older."""
    path, mark = folder / "stdout.log", "" if encoding == "utf-8" else "\ufeff"
    first, second = (text.replace("\n", line_end).encode(encoding) for text in (mark + older, new))
    path.write_bytes(first + second)
    return {path.resolve(): len(first)}


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-16-be", "\r\n")])
@pytest.mark.parametrize(
    ("older", "new", "entry", "expected"),
    [
        ("y = 9\n", "y = 1\ny = 2\n", {"reduce": "max"}, 2),
        ("y = 9\n", "# started\n", {}, BEFORE),
        ("y = 9\n", "total y = 1\n", {}, 1),
        ("y = 9", "5\n", {}, BEFORE),
        ("y = ", "9\ny = 2\n", {"reduce": "sum"}, 2),
        ("\x1b[1mµ y = 9\n\x1b[0m", "y = 1\n", {"reduce": "sum"}, 1),
        ("y = 9\n", "y = 1\n", {"last": 2, "reduce": "mean"}, "there are 1"),
        ("y = nan\n", "y = 1\n", {"regex": r"y = (\S+)", "reduce": "first"}, 1),
        ("y = 9\n", "\n", {"regex": r"y = (\S+)"}, BEFORE),
        ('{"y": 9}\n{"y": \n', '{"y": 1}\n', {"json": "y", "reduce": "sum"}, 1),
        ('{"y": 9}\n', "stopped\n", {"json": "y"}, BEFORE),
        (TABLE, "3 1.5\n4 2.5\n", SUM, 4),
        (TABLE, "1 1.5\n2 2.5\n", SUM, 4),
        (TABLE, "\nRestarting\n\n1 1.5\n2 2.5\n", SUM, 4),
        (TABLE, "# second attempt\n1 1.5\n2 2.5\n", SUM, 4),
        (TABLE, "3 threads\nstep y\n1 1.5\n", SUM, 1.5),
        (TABLE, "y step\n1.5 1\n", SUM, 1.5),
        (TABLE, "time lift\n1 1.5\n", SUM, "is "),
        (TABLE, "3 1.5\n", {"row": "2 * y", "reduce": "max"}, 3),
        (TABLE, "3 1.5\n", {"column": 2, "reduce": "max"}, 1.5),
        (TABLE, "# started\n", {"column": "y"}, BEFORE),
        (TABLE, "step y\n", {"column": "y"}, BEFORE),
        (TABLE, "3 diverged\n4 1.5\n", SUM, "line 4"),
        ("step y\n", "1 1.5\n", SUM, 1.5),
        ("step y\n1\n", "1 1.5\n", SUM, 1.5),
        (TABLE + "3 7.", "5\n4 1.5\n", SUM, 1.5),
        (TABLE + "3\n4 nan\nTiming:\n0.5 0.7\n", "1 1.5\n", SUM, 1.5),
        ("step y\n1 9,5\n", "2 1.250\n", SUM, 1.25),
        ("t field y\n1 p 9\n1 U 9\n", "2 p 1.5\n", SUM, 1.5),
        ("a b c\n1 2 3\n4 5 6\n", TABLE, {"column": 2, "reduce": "sum"}, 18),
        ("drag 9\n", "drag 1.5\n", {"column": 2, "reduce": "sum"}, 1.5),
        ("results\n" + TABLE, "3 1.5\n", {**SUM, "after": "results"}, 1.5),
        ("results\n" + TABLE + "end\n", "3 1.5\n", {**SUM, "after": "results", "until": "end"}, BEFORE),
        (TABLE + "end\n", "3 1.5\nend\n4 7.5\n", {**SUM, "until": "end"}, 1.5),
    ],
)
def test_what_is_read(tmp_path, older, new, entry, expected, encoding, line_end):
    result = read_all(tmp_path, entry, older=appended(tmp_path, older, new, encoding, line_end))
    check(result.values["y"] if result.values else result.read_faults["y"].message, expected)
    assert expected != BEFORE or result.read_faults["y"].kind is FaultKind.MISSING


def test_a_lone_number(tmp_path):
    assert read_all(tmp_path, None, "value", older=appended(tmp_path, "9\n", "2\n")).values == {"value": 2}
    assert (
        BEFORE in read_all(tmp_path, None, "value", older=appended(tmp_path, "9\n", "\n")).read_faults["value"].message
    )


def test_a_line_end_that_the_boundary_splits(tmp_path):
    assert read_all(tmp_path, {"reduce": "sum"}, older=appended(tmp_path, "y = 9\r", "\ny = 1\r\n")).values == {"y": 1}


def test_a_file_too_large_to_search_whole(tmp_path):
    older = appended(tmp_path, ("é" * 999 + "\n") * 4500 + "y = 9\ny = 9\n", "y = 1\n")
    source = read_all(tmp_path, {"reduce": "sum"}, older=older).sources["y"]
    assert (source.reduced.value, source.reduced.line) == (1, 4503)
    assert not read_all(tmp_path, {"reduce": "sum", "last": 2}, older=older).values


def test_a_gradient(tmp_path):
    directory = WorkingDirectory(tmp_path, tmp_path / "stdout.log", {}, appended(tmp_path, TABLE, "1 2\n2 3\n"))
    for entry, expected in (({"column": "y"}, [2, 3]), ({"after": "step y"}, [1, 2, 2, 3])):
        [output] = stage_of(outputs={"y": entry}, objectives={"y": "minimize"}).outputs
        assert read_series(output, directory, "the gradient") == expected


@pytest.mark.parametrize(("new", "fails"), [("converged\n", False), ("diverged\n", True)])
def test_a_failure_pattern(tmp_path, new, fails):
    directory = WorkingDirectory(tmp_path, tmp_path / "stdout.log", {}, appended(tmp_path, "diverged\n", new))
    assert bool(matched_failure(stage_of(fail_if=[{"regex": "diverged"}]).fail_if, directory)) == fails
