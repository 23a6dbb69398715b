"""A trial's command as a bash script, in which each placeholder's value stays text."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bocli.problem.expression import EvaluationError
from bocli.problem.placeholders import Text
from bocli.simulation.shell_grammar import FIRST_HOLE, HOLE, Layer, Quoting, layers_of
from bocli.trial import Value

_INERT = re.compile(r"[A-Za-z0-9_./+-]+")
_OPEN_VARIABLE = re.compile(r"\$(?:[A-Za-z_][A-Za-z0-9_]*)?\Z")
_ESCAPED = {
    Quoting.DOUBLE: r'[$`\\"]',
    Quoting.BRACES_IN_QUOTES: r'[$`\\"}]',
    Quoting.HEREDOC: r"[$`\\]",
    Quoting.BACKTICKS: r"[$`\\]",
    Quoting.ANSI: r"[\\']",
}


def fill_command(command: Text, values: Mapping[str, Value]) -> str:
    """The command with each value quoted. Raises EvaluationError where a value is missing or cannot stay text.

    A real has its short form where it is a whole word, and in the shell's arithmetic, which has only whole numbers.
    """
    holes = {chr(FIRST_HOLE + index): part for index, part in enumerate(command.parts) if not isinstance(part, str)}
    script = "".join(
        part if isinstance(part, str) else chr(FIRST_HOLE + index) for index, part in enumerate(command.parts)
    )
    layers = layers_of(script)

    def filled(hole: re.Match[str]) -> str:
        if hole[0] not in holes:
            return hole[0]
        innermost, *outer = reversed(layers[hole[0]])
        words = holes[hole[0]].words(values, short=innermost.is_word or innermost.quoting is Quoting.ARITHMETIC)
        if any("\0" in word for word in words):
            raise EvaluationError(f"{' '.join(words)!r} has a NUL character, which no command can hold")
        inside = replace(innermost, before="")  # what precedes the hole bears only on its first word
        text = " ".join([_quoted(words[0], innermost), *(_quoted(word, inside) for word in words[1:])])
        for layer in outer:
            text = _quoted(text, layer)
        return text

    return HOLE.sub(filled, script)


def script_of(steps: Sequence[str], ok_exit_codes: Collection[int], step_file: Path) -> str:
    """A script that runs the steps in one shell until one fails, and writes the latest's number to `step_file`."""
    codes = "|".join(map(str, sorted({0, *ok_exit_codes})))
    steps = [_ending_at_a_failure(step, codes) for step in steps]
    if len(steps) == 1:
        return steps[0]
    signalled = shlex.quote(str(step_file.with_name("signalled")))  # a step may trap TERM, and exit 0
    go_on = f'; bocli_status=$?; case $bocli_status in {codes}) ;; *) exit "$bocli_status" ;; esac\n'
    go_on += f"if [ -e {signalled} ]; then exit; fi\n"
    record = f"2>/dev/null >|{shlex.quote(str(step_file))} || :"
    return go_on.join(f"echo {number} {record}; eval {shlex.quote(step)}" for number, step in enumerate(steps, 1))


def _ending_at_a_failure(step: str, codes: str) -> str:
    """A step of several lines that ends where `bash -e` would, unless it looks at exit codes itself.

    A file that it sources, such as a solver's environment, is not held to that.
    """
    if "\n" not in step.strip() or re.search(r"\$\?|PIPESTATUS|set \+e", step):
        return step
    leave = f'case $bocli_status in {codes}) ;; *) [ -n "${{BASH_SOURCE-}}" ] || exit "$bocli_status" ;; esac'
    return f"trap 'bocli_status=$?; {leave}' ERR; {step}\nbocli_status=$?; trap - ERR; (exit $bocli_status)"


def _quoted(text: str, layer: Layer) -> str:
    """What must stand at a hole for one reading by the shell to leave `text`."""
    quoting = layer.quoting
    if layer.delimiter is not None and layer.delimiter in (line.lstrip("\t") for line in text.split("\n")):
        raise EvaluationError(f"{text!r} would end the here-document; choose another word than {layer.delimiter}")
    if quoting is Quoting.ARITHMETIC and not _INERT.fullmatch(text):
        raise EvaluationError(f"{text!r} stands in the shell's arithmetic, and is no number")
    if quoting is Quoting.COMMENT:
        return text.replace("\n", " ")
    if quoting is Quoting.SINGLE:
        return text.replace("'", "'\\''")
    if quoting in (Quoting.RAW_HEREDOC, Quoting.ARITHMETIC):
        return text
    escaping = (len(layer.before) - len(layer.before.rstrip("\\"))) % 2 == 1
    extends_variable = _OPEN_VARIABLE.search(layer.before) is not None
    if quoting is Quoting.BARE:
        # Numbers stay bare, for {1..8}; but in `echo 2>file` the 2 would be a file descriptor.
        plain = _INERT.fullmatch(text) and not extends_variable and layer.after not in ("<", ">")
        word = text if plain else "'" + text.replace("'", "'\\''") + "'"
        return "\n" + word if escaping else word  # a backslash and a line end cancel out
    text = re.sub(_ESCAPED[quoting], r"\\\g<0>", text)
    if escaping:
        text = "\\" + text
    if quoting is Quoting.BRACES_IN_QUOTES:
        text = text.replace("'", "$(printf '\\047')")  # here bash has no way to escape it
    name_end = {Quoting.DOUBLE: '""', Quoting.BRACES_IN_QUOTES: '""', Quoting.HEREDOC: "${0:+}"}.get(quoting, "")
    return name_end + text if extends_variable else text
