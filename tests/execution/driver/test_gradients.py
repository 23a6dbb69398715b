"""Gradients that a solver writes: reading them, losing them, rereading them and checking them."""

import pytest

PARAMETERS = {
    "x": {"min": 0, "max": 10},
    "u": {"size": 2, "min": 1, "max": 9, "log": True},
    "m": {"choices": ["a", "b"]},
}
START = [{"x": 2, "u": [3, 4], "m": "a"}, {"x": 1, "u": [3, 4], "m": "a"}]
SOLVE = "echo f = {{x * x + 10 * u[0] - u[1] ** 3}}"
RIGHT = "{{2 * x}} 10 {{-3 * u[1] ** 2}}"
COLUMNS = ("d(f)/d(x)", "d(f)/d(u[0])", "d(f)/d(u[1])")


def configure(bench, adjoint=f"echo {RIGHT} > g", entry=None, gradients=None, **keys):
    stages = {
        "solve": {"command": SOLVE, "outputs": {"f": {}}},
        "adjoint": {"command": adjoint, "gradients": gradients or {"f": entry or {"file": "g"}}},
    }
    usual = {"parameters": PARAMETERS, "objectives": {"f": "minimize"}, "start": START, "budget": 2}
    bench.configure(None, stages=stages, **usual | keys)


def first_gradient(bench):
    return [float(cell) if (cell := bench.rows()[0].get(name)) else None for name in COLUMNS]


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("# dF\n4, 1.0D+01,\n-48\n", {}),
        ('"gradient"\r\n4\r\n10\r\n-48\r\n', {"column": 1}),
        ("id,dF\n1,0\n2,0\n3,0\n1,4\n2,10\n3,-48\n", {"column": "dF", "last": 3}),
        ('{"dF": [10, -48, 4]}', {"json": "dF", "of": ["u", "x"]}),
        ("s: 1\nfinal\ns: 4\ns: 10\ns: -48\n", {"regex": r"s: (\S+)", "after": "final"}),
    ],
)
def test_a_gradient_is_read_like_an_output(bench, text, entry):
    bench.write("written", text)
    configure(bench, "cp {{config_dir}}/written g", {"file": "g", **entry}, budget=1)
    bench.call("run")
    assert first_gradient(bench) == [4, 10, -48]


def test_each_case_has_its_own_gradient_from_a_plain_command(bench):
    command = "echo cd = {{re * x}}; echo {{re}} > g"
    keys = {"cases": {"low": {"re": 1}, "high": {"re": 7}}, "outputs": {"cd": {}}, "derived": {"value": "sum(cd)"}}
    bench.configure(command, [5], gradients={"cd": {"file": "g"}}, **keys)
    bench.call("run")
    assert [float(bench.rows()[0][f"d(cd[{case}])/d(x)"]) for case in ("low", "high")] == [1, 7]


@pytest.mark.parametrize(
    ("adjoint", "words"),
    [
        ("true", "the gradient of f is missing: there is no file g"),
        ("touch g", "the gradient of f is missing: in g, there are no numbers"),
        ("echo 1 nan 3 > g", "the gradient of f is not finite"),
        ("echo 1 2 3 > g; exit 3", "no gradients after exit code 3 (stage adjoint)"),
    ],
)
def test_a_lost_gradient_is_a_warning_and_the_trial_stays_done(bench, adjoint, words):
    configure(bench, adjoint)
    assert f"Warning: {words}" in " ".join(bench.call("run").split())
    bench.call("reread")
    assert bench.column("status") == ["done", "done"] and words in bench.rows()[1]["note"]
    assert first_gradient(bench) == [None] * 3


def test_a_gradient_file_from_the_template_is_not_read(bench):
    bench.write("case/g", "1 2 3\n")
    configure(bench, "true", template="case", budget=1)
    assert "was there before the run" in " ".join(bench.call("run").split())


def test_a_wrong_count_stops_the_study_and_reread_recovers_the_gradient(bench):
    configure(bench, "echo 10 -48 > g")
    assert "has 2 values, but needs 3" in bench.call("check", "--run", code=1)
    assert "has 2 values, but needs 3" in bench.call("run", code=1)
    assert (bench.column("status"), float(bench.rows()[0]["f"])) == (["done"], -30)
    assert "Nothing was changed" in bench.call("reread", code=2)
    configure(bench, "echo 10 -48 > g", {"file": "g", "of": ["x", "u[0]"]})
    bench.call("reread")
    configure(bench, "echo 10 -48 > g", {"file": "g", "of": "u"})
    assert "3 of its derivatives changed" in bench.call("reread")
    assert first_gradient(bench) == [None, 10, -48]
    (bench.study / "trials/0001/g").unlink()
    bench.call("reread")
    assert first_gradient(bench) == [None, 10, -48]


@pytest.mark.parametrize(
    ("gradients", "words"),
    [
        ({"ff": {"file": "g"}}, "ff is no output"),
        ({"twice": {"file": "g"}}, "A derived value gets its gradient"),
        ({"f": {"of": "x"}}, "say where the gradient of f is"),
        ({"f": {"file": "g", "reduce": "mean"}}, "takes no reduce"),
        ({"f": {"file": "g", "of": "m"}}, "and m is none"),
        ({"f": {"file": "g", "of": ["u", "u[1]"]}}, "names u[1] twice"),
    ],
)
def test_a_slip_in_the_config_is_named(bench, gradients, words):
    configure(bench, gradients=gradients, derived={"twice": "2 * f"})
    assert words in bench.call("check", code=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "words", "code"),
    [
        (RIGHT, "agrees with finite differences to 0.0%", 0),
        ("{{-2 * x}} -10 {{3 * u[1] ** 2}}", "has the wrong sign", 1),
        ("{{0.002 * x}} 0.01 {{-0.003 * u[1] ** 2}}", "are 1e+03 times as large", 1),
        ("10 {{-3 * u[1] ** 2}} {{2 * x}}", "in the wrong order", 1),
        ("", "gave no gradient of f", 1),
    ],
)
def test_check_names_the_mistake(bench, values, words, code):
    configure(bench, f"echo {values} > g; echo adjoint >> {{{{config_dir}}}}/ledger")
    assert words in bench.call("check", "--run", "--gradients", code=code)
    assert len(bench.ledger()) == 1


def test_the_check_needs_a_run_and_gradients(bench):
    bench.configure("echo 1")
    assert "needs --run" in bench.call("check", "--gradients", code=2)
    assert "no `gradients`" in bench.call("check", "--run", "--gradients", code=2)
