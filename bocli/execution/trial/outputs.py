"""Reads all of a run's outputs, and searches its files for the `fail_if` patterns."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from bocli.config.settings import FailurePattern, Output
from bocli.execution.trial.result_files import WorkingDirectory, kind_of, runs_of, without_overlap
from bocli.execution.witness import WHOLE
from bocli.expressions.evaluation import EvaluationError
from bocli.reading.entries import FaultKind, RawValue, ReadError, ReadFault, Reduced, ambiguous, missing, reduce
from bocli.reading.patterns import by_json, by_regex
from bocli.reading.printed import LONE_NAME, NameQuery, check_other_spellings, lone_number
from bocli.reading.tabular import NoRowChosen, TableQuery, is_tabular
from bocli.reading.text import Block

Result = TypeVar("Result")


@dataclass(frozen=True)
class Source:
    """An output's value. `path` is the file of the line that is shown for it, and `paths` are all that were read."""

    path: Path
    reduced: Reduced
    paths: tuple[Path, ...]

    @property
    def unit(self) -> str:
        """The unit after the number or in its column's heading, or ''."""
        return self.reduced.unit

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

    def read(blocks: Sequence[Block]) -> list[float]:
        block = blocks[-1]
        if is_tabular(output):
            values = TableQuery(output, directory.values, takes_all=True).values_in(block)
        elif output.json is not None:
            values = by_json(block.new(), output.json)
        else:
            values = _words(block.new()) if output.regex is None else by_regex(block.new(), output.regex)
        if not (kept := deque(values, maxlen=output.last)):
            raise missing("there are no numbers")
        return [value.number() for value in kept]

    return _located(output, directory, label, read)


def _words(block: Block) -> Iterator[RawValue]:
    for number, line in block.lines():
        if not line.lstrip().startswith("#"):
            yield from (RawValue(number, word) for word in re.findall(r"[^\s,;()\[\]]+", line))


def matched_failure(patterns: Iterable[FailurePattern], directory: WorkingDirectory) -> str:
    """Why the run fails, if a pattern matches in what it wrote, or else ''. An absent file matches nothing."""
    for pattern in patterns:
        seen = directory.seen_by(pattern)
        with suppress(EvaluationError):
            for path in seen.searched(pattern.file):
                older = seen.older_bytes(path)
                if older < WHOLE and (found := next(Block.of_run(path, older).new().find(pattern.regex), None)):
                    text = " ".join(found.match[0][:200].split())
                    return f"fail_if '{pattern.regex.pattern}': {directory.label(path)} has {text!r}"
    return ""


def absent_files(patterns: Iterable[FailurePattern], directory: WorkingDirectory) -> list[str]:
    """A message for each pattern whose file does not exist, which is right for a file that only a failure leaves."""
    messages = []
    for pattern in patterns:
        with suppress(EvaluationError):
            if pattern.file is not None and not directory.searched(pattern.file):
                messages.append(
                    f"fail_if '{pattern.regex.pattern}' searched nothing: there is no file "
                    f"{pattern.file.fill(directory.values)}. Correct `file`, unless only a failed run writes it."
                )
    return messages


def _located(
    output: Output, directory: WorkingDirectory, label: str, read: Callable[[Sequence[Block]], Result]
) -> Result | ReadFault:
    """What `read` makes of the entry's part of its files, or else a fault that begins with `label` and says where."""
    directory, path, after, older_lines = directory.seen_by(output), None, "", 0
    try:
        paths = _files_of(output, directory)
        path = paths[-1]
        blocks = _cut_out(output, without_overlap([_whole(each, output, directory) for each in paths]))
        after = f" after the last '{output.after.pattern}'" if output.after else ""
        older_lines = blocks[-1].older_lines if blocks[-1].start < blocks[-1].older_end else 0
        return read(blocks)
    except ReadError as error:
        detail, path = error.detail, error.path or path
        if older_lines and error.kind is FaultKind.MISSING:
            detail = f"the values up to line {older_lines} are from before the run, which added none ({detail})"
        location = f"in {directory.label(path)}{after}, " if path else ""
        return ReadFault(error.kind, f"{label} {error.kind.value}: {location}{detail}")
    except (EvaluationError, OSError) as error:
        return ReadFault(FaultKind.MISSING, f"{label} is missing: {error}")


def _files_of(output: Output, directory: WorkingDirectory) -> list[Path]:
    """The last matching file that the run wrote, after any that it carries on. Raises ReadError if there is none."""
    if paths := directory.fresh(output.file):
        if len(kinds := {kind_of(path): directory.label(path) for path in paths}) > 1:
            names = " and ".join(list(kinds.values())[:3])
            raise ambiguous(f"`file` matches {names}, which differ in more than a number; make it match one of them")
        return runs_of(paths)
    if output.file is None:
        raise missing("there is no file stdout.log")
    name = output.file.fill(directory.values)
    if directory.matches(output.file):
        if directory.seen_by(replace(output, of_any_stage=True)).fresh(output.file):
            raise missing(f"an earlier stage wrote {name}, and this one did not. Move the entry to that stage")
        raise missing(f"{name} was there before the run, which did not write to it")
    raise missing(f"there is no file {name}")


def _whole(path: Path, output: Output, directory: WorkingDirectory) -> Block:
    """The file, without a last line that a signal may have cut."""
    block = Block.of_run(path, directory.older_bytes(path))
    return block.whole_lines() if directory.was_cut_off and output.json is None else block


def _cut_out(output: Output, blocks: list[Block]) -> list[Block]:
    """The part of a series of blocks between the output's `after` and `until`."""
    if output.after is not None:
        for index in reversed(range(len(blocks))):
            if (rest := blocks[index].after(output.after)) is not None:
                blocks = [rest, *blocks[index + 1 :]]
                break
        else:
            raise missing(f"nothing matches `after` '{output.after.pattern}'")
    if output.until is not None:
        for index, block in enumerate(blocks):
            # A block that `after` opened before the run may have been closed before it too.
            end = (block if output.after else block.new()).until(output.until).end
            if end != block.end:
                return [*blocks[:index], replace(block, end=end)]
    return blocks


def _read(output: Output, blocks: Sequence[Block], directory: WorkingDirectory) -> Source:
    if output.reduce == "last" and output.last is None and is_tabular(output) and output.where is None:
        blocks = blocks[-1:]
    values = _values(output, blocks[0], directory) if len(blocks) == 1 else _joined(output, blocks, directory)
    reduced = reduce(values, output.reduce, output.last)
    return Source(reduced.path or blocks[-1].path, reduced, tuple(block.path for block in blocks))


def _joined(output: Output, blocks: Sequence[Block], directory: WorkingDirectory) -> Iterator[RawValue]:
    """The values of each run in turn. A run may have none that are asked for, but may not lack the column."""
    absences = []
    for block in blocks:
        try:
            yield from (value._replace(path=block.path) for value in _values(output, block, directory))
        except ReadError as error:
            error.path = block.path
            if error.kind is not FaultKind.MISSING or (is_tabular(output) and not isinstance(error, NoRowChosen)):
                raise
            absences.append(error)
    if len(absences) == len(blocks):
        raise absences[-1]


def _values(output: Output, block: Block, directory: WorkingDirectory) -> Iterable[RawValue]:
    """The values that the run wrote in the block, or at least the last ones, if the reduction uses no others."""
    if is_tabular(output):
        return TableQuery(output, directory.values).values_in(block)
    block = block.new()
    if output.json is not None:
        return by_json(block, output.json)
    if output.regex is None:
        check_other_spellings(block, output.name)
    return _latest_printed(output, block) or (
        by_regex(block, output.regex) if output.regex else NameQuery(output).values_in(block)
    )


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
        found = by_regex(tail, output.regex) if output.regex else NameQuery(output).own_values_in(tail, output.name)
        # The tail may begin in the middle of a line, so its first match is not used.
        if len(values := deque(found, maxlen=needed + 1)) > needed:
            return list(values)[1:]
    return []
