"""The config's choices and constants, with the spelling that the solver gets."""

from collections.abc import Sequence

from bocli.config.document import Node
from bocli.errors import InputError
from bocli.problem.expression import Expression
from bocli.problem.parameters import Choice, Spelling, format_value, is_number, rounded
from bocli.problem.spelling import CODE, typed_spelling
from bocli.trial import Value


def constant_of(node: Node) -> Expression:
    """A number, a boolean or text as an expression that remembers how it was typed."""
    return Expression.of_constant(node.plain(), node.text)


def choice_of(name: str, nodes: Sequence[Node]) -> Choice:
    """The parameter with these choices. If one has a leading zero, as the aerofoil 0012 does, all are text."""
    if not nodes:
        raise InputError(f"{name} has no choices. List at least one.")
    codes = any(is_number(node.value) and CODE.match(node.text) for node in nodes)
    values: list[Value] = [node.text if codes else node.plain() for node in nodes]
    choices = tuple(rounded(value) if isinstance(value, float) else value for value in values)
    _check_distinct(name, choices, [node.text for node in nodes])
    numbers = [(value, node.text) for value, node in zip(values, nodes, strict=True) if is_number(value)]
    spellings = [typed_spelling(value, text) for value, text in numbers]
    # Beside text or a label, 12e3 and 4.0 are labels too.
    if len(numbers) < len(values) or any(each.is_label for each in spellings):
        spellings = [Spelling.label(text) for _, text in numbers]
    return Choice(name, choices, spellings=dict(zip(filter(is_number, choices), spellings, strict=True)))


def _check_distinct(name: str, choices: Sequence[Value], texts: Sequence[str]) -> None:
    """Refuses choices that trials.csv could not tell apart."""
    typed: dict[str, str] = {}
    for choice, text in zip(choices, texts, strict=True):
        if not format_value(choice).strip():
            raise InputError(f"{name} has a blank choice, which trials.csv cannot hold. Name it, such as none.")
        if text in typed.values():
            raise InputError(f"{name} has the choice {text} twice. Keep one.")
        if (earlier := typed.setdefault(format_value(choice), text)) != text:
            raise InputError(
                f"{name} has the choice {format_value(choice)} twice, as {earlier} and {text}. Keep one or, if they "
                "are labels, put all the choices in quotes."
            )
