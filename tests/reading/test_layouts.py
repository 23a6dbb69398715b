"""A name is given only to the column that it is proved to head, and a reduction takes each row once."""

import pytest

from tests.reading.reading import check

PLATE_HEADING = """\
  ELEMENT      FIBER               STRESSES IN ELEMENT COORD SYSTEM             PRINCIPAL STRESSES (ZERO SHEAR)
    ID.       DISTANCE           NORMAL-X       NORMAL-Y      SHEAR-XY       ANGLE         MAJOR           MINOR        VON MISES
"""  # noqa: E501


def plate_row(start, major):
    stresses = f"{1:18.6E}{2:15.6E}{3:15.6E}{45:11.4f}{major:16.6E}{-4:16.6E}{major + 1:15.6E}"
    return f"{start:9}{-0.25:16.6E}{stresses}\n"


PLATES = PLATE_HEADING + plate_row("0      11", 60) + plate_row("", 90) + plate_row("0      12", 70)
SPLIT_BY_A_PAGE = PLATES + "\nRIB, PAGE TWO\n\n" + PLATE_HEADING + plate_row("", 95) + plate_row("0      13", 50)
BARS = """\
  ELEMENT        SA1            SA2           AXIAL          SA-MAX       M.S.-T
    ID.          SB1            SB2           STRESS         SB-MAX       M.S.-C
0       7    1.000000E+00   2.000000E+00   3.000000E+00   5.000000E+00
             6.000000E+00   7.000000E+00                  9.000000E+00
"""
BARS_WITH_MARGINS = BARS.replace("5.000000E+00", "5.000000E+00    1.5E+00").replace(
    "9.000000E+00", "9.000000E+00    2.5E+00"
)
MODES = """\
   MODE      EIGENVALUE        CYCLES
      1    1.600000E+01    6.366198E-01
      2    2.250000E+02    2.387324E+00
"""
SURFACES = " n  Area  CL\n 1  9.0  0.25  Wing\n 2  3.0  0.5  Tail\n"
HOURS = "Date/Time,Site:Air [C](Hourly),Gas:Facility [J](Daily) \n"
DAYS = HOURS + " 03/01  23:00:00,4.5\n 03/01  24:00:00,4.0,70.0 \n 03/02  24:00:00,3.0,50.0 \n 03/03  01:00:00,2.5\n"
ZONE = 'ZONE T="a"\n STRANDID=0\n I=2, J=1, ZONETYPE=Ordered\n DATAPACKING=POINT\n DT=(SINGLE SINGLE )\n'
TECPLOT = f'TITLE = "cut"\nVARIABLES = "x"\n"wall cp"\n{ZONE}0.0 1.5\n0.5 2.5\n{ZONE}0.0 4.0\n'
PARTS = "part mass\nwing 1.5\ntail 2.5\n"
STEPS = "it Cd Cl\n1 1.50 0.41\n2 1.40 0.43\n"


@pytest.mark.parametrize(
    ("text", "column", "reduction", "expected"),
    [
        (PLATES, "MAJOR", "max", 90),
        (PLATES, "VON MISES", "sum", 223),
        (PLATES.replace("\n0 ", "\n  "), "MAJOR", "max", 90),
        (PLATES, "FIBER", "last", "is missing"),
        (PLATES, "ID.", "last", 12),
        (SPLIT_BY_A_PAGE, "VON MISES", "max", "line 11"),
        (BARS, "SB-MAX", "max", "is missing"),
        (BARS_WITH_MARGINS, "SA1", "max", "line 4"),
        (MODES + "\n DATA BLOCK WRITTEN, TRAILER =\n    101    2    0\n", "CYCLES", "min", "is ambiguous"),
        (
            MODES + "\n RESULTANT OF ALL APPLIED LOADS\n      1    0.000000E+00    0.000000E+00\n",
            "CYCLES",
            "min",
            "is ambiguous",
        ),
        (MODES + "\n SHIFT MOVED TO NEXT ROOT\n      3    4.000000E+02    3.000000E+00\n", "CYCLES", "max", 3),
        (STEPS + "Switching to second order\n1 1.30 0.45\n", "Cd", "min", 1.3),
        ("Load step 1\n" + STEPS + "\nLoad step 2 \n1 1.30 0.45\n", 2, "min", 1.3),
        (SURFACES, "CL", "sum", 0.75),
        (SURFACES.replace("Wing", "Main wing left half"), "CL", "sum", 0.75),
        (SURFACES.replace("Tail", "Tail 2 of the two"), "CL", "sum", 0.75),
        (SURFACES.replace("  Tail", ""), "CL", "sum", 0.75),
        (SURFACES.replace("3.0  ", ""), "CL", "sum", "line 3"),
        ("   Area    CL  Name\n0   9.0  0.25  Wing\n1   3.0  0.50  Tail\n", "Area", "sum", 12),
        ("Area,CL,Name\n0,9.0,0.25,Wing\n", "Area", "sum", "is missing"),
        ("it Cd Cl\n1 diverged\n2 1.4 0.43\n", "Cd", "mean", "line 2"),
        ("it Cd Cl\n1 diverged\n2 1.4 0.43\n", "Cd", "last", 1.4),
        ("% Model: b.mph\n% x      y      Q (W/m^3) @ t=0\n0.5    0.5    2.5\n1.5    0.5    6.5\n", "Q", "last", 6.5),
        ("% x      T (K) @ t=0, p=2\n0.5    300\n", "T", "last", 300),
        ("% x T (K) @ t=0 T (K) @ t=1\n0.5 300 310\n", "T (K) @ t=1", "last", 310),
        ("% x T (K) @ t=0 T (K) @ t=1\n0.5 300 310\n", "T", "last", "columns 2, 3"),
        ("Report, Value, Units, \nthrust, 12.5, \npower, 3.5, \n", "Value", "sum", 16),
        ("Report, Value, Units, \nthrust, 12.5, N, \npower, 3.5, W, \n", "Value", "last", 3.5),
        ("t,y,\n1,2.5\n", "y", "last", 2.5),
        ("t,y\n1,2.5,\n", "y", "last", 2.5),
        (DAYS, "Gas:Facility", "sum", 120),
        (DAYS, "Gas:Facility [J](Daily)", "last", 50),
        (DAYS, "Site:Air", "sum", 14),
        (HOURS + " 03/01  23:00:00,4.5,\n", "Gas:Facility", "sum", "blank in every row"),
        ("t,a,b\n1,1,\n2,1,5\n3,1,\n4,1,7\n", "b", "sum", 12),
        ("t,a,b\n1,1,5\n2,1,\n3,1,7\n", "b", "sum", "line 3"),
        ("t,a,b\n1,1,5\n2,1,6\n3,1,7\n4,1,\n", "b", "last", "line 5"),
        ('VARIABLES = "it","CL"\nZONE T= "run"\n 0, 0.5\n 1, 0.25\n', "it", "last", 1),
        ("variables=x y\n1 2.5\n", "x", "last", 1),
        (TECPLOT, "wall cp", "sum", 8),
        (TECPLOT.replace("POINT", "BLOCK"), "wall cp", "sum", "is missing"),
        ("VARIABLES = x, y, p\nZONE N=3, E=1, F=FEPOINT\n0 0 0.5\n1 0 0.25\n0 1 0.75\n1 2 3\n", "p", "max", 0.75),
        ("ID  AXIAL  ID  AXIAL\n1  5.0  2  5.0\n3  6.0  4  9.0\n", "AXIAL", "max", "columns 2, 4"),
        ("    ID      GRID    MAJOR   VON MISES\n0       6   CEN/4   8.0E+03   4.0E+03\n", "MAJOR", "max", 8000),
        ("part,mass\nwing,1.5\n\ntail,2.5\n", "mass", "sum", 4),
        (PARTS + "left fin   3.0\n", "mass", "sum", 7),
        (PARTS + "left fin 3.0\n", "mass", "sum", "is ambiguous"),
        (PARTS + "\nfin 3.0\n", "mass", "sum", "is ambiguous"),
        (PARTS + "\nRun time: 3.0\n", "mass", "sum", 4),
        ("part mass cost\nleft wing 1.5 7\ntail 2.5 8\n", "mass", "sum", "line 2"),
        (PLATES + "\n" + plate_row("", 99), "MAJOR", "max", 99),
        (STEPS + "\n7 9.00\n\n9 1.30 0.45\n", "Cd", "max", "line 5"),
        ("mass,part\n1.5,wing\n2.5,tail\n4.0,Total\n", "mass", "sum", 4),
        ("t kind y\n1 mean 7.5\n2 mean 2.5\n", "y", "max", 7.5),
        ("t kind y\n1 mean 7.5\n1 peak 9.5\n", "y", "max", "is ambiguous"),
        (HOURS + " 03/01  23:00:00,n/a,\n 03/01  24:00:00,4.0,70.0\n 03/02  01:00:00,4.5\n", "Gas:Facility", "sum", 70),
        ("part,mass\nwing,failed\ntail,2.5\n", "mass", "sum", "has 'failed'"),
        (PARTS + "Total 4.0\n", "mass", "sum", 4),
        (PARTS + "--------\nNet 4.0\n", "mass", "max", 2.5),
        (PARTS + "Total 4.0\n", "mass", "last", 4),
        ("part mass\nTotal 4.0\n", "mass", "sum", 4),
        ("part,mass\nwing,1.5\ntail,2.5\n,4.0\n", "mass", "sum", 4),
        (STEPS + "-------\n2 2.90 0.84\n", "Cd", "mean", 1.45),
        (STEPS + "-------\n2 2.90 0.84\n", "Cd", "last", "looks like a line of totals"),
        (STEPS + "-------\n3 1.30 0.45\n", "Cd", "last", 1.3),
        (STEPS + "final 1.3 0.45\n", "Cd", "last", "is ambiguous"),
        (STEPS + "best 1.30 0.45\n", "Cd", "last", "is ambiguous"),
        (STEPS + "mean 1.45 0.42\n", "Cd", "last", 1.4),
    ],
    ids=lambda each: each[:12] if isinstance(each, str) else None,
)
def test_a_column(read, text, column, reduction, expected):
    check(read(text, column=column, reduce=reduction), expected)


def test_where_may_ask_for_the_total(read):
    assert read(PARTS + "Total 4.0\n", column="mass", where="part == 'Total'", reduce="max") == 4
