"""Output that could be mistaken for another number, and ordinary output that a strict reader could refuse."""

import pytest

from bocli.reading.entries import FaultKind
from tests.reading.reading import check, read_all

SPACED = "Iter Cd Cl\n1 1.5 0.41\n2 1.4 0.43\n"
COMMAS = SPACED.replace(" ", ",")
FIXED = "  Iter      Cd      Cl\n     1    1.50    0.41\n     2    1.40    0.43\n"
EXPONENTS = "Iter Cd\n1 1.5200E-03\n2 1.4100E-03\n"


@pytest.mark.parametrize("column", ["Cd", 2])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (COMMAS + '3,"1,200.25",0.45\n', "has '1,200.25'"),
        (COMMAS + "3,1,200.25,0.45\n", "does not line up"),
        (COMMAS + '3,"1,200",0.45\n', "in doubt"),
        (COMMAS + '3,"1,25","0,45"\n', 1.25),
        (COMMAS + "3,0.45\n", "'3,0.45'"),
        (COMMAS + "3,1.2,0.45,\n", 1.2),
        (SPACED + "1,000 1.2 0.45\n", 1.2),
        (SPACED + "1 000 1.2 0.45\n", "does not line up"),
        (SPACED + "3 1,200 0.45\n", "in doubt"),
        ("Iter;Cd;Cl\n1;1,5;0,41\n2;1.200;0,45\n", "in doubt"),
        ("Iter;Cd;Cl\n1;1,250;0,45\n", 1.25),
        ("Iter Cd Cl\n1 1,250 0,45\n", 1.25),
        ("| Iter | Cd |\n| 1 | 1,25 |\n", 1.25),
        (SPACED + "3* 1.2 0.45\n", 1.2),
        (SPACED + "*3 1.2 0.45\n", 1.2),
        (SPACED + "* 3 1.2 0.45\n", "'* 3 1.2 0.45'"),
        (SPACED + "! 3 1.2 0.45\n", "does not line up"),
        (SPACED + "3 1.2* 0.45\n", "has '1.2*'"),
        (SPACED + "3 1.2 0.45 *\n", 1.2),
        (SPACED + "3 1.2 0.45 (converged after 3 steps)\n", 1.2),
        (SPACED + "saving...3 1.2 0.45\n", "does not line up"),
        (SPACED + "31.20.45\n", "does not line up"),
        (SPACED + "3r 1.2 0.45\n", "does not line up"),
        (SPACED + "\n10 n/a n/a\n", "does not line up"),
        (SPACED + "\n*** *** ***\n", "does not line up"),
        (SPACED + "Warning: 10 1.2 0.45\n", "does not line up"),
        (SPACED + "3 1.2 0.45\n2026-01-01 12:00:00 done\n\x1a", 1.2),
        ("Iter,Cd,note\n1,1.5,ok\n2,1.4\n", 1.4),
        (SPACED + "3 diverged\n", "'3 diverged'"),
        (SPACED + "3 1.2Segmentation fault (core dumped)\n", "cut short"),
        (SPACED + "\0\0\0\0", "cut short"),
        (SPACED + "3 1.2 0.45\nDone.\nCPU 12.5 13.1\n", 1.2),
        (SPACED + "3 1.2 0.45\n\nDone.\n\nCPU 12.5 13.1\n", 1.2),
        (SPACED + "3 1.2 0.45\n3 iterations were needed in all\n", 1.2),
        (SPACED + "Timing:\n12.5 13.1 14.2\n", "may or may not belong"),
        (SPACED + "Writing restart file\n3 1.2 0.45\n", 1.2),
        (SPACED + "Restarting\n3 0.45\n", "does not line up"),
        (SPACED + "Iter Cd Cl\n3 1.", "cut short"),
        (SPACED + "3 0.45\n", "does not line up"),
        (FIXED + "     3            0.45\n", "has ''"),
        (FIXED + "     3            0.45  ok\n", "has ''"),
        (FIXED + "          1.20    0.45\n", 1.2),
        (FIXED + "     3    1.20\n", 1.2),
        (FIXED + "     3    1.2\n", "cut short"),
        (EXPONENTS + "3 1.31", "cut short"),
        (EXPONENTS + "3 1.3100E-0", "cut short"),
        (EXPONENTS + "3 1.3100E-03", 1.31e-3),
        ("Iter Cd\n1 0.1520\n2 0.1410\n3 0.13", "cut short"),
        ("Iter Cd\n1 1.5\n2 1.375\n3 1.25", 1.25),
        (SPACED + "3 1.2 0.4", 1.2),
        (SPACED + "3 -1e+300 0.45\n", "probe outside the mesh"),
        (SPACED + "3 −1.2 0.45\n", -1.2),
        ("Iter,Cd,Cl\n1,1.5,0.41\n2,(1.2),0.45\n", "has '(1.2)'"),
        (SPACED + "\x1b[32m3 1.\x1b[1m2\x1b(B\x1b[m 0.45\x1b[K\n", 1.2),
    ],
)
def test_the_last_row(read, text, column, expected):
    check(read(text, column=column), expected)


FLUENT = """\
\titer\t\tscalar-0

\t1\t\t1.000000e+00
\t2\t\t3.100000e-05
Hybrid initialization is done.

  iter  continuity  x-velocity  y-velocity           k       omega     time/iter
    50  1.2000e-03  2.1000e-05  1.1000e-05  4.0000e-04  3.0000e-04  0:00:09   50
 Reversed flow on 12 faces of pressure-outlet 5.
    51  1.1000e-03  2.0000e-05  1.0000e-05  3.9000e-04  2.9000e-04  0:00:08   49
!   52 solution is converged
    52  9.9000e-04  1.9000e-05  9.0000e-06  3.8000e-04  2.8000e-04  0:00:08   48
"""
ABAQUS = """\
                              E I G E N V A L U E    O U T P U T

 MODE NO      EIGENVALUE              FREQUENCY         GENERALIZED MASS   COMPOSITE MODAL DAMPING
                             (RAD/TIME)   (CYCLES/TIME)


       1*      16.000         4.0000        0.63662         1.0000         0.0000
       2       225.00         15.000         2.3873         1.0000         0.0000
"""


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        (FLUENT, "iter", 52),
        (FLUENT, "continuity", 9.9e-4),
        (FLUENT, "omega", 2.8e-4),
        ("iter a\n1 2\n\niter b c\n7 8 9 10 11\n", "iter", "may or may not belong"),
        (SPACED + "\nWriting restart file\n3 1.2 0.45\n", "Cd", "may or may not belong"),
        (SPACED + "Mesh cells faces\n1 2000 4000\n", "Cd", "may or may not belong"),
        (SPACED + "\nMesh cells faces\n1 2000 4000\n", "Cd", 1.4),
        (SPACED + "Run time summary\nCPU 12.5 13.1\n", "Cd", 1.4),
        (ABAQUS, "EIGENVALUE", 225),
        (ABAQUS, "GENERALIZED MASS", 1),
        (ABAQUS, "FREQUENCY (CYCLES/TIME)", 2.3873),
        (ABAQUS, "FREQUENCY", "columns 3, 4"),
        ("x[m],Normal Velocity[m/s]\n1,2\n", "Normal Velocity", 2),
        ("x[m] Normal Velocity[m/s]\n1 2\n", "Normal Velocity", 2),
        ("t(s) Drag(N)\n1 2\n", "Drag", 2),
        ("Time Cd(f)\n1 2\n", "Cd", "no column 'Cd'"),
        ("part mass\ninlet 1,5\n", "mass", "is missing"),
        ("part mass cost\nwing 1.5 7\ntail 2.5\n", "mass", "does not line up"),
    ],
    ids=range(18),
)
def test_headings(read, text, column, expected):
    check(read(text, column=column), expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("drag = 1 234.5", "'drag = 1 234.5', which is more than one number"),
        ("drag = 1\u202f234,5", "more than one number"),
        ("drag = 1'234.5", "not a number"),
        ("drag = 1.5 x 10^-3", "more than one number"),
        ("drag = 1.5 × 10⁻³", "more than one number"),
        ("drag = 0.500 e 6", "more than one number"),
        ("drag = 1.0 + 0.2 = 1.2", "more than one number"),
        ("drag = 2 * pi", "more than one number"),
        ("drag = 1 1/2", "more than one number"),
        ("drag = 2.0 -> 1.5", "more than one number"),
        ("drag = 1.5 +/- 0.1", 1.5),
        ("drag = 1.5 +- 0.1", 1.5),
        ("drag = 1.5 1/s", 1.5),
        ("drag = 1.5 (3 steps) 12:00:01", 1.5),
        ("drag = 1.5 - converged", 1.5),
        ("\x1b[01;31m\x1b[Kdrag\x1b[m\x1b[K = 1.5", 1.5),
        ("\x1b[1mdrag\x1b(B\x1b[m = 1.5", 1.5),
        ("\x1b[1mdrag\x1b[m\x0f = 1.5", 1.5),
        ("working\x1b[2K\x1b[1Gdrag = 1.5", 1.5),
        ("\x1b]0;solver\x07drag = 1.5", 1.5),
        ("converged...drag = 1.5", 1.5),
        ("converged---drag = 1.5", 1.5),
        ("step 3 / 10 drag = 1.5", 1.5),
        ("U = 3 m/s drag = 1.5", 1.5),
        ("Clb Cnr / Clr drag = 2.4", 9),
        (" Clb*Cnr/Clr drag = 2.4", 9),
        ("wing.drag = 2.4", 9),
        ("drag: PP(v(out))=1.25 FROM 0 TO 0.002", 1.25),
        ("drag: v(out)=1.25 at 0.002", 1.25),
        ("drag: v(out)=0.5 AT 0.002", "not a number"),
    ],
)
def test_a_name_after_an_earlier_value(read, line, expected):
    check(read(f"drag = 9\n{line}\n", "drag"), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cd = 0.5\nCd = NaN\n", "line 2 has 'NaN'"),
        ("Cd = 0.5\nCd = ******\n", "line 2 has '******'"),
        ("Cd = 1,5\n", "has 1,5"),
        ("Cd = 1,234.5\n", "has 1,234.5"),
        ("Cd = 1.5 x 10^-3\n", "has 1.5 x 10^-3"),
        ("Cd = 1.5, Cl = nan\n", 1.5),
        ("Cd = 0.5\nCd = -0.25\n", "has -0.25, which the regex does not match"),
        ("Cd = 0.5\nCd =-0.25\n", "does not match"),
        ("Cd = 0.5\nCd = failed\n", "has 'failed'"),
        ("Cd = 0.5\nCd = ", "not a number"),
        ("Cd = -0.25\nCd = 0.5\nCd = drag / q\n", 0.5),
    ],
)
def test_a_narrow_regex(read, text, expected):
    check(read(text, regex=r"Cd = ([0-9.]+)"), expected)


def test_a_reduction_covers_the_values_that_a_narrow_regex_misses(read):
    text = "Cd = 0.5 (wing)\nCd = -0.25 (tail)\nCd = 1.5 (wing)\n"
    assert "line 2 has -0.25" in read(text, regex=r"Cd = ([0-9.]+)", reduce="mean")
    assert read(text, regex=r"Cd = (\S+) \(wing", reduce="mean") == 1


def test_the_time_of_either_openfoam(read):
    for unit in ("", "s"):
        text = "".join(f"Time = {step}{unit}\n\nExecutionTime = 0.5 s\n" for step in (119, 120))
        assert read(text, regex=r"^Time = (\d+)") == read(text, regex=r"^Time = (\d+)", reduce="max") == 120


@pytest.mark.parametrize(("name", "label"), [("drag", "drag = "), ("value", "")])
def test_a_file_that_ends_within_a_printed_number(read, name, label):
    text = f"{label}1.5200E-03\n{label}1.3100E-03"
    assert read(text, name) == 1.31e-3
    assert "cut short" in read(text.removesuffix("00E-03"), name)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("padding", [0, 300_000])
def test_utf_16(read, encoding, padding):
    text = "\ufeff" + "." * padding + "\r\n" + SPACED.replace("\n", "\r\n") + "drag = 1.5\r\n"
    assert read(text.encode(encoding), "drag") == 1.5
    assert read(text.encode(encoding), column="Cd") == 1.4


MIN_MAX = "# Time\tfield\tmin\tmax\n1\tp\t-1\t7\n1\tmag(U)\t0\t3\n2\tp\t-2\t5\n2\tmag(U)\t0\t4\n"


def test_where_chooses_rows(read):
    assert read(MIN_MAX, column="max", where="field == 'p'") == 5
    assert read(MIN_MAX, row="c4 - c3", where="field == 'p' and Time < 2") == 8
    assert read(MIN_MAX, column=4, where="c2 == 'mag(U)'", reduce="sum") == 7
    assert read("alpha CL\n0.5 1\n1.0 2\n", column="CL", where="alpha == x") == 1
    assert "no row has field == 'k'" in read(MIN_MAX, column="max", where="field == 'k'")
    assert "no column 'feld'" in read(MIN_MAX, column="max", where="feld == 'p'")
    assert "cut short" in read(MIN_MAX + "3\tp\t-", column="max", where="field == 'p'")


def test_a_row_for_each_field_needs_where(read):
    for where in ({}, {"where": "Time > 1"}):
        reason = read(MIN_MAX, column="max", **where)
        assert "is ambiguous" in reason and "`where: field == 'p'`" in reason
    assert read(MIN_MAX, column="max", where="field != ''", reduce="max") == 7
    assert "is ambiguous" in read("t flux patch\n1 3.5 inlet\n1 1.5 outlet\n", column="flux")
    assert read("outer inner Cd state\n0 1 1.5 running\n0 2 1.4 converged\n", column="Cd") == 1.4
    assert read("outer,clock,Cd\n0,12:00:01,1.5\n0,12:00:02,1.4\n", column="Cd") == 1.4


def test_a_column_number_must_mean_one_thing(read):
    assert "is ambiguous" in read(FLUENT, column=2) and "`after` and `until`" in read(FLUENT, column=2)
    assert read(FLUENT, column=1) == 52
    assert read("Load case\nt y\n1 2.5\n2 3.5\n\nt y\n3 4.5\n", column=2, reduce="sum") == 10.5
    assert read("2\n1 2.5 3\n4 5.5 6\n", column=1, reduce="sum") == 5


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("lift = 1\n", FaultKind.MISSING),
        ("y = failed\n", FaultKind.NOT_A_NUMBER),
        ("y = nan\n", FaultKind.NOT_FINITE),
    ],
)
def test_an_absent_value_is_told_from_an_unreadable_one(tmp_path, text, kind):
    (tmp_path / "stdout.log").write_text(text)
    assert read_all(tmp_path, None).read_faults["y"].kind is kind
