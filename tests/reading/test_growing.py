"""What is read while a file grows equals what is read from the finished file."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bocli.config.settings import Output
from bocli.execution.trial.result_files import WorkingDirectory
from bocli.execution.trial.watch import Follower
from bocli.execution.witness import mark_of
from bocli.reading import growing
from bocli.reading.growing import Chunk, Series
from bocli.reading.text import open_text
from tests.reading.reading import stage_of

NUMBERS = [1.25, -30.5, 0.00125, 412.75, 5.5]
TABLE = "# Time Cd\n" + "".join(f"{index} {value}\n" for index, value in enumerate(NUMBERS, 1))
LOG = "".join(f"step\n\x1b[1mµ drag = {value}\x1b[0m\r\n" for value in NUMBERS)


def at_launch(folder, *paths):
    sizes = {path.resolve(): path.stat().st_size for path in paths}
    marks = {path: mark_of(str(path), size) for path, size in sizes.items()}
    return WorkingDirectory(folder, folder / "stdout.log", {}, sizes, older_marks=marks)


class Growing:
    def __init__(self, folder, output, older=b""):
        self.path = folder / "stdout.log"
        self.path.write_bytes(older)
        self.follower = Follower(None, at_launch(folder, self.path))
        self.series = Series(output, {})

    def write(self, data, mode="ab"):
        with self.path.open(mode) as file:
            file.write(data)
        for chunk in self.follower.read():
            self.series.feed(chunk)
        return self.series.values


@pytest.mark.parametrize(
    ("text", "output"),
    [(TABLE, Output("cd", column="Cd")), (LOG, Output("drag")), (LOG, Output("d", regex=re.compile(r"= (\S+)")))],
)
@given(cuts=st.lists(st.integers(0, 200), max_size=12))
def test_a_half_written_line_is_no_value(tmp_path_factory, text, output, cuts):
    file, data = Growing(tmp_path_factory.getbasetemp(), output), text.encode()
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), len(data)], strict=True):
        values = file.write(data[start:end])
        assert values == NUMBERS[: len(values)]
    assert file.series.values == NUMBERS


def test_a_block_is_watched_up_to_a_blank_line(tmp_path):
    file = Growing(tmp_path, Output("f", after=re.compile("begin"), until=re.compile("^$", re.MULTILINE)))
    assert file.write(b"f = 9\nbegin\nf = 1\n") == [1]
    assert file.write(b"f = 2\n\nf = 3\n") == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_log_is_followed_from_its_end_in_any_encoding(tmp_path, encoding):
    with (tmp_path / "log").open("w", encoding=encoding) as log:
        print("µ one", file=log, flush=True)
        with open_text(tmp_path / "log") as whole, open_text(tmp_path / "log") as followed:
            followed.seek(0, 2)
            print("µ two", file=log, flush=True)
            assert (whole.read(), followed.read()) == ("µ one\nµ two\n", "µ two\n")


def test_a_reduction_is_taken_at_each_step(tmp_path):
    file = Growing(tmp_path, Output("f", last=2, reduce="mean"))
    assert file.write(b"f = 1\nf = 3\nf = 7\n") == [2, 5]


def test_a_block_starts_the_series_afresh(tmp_path):
    file = Growing(tmp_path, Output("f", after=re.compile("^begin", re.M), until=re.compile("^end", re.M)))
    assert file.write(b"f = 1\n") == []
    assert file.write(b"begin\nf = 2\nend\nf = 3\n") == [2]
    assert file.write(b"f = 4\nbegin\nf = 5\n") == [5]


def test_a_file_that_is_written_anew_starts_the_series_afresh(tmp_path):
    file = Growing(tmp_path, Output("f"))
    file.write(b"f = 1\n")
    assert file.write(b"f = 2\nf = 3\n", "wb") == [2, 3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("half", "rest"), [("", ""), ("6 7.", "25\n")])
@pytest.mark.parametrize("most_bytes", [40, 1000])
def test_lines_from_before_the_run_are_no_values(tmp_path, monkeypatch, encoding, line_end, half, rest, most_bytes):
    def data(text):
        return text.replace("\n", line_end).encode(encoding)

    monkeypatch.setattr(growing, "MOST_BYTES", most_bytes)
    file = Growing(tmp_path, Output("cd", column="Cd", reduce="max"), data("\ufeff" + TABLE + half))
    assert file.write(b"") == file.write(data(rest + "# again\n")) == []
    assert file.write(data("1 2.5\n2 3.5\n")) == [2.5, 3.5]


def test_an_older_file_that_is_written_anew_is_all_new(tmp_path):
    file = Growing(tmp_path, Output("f"), b"f = 1\nf = 2\n")
    assert file.write(b"") == []
    assert file.write(b"f = 3\nf = 4\nf = 5\n", "wb") == [3, 4, 5]
    assert file.write(b"f = 1\nf = 2\n", "wb") == [1, 2]


def test_the_file_that_the_run_writes_is_followed(tmp_path):
    for name in ("0", "500"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "f.dat").write_text("# Time f\n501 9\n")
    file = stage_of(outputs={"f": {"file": "*/f.dat"}}, objectives={"f": "minimize"}).outputs[0].file
    follower = Follower(file, at_launch(tmp_path, *tmp_path.glob("*/f.dat")))
    assert all(chunk.is_stale for chunk in follower.read())
    (tmp_path / "0/f_0.dat").write_text("# Time f\n1 2\n")
    assert follower.read() == [Chunk("# Time f\n1 2\n", restarts=True)]


def test_stderr_is_followed(tmp_path):
    (tmp_path / "err").write_text("diverged\n")
    directory = WorkingDirectory(tmp_path, tmp_path / "out", {}, stderr=tmp_path / "err")
    assert [chunk.text for chunk in Follower.of_stderr(directory).read()] == ["diverged\n"]
    assert Follower.of_stderr(WorkingDirectory(tmp_path, tmp_path / "err", {})).read() == []


def test_a_finished_run_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(growing, "MOST_BYTES", 100)
    file = Growing(tmp_path, Output("f"), b"f = -1\n")
    file.path.write_text("\n".join(f"f = {index}" for index in range(-1, 500)))
    for chunk in file.follower.read_to_end():
        file.series.feed(chunk)
    assert file.series.values == list(range(500))


def test_another_label_is_no_value_in_whichever_piece_it_comes(tmp_path):
    file = Growing(tmp_path, Output("drag"))
    for line in (b"viscous drag = 1\n", b"drag = 5\n", b"viscous drag = 2\n", b"drag = 6\n", b"viscous drag = 3\n"):
        file.write(line)
    assert file.series.values == [5, 6]


def test_what_is_ambiguous_or_changes_its_unit_is_no_number(tmp_path):
    mixed = Growing(tmp_path, Output("f", column="max")).write(b"t field max\n1 p 8\n1 U 2\n")
    rescaled = Growing(tmp_path, Output("f")).write(b"f = 900 N\nf = 1.5 kN\n")
    assert math.isnan(mixed[-1]) and math.isnan(rescaled[-1])


def test_of_a_long_backlog_only_the_header_and_the_end_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(growing, "MOST_BYTES", 100)
    rows = "".join(f"{index} {index}.5\n" for index in range(1, 1000))
    values = Growing(tmp_path, Output("cd", column="Cd")).write(f"# Time Cd\n{rows}".encode())
    assert 5 < len(values) < 15 and values == [index + 0.5 for index in range(1000 - len(values), 1000)]
