"""Real bash is the oracle: whatever surrounds a placeholder, the program must receive exactly its value."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bocli.expressions.evaluation import EvaluationError
from bocli.problem.placeholders import Text
from bocli.setup.shell import fill_command, script_of

AWKWARD = [
    "a b; touch made",
    "$(touch made)",
    "`touch made`",
    'it\'s "so"',
    "\\",
    "\\$HOME\\n",
    "* ~ {a,b} #",
    "a\nb)}",
    "",
    "7",
]
# Each prints `<VALUE>`, and perhaps a line end.
CONTEXTS = [
    "printf '<%s>' {{v}}",
    "printf %s '<{{v}}>'",
    'printf %s "<{{v}}>"',
    "printf %s $'<{{v}}>'",
    "printf %s \\<{{v}}\\>",
    'x={{v}}; printf %s "<$x>"',
    "x='<'; printf %s \"$x{{v}}>\"",
    "x='<'; printf %s $x{{v}}'>'",
    "printf %s \"$(printf '<%s>' {{v}})\"",
    'printf %s "$(printf %s "<{{v}}>")"',
    "printf %s \"$(case a in a) printf %s '<{{v}}>';; esac)\"",
    "printf %s \"`printf '<%s>' {{v}}`\"",
    "cat <(printf '<%s>' {{v}})",
    'printf %s "<${unset:-{{v}}}>"',
    "printf '<%s>' ${unset:-{{v}}}",
    "# it's {{v}}\nprintf '<%s>' {{v}} # \"{{v}}",
    "a=(x {{v}}); printf '<%s>' \"${a[$((1<<0))]}\"",
    "f() { printf '<%s>' \"$1\"; }; [[ -z '' ]] && (f {{v}})",
    "cat <<EOF\n<{{v}}>\nEOF",
    "cat <<'EOF'\n<{{v}}>\nEOF",
    "x='<'; cat <<EOF\n$x{{v}}>\nEOF",
    "cat <<-EOF >/dev/null\n\tit's\n\tEOF\nprintf '<%s>' {{v}}",
    "cat <<EOF\n$(printf '<%s>' {{v}})\nEOF",
    "cat <<< '<'{{v}}'>'",
    "sh -c 'printf \"<%s>\" {{v}}'",
    "sh -c \"printf %s '<{{v}}>'\"",
    "env A=1 /bin/bash -o pipefail -ec 'printf %s \"<{{v}}>\"'",
    'bash -c \'printf "<%s>" "$1"\' name {{v}}',
    'bash -c "sh -c \'printf \\"<%s>\\" {{v}}\'"',
    "eval \"printf '<%s>' {{v}}\"",
    "if true; then A=1 B=2 eval \"printf '<%s>' {{v}}\"; fi",
    "f() { printf '<%s>' \"$2\"; }; f eval {{v}}",
    "bash <<'EOF'\nprintf '<%s>' {{v}}\nEOF",
    'sh <<EOF\nprintf %s "<{{v}}>"\nEOF',
    "bash -o pipefail -es name 2>&1 <<'EOF'\nprintf '<%s>' {{v}}\nEOF",
    "bash -o pipefail <<'EOF'\nprintf '<%s>' {{v}}\nEOF",
    "echo cat > run.sh; bash run.sh -s <<EOF\n<{{v}}>\nEOF",
    "echo cat > run.sh; sh -e run.sh -x -s <<'EOF'\n<{{v}}>\nEOF",
    "bash -c cat -s <<EOF\n<{{v}}>\nEOF",
    "bash <<< \"printf '<%s>' {{v}}\"",
]


def bash(script, folder):
    return subprocess.run(["bash", "-o", "pipefail", "-c", script], cwd=folder, capture_output=True, text=True)


def check_arrives(context, values, folder):
    steps = [f"{fill_command(Text.parse(context), {'v': value})}\nprintf '\\0'" for value in values]
    result = bash(script_of(steps, [0], folder / "step"), folder)
    assert [each.removesuffix("\n") for each in result.stdout.split("\0")[:-1]] == [f"<{value}>" for value in values]
    assert not (folder / "made").exists()


@pytest.mark.parametrize("context", CONTEXTS)
def test_a_value_arrives_literally(context, tmp_path):
    check_arrives(context, AWKWARD, tmp_path)


@settings(max_examples=60)
@given(context=st.sampled_from(CONTEXTS), values=st.lists(st.text("a \n'\"\\$`(){}#!;|&<*é", max_size=6), min_size=5))
@pytest.mark.slow
def test_any_value_arrives_literally(tmp_path_factory, context, values):
    check_arrives(context, values, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(
    ("command", "value", "printed"),
    [
        ("echo $(({{v}} * 2)) {1..{{v}}}", 3, "6 1 2 3\n"),
        ("echo {{v}}>out; cat out", 2, "2\n"),
        ('echo \\{{v}} "\\{{v}}"', "$a b", "$a b \\$a b\n"),
        ("{{v}} ran", "echo", "ran\n"),
    ],
)
def test_places_that_need_care(command, value, printed, tmp_path):
    assert bash(fill_command(Text.parse(command), {"v": value}), tmp_path).stdout == printed


@pytest.mark.parametrize(
    ("command", "value"), [("echo $(({{v}}))", "a[$(id)]"), ("cat <<EOF\n{{v}}\nEOF", "a\nEOF\nid")]
)
def test_a_place_that_cannot_hold_a_value_as_text_is_refused(command, value):
    with pytest.raises(EvaluationError):
        fill_command(Text.parse(command), {"v": value})


def test_steps_share_a_shell_and_end_at_the_first_that_fails(tmp_path):
    steps = ["a=1 # kept", "(exit 3)", "echo $a", "false | true", "echo never"]
    result = bash(script_of(steps, [0, 3], tmp_path / "step"), tmp_path)
    assert (result.stdout, result.returncode, (tmp_path / "step").read_text()) == ("1\n", 1, "4\n")
