"""Reads all of a run's outputs, and searches its files for the `fail_if` patterns."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from bocli.config.settings import FailurePattern, Output
from bocli.problem.expression import EvaluationError
from bocli.simulation.outputs.block import Block
from bocli.simulation.outputs.faults import FaultKind, ReadError, ReadFault, missing
from bocli.simulation.outputs.files import WorkingDirectory
from bocli.simulation.outputs.json_path import by_json
from bocli.simulation.outputs.printed import (
    LONE_NAME,
    by_exact_name,
    by_name,
    joined_name_warning,
    label_warning,
    lone_number,
)
from bocli.simulation.outputs.raw import RawValue
from bocli.simulation.outputs.reductions import Reduced, reduce
from bocli.simulation.outputs.regex import by_regex
from bocli.simulation.outputs.tabular import TableQuery

Result = TypeVar("Result")


@dataclass(frozen=True)
class Source:
    """An output's value and the file that it came from. `doubt` warns where it may not be the value that was meant."""

    path: Path
    reduced: Reduced
    doubt: str = ""

    def text(self) -> str:
        """The line that the value came from."""
        return next(line for number, line in Block(self.path).lines() if number == self.reduced.line).strip()


@dataclass(frozen=True)
class Outputs:
    """By name, each output that could be read, and why each other one could not."""

    sources: dict[str, Source] = field(default_factory=dict)
    read_faults: dict[str, ReadFault] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, float]:
        return {name: source.reduced.value for name, source in self.sources.items()}


def read_outputs(outputs: Iterable[Output], directory: WorkingDirectory) -> Outputs:
    """Each output's value, or the fault that kept it from being read."""
    result = Outputs()
    for output in outputs:
        found = _located(output, directory, output.name, partial(_read, output, directory=directory))
        if isinstance(found, ReadFault):
            result.read_faults[output.name] = found
        else:
            result.sources[output.name] = found
    return result


def read_series(output: Output, directory: WorkingDirectory, label: str) -> list[float] | ReadFault:
    """All the values of an entry, or its `last` ones. With no way to find them, its text holds numbers alone."""

    def read(block: Block) -> list[float]:
        if output.column is not None or output.row is not None:
            values = TableQuery(output, directory.values).values_in(block)
        elif output.json is not None:
            values = by_json(block, output.json)
        else:
            values = _words(block) if output.regex is None else by_regex(block, output.regex)
        if not (kept := deque(values, maxlen=output.last)):
            raise missing("there are no numbers")
        return [value.number() for value in kept]

    return _located(output, directory, label, read)


def _words(block: Block) -> Iterator[RawValue]:
    for number, line in block.lines():
        if not line.lstrip().startswith("#"):
            yield from (RawValue(number, word) for word in re.findall(r"[^\s,;()\[\]]+", line))


def _located(
    output: Output, directory: WorkingDirectory, label: str, read: Callable[[Block], Result]
) -> Result | ReadFault:
    """What `read` makes of the entry's part of its file, or else a fault that begins with `label` and says where."""
    location, directory = "", directory.seen_by(output)
    try:
        path = _file_of(output, directory)
        location = f"in {directory.label(path)}, "
        block = _block_of(output, path, directory.was_cut_off)
        if output.after is not None:
            location = f"in {directory.label(path)} after the last '{output.after.pattern}', "
        return read(block)
    except ReadError as error:
        return ReadFault(error.kind, f"{label} {error.kind.value}: {location}{error.detail}")
    except (EvaluationError, OSError) as error:
        return ReadFault(FaultKind.MISSING, f"{label} is missing: {error}")


def matched_failure(patterns: Iterable[FailurePattern], directory: WorkingDirectory) -> str:
    """Why the run fails, if a pattern matches in any file that it names, or else ''. An absent file matches nothing."""
    for pattern in patterns:
        with suppress(EvaluationError):
            for path in directory.seen_by(pattern).fresh(pattern.file):
                if found := next(Block(path).find(pattern.regex), None):
                    text = " ".join(found.match[0][:200].split())
                    return f"fail_if '{pattern.regex.pattern}': {directory.label(path)} has {text!r}"
    return ""


def _file_of(output: Output, directory: WorkingDirectory) -> Path:
    """The last of the matching files that the run wrote. Raises ReadError if there is none."""
    if paths := directory.fresh(output.file):
        return paths[-1]
    if output.file is None:
        raise missing("there is no file stdout.log")
    name = output.file.fill(directory.values)
    if stale := directory.matches(output.file):
        if directory.seen_by(replace(output, of_any_stage=True)).fresh(output.file):
            raise missing(f"an earlier stage wrote {name}, and this one did not. Move the entry to that stage")
        detail = f"{name} was there before the run, which did not write to it"
        if sibling := directory.newer_sibling(output.file, stale[-1]):
            detail += f", but to {sibling.name}"
        raise missing(detail)
    raise missing(f"there is no file {name}")


def _block_of(output: Output, path: Path, was_cut_off: bool) -> Block:
    """The part of the file between the output's `after` and `until`."""
    block = Block(path).whole_lines() if was_cut_off and output.json is None else Block(path)
    if output.after is not None:
        if (rest := block.after(output.after)) is None:
            raise missing(f"nothing matches `after` '{output.after.pattern}'")
        block = rest
    return block if output.until is None else block.until(output.until)


def _read(output: Output, block: Block, directory: WorkingDirectory) -> Source:
    if output.column is not None or output.row is not None:
        query = TableQuery(output, directory.values)
        reduced = reduce(query.values_in(block), output.reduce, output.last)
        warnings = query.warnings
    elif output.json is not None:
        reduced = reduce(by_json(block, output.json), output.reduce, output.last)
        warnings = []
    else:
        reduced = reduce(_latest_printed(output, block) or all_printed(output, block), output.reduce, output.last)
        warnings = []
        if output.regex is None:
            warnings.append(label_warning(block, output.name))
        if output.regex is None and output.reduce == "last":
            warnings.append(joined_name_warning(block, output.name, reduced.line))
    warnings.append(_sibling_warning(output, block.path, directory))
    return Source(block.path, reduced, " ".join(filter(None, warnings)))


def all_printed(output: Output, block: Block) -> Iterator[RawValue]:
    """The series of an output that is read by its name or by a regex."""
    if output.regex is not None:
        return by_regex(block, output.regex)
    allow_bare = output.file is not None or output.after is not None or output.name == LONE_NAME
    return by_name(block, output.name, allow_bare)


def _latest_printed(output: Output, block: Block) -> list[RawValue]:
    """The values that the reduction uses, if the end of the file is enough to find them, or else none."""
    if output.last is None and output.reduce != "last":
        return []
    if output.regex is None and output.name == LONE_NAME and output.last is None and (lone := lone_number(block)):
        return [lone]
    tail = block.tail()
    if tail == block:
        return []
    needed = output.last or 1
    with suppress(ReadError):
        found = by_regex(tail, output.regex) if output.regex else by_exact_name(tail, output.name)
        # The tail may begin in the middle of a line, so its first match is not used.
        if len(values := deque(found, maxlen=needed + 1)) > needed:
            return list(values)[1:]
    return []


def _sibling_warning(output: Output, path: Path, directory: WorkingDirectory) -> str:
    if output.file is None or (sibling := directory.newer_sibling(output.file, path)) is None:
        return ""
    return (
        f"{output.name} is read from {directory.label(path)}, but {sibling.name} beside it is newer. "
        f"To read that one, end `file` with {path.stem}*{path.suffix}."
    )
