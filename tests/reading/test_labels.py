"""A name is read under its own label, and a value keeps its unit."""

import pytest

from bocli.reading.entries import units_differ
from tests.reading.reading import check, read_all

SERIES = "drag = 7\ndrag = 5\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("drag = 5\nviscous drag = 1\n", 5),
        ("viscous drag = 1\ndrag = 5\n", 5),
        ("Drag = 5\nviscous drag = 1\n", 5),
        ("drag = 5\nwing   drag = 1\ntotal drag = 6\n", 5),
        ("drag = 5\nviscous drag = nan\n", 5),
        (SERIES + "viscous drag = 1\nmean drag = 6\n", 5),
        ("drag = 7\nwing drag = 2\ndrag = 5\nwing drag = 1\n", 5),
        ("Total drag = 7\ntotal drag = 5\n", 5),
        ("step 1 drag = 7\nstep 2 drag = 5\n", 5),
        ("drag = 7\nlift = 3 N drag = 5\n", 5),
        ("state=running drag=7\nstate=stopped drag=5\n", 5),
        ("Computing drag: please wait\nTotal drag = 5\n", 5),
        ("Initial drag = 9\n" + SERIES, 5),
        ("Initial drag = 9\n" + SERIES + "Final drag = 4\n", 4),
        ("Final drag = 4\nInitial drag = 9\n", 4),
        ("Final drag = 4\nFinal viscous drag = 1\n", 4),
        ("Initial drag = 9\nOptimized drag = 4\n", 4),
        (SERIES + "Best drag = 5.0\n", 5),
        (SERIES + "Best drag = 4\n", "could be `drag` or `best drag`; give a `regex`"),
        (SERIES + "Total drag = 12\n", "is ambiguous"),
        (SERIES + "Resulting drag = 4\n", "is ambiguous"),
        ("Final drag = 4\ndrag = 5\n", "is ambiguous"),
        (SERIES + "Final Drag = 4\n", "could be `drag` or `final Drag`; give a `regex`"),
        (SERIES + "DRAG: 4\n", "could be `drag` or `DRAG`"),
        pytest.param(SERIES * 20_000 + "Total Drag = 4\n", "is ambiguous", id="a long log"),
        ("drag = 5\nFinal Drag = 4\n", "is ambiguous"),
        (SERIES + "Final Drag = 5.0\nViscous Drag = 1\nDrag: converged\n", 5),
        (SERIES + "Final drag = 4\nFinal DRAG = 3\n", 4),
        ("drag = 5\nDRAG = 1\n", 5),
        ("drag = 7\nDRAG = 2\ndrag = 5\nDRAG = 1\n", 5),
        ("10:00 - INFO - drag = 5\n10:01 - WARNING - drag = 9\n", 9),
        ("drag = 5\nConverged in 3 iterations with drag = 2\n", "is ambiguous"),
        ("drag = 5\nAfter optimization drag = 2\n", "is ambiguous"),
        ("drag = 5\nchange in drag = 2\n", 5),
        ("drag: 2 minutes 30 seconds\n", "more than one number"),
        ("drag: 1h30m\n", "'1h30m'"),
        ("drag: 2 m 3 m apart\n", 2),
        ("Initial drag = 9\n", "there is only `initial drag`"),
        ("pressure drag: 4\nviscous drag: 1\n", "could be `pressure drag` or `viscous drag`"),
        ("max wing drag: 4\nmin wing drag: 1\n", "is ambiguous"),
        ("drag = 9\ndone.drag = 5\n", "could be `drag` or `done.drag`"),
        ("wing.drag = 5\n", "is missing"),
        (SERIES + "Error in drag: diverged\n", "has 'diverged'"),
    ],
)
def test_the_last_value(read, text, expected):
    check(read(text, "drag"), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("drag = 7\nviscous drag = 2\ndrag = 5\nviscous drag = 1\n", 12),
        ("Initial drag = 9\n" + SERIES + "Final drag = 5\n", 21),
        ("Final drag = 5\nFinal drag = 5\n", 10),
        ("Initial drag = 9, Final drag = 5\n" * 2, "is ambiguous"),
    ],
)
def test_a_sum(read, text, expected):
    check(read(text, "drag", reduce="sum"), expected)


@pytest.mark.parametrize(
    ("last", "expected"),
    [("Total mass,15", 15), ("Total (kg),15", 15), ("net,15", 15), ("net,2", 17), ("sum pump,2", 17)],
)
def test_a_row_that_may_be_a_total_is_one_if_it_is_the_sum(read, last, expected):
    check(read(f"part,mass\nwing,10\ntail,5\n{last}\n", column="mass", reduce="sum"), expected)


@pytest.mark.parametrize("cell", ["", "#DIV/0!", "about 10.5", "１０．５"])
def test_a_first_row_whose_only_number_is_spoilt_is_not_left_out(read, cell):
    check(read(f"part,mass\nwing,{cell}\ntail,5\nfin,1\n", column="mass", reduce="sum"), "line 2")
    check(read("part,mass\nname,kg\ntail,5\nfin,1\n", column="mass", reduce="sum"), 6)


def test_an_exact_label_far_above_the_end(read):
    assert read("drag = 5\n" + "viscous drag = 1\n" * 20_000, "drag") == 5


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (" kinetic energy.........   2.5000E+01", 25),
        (" kinetic energy ........  -2.5000E+01\n eroded kinetic energy..   0.0000E+00", -25),
        (" kinetic energy . . . . .  .5", 0.5),
        (" kinetic energy.. . . . = 2.5", 2.5),
        (" kinetic energy.......: 2.5", 2.5),
        (" kinetic energy.......2.5", 2.5),
        (" kinetic energy....... ******", "not a number"),
        ("Writing kinetic energy... done\nkinetic energy... 50%", 9),
    ],
)
def test_dots_may_lead_to_the_value(read, line, expected):
    check(
        read(f" kinetic energy.........   9.0000E+00\n eroded kinetic energy..   1.0\n{line}\n", "kinetic energy"),
        expected,
    )


@pytest.mark.parametrize(
    ("text", "entry", "unit"),
    [
        ("y = 1.5 kN.", {}, "kN"),
        ("y = 1.5 kN (converged)", {}, "kN"),
        ("y = 1.5 [m/s^2] at node 7", {}, "m/s^2"),
        ("y = 1.5 N mm", {}, "N mm"),
        ("y = 1.5 mm in all", {}, "mm"),
        ("y = 1.5 k", {}, "k"),
        ("y = 1.5 in", {}, "in"),
        ("y = 1.5 in 20 steps", {}, ""),
        ("y = 1.5 h = 0.1", {}, ""),
        ("y = 1.5 converged", {}, ""),
        ("took 15ms", {"regex": r"took (\d+)"}, "ms"),
        ("t  y (MPa)\n1  2.5", {"column": "y"}, "MPa"),
        ("t,y[kW]\n1,2.5", {"column": 2}, "kW"),
        ("t y\n(s) (kN)\n1 2.5", {"column": "y"}, "kN"),
        ("t  y (best)\n1  2.5", {"column": "y"}, ""),
        ("t max(p)\n1 2.5", {"column": 2}, ""),
        ("name,y,Unit\nwing,2.5,kN", {"column": "y"}, "kN"),
        ("name,y,grade\nwing,2.5,A", {"column": "y"}, ""),
    ],
)
def test_the_unit_of_a_value(tmp_path, text, entry, unit):
    (tmp_path / "stdout.log").write_text(text + "\n")
    assert read_all(tmp_path, entry).sources["y"].unit == unit


@pytest.mark.parametrize(
    "pair", ["kN N", "ms s", "mm m", "MPa Pa", "bar Pa", "k ", "km/h m/s", "min seconds", "lbf N", "mW MW", "°C K"]
)
def test_units_that_differ(pair):
    assert units_differ(*pair.split(" ")) and units_differ(*reversed(pair.split(" ")))


@pytest.mark.parametrize(
    "pair", ["N N", "N ", "s seconds", "µm um", "m/s^2 m/s²", "N*m Nm", "ok converged", "N converged", "T F", "N/A N"]
)
def test_units_that_do_not(pair):
    assert not units_differ(*pair.split(" "))


def test_a_reduction_of_values_in_different_units(read):
    text = "y = 900 N\ny = 1.5 kN\n"
    assert "is ambiguous: in stdout, line 2 is in kN, and an earlier value in N" in read(text, reduce="max")
    assert "is ambiguous" in read("t  y (N)\n1  900\n\nt  y (kN)\n2  1.5\n", column="y", reduce="max")
    assert read(text) == 1.5
    assert read("y = 900 N\ny = 950 N (converged)\ny = 0\n", reduce="max") == 950
