"""A real reaches the solver with its point, and a label as it was typed."""

import json
import re
from pathlib import Path

import pytest

from bocli.config.load import load_config
from bocli.problem.placeholders import Text, solver_values
from bocli.setup.shell import fill_command
from tests.commands import bocli, trials

pytestmark = pytest.mark.usefixtures("configured")

CONFIG = """
parameters:
  d: {min: 1e-6, max: 20}
  u: {size: 2, min: 0, max: 9}
  n: {min: 1, max: 9, type: int}
  k: {min: 0, max: 100, step: 10}
  s: {min: 1.0, max: 9, step: 1}
  h: {min: 1, max: 9, step: 0.5}
  c: {choices: [1, 2.0, 2.5]}
  v: {choices: [3.9, 3.10, 4.0]}
  p: {choices: [-5, +5]}
  w: {choices: [ab, 12e3]}
  long: {choices: [0.1234567890123456, 1]}
derived: {one: 1.0, two: 2, re: 2e6, big: 1.5e6, naca: 0012, price: 1.50, alias: v, area: d * d, tag: "join(u, '_')"}
"""
POINT = {"d": 2.0, "u[0]": 1.0, "u[1]": 2.5, "n": 4, "k": 20.0, "s": 3.0, "h": 3.0, "c": 2.0, "v": 3.1, "p": 5}
POINT |= {"w": 12000.0, "long": 0.123456789012}


def parsed(source, **changes):
    Path("c.yaml").write_text(CONFIG)
    problem = load_config("c.yaml").problem
    return Text.parse(source).expanded(problem.expander()), solver_values(problem, POINT | changes)


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("{{d}} {{u}} {{s}} {{h}} {{c}} {{one}} {{big}}", "2.0 1.0 2.5 3.0 3.0 2.0 1.0 1500000.0"),
        ("{{n}} {{k}} {{two}} {{re}} {{n / 2}} {{sqrt(n)}} {{k * two}}", "4 20 2 2000000 2 2 40"),
        ("{{area}} {{-d}} {{n * one}} {{n * 0.5}} {{sum(u) * 2}} {{round(d, 1)}}", "4.0 -2.0 4.0 2.0 7.0 2.0"),
        ("{{max(d, 5)}} {{d if n > 5 else 0}} {{float(n)}} {{pi / pi}} {{d / 2e5}}", "5.0 0.0 4.0 1.0 1.0e-05"),
        ("{{int(d)}} {{round(d)}} {{ceil(d) / 2}} {{d // 1}} {{len(u)}} {{3 if d > 1 else 4}}", "2 2 1 2 2 3"),
        ("{{d > 1}} {{join(u, ',')}} {{tag}} {{d:g}} {{d:4}}", "true 1.0,2.5 1.0_2.5 2  2.0"),
        ("{{v}} {{alias}} {{p}} {{w}} {{long}}", "3.10 3.10 +5 12e3 0.1234567890123456"),
        (
            "{{naca}} {{price}} {{v:>5}} {{join([v, p], '/')}} {{2 * price}} {{naca + 1}}",
            "0012 1.50  3.10 3.10/+5 3.0 13",
        ),
    ],
)
def test_what_a_file_gets(source, written):
    text, values = parsed(source)
    assert text.fill(values) == written


@pytest.mark.parametrize(
    ("command", "filled"),
    [
        ("run {{d}} '{{d}}' \"{{d}}\" {{u}} {{c}} {{join(u, '_')}}", "run 2 '2' \"2\" 1 2.5 2 1_2.5"),
        ('cc -DD={{d}} "s/D/{{d}}/" {{d}}{{n}}', 'cc -DD=2.0 "s/D/2.0/" 2.04'),
        ("cat <<EOF\n{{d}}\nEOF", "cat <<EOF\n2.0\nEOF"),
        ("sh -c 'run {{d}} x={{d}}' $(run {{d}}) $(({{s}} + 1))", "sh -c 'run 2 x=2.0' $(run 2) $((3 + 1))"),
        ("run {{v}} {{p}} {{price}} {{naca}}", "run 3.10 +5 1.50 0012"),
    ],
)
def test_only_a_whole_word_of_a_command_is_short(command, filled):
    assert fill_command(*parsed(command)) == filled


def test_a_whole_number_beside_a_label_is_a_label_too():
    assert fill_command(*parsed("run {{v}} -{{c}}", v=4.0, c=1)) == "run 4.0 -1"


@pytest.mark.parametrize(("source", "value"), [("{{d}}", "2"), ("-d{{d}}", "-d2.0"), ("{{d}}{{d}}", "2.02.0")])
def test_only_a_whole_variable_is_short(source, value):
    text, values = parsed(source)
    assert text.fill_variable(values) == value


@pytest.mark.parametrize("name", ["{{d}}_{{d}}", "$1_$1", "$1_{{d}}"])
def test_an_outputs_file_is_found_in_either_spelling(name):
    Path("c.yaml").write_text(
        f"parameters: {{d: {{min: 1, max: 3}}}}\ncommand: set -- {{{{d}}}}; echo value = 7 > r{name}.txt\n"
        "outputs: {value: {file: 'r{{d}}_{{d}}.txt'}}"
    )
    assert "value = 7" in bocli("eval", "d=2", "-o", "out")


def test_levels_and_cases_keep_their_spelling_in_files_and_parameters_json():
    Path("in.txt").write_text("{{mesh}} {{code}} {{mach}} {{d}} {{c}}")
    Path("c.yaml").write_text(
        "parameters: {d: {min: 1, max: 3}, mesh: {fidelity: [1.9, 1.10]}}\ncases: {a: {code: 0012, mach: 2.0}}\n"
        "derived: {c: 1.0, value: sum(f)}\ntemplate: in.txt\ncommand: 'true'"
    )
    bocli("eval", "d=2", "c=3", "-o", "out", "--no-run")
    assert Path("out/a/in.txt").read_text() == "1.10 0012 2.0 2.0 3.0"
    stored = json.loads(Path("out/a/parameters.json").read_text(), parse_float=str)
    assert stored == {"case": "a", "code": "0012", "mach": "2.0", "d": "2.0", "mesh": "1.10"}


@pytest.mark.slow
def test_a_label_is_shown_as_typed_in_the_preview_the_ranking_and_the_report():
    Path("c.yaml").write_text(
        "parameters: {v: {choices: [3.10, 4.20]}, x: {min: 0, max: 1}}\ncommand: echo {{v + x}}\nbudget: 8\nseed: 1\n"
        "start: [{v: 3.10, x: 0}]"
    )
    assert "v=3.10 " in bocli("check")
    bocli("run")
    assert " 3.10 " in bocli("best", "--top", 2)
    bocli("report", "-o", "page.html")
    cells = re.findall(r">([34]\.[12]0?)</td>", Path("page.html").read_text())
    assert cells.count("3.10") + cells.count("4.20") > 8 and "4.2" not in cells


def test_a_label_is_shown_as_typed_and_older_rows_still_open():
    Path("c.yaml").write_text("parameters: {v: {choices: [3.10]}, p: {choices: [+5]}}")
    assert bocli("ask") == "trial 1: v=3.10 p=+5\n"
    bocli("tell", 1, "value=1")
    assert "v = 3.10" in bocli("best")
    assert "done,3.10,+5," in Path("c.study/trials.csv").read_text()
    for file in map(Path, ("c.study/trials.csv", "c.study/.written.csv")):
        file.write_text(file.read_text().replace("3.10,+5", "3.1,5"))
    assert trials()[0].parameters == {"v": 3.1, "p": 5} and "v = 3.10" in bocli("best")
