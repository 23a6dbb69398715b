"""A trial's command as a bash script in which each value stays text, and as much of bash's grammar as that takes."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import dropwhile, pairwise
from pathlib import Path

from bocli.expressions.evaluation import EvaluationError
from bocli.problem.placeholders import Text
from bocli.values import Value

FIRST_HOLE = 0x10_0000
HOLE = re.compile("[\U00100000-\U0010fffd]")
"""A placeholder stands in the script as one character of a private-use plane."""

_SHELL = re.compile(r"(?:.*/)?(?:ba|da|z|k|a)?sh|\$\{?SHELL\}?")
# Keywords, assignments and the descriptor of a redirection, which may all stand before a command's name.
_BEFORE_COMMAND = re.compile(r"if|then|elif|else|while|until|do|time|command|builtin|[!{]|\w+=.*|\d", re.DOTALL)
_RUNS_NEXT_WORD = re.compile(r"-[a-z]*c[a-z]*")
_TAKES_ARGUMENT = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_HEREDOC = re.compile(r"<<(?!<)(?P<tabs>-?)[ \t]*")
_REDIRECTION = re.compile(r"(?:<<<|&>>?|[<>][>&|]?)(?!\()")
_ANSI_BODY = re.compile(r"(?:[^'\\]|\\.)*+", re.DOTALL)
_BACKTICK_BODY = re.compile(r"(?:[^`\\]|\\.)*+", re.DOTALL)

_INERT = re.compile(r"[A-Za-z0-9_./+-]+")
_OPEN_VARIABLE = re.compile(r"\$(?:[A-Za-z_][A-Za-z0-9_]*)?\Z")


class Quoting(Enum):
    BARE = auto()
    SINGLE = auto()
    DOUBLE = auto()
    ANSI = auto()
    BRACES_IN_QUOTES = auto()
    BACKTICKS = auto()
    HEREDOC = auto()
    RAW_HEREDOC = auto()
    ARITHMETIC = auto()
    COMMENT = auto()


@dataclass(frozen=True)
class Layer:
    """One reading of the text by a shell. `before` is the text ahead of the hole, `after` the next character.

    `is_word` says that the hole is a whole word by itself, in quotes or not.
    """

    quoting: Quoting
    before: str
    after: str
    delimiter: str | None = None
    is_word: bool = False


def layers_of(script: str) -> dict[str, list[Layer]]:
    """The layers around each hole, outermost first: in `sh -c 'echo HOLE'`, single quotes and then none."""
    scanner = _Scanner(script)
    scanner.commands()
    return scanner.layers


@dataclass
class _Heredoc:
    delimiter: str
    quoted: bool
    strips_tabs: bool
    command: list[str]


@dataclass
class _Scanner:
    """Each method consumes one construct, and returns the text that it leaves once the shell has removed quotes."""

    text: str
    delimiter: str | None = None
    at: int = 0
    layers: dict[str, list[Layer]] = field(default_factory=dict)
    heredocs: list[_Heredoc] = field(default_factory=list)

    def commands(self, nested: bool = False) -> None:
        """Scan commands to the end or, when nested, past the parenthesis that closes `$(`."""
        words: list[str] = []
        open_cases = 0
        while self.at < len(self.text):
            if self._skip(" ") or self._skip("\t") or self._skip("\\\n") or self._redirection(words):
                continue
            if self._skip("#"):
                self._until("\n", Quoting.COMMENT)
            elif self._skip("(("):
                self._arithmetic()
            elif self._skip("(") or self._skip("<(") or self._skip(">("):
                self.commands(nested=True)
            elif (separator := self.text[self.at]) in ";&|\n)":
                self.at += 1
                self._read_inner_scripts(words)
                words = []
                if separator == "\n":
                    self._heredoc_bodies()
                if separator == ")" and nested and not open_cases:
                    return
            else:
                words.append(self._word())
                if words[-3::2] == ["case", "in"]:
                    open_cases += 1
                elif words == ["esac"]:
                    open_cases -= 1
        self._read_inner_scripts(words)

    def _redirection(self, words: list[str]) -> bool:
        if match := _HEREDOC.match(self.text, self.at):
            self.at = match.end()
            delimiter = self._word()
            quoted = delimiter != self.text[match.end() : self.at]
            self.heredocs.append(_Heredoc(delimiter, quoted, bool(match["tabs"]), words))
        elif match := _REDIRECTION.match(self.text, self.at):
            self.at = match.end()
            while self._skip(" "):
                pass
            target = self._word()
            if match[0] == "<<<" and _is_shell_on_stdin(words):
                self._read_again(target)
        return match is not None

    def _read_inner_scripts(self, words: list[str]) -> None:
        """Scan the text that a second shell will read as commands: the argument of `sh -c`, and those of `eval`."""
        command = list(dropwhile(_BEFORE_COMMAND.fullmatch, words))
        if command[:1] == ["eval"]:
            self._read_again(" ".join(command[1:]))
            return
        shell = next((index for index, word in enumerate(words) if _SHELL.fullmatch(word)), len(words))
        flag = next((i for i in range(shell + 1, len(words)) if _RUNS_NEXT_WORD.fullmatch(words[i])), len(words))
        options = words[shell : flag + 1]
        if all(word.startswith(("-", "+")) or before.endswith(("o", "O")) for before, word in pairwise(options)):
            scripts = [word for word in words[flag + 1 :] if not word.startswith("-")]
            if scripts:
                self._read_again(scripts[0])

    def _read_again(self, script: str) -> None:
        for hole, inner in layers_of(script).items():
            self.layers[hole] += inner

    def _word(self) -> str:
        word = ""
        while self.at < len(self.text) and self.text[self.at] not in " \t\n;&|()<>":
            word += self._unquoted()
        if word in self.layers:
            self.layers[word][0] = replace(self.layers[word][0], is_word=True)
        return word

    def _unquoted(self) -> str:
        if self._skip("$'"):
            return self._enclosed(_ANSI_BODY, Quoting.ANSI).replace("\\'", "'").replace("\\n", "\n")
        if self._skip("'"):
            body = self._until("'", Quoting.SINGLE)
            self._skip("'")
            return body
        if self._skip('"'):
            return self._quoted('"', Quoting.DOUBLE)
        if self._skip("${"):
            return "${" + self._braces(quoted=False) + "}"
        return self._expansion() or self._character(Quoting.BARE, escapable=None)

    def _quoted(self, closer: str | None, quoting: Quoting) -> str:
        body = ""
        while self.at < len(self.text) and not (closer and self._skip(closer)):
            if self._skip("${"):
                body += "${" + self._braces(quoted=True) + "}"
            else:
                body += self._expansion() or self._character(quoting, escapable="$`\\\n" + (closer or ""))
        return body

    def _braces(self, quoted: bool) -> str:
        body = ""
        while self.at < len(self.text) and not self._skip("}"):
            if not quoted:
                body += self._unquoted()
            elif self._skip('"'):
                body += self._quoted('"', Quoting.DOUBLE)
            else:
                body += self._expansion() or self._character(Quoting.BRACES_IN_QUOTES, escapable=None)
        return body

    def _expansion(self) -> str:
        """A stand-in for a command's or a sum's result, or nothing where none begins here."""
        if self._skip("$(("):
            self._arithmetic()
        elif self._skip("$("):
            self.commands(nested=True)
        elif self._skip("`"):
            self._read_again(re.sub(r"\\([$`\\])", r"\1", self._enclosed(_BACKTICK_BODY, Quoting.BACKTICKS)))
        else:
            return ""
        return "_"

    def _arithmetic(self) -> None:
        depth = 2
        while self.at < len(self.text) and depth:
            character = self._expansion() or self._character(Quoting.ARITHMETIC, escapable=None)
            depth += {"(": 1, ")": -1}.get(character, 0)

    def _heredoc_bodies(self) -> None:
        while self.heredocs:
            heredoc = self.heredocs.pop(0)
            indent = r"\t*" if heredoc.strips_tabs else ""
            closing = re.compile(rf"^{indent}{re.escape(heredoc.delimiter)}$|\Z", re.MULTILINE)
            end = closing.search(self.text, self.at)
            assert end
            inner = _Scanner(self.text[self.at : end.start()], heredoc.delimiter, layers=self.layers)
            body = inner._until(None, Quoting.RAW_HEREDOC) if heredoc.quoted else inner._quoted(None, Quoting.HEREDOC)
            if _is_shell_on_stdin(heredoc.command):
                self._read_again(body)
            self.at = end.end()

    def _enclosed(self, body: re.Pattern[str], quoting: Quoting) -> str:
        match = body.match(self.text, self.at)
        assert match
        for hole in HOLE.finditer(self.text, *match.span()):
            self._note(hole.start(), quoting)
        self.at = match.end() + 1
        return match[0]

    def _until(self, closer: str | None, quoting: Quoting) -> str:
        body = ""
        while self.at < len(self.text) and self.text[self.at] != closer:
            body += self._character(quoting, escapable="")
        return body

    def _character(self, quoting: Quoting, escapable: str | None) -> str:
        """Consume one character. `escapable` holds those that a backslash escapes here; None stands for all."""
        character, following = self.text[self.at], self.text[self.at + 1 : self.at + 2]
        self.at += 1
        if HOLE.match(character):
            self._note(self.at - 1, quoting)
        elif character == "\\" and not HOLE.match(following) and (escapable is None or following in escapable):
            self.at += len(following)
            return following.strip("\n")
        return character

    def _note(self, position: int, quoting: Quoting) -> None:
        layer = Layer(quoting, self.text[:position], self.text[position + 1 : position + 2], self.delimiter)
        self.layers[self.text[position]] = [layer]

    def _skip(self, expected: str) -> bool:
        found = self.text.startswith(expected, self.at)
        if found:
            self.at += len(expected)
        return found


def _is_shell_on_stdin(words: list[str]) -> bool:
    """Whether the command reads a script from stdin, as `bash` and `env X=1 sh -e` do, and `bash run.sh` does not."""
    shell = next((index for index, word in enumerate(words) if _SHELL.fullmatch(word)), None)
    if shell is None:
        return False
    rest = iter(words[shell + 1 :])
    for word in rest:  # the shell's own options end at the first other word
        if flag := re.match(r"-[A-Za-z]*?([cs])[A-Za-z]*\Z", word):
            return flag[1] == "s" and "c" not in word
        if _TAKES_ARGUMENT.fullmatch(word):
            next(rest, None)
        elif not word.startswith(("-", "+")) and not word.isdigit():  # a digit is a redirection's descriptor
            return word == "/dev/stdin"
    return True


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
