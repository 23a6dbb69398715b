"""Each case is an `outputs:` entry, the text that a solver left, and the value or the reason that it must give."""

import re
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bocli.errors import InputError
from bocli.execution.trial.result_files import WorkingDirectory, absent_files, matched_failure
from bocli.reading.text import Block
from tests.needs import outside_data
from tests.reading import printed
from tests.reading.reading import check, read_all, stage_of

TIP = {"after": "displacements.*", "until": "stresses"}
MASS = {"after": "total mass for set EALL", "until": "total mass moment"}
SOLVER_SAMPLES = [
    (printed.NGSPICE, "gain", {}, 70.85327),
    (printed.NGSPICE, "ugf", {}, 5.35488e7),
    (printed.NGSPICE, "y", {"regex": r"^pm\s*=\s*(\S+)"}, 24.24184),
    (printed.NGSPICE_FAILED, "gain", {}, 64.91882),
    (printed.NGSPICE_FAILED, "ugf", {}, "ugf is missing"),
    (printed.NGSPICE_STDERR, "pm", {}, "pm is missing"),
    (printed.NGSPICE_MEASURES, "Trise", {}, 2.197212e-06),
    (printed.NGSPICE_MEASURES, "vmax", {}, 0.9999546),
    (printed.NGSPICE_MEASURES, "trig", {}, 1.058659e-07),
    (printed.NGSPICE_MEASURES, "dbl", {}, "dbl is not a number: in stdout, line 3 has 'failed'"),
    (printed.POLAR, "y", {"column": "CL"}, 1.0157),
    (printed.POLAR, "y", {"column": "cd"}, 0.00965),
    (printed.POLAR, "y", {"column": 5}, -0.1229),
    (printed.POLAR, "y", {"row": "CL / CD"}, 1.0157 / 0.00965),
    (printed.POLAR, "y", {"column": "CLL"}, "Did you mean 'CL'?"),
    (printed.POLAR_UNCONVERGED, "y", {"column": "CL"}, "no rows"),
    (printed.POLAR_UNCONVERGED, "y", {"column": 2}, "no rows"),
    (printed.XFOIL_UNCONVERGED, "CD", {}, 0.08142),
    (printed.XFOIL_OVERFLOW, "CD", {}, "not finite"),
    (printed.XFOIL_OVERFLOW, "CD", {"until": "0.2853"}, "line 2 has '*********'"),
    (printed.XFOIL_OVERFLOW, "y", {"regex": r"CD =\s*(\S+)", "reduce": "min"}, "not a number"),
    (printed.XFOIL_OVERFLOW, "y", {"column": 2}, 66.3397),
    (printed.XFOIL_OVERFLOW, "y", {"column": 3}, "not a number"),
    (printed.SURFACE_SCALAR, "y", {"column": "areaAverage(p)"}, -3.34125828e-02),
    (printed.SURFACE_SCALAR, "y", {"column": 2}, -3.34125828e-02),
    (printed.SURFACE_VECTOR, "y", {"column": "max(U)"}, "columns 2, 3, 4"),
    (printed.SURFACE_VECTOR, "y", {"column": 3}, 1.04377905e-02),
    (printed.SURFACE_VECTOR, "y", {"column": "Time"}, 107),
    (printed.FORCE_1912, "y", {"column": "total_x"}, 2.32484077e-01),
    (printed.FORCE_1912, "y", {"column": "viscous_z"}, -1.36098552e-21),
    (printed.FORCE_2412, "y", {"column": "pressure_y"}, -1.18062136),
    (printed.FORCE_2412, "y", {"row": "hypot(total_x, c3)"}, (2.32484077e-01**2 + 1.18723170**2) ** 0.5),
    (printed.COEFFICIENT_1912, "y", {"column": "Cl"}, -2.37446339),
    (printed.COEFFICIENT_1912, "y", {"column": "Cl(r)"}, -8.39448348),
    (printed.COEFFICIENT_2412, "y", {"column": "Cl"}, -2.37446339),
    (printed.COEFFICIENT_2412, "y", {"column": "Cd(f)"}, 1.41971577),
    (printed.PROBES_1912, "y", {"column": 5}, -0.053334328),
    (printed.PROBES_1912, "y", {"column": "1"}, "columns 5, 6, 7"),
    (printed.PROBES_2412, "y", {"column": 2}, 1.0518812),
    (printed.PROBES_2412, "y", {"column": "0"}, "columns 2, 3, 4"),
    (printed.SOLVER_INFO, "y", {"column": "p_final"}, 1.84010070e-08),
    (printed.SOLVER_INFO, "y", {"column": 3}, 2.08083570e-07),
    (printed.SOLVER_INFO, "y", {"column": "U_converged"}, "has 'false'"),
    (printed.BEAM, "y", {**TIP, "column": 3}, -76.43195),
    (printed.BEAM, "y", {"column": "vy"}, -76.43195),
    (printed.BEAM, "y", {"after": "stresses", "column": 3, "reduce": "absmax"}, 87.40187),
    (printed.BEAM, "y", {"after": "stresses", "row": "sxx - c4", "reduce": "max"}, 87.40187 - 20.13354),
    (printed.BEAM_MASS, "y", {**MASS, "column": 1, "reduce": "sum"}, 4.000007e-04),
    (printed.BEAM_MASS, "y", {**MASS, "after": "total mass for.*"}, 4.000007e-04),
    (printed.BEAM_MASS, "y", {"regex": r"total mass for set EALL.*\s+(\S+)"}, 4.000007e-04),
    (printed.BEAM_TINY, "y", {"column": 2}, -8.050566e-121),
    (printed.BEAM_TINY, "y", {"regex": r"^ +25 \S+ \S+ +(\S+)"}, 4.279076e-116),
]


@pytest.mark.parametrize(("text", "name", "entry", "expected"), SOLVER_SAMPLES, ids=range(len(SOLVER_SAMPLES)))
def test_what_real_solvers_print(read, text, name, entry, expected):
    check(read(text, name, **entry), expected)
    check(read(text.replace("\n", "\r\n"), name, **entry), expected)


@pytest.mark.parametrize(
    ("file", "name", "number", "rows", "last", "mean"),
    [
        ("openfoam_coefficient.dat", "Cd", 2, 300, 3.10015677, 3.099480602),
        ("openfoam_forces.dat", 2, 2, 80, 3.4312219511e02, 340.8217327),
        ("su2_history.csv", "rms[P]", 4, 631, -8.478490551, -8.597478607),
        ("xfoil_polar.txt", "CL", 2, 40, 1.0808, 0.98414),
        ("fluent_torque-rfile.out", "torque", 2, 1039, 0.05971462172572913, 0.05989641573),
    ],
)
def test_tables_by_other_authors(read, file, name, number, rows, last, mean):
    text = outside_data(file).read_bytes()
    for column in (name, number):
        assert read(text, column=column) == last
        assert read(text, column=column, last=10, reduce="mean") == pytest.approx(mean, rel=1e-9)
    assert read(text, row="1 + 0 * c1", reduce="sum") == rows


def test_a_name_for_nested_vectors_is_refused_with_its_columns(read):
    assert "columns 2, 3, 4, 5, 6, 7, 8, 9, 10;" in read(
        outside_data("openfoam_forces.dat").read_bytes(), column="forces"
    )


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("a,b\n1,2\n3,4\n", "b", 4),
        ("\ufeffa;b\n1,5;2,5\n;\n", "a", 1.5),
        ("a\tb\n1,5\t2,5\n", "b", 2.5),
        ("Lift force\tDrag force\n1\t2\n", "Drag force", 2),
        ("Lift force   Drag force\n1 2\n", "Drag force", 2),
        ("t (s) Drag (N)\n1 2\n", "Drag", 2),
        ("t drag\n(s) (N)\n1 2\n", "drag", 2),
        ("a\tb\tc\n1\t2\t3\n4\t\t6\n", "b", "not a number"),
        ("a,b,c\n1,2,3\n4,,6\n", "c", 6),
        ('My run\n\n"a b","c,d"\n"1","2"\n', "c,d", 2),
        ('VARIABLES = "x", "cp"\nZONE T="wall"\n1 2\n', "cp", 2),
        ("+---+---+\n| it| cd|\n+---+---+\n| 1| 0.5|\n", "cd", 0.5),
        ("part,kind,mass\nwing,alloy,1.5\ntail,alloy,2.5\n", "mass", 2.5),
        ("part,mass\nwing,1.5\ntail,failed\n", "mass", "has 'failed'"),
        ("when,y\n2024-01-05 12:00:00,7\n", "y", 7),
        ("drag 1.5\nlift 2.5\n", 2, 2.5),
        ("a b c\n1 2 3\nWriting restart file\n4 5 6\nDone\n", "b", 5),
        ("a b c\n1 2 3\n\nTOTAL 2 9\n", "c", 3),
        ("a b\n1 2\n\nc d\n3 4\n", "b", 2),
        ("# a b\n1 2\n# b a\n3 4\n", "b", 3),
        ("a b c\n1 2 3\n4 5.1", "b", "cut short"),
        ("a b c\n1 2 3\n4 5\n", "c", "cut short"),
        ("a b c\n1 2 3\n4 nan 6\n", "b", "not finite"),
        ("a b c\n1 2 3\n4 -nan(ind) 6\n", "c", 6),
        ("a b c\n1 2 3\n4 diverged diverged\n", "b", "not a number"),
        ("a b c d\n1 2 3 4\n5************ 8\n", "c", "cut short"),
        ("a\n1\n*********\n", "a", "not a number"),
        ("a b c\n1.0E+00-2.0E+00-3.0D+00\n", "c", -3),
        ("Index frequency v(out)\n-------\n0\t1e0\t0.9,\t-0.1\t\n", "v(out)", "columns 3, 4"),
        ("Index frequency v(out)\n-------\n0\t1e0\t0.9,\t-0.1\t\n", "frequency", 1),
        ("time a time b\n1 2 1 3\n", "time", 1),
        ("CL cl\n1 2\n", "Cl", "columns 1, 2"),
        ("# Time\tfield\tat\tmax\n9\tp\t(1 2 3)\t0.5\n10\tmag(U)\t(1 2 3)\t1.5\n", "max", 1.5),
        ("t patch min max\n9 inlet 1 2\n8 outer wall 3 5\n", "max", "does not line up"),
        ("2\n1 2 3\n4 5 6\n", 3, 6),
        ("a b\n1 2 3\n", "b", "give a number"),
        ("a b\n1 2\n", 3, "no column 3; the table has 2"),
    ],
)
def test_tables(read, text, column, expected):
    check(read(text, column=column), expected)


@given(
    table=st.lists(st.tuples(*[st.floats(-1e299, 1e299)] * 3), min_size=1, max_size=4),
    separator=st.sampled_from([" ", "   ", "\t", ",", ", ", ";", " | "]),
    heading=st.sampled_from(["{}", "# {}", "Run 3 of 7\n\n{}\n-----"]),
)
def test_any_table_of_numbers_reads_back(tmp_path_factory, table, separator, heading):
    folder = tmp_path_factory.getbasetemp()
    lines = [heading.format(separator.join("abc")), *(separator.join(map(repr, row)) for row in table)]
    (folder / "stdout.log").write_text("\n".join(lines) + "\n")
    assert read_all(folder, {"column": "b", "reduce": "min"}).values == {"y": min(row[1] for row in table)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("drag = 1\ndrag: 2\n", 2),
        ('drag = 1\n{"drag": 2}\n', 2),
        ('{"drag": 2}\ndrag=3, lift=4\n', 3),
        ('{"drag": 2, "old": {"drag": 1}, "note": "drag: 0"}\n', 2),
        ("{'drag': 2.5}\n", 2.5),
        ('{\n  "drag": 2.5\n}\n', 2.5),
        ("Final drag: 1.5 N.\n", 1.5),
        ("The drag = 1.5.\n", 1.5),
        ("drag = 1\nlift/drag = 50\nskin_drag = 3\ndrag_max = 4\nif drag == 5\n", 1),
        ("DRAG = 1.5D+02\n", 150),
        ("DRAG = 1\nDrag = 2\n", "could be DRAG or Drag"),
        ("drag = 1\ndrag =*********\n", "not a number"),
        ("drag = 1\ndrag = \n", "not a number"),
        ("drag = 1,5\n", "has '1,5'"),
        ("drag = 0.9,-0.1\n", "not a number"),
        ("drag = 9\n\x1b[1;32mdrag\x1b[0m = 1.5\x1b[0m\n", 1.5),
        ("drag = 1.2k\n", "not a number"),
        ("drag = 1_0\n", "not a number"),
        ("drag = 1e999\n", "not finite"),
        ('drag = 1\n{"drag": null}\n', "not a number"),
        ('{"drag": NaN}\n', "not finite"),
        ('{"drag": true}\n', "not a number"),
        (b"\xff\xfe\x00junk\ndrag = 2\n", 2),
        ("1.5\n", "nothing like 'drag = 1.2'"),
        ("", "it is empty"),
    ],
)
def test_by_name(read, text, expected):
    check(read(text, "drag"), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("iteration 5\n 1.5e-3 \n\n", 0.0015),
        ("value = 9\n2", 2),
        ("value = 9\ndone\n", 9),
        ("Final value: 9\n", 9),
        ("Initial value: 9\ndiverged\n", "should be one number"),
        ("10%\r100%\r2.5\n", 2.5),
        ("1.5\nnan\n", "not finite"),
        ("1.5\n*******\n", "not a number"),
        ("1.5\ndone\n", "the last line should be one number, but is 'done'"),
        ("1.5 2.5\n", "should be one number"),
        (b"\xff\xfe\n", "should be one number"),
    ],
)
def test_the_lone_value(read, text, expected):
    check(read(text, "value"), expected)


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        ('{"forces": {"lift": 1.5}}', "forces.lift", 1.5),
        ('{\n "a": [\n  {"b": 1},\n  {"b": 2}\n ]\n}', "a.0.b", 1),
        ('{"a": [{"b": 1}, {"b": 2}]}', "a[-1].b", 2),
        ("[\n 1,\n 2\n]", "0", 1),
        ('{"a.b": {"c": "3"}}', "a.b.c", 3),
        ('[12:00] start\n{"a": 1}\n{"a": 2}\n{"b": 3}\n[info] done\n', "a", 2),
        ('{"a": 1}\n{"a": 2.', "a", "broken"),
        ('{"a": [1, 2]}', "a.2", "no JSON has a value at 'a.2'"),
        ('{"a": {"b": 1}}', "a", "not a number"),
        ('{"a":' * 5000, "a", "broken"),
    ],
    ids=range(10),
)
def test_json(read, text, path, expected):
    check(read(text, json=path), expected)


SERIES = [3, -7, 1, 4]


@pytest.mark.parametrize(
    ("reduction", "expected"),
    {
        **{"last": 4, "first": 3, "mean": 0.25, "median": 2, "min": -7, "max": 4, "absmax": 7, "sum": 1},
        **{"std": statistics.pstdev(SERIES), "range": 11},
    }.items(),
)
def test_reductions_of_the_last_values(read, reduction, expected):
    text = "".join(f"r = {each}\n" for each in ["nan", *SERIES])
    check(read(text, regex=r"= (\S+)$", last=4, reduce=reduction), expected)
    check(read(f'{{"r": {SERIES}}}', json="r", reduce=reduction), expected)
    check(read(text, regex=r"= (\S+)$", last=6, reduce=reduction), "there are 5, and `last` asks for 6")


def test_a_regex_may_take_in_the_comma_after_a_number_but_not_within_it(read):
    assert read("residual = 1e-05, No Iterations 3\n", regex=r"residual = (\S+)") == 1e-5
    assert "not a number" in read("residual = 1,5\n", regex=r"residual = (\S+)")


def test_blocks(read):
    text = "start\nv 1\nend\nstart here\nv 2\nv 3\n\nv 4\n"
    assert read(text, after="^start", until="^$", regex=r"^v (\d)", reduce="sum") == 5
    assert read(text, after="^start.*", until=r"^\s*$", regex=r"^v (\d)", reduce="sum") == 5
    assert read(text, after="^start", until="absent", regex=r"^v (\d)") == 4
    assert "nothing matches `after`" in read(text, after="absent", regex=r"^v (\d)")


def test_a_row_may_use_the_trials_values_and_never_hides_a_nan(read):
    assert read("a b\n1 4\n", row="b / x") == 8
    assert "not a number" in read("a b\n1 nan\n", row="max(a, b)")
    assert "division by zero" in read("a b\n1 0\n", row="a / b")


def test_of_several_files_the_last_in_numeric_order_that_is_not_stale(tmp_path):
    names = ["constant", "1e-05", "0.25", "0.5", "20", "100"]
    for index, name in enumerate(names):
        (tmp_path / name).mkdir()
        (tmp_path / name / "f7").write_text(str(index))
    paths = [tmp_path.resolve() / name / "f7" for name in names]
    for index in range(len(names)):
        assert read_all(tmp_path, {"file": "*/f{{trial}}"}, stale=paths[index + 1 :]).values == {"y": index}
    assert "was there before the run" in read_all(tmp_path, {"file": "*/f7"}, stale=paths).read_faults["y"].message
    assert "there is no file absent" in read_all(tmp_path, {"file": "absent"}).read_faults["y"].message


def test_the_line_that_a_value_came_from(tmp_path):
    (tmp_path / "stdout.log").write_text(printed.BEAM_MASS)
    source = read_all(tmp_path, {"regex": r"total mass for.*\s+(\S+)"}).sources["y"]
    assert (source.reduced.line, source.text()) == (5, "4.000007E-04")


def test_failure_patterns(tmp_path):
    (tmp_path / "log.checkMesh").write_text(printed.CHECK_MESH)
    (tmp_path / "stdout.log").write_text(printed.XFOIL_UNCONVERGED)

    def failure(**entry):
        return matched_failure(
            stage_of(fail_if=[entry]).fail_if, WorkingDirectory(tmp_path, tmp_path / "stdout.log", {})
        )

    assert "log.checkMesh has 'Failed 4 mesh checks'" in failure(file="log.*", regex=r"Failed \d+ mesh checks")
    assert "stdout has 'Convergence failed'" in failure(regex="Convergence failed")
    assert failure(file="absent", regex=".") == failure(regex="Failed") == ""
    assert "log.checkMesh has" in failure(file="LOG.checkmesh", regex="Failed")


def test_a_pattern_with_no_file_searches_stderr_too(tmp_path):
    (tmp_path / "err").write_text("no convergence\n")
    directory = WorkingDirectory(tmp_path, tmp_path / "out", {}, stderr=tmp_path / "err")
    assert "stderr has 'no conv'" in matched_failure(stage_of(fail_if=[{"regex": "no conv"}]).fail_if, directory)


def test_the_files_that_patterns_name_in_vain(tmp_path):
    (tmp_path / "log.Mesh").touch()
    entries = [{"regex": "bad"}, *({"regex": "bad", "file": file} for file in ("log.mesh", "log.*", "log.msh"))]
    [message] = absent_files(stage_of(fail_if=entries).fail_if, WorkingDirectory(tmp_path, tmp_path / "out", {}))
    assert "there is no file log.msh" in message


def test_last_needs_a_reduction(read):
    with pytest.raises(InputError, match="`last: 3` needs a `reduce`"):
        read("", column=2, last=3)


@given(
    text=st.text("ab1\n", max_size=120), pattern=st.sampled_from([r"^a(1{1,3})$", r"b\n(a)", r"(?<=a)1", r"\Aa|b\Z"])
)
def test_the_sliding_window_finds_what_one_search_would(tmp_path_factory, text, pattern):
    path, regex = tmp_path_factory.getbasetemp() / "window", re.compile(pattern, re.MULTILINE)
    path.write_text(text)
    found = [(each.offset + each.match.start(), each.line) for each in Block(path).find(regex, whole=0, reach=5)]
    assert found == [(each.start(), text.count("\n", 0, each.start()) + 1) for each in regex.finditer(text)]


def test_a_file_of_a_few_megabytes_is_searched_whole(read):
    padding = "0, " * 1_000_000
    assert read(f"start\n{padding}\nmass 5\n", regex=r"(?s)start.*mass (\S+)") == 5
    assert read(f'{{"field": [{padding}0], "mass": 5}}', json="mass") == 5


def test_a_log_of_several_windows(read):
    text = "cd = 1\n" + ("é" * 99 + "\n") * 20_000 + "cd = 2\n" + "x" * 5_000_000 + "\ncd = 4\n7\n"
    assert read(text, regex=r"^cd = (\d)", reduce="sum") == read(text, "value") == 7
    assert read(text, regex=r"^cd = (\d)") == read(text, "cd") == 4


@pytest.mark.parametrize(
    ("text", "regex", "expected"),
    [
        ("Cd = 1.5e-3", r"Cd = ([0-9.]+)", "has 1.5e-3, of which the regex takes only 1.5"),
        ("Cd = 1.5D+03", r"Cd = ([-+0-9.eE]+)", "has 1.5D+03"),
        ("Cd = -1.5", r"Cd.*?([0-9.]+)", "has -1.5"),
        ("Cd = 12.5", r"Cd.*(\d+\.\d+)", "has 12.5"),
        ("Time = 0.5", r"Time = (\d+)", "has 0.5"),
        ("Time = 0.5\nTime = 2", r"Time = (\d+)", 2),
        ("took 12. Then", r"took (\d+)", 12),
        ("Time = 12.000", r"Time = (\d+)", 12),
        ("run-7 ended", r"run.(\d+)", 7),
        ("angle 5deg", r"angle (\d+)", 5),
        ("lift -1.5", r"lift -?([0-9.]+)", 1.5),
        (" 32.4257160.0000", r"^(.{8})", 32.4257),
        ("1.0E+00-2.0E+00", r"^(\d\.\d+E.\d+)", 1),
    ],
)
def test_a_regex_never_takes_part_of_a_number(read, text, regex, expected):
    check(read(text, regex=regex), expected)


@pytest.mark.parametrize("formula", ["lift / drag", "lift/drag", "2*drag", "(a + b) * drag", "lift + drag"])
def test_the_end_of_a_formula_is_not_the_name(read, formula):
    assert read(f"INFO - drag = 1.5\n{formula} = 30\n", "drag") == 1.5


@pytest.mark.parametrize(("reduction", "line"), [("min", 2), ("max", 1), ("absmax", 2), ("mean", 3), ("first", 1)])
def test_the_line_shown_is_that_of_the_value_picked(tmp_path, reduction, line):
    (tmp_path / "stdout.log").write_text("5\n-7\n1\n")
    assert read_all(tmp_path, {"column": 1, "reduce": reduction}).sources["y"].reduced.line == line


def test_a_fault_in_a_block_says_which_block(read):
    assert "in stdout after the last 'MASS', " in read("MASS\n1 2\nTOTAL MASS\n", after="MASS", column=2)
