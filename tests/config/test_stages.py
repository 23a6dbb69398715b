from pathlib import Path

import pytest

from bocli.config.load import load_config
from bocli.errors import InputError

HEAD = "parameters: {x: {min: 0, max: 1}}\nobjectives: {f: minimize}\n"
CASES = "cases: {a: {re: 1}, b: {re: 2}}\nderived: {f: sum(cd)}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        Path("c.yaml").write_text(HEAD + text)
        return load_config("c.yaml")

    return load


def test_the_top_level_gives_every_stages_defaults_and_the_last_stages_outputs(load):
    mesh, solve = load(
        "env: {A: 1, B: 2, G: '{{gap}}'}\ntimeout: 60\nexecutor: {type: slurm, options: [-n1]}\noutputs: {f: {}}\n"
        "fail_if: f > gap\nstages:\n"
        "  mesh: {command: m, timeout: 5, env: {B: 3}, executor: local, outputs: {gap: {}}}\n"
        "  solve: {command: s, executor: {options: [-n64]}}\n"
    ).simulator.stages
    assert (mesh.timeout, solve.timeout) == (5, 60)
    assert {name: text.source for name, text in mesh.env.items()} == {"A": "1", "B": "3"}
    assert {name: text.source for name, text in solve.env.items()} == {"A": "1", "B": "2", "G": "{{gap}}"}
    assert (mesh.executor.type, solve.executor.type, solve.executor.options) == ("local", "slurm", ("-n64",))
    assert ([each.name for each in solve.outputs], len(mesh.fail_if), len(solve.fail_if)) == (["f"], 0, 1)


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        (", per_case: true", [("m", None), ("s", "a"), ("p", "a"), ("s", "b"), ("p", "b")]),
        ("", [("m", "a"), ("s", "a"), ("p", "a"), ("m", "b"), ("s", "b"), ("p", "b")]),
    ],
)
def test_stages_run_per_case_from_the_first_that_says_so(load, flag, expected):
    config = load(CASES + "stages:\n  m: {command: m}\n  s: {command: s" + flag + "}\n  p: {command: p}\n")
    assert [(stage.name, stage.case) for stage in config.simulator.stages] == expected


LATER = "  b: {command: b, outputs: {f: {}}}\n"
PER_CASE = "  b: {command: b, per_case: true, outputs: {cd: {}}}\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("command: a\nstages: {a: {command: a}}", 3, "both command and stages"),
        ("stages:\n  a: {command: 'a {{f}}'}\n" + LATER, 4, "names f, which is known only after"),
        ("stages:\n  a: {command: a, require: f > 0}\n" + LATER, 4, "the stage a names f"),
        ("stages:\n  a: {command: a, fail_if: f > 0}\n" + LATER, 4, "the stage a names f"),
        ("stages:\n  a: {command: a, outputs: {f: {}}}\n" + LATER, 5, "'f' is already a name"),
        ("stages:\n  a: {timeout: 1}\n", 4, "needs a command"),
        ("stages:\n  ../a: {command: a}\n", 4, "cannot name a stage's logs"),
        ("stages:\n  a: {command: a, requires: x > 0}\n", 4, "Did you mean 'require'"),
        ("stages:\n" + "".join(f"  s{n}: {{command: a}}\n" for n in range(21)), 3, "limited to 20"),
        (CASES + "stages:\n  a: {command: 'a {{re}}'}\n" + PER_CASE, 6, "per_case: true"),
        (CASES + "stages:\n" + PER_CASE + "  c: {command: c, per_case: false}", 7, "would run per case"),
        (CASES + "stages:\n" + PER_CASE + "  c: {command: 'c {{f}}'}", 7, "known only after"),
        (CASES + "command: a\noutputs: {cd: {file: '{{trial_dir}}/o'}}\nparallel: 2", 7, "cases that run at once"),
        ("executor: slurm\ncommand: a {{slot}}", 4, "a run on Slurm has none"),
    ],
)
def test_a_mistake_has_its_line(load, text, line, words):
    with pytest.raises(InputError, match=words) as caught:
        load(text)
    assert caught.value.where == f"c.yaml:{line}"


def test_a_users_own_slot_wins(load):
    (stage,) = load("executor: slurm\nderived: {slot: 7}\ncommand: a {{slot}}").simulator.stages
    assert "slot" not in stage.known


def test_a_case_may_have_no_constants(load):
    assert load("cases:\n  a:\n  b: {}\nderived: {f: sum(cd)}").problem.cases == {"a": {}, "b": {}}
