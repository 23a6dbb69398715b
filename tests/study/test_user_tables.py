import pytest

from bocli import InputError
from bocli.config.load import load_config
from bocli.study.user_tables import read_points

PARAMETERS = {"a": {"min": 0, "max": 20}, "b": {"min": 0, "max": 20}, "c": {"choices": ["café noir", "thé"]}}


def points(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    return read_points(load_config({"parameters": PARAMETERS}).problem, tmp_path / "p.csv")


@pytest.mark.parametrize("text", ["a,b,c\nmm,kg,\n1.5,2,café noir", "A;B;C\n1,5;2;Cafe\u0301\xa0noir"])
def test_points_as_people_save_them(tmp_path, text):
    assert points(tmp_path, text) == [{"a": 1.5, "b": 2, "c": "café noir"}]


@pytest.mark.parametrize("text", ["a\tb\tc\n1.375\t2\tthé", 'a,b,c,value\n1.375,2,thé,"0,5"'])
def test_numbers_as_a_program_writes_them_have_decimal_points(tmp_path, text):
    assert points(tmp_path, text) == [{"a": 1.375, "b": 2, "c": "thé"}]


def test_what_only_python_takes_for_a_number(tmp_path):
    with pytest.raises(InputError, match=r"p\.csv:2: a: '1_0' is not a number"):
        points(tmp_path, "a,b,c\n1_0,2,thé")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("x,load\nmm,N\n1.5,2\n", ["Left 1 row: units, at line 2."]),
        ("x\n[mm]\n1.5\n", ["Left 1 row: units, at line 2."]),
        ("run,x\n1,1.5\nMean,1.5\n", ["Left 1 row: a summary of the others, at line 3."]),
        ("run,x\n1,1.5\n2,\n", ["Left 1 row: no value for any parameter, at line 3."]),
        ("number,value,params_x,state\n0,7,1.5,COMPLETE\n", []),
        ("x;value\n1,500;0,25\n", []),
    ],
)
def test_a_table_of_points_is_read_as_import_reads_it(tmp_path, text, said):
    (tmp_path / "p.csv").write_text(text)
    problem, lines = load_config({"parameters": {"x": {"min": 0, "max": 9}}}).problem, []
    assert read_points(problem, tmp_path / "p.csv", notify=lines.append) == [{"x": 1.5}]
    assert lines == said
