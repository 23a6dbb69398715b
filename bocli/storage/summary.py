"""A config in words, as study.json stores it, and the lines that say how two configs differ."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from bocli.config.settings import Config, FailurePattern, Output
from bocli.expressions.expression import Expression
from bocli.problem.parameters import describe
from bocli.problem.setups import differing

Summary = Mapping[str, Mapping[str, str]]
"""For each part of a config, its entries in words."""


def summarize(config: Config) -> Summary:
    """The parts of the config that bear on recorded trials."""
    problem, stages = config.problem, config.simulator.written_stages
    return {
        "parameters": {each.name: describe(each) for each in problem.parameters},
        "derived": {name: expression.text for name, expression in problem.derived.items()},
        "outputs": {output.name: describe_output(output) for stage in stages for output in stage.outputs},
        "objectives": {objective.name: objective.goal.value for objective in problem.objectives},
        "constraints": dict.fromkeys((constraint.text for constraint in problem.constraints), ""),
        "fail_if": {describe_failure(rule): "" for stage in stages for rule in stage.failure_rules},
        "command": {
            f"{stage.name} step {number}".strip(): step.source
            for stage in stages
            for number, step in enumerate(stage.command, 1)
        },
        "env": {  # it may hold secrets
            f"{stage.name} {name}".strip(): digest(text.source) for stage in stages for name, text in stage.env.items()
        },
        "cases": dict.fromkeys(problem.cases, ""),
    }


def changes(old: Summary, new: Summary, held: Collection[str]) -> list[str]:
    """A line for each part that differs, but for those that only the setup has a word on.

    `held` are the derived names that keep their values in earlier trials.
    """
    lines = []
    for part, entries in new.items():
        before = old.get(part, entries)
        if before == entries or part in ("command", "env"):
            continue
        line = f"The config's {part} changed: {_some(list(_differences(before, entries)), '; ')}."
        if part == "parameters" and before.keys() - entries.keys():
            line += " A removed parameter's column is kept, but the model no longer tells its values apart."
        if part == "fail_if" or (part == "outputs" and entries.items() - before.items()):
            line += " `bocli reread` applies that to earlier trials."
        if part == "derived":
            line += _advice_on_derived(before, new, held)
        lines.append(line)
    return lines


def changes_of_meaning(old: Summary, new: Summary) -> str:
    """What differs in the parts that decide what a row means, or "" if nothing does.

    Objectives and constraints only rank rows. A config with no command says nothing on how trials are run and read.
    """
    parts = ["parameters", "derived"]
    if new.get("command"):
        parts += ["outputs", "fail_if", "command", "env"]
    names = {part: differing(old[part], new.get(part, old[part])) for part in parts}
    return " and ".join(f"{part} ({_some(changed)})" for part, changed in names.items() if changed)


def have_same_columns(one: Summary, other: Summary) -> bool:
    """Whether both configs give trials.csv the same columns, and compute the derived ones alike."""
    same_names = all(one.get(part, {}).keys() == other.get(part, {}).keys() for part in ("parameters", "outputs"))
    return same_names and one.get("derived") == other.get("derived")


def _advice_on_derived(before: Mapping[str, str], new: Summary, held: Collection[str]) -> str:
    redefined = [name for name, formula in new["derived"].items() if before.get(name, formula) != formula]
    if kept := [name for name in redefined if name in held]:
        return f" Earlier trials keep the {_some(kept)} that they ran with."
    return " It applies to every trial, since no placeholder uses it." if redefined and new["command"] else ""


def _differences(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for name, words in after.items():
        if name not in before:
            yield f"added {name} ({words})" if words else f"added {name}"
        elif before[name] != words:
            yield f"{name} is now {words} (was {before[name]})"
    yield from (f"removed {name}" for name in before if name not in after)


def _some(items: list[str], separator: str = ", ") -> str:
    return separator.join(items[:8]) + (f" and {len(items) - 8} more" if len(items) > 8 else "")


def describe_failure(rule: FailurePattern | Expression) -> str:
    if isinstance(rule, Expression):
        return rule.text
    return f"{rule.regex.pattern} in {rule.file.source if rule.file else 'stdout'}"


def describe_output(output: Output) -> str:
    keys: dict[str, Any] = {
        "file": output.file.source if output.file else None,
        **{key: pattern.pattern for key in ("after", "until", "regex") if (pattern := getattr(output, key))},
        "json": output.json,
        "column": output.column,
        "row": output.row.text if output.row else None,
        "where": output.where.text if output.where else None,
        "last": output.last,
        "reduce": None if output.reduce == "last" else output.reduce,
    }
    return ", ".join(f"{key}: {value}" for key, value in keys.items() if value) or "read by name"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
