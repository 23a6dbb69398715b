"""However the end of a valid table or log is damaged, a reading is the true last value or a failure."""

from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

from bocli.execution.trial.result_files import WorkingDirectory, read_outputs
from tests.reading.reading import stage_of

EXAMPLES = settings(max_examples=300, derandomize=True, deadline=None)
NUMBERS = st.integers(-9_999_999, 9_999_999).map(lambda count: count / 1000)
FORMATS = st.sampled_from([".3f", ".4f", ".6E", ".8e"])
CODES = st.sampled_from(["\x1b[1;31m", "\x1b[m\x1b[K", "\x1b(B\x1b[m", "\x1b[m\x0f", "\x1b[?25h", "\x1b]0;run\x07"])
FLAGS = st.sampled_from(["*", "!", "?", " *", " <", " (best)", " converged"])
PREFIXES = st.sampled_from(["*", "* ", "> ", "! ", "saving...", "[rank 0] ", "Warning: slow "])
FOOTER_LINES = ["", "Done.", "CPU 12.5 13.1", "TOTAL 7 8 9", "-----", "Run time summary", "End", "1 warning", "t = 5 s"]
FOOTERS = st.lists(st.sampled_from(FOOTER_LINES), max_size=3).map(lambda lines: "".join(f"{x}\n" for x in lines))
LOCALES = st.sampled_from([(",", "."), (".", ","), (" ", ","), (" ", "."), ("'", "."), ("\u202f", ","), ("", ",")])
DAMAGE = ["none", "cut", "blank", "separator", "flag", "prefix", "code", "locale"]


@cache
def outputs_of(**entry):
    return stage_of(objectives={"Cd": "minimize"}, **({"outputs": {"Cd": entry}} if entry else {})).outputs


def reading(folder, text, **entry):
    """The value of Cd, or None for a failure."""
    (folder / "stdout.log").write_text(text)
    return read_outputs(outputs_of(**entry), WorkingDirectory(folder, folder / "stdout.log", {})).values.get("Cd")


def localized(number, marks):
    return f"{number:,.3f}".translate({ord(","): marks[0], ord("."): marks[1]})


def inserted(draw, line, text):
    position = draw(st.integers(0, len(line)))
    return line[:position] + text + line[position:]


@st.composite
def damaged_tables(draw):
    """The text, the true last value of Cd, and the kind of damage."""
    names = ["Iter", *draw(st.permutations(["Cd", "Cl", "Cm"]))]
    spec, separator = draw(FORMATS), draw(st.sampled_from([" ", "\t", ",", ", ", ";", " | "]))
    width = draw(st.sampled_from([0, 16]))
    values = draw(st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS), min_size=3, max_size=5))
    rows = [[str(step), *(format(each, spec) for each in row)] for step, row in enumerate(values, 1)]
    column, damage, index = names.index("Cd"), draw(st.sampled_from(DAMAGE)), draw(st.integers(0, 3))
    truth, last = float(rows[-1][column]), rows[-1]
    if damage == "blank":
        last[index] = ""
    elif damage == "flag":
        last[index] += draw(FLAGS)
    elif damage == "locale":
        marks = draw(LOCALES)
        for each in draw(st.sets(st.integers(1, 3), min_size=1)):
            cell = localized(values[-1][each - 1], marks)
            last[each] = f'"{cell}"' if "," in separator and draw(st.booleans()) else cell
    *lines, line = (separator.join(cell.rjust(width) for cell in row) for row in [names, *rows])
    above = draw(st.sampled_from(["", "# "])) + "".join(f"{each}\n" for each in lines)
    if damage == "cut":
        return above + line[: draw(st.integers(len(line) - len(line.lstrip()) + 1, len(line)))], truth, damage
    if damage == "separator":
        line = draw(st.sampled_from([" ", "\t", ",", ";", "|", ""])).join(line.rsplit(separator, index + 1))
    elif damage == "prefix":
        line = draw(PREFIXES) + line
    elif damage == "code":
        line = inserted(draw, line, draw(CODES))
    return f"{above}{line}\n{draw(FOOTERS)}", truth, damage


@EXAMPLES
@given(damaged_tables())
def test_a_damaged_table(tmp_path_factory, table):
    text, truth, damage = table
    value = reading(tmp_path_factory.getbasetemp(), text, column="Cd")
    assert value == truth or (value is None and damage not in ("none", "code"))


@st.composite
def damaged_logs(draw):
    """The text, the true last value of Cd, and the kind of damage."""
    spec, label = draw(FORMATS), draw(st.sampled_from(["Cd = ", "Cd: ", "step 7, Cd=", "  Cd    =  "]))
    *earlier, truth = draw(st.lists(NUMBERS, min_size=3, max_size=5))
    above = "".join(f"{label}{each:{spec}}\n" for each in earlier)
    number, damage = format(truth, spec), draw(st.sampled_from([*DAMAGE, "power", "sum"]))
    if damage == "cut":
        return above + label + number[: draw(st.integers(0, len(number)))], truth, damage
    if damage == "blank":
        number = ""
    elif damage == "separator":
        number += draw(st.sampled_from([", Cl = 3", "; 7 steps", "\tCl: 3", " | 12"]))
    elif damage == "flag":
        number += draw(FLAGS)
    elif damage == "locale":
        number = localized(truth, draw(LOCALES))
    elif damage == "power":
        number = f"{truth / 100:.5f}{draw(st.sampled_from([' x 10^2', '*10**2', ' × 10²', ' E+02']))}"
    elif damage == "sum":
        number = f"{truth - 1:.3f} + 1 = {number}"
    line = label + number
    if damage == "prefix":
        line = draw(PREFIXES) + line
    elif damage == "code":
        line = inserted(draw, line, draw(CODES))
    return f"{above}{line}\n{draw(FOOTERS)}", truth, damage


@EXAMPLES
@given(damaged_logs())
def test_a_damaged_log(tmp_path_factory, log):
    text, truth, damage = log
    value = reading(tmp_path_factory.getbasetemp(), text)
    assert value == truth or (value is None and damage not in ("none", "code", "prefix", "separator"))
