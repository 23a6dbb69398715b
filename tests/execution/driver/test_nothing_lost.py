"""What a user has put into a study stays there, and a secret stays out of it."""

import json
import os
import shutil

import pytest

from tests.execution.driver.test_between_stages import two_stages

TOKEN = "not-a-real-token-42"


def test_reread_keeps_a_corrected_value_until_its_cell_is_emptied(bench):
    def read(**outputs):
        bench.configure(
            "echo a 1.25 b 2.5 c 4", [1], outputs={name: {"regex": word + r" (\S+)"} for name, word in outputs.items()}
        )
        return bench.call("reread" if bench.rows() else "run")

    read(value="a")
    read(value="b")
    bench.edit(",2.5,", ",7.75,")
    assert "Your own value stays in trial 1" in read(value="a", other="c")
    assert (bench.column("value"), bench.column("other")) == (["7.75"], ["4"])
    bench.edit(",4,start", ",9,start")
    bench.edit(",7.75,", ",,")
    bench.call("reread")
    assert (bench.column("value"), bench.column("other")) == (["1.25"], ["9"])


def test_reread_lets_a_trial_stay_done_that_the_user_made_so(bench):
    bench.configure("echo {{x}}", [2], fail_if="value > 1")
    bench.call("run")
    bench.edit("1,failed,", "1,done,")
    assert "changed 0" in bench.call("reread")


@pytest.mark.parametrize("has_folder", [True, False])
def test_a_note_stays_when_reread_fails_its_trial(bench, has_folder):
    bench.configure("echo {{x}}", [2])
    bench.call("run")
    bench.edit(",\n", ",the mesh looked poor\n")
    if not has_folder:
        shutil.rmtree(bench.study / "trials")
    bench.configure("echo {{x}}", [2], fail_if="value > 1")
    bench.call("reread")
    assert bench.column("note") == ["fail_if: value > 1; the mesh looked poor"]


def test_a_note_comes_back_with_a_trial_that_turns_done_again(bench):
    bench.configure("echo {{x}}", [2])
    bench.call("run")
    bench.edit(",\n", ",the mesh looked poor\n")
    for limit in (0, 1, 3):
        bench.configure("echo {{x}}", [2], fail_if=f"value > {limit}")
        bench.call("reread")
        assert bench.column("status") == ["failed" if limit < 2 else "done"]
    assert bench.column("note") == ["the mesh looked poor"]


def test_a_reread_that_is_refused_changes_no_later_one(bench):
    def configure(**keys):
        command = "echo {{'1 2' if x == 2 else '1'}} > slope; echo 1 > good; echo {{x}}"
        bench.configure(command, [1, 2], template="case", outputs={"value": {}}, **keys)

    bench.write("case/input", "")
    configure(fail_if="value == 1")
    bench.call("run")
    configure(gradients={"value": {"file": "slope"}})
    assert "Nothing was changed" in bench.call("reread", code=2)
    configure(gradients={"value": {"file": "good"}})
    assert "trial 1: failed -> done" in bench.call("reread")


@pytest.mark.parametrize("printing", ['echo "Error: bad token $TOKEN" >&2; exit 1', 'echo "$(seq -s _ 19) $TOKEN"'])
def test_a_value_of_env_reaches_no_note_and_no_file_that_others_can_read(bench, printing):
    bench.configure(f"[ {{{{x}}}} = 1 ] && echo 1 || {{ {printing}; }}", [1, 2], env={"TOKEN": TOKEN})
    bench.config.chmod(0o600)
    assert TOKEN[:6] not in bench.call("check") + bench.call("run") + bench.call("report")
    assert "$TOKEN" in bench.column("note")[1]
    files = (path for path in bench.study.rglob("*") if path.is_file() and path.suffix != ".log")
    assert {path.stat().st_mode & 0o777 for path in files if TOKEN[:6].encode() in path.read_bytes()} == {0o600}


@pytest.mark.parametrize(("value", "shown"), [("Bearer $OUTER", "$OUTER"), ("pa\\ss-" + TOKEN, "$AUTH")])
def test_a_part_of_a_value_of_env_and_an_escaped_one_reach_no_note(bench, monkeypatch, value, shown):
    monkeypatch.setenv("OUTER", TOKEN)
    bench.configure('printf "login with %s\\n" "${AUTH#Bearer }"', [1], env={"AUTH": value})
    bench.call("run")
    assert f"login with {shown}" in bench.column("note")[0] and TOKEN[:6] not in bench.column("note")[0]


def test_env_expands_variables_but_not_in_a_placeholders_value(bench, monkeypatch):
    monkeypatch.setenv("OUTER", "outer")
    env = {"A": "$OUTER/${OUTER}", "B": "$A $$OUTER {{word}}", "C": "$NOWHERE_SET"}
    bench.configure('echo "$B $C" > seen; echo 1', [1], env=env, derived={"word": "'$OUTER'"})
    assert "env: C names a variable that is not set" in bench.call("run")
    assert (bench.folder / "seen").read_text() == "outer/outer $OUTER $OUTER $NOWHERE_SET\n"


@pytest.mark.parametrize("command", [["eval", "x=2", "-o", "alone"], ["check", "--run"]])
def test_a_trial_outside_the_study_is_retried_too(bench, monkeypatch, command):
    monkeypatch.chdir(bench.folder)
    once = "[ -e {{config_dir}}/tried ] || { touch {{config_dir}}/tried; exit 75; }; echo {{x}}"
    two_stages(bench, "true", once, retry={"exit_codes": [75]})
    assert "value = 2" in bench.call(*command) and not os.path.exists(bench.study)


def test_the_seed_flag_holds_for_one_run(bench):
    bench.configure("echo {{x}}", [1], seed=None)
    for seed in ("3", "5"):
        bench.call("run", "--seed", seed)
    assert json.loads((bench.study / "study.json").read_text())["seed"] == 3
