"""OpenFOAM's restarts and reruns make one series, and other files that a glob matches do not."""

import glob
import os

import pytest

from bocli.execution.trial.result_files import WorkingDirectory
from tests.reading.reading import check, read_all, stage_of

BASE = "postProcessing/coeffs"
NAMES = [f"{BASE}/*/c*.dat", f"{BASE}/*/c.dat", f"{BASE}/0/c.dat"]


def write(folder, runs, header="# Coefficients\n# Time\tCd\n"):
    """Writes each run's rows, given as `time:value`, a second after those of the run before."""
    for second, (name, rows) in enumerate(runs.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + "".join(row.replace(":", "\t") + "\n" for row in rows.split()))
        os.utime(path, (second, second))


def reading(folder, file, stale=(), **entry):
    result = read_all(folder, {"file": file, "column": "Cd", **entry}, stale=stale)
    return result.values["y"] if result.values else result.read_faults["y"].message


@pytest.mark.parametrize("file", NAMES)
@pytest.mark.parametrize(
    ("runs", "total", "last"),
    [
        ({"0/c.dat": "1:1 2:2", "2/c.dat": "3:4 4:8", "10/c.dat": "11:16"}, 31, 16),
        ({"0/c.dat": "1:1 2:2 3:900 4:900 5:900", "2/c.dat": "3:4 4:8"}, 15, 8),
        ({"0/c.dat": "1:1 2:900 3:900", "2/c.dat": "2:2 3:4"}, 7, 4),
        ({"0/c.dat": "0.1:1 0.2:2 0.25:900 0.3:nan", "0.2/c.dat": "0.4:4"}, 7, 4),
        ({"0/c.dat": "1:900 2:900 3:900", "0/c_0.dat": "2:1"}, 1, 1),
        ({"0/c.dat": "1:1", "1/c.dat": "2:900 3:900", "1/c_1.dat": "2:2"}, 3, 2),
        ({"0/c.dat": "1:900", "0/c_0.dat": "1:1", "1/c.dat": "2:2"}, 3, 2),
        ({"0/c.dat": "1:900", "1/c.dat": "2:900", "0/c_0.dat": "1:1 2:2"}, 3, 2),
        ({"0/c.dat": "1:1", "1/c.dat": "", "1/c_1.dat": "2:2"}, 3, 2),
        ({"0/c.dat": "1:900", "0/c_0.dat": ""}, "no rows", "no rows"),
        ({"0/c.dat": "1:nan", "1/c.dat": "2:2"}, "coeffs/0/c.dat, line 3 has 'nan'", 2),
    ],
)
def test_each_step_counts_once_and_the_later_run_wins(tmp_path, file, runs, total, last):
    write(tmp_path / BASE, runs)
    check(reading(tmp_path, file, reduce="sum"), total)
    check(reading(tmp_path, file), last)


def test_a_window_and_a_condition_reach_across_runs(tmp_path):
    write(tmp_path / BASE, {"0/c.dat": "1:9 2:2", "2/c.dat": "3:4"})
    assert reading(tmp_path, NAMES[0], last=2, reduce="mean") == 3
    assert reading(tmp_path, NAMES[0], where="Time <= 2") == 2
    assert reading(tmp_path, f"{BASE}/2/c.dat", reduce="sum") == 4
    source = read_all(tmp_path, {"file": NAMES[0], "column": "Cd", "reduce": "max"}).sources["y"]
    assert [path.parent.name for path in (source.path, *source.paths)] == ["0", "0", "2"]
    assert source.text() == "1\t9"


def test_a_run_from_before_the_trial_is_no_part_of_the_series(tmp_path):
    write(tmp_path / BASE, {"0/c.dat": "1:900", "0/c_0.dat": "1:1", "1/c.dat": "2:2"})
    first, rerun, restart = (tmp_path.resolve() / BASE / name for name in ("0/c.dat", "0/c_0.dat", "1/c.dat"))
    assert reading(tmp_path, NAMES[2], stale=[first, restart], reduce="sum") == 1
    assert reading(tmp_path, NAMES[2], stale=[first, rerun], reduce="sum") == 2
    [output] = stage_of(outputs={"y": {"file": NAMES[2]}}, objectives={"y": "minimize"}).outputs
    patterns = WorkingDirectory(tmp_path, tmp_path / "out", {}).patterns(output.file)
    assert len({name for each in patterns for name in glob.glob(each, root_dir=tmp_path)}) == 3


def test_a_rerun_outside_a_time_folder(tmp_path):
    write(tmp_path, {"c.dat": "1:900", "c_0.dat": "1:1", "probe.dat": "1:2 2:3", "probe_1.dat": "1:900 2:900"})
    assert reading(tmp_path, "c.dat", reduce="sum") == 1
    assert reading(tmp_path, "probe.dat", reduce="sum") == 5


@pytest.mark.parametrize("header", ["# x Cd\n", "# Time = 20\n# x Cd\n"])
def test_snapshots_are_not_joined(tmp_path, header):
    write(
        tmp_path,
        {"20/c.dat": "30:900", "100/c.dat": "200:1", "s.dat": "1:2", "s_9.dat": "1:3", "s_10.dat": "2:4"},
        header,
    )
    assert [reading(tmp_path, file, reduce="sum") for file in ("*/c.dat", "s*.dat", "s.dat")] == [1, 4, 2]


@pytest.mark.parametrize(
    ("names", "file"), [(("0/c.dat", "0/c_bins.dat"), "*/c*.dat"), (("tail/0/c.dat", "wing/0/c.dat"), "*/0/c.dat")]
)
def test_files_of_different_kinds_are_ambiguous(tmp_path, names, file):
    write(tmp_path, dict.fromkeys(names, "1:1"))
    assert f"is ambiguous: `file` matches {names[0]} and {names[1]}" in reading(tmp_path, file)


def test_files_that_count_probes_are_no_rerun(tmp_path):
    for name, value in (("probe", 2), ("probe_0", 40), ("probe_1", 50)):
        (tmp_path / f"{name}.dat").write_text(f"# Time\tCd\n1\t{value}\n")
    check(reading(tmp_path, "probe.dat"), 2)
