"""Watching a run: its outputs while the solver writes them, and the rules of `watch` that end it early."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from bocli.config.settings import FailurePattern, Stage
from bocli.execution.job import EndReason, EndRequest, Job
from bocli.execution.trial.result_files import WorkingDirectory, runs_of
from bocli.execution.witness import mark_of
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expression import Expression
from bocli.problem.constraints import Constraint
from bocli.problem.placeholders import Text
from bocli.problem.problem import Problem
from bocli.problem.trust import Use
from bocli.reading.growing import Chunk, Cursor, Series
from bocli.reading.text import line_decoder
from bocli.setup.shell import fill_command
from bocli.storage.files import load, save
from bocli.study.verdict import Outcome
from bocli.trial import Shortcut, Trial
from bocli.values import Value

_PRUNE_SPANS = 3.0
"""How many spans of its last third a run must be behind. On recorded SU2 and OpenFOAM runs, the gain that was still
to come never exceeded 1.2 of those spans."""

_DECAY = 0.7
"""The most that a stretch of a run may move, as a share of the stretch before it, to be dying down. If it went on
like that, the rest of the run would add less than _PRUNE_SPANS times as much."""

ERROR_PER_SPAN = 0.5

_PROBE_LENGTHS = 3
"""A run that is on trial for a shortcut goes on to this many times the length at which it would have been ended."""

_PROBES = "probes.json"


class Follower:
    """Follows the last match of `file` that the run has written to, or stdout."""

    def __init__(self, file: Text | None, directory: WorkingDirectory) -> None:
        self._file, self._directory = file, directory
        self._rewritten: set[Path] = set()
        self._cursor: Cursor | None = None

    @classmethod
    def of_stderr(cls, directory: WorkingDirectory) -> Self:
        """A follower of the run's stderr. It reads nothing if the directory names none."""
        return cls(None, replace(directory, stdout=directory.stderr or directory.folder))

    def read(self) -> list[Chunk]:
        """What has been written since the last call. Of a long backlog, only the start and the end are read."""
        return list(self._chunks(skips=True))

    def read_to_end(self) -> Iterator[Chunk]:
        """All that is left of a finished run's file, however long, with a last line that lacks its line end."""
        yield from self._chunks(skips=False)
        if self._cursor and not self._directory.was_cut_off:
            yield from self._cursor.last_line()

    def _chunks(self, skips: bool) -> Iterator[Chunk]:
        with suppress(OSError):  # the solver may be replacing the file
            older = {path: self._older_bytes(path) for path in self._directory.fresh(self._file)}
            sizes = {path: size for path in older if (size := path.stat().st_size)}
            if not (paths := [path for path, size in sizes.items() if size > older[path]] or list(sizes)):
                return
            path = runs_of(paths)[-1]
            with path.open("rb") as stream:
                if self._cursor is None or not self._cursor.holds_for(path, older[path], stream):
                    self._cursor = Cursor(path, older[path], line_decoder(path))
                yield from self._cursor.advance(stream, sizes[path], skips)

    def _older_bytes(self, path: Path) -> int:
        """How many of the file's first bytes are from before the run: none, once they have been seen to change."""
        count, mark = self._directory.older_bytes(path), self._directory.older_marks.get(path.resolve())
        if count and mark is not None and path not in self._rewritten and mark_of(str(path), count) != mark:
            self._rewritten.add(path)
        return 0 if path in self._rewritten else count


class _Track:
    """An expression's value at each step of the outputs that it uses. Where it has none, it is NaN.

    The outputs are lined up from their latest values, so one that is written less often sets the pace.
    """

    def __init__(self, expression: Expression, problem: Problem, series: Mapping[str, Series]) -> None:
        self.expression, self._problem = expression, problem
        self._inputs = {name: series[name] for name in problem.lacking((), expression.mentions) if name in series}
        self._taken: dict[str, tuple[list[float], int]] = {}
        self.values: list[float] = []

    def update(self, known: Mapping[str, Value]) -> list[float]:
        """Take the steps that are new, and return their values. `known` are the values that are no series."""
        counts = []
        for name, series in self._inputs.items():
            source, taken = self._taken.get(name, (series.values, 0))
            if source is not series.values:
                self.values, taken = [], 0
            counts.append(len(series.values) - taken)
        steps = min(counts, default=0)
        new = [self.at(known, self._step(back)) for back in range(steps, 0, -1)]
        if new:
            self._taken = {name: (series.values, len(series.values)) for name, series in self._inputs.items()}
        self.values += new
        return new

    def at(self, known: Mapping[str, Value], changed: Mapping[str, float]) -> float:
        """The value with the `changed` names at those values, and the other outputs at their latest."""
        values = {**known, **self._step(1), **changed}
        try:
            return self._number(self.expression, values)
        except EvaluationError:
            return math.nan

    def _step(self, back: int) -> dict[str, float]:
        return {name: series.values[-back] for name, series in self._inputs.items() if len(series.values) >= back}

    def _number(self, expression: Expression, values: dict[str, Value]) -> float:
        for name in expression.mentions:
            if name not in values and name in self._problem.derived:
                values[name] = self._number(self._problem.derived[name], values)
            elif name not in values and name in self._problem.measured:
                raise EvaluationError(f"{name} is missing")
        return expression.number(values)


def span(values: Sequence[float]) -> float:
    """The highest value minus the lowest, or infinity if one is not finite."""
    return max(values) - min(values) if all(map(math.isfinite, values)) else math.inf


def late_span(values: Sequence[float], window: int) -> float:
    """The span of the last third of the values, or of the last `window` if those are more.

    A window alone is too short: a slow oscillation, or a plateau, looks settled within it.
    """
    return span(values[-_stretch(values, window) :]) if len(values) >= window else math.inf


def _stretch(values: Sequence[float], window: int) -> int:
    return max(window, len(values) // 3)


def has_settled(values: Sequence[float], window: int, tolerance: float) -> bool:
    """Whether the late values span less than the tolerance, after the run has moved by more.

    Values that have never moved say nothing, since a solver may report its starting value for a while.
    """
    return late_span(values, window) < tolerance <= span(values)


def is_hopeless(costs: Sequence[float], window: int, best: float) -> bool:
    """Whether a run with these costs so far, where lower is better, clearly cannot get below `best`."""
    movement, length = late_span(costs, window), _stretch(costs, window)
    if len(costs) < 2 * length or not (0 < movement < math.inf and costs[-1] - _PRUNE_SPANS * movement > best):
        return False
    # The second test sees a slow drift behind a quick start, which passes the first.
    half = max(length // 2, 2)
    is_dying_down = movement <= _DECAY * span(costs[-2 * length : -length])
    return is_dying_down and span(costs[-half:]) <= math.sqrt(_DECAY) * span(costs[-2 * half : -half])


@dataclass(frozen=True)
class Probe:
    """A shortcut that would have ended a run after `count` values. The run goes on, to show whether that was right.

    It is right if each value in `bands` ends within its lowest and highest.
    """

    shortcut: Shortcut
    count: int
    bands: dict[str, tuple[float, float]]

    def misses(self, values: Mapping[str, Value]) -> list[str]:
        return [name for name, (low, high) in self.bands.items() if not low <= float(values[name]) <= high]

    def result(self, problem: Problem, trial: Trial, outcome: Outcome) -> tuple[str, str]:
        """The word for the trial's shortcuts and a remark for its note. Each is "" where the run shows nothing."""
        values, would = problem.values(trial), f"would have {self.shortcut.phrase.replace('was', 'been')}"
        if outcome.failure:  # that is no surprise in a hopeless run
            return self.shortcut.failed if self.shortcut is Shortcut.SETTLE else "", ""
        if (outcome.error_bars and self.shortcut is Shortcut.SETTLE) or not self.bands.keys() <= values.keys():
            return "", ""
        if misses := self.misses(values):
            return (
                self.shortcut.failed,
                f"{would} at value {self.count}, but {misses[0]} went on to {values[misses[0]]:.6g}",
            )
        return self.shortcut.passed, ""


_Found = tuple[EndRequest, Probe, dict[str, float]]
"""A rule that holds: the request that would end the run, the claim that it makes, and the latest values."""


@dataclass(frozen=True)
class _Probes:
    probes: list[Probe]


def probes_of(job: Job) -> list[Probe]:
    return (load(_Probes, job.file(_PROBES)) or _Probes([])).probes


class Monitor:
    """Applies a stage's `watch` to one run. Its probes are kept with the `job`, for whichever driver comes next."""

    def __init__(self, stage: Stage, problem: Problem, directory: WorkingDirectory, job: Job | None = None) -> None:
        assert stage.watch is not None
        watch = self._watch = stage.watch
        self._problem, self._directory, self._job = problem, directory, job
        self._probes = {each.shortcut: each for each in probes_of(job)} if job else {}
        outputs = {problem.name_in(stage.case, each.name): each for each in stage.outputs if each.is_series}
        conditions = [each for each in watch.fail_if if isinstance(each, Expression)]
        constraints = [each for each in problem.constraints if each.on_outputs] if watch.settle else []
        pruning = [problem.optimized[0].name, *problem.needed] if watch.prune else []
        expressions = [*conditions, *(each.quantity for each in constraints)]
        used = problem.lacking((), [*watch.settle, *pruning, *(name for e in expressions for name in e.mentions)])
        self._series = {name: Series(outputs[name], directory.values) for name in used if name in outputs}

        def track(expression: Expression) -> _Track:
            return _Track(expression, problem, self._series)

        self._conditions = list(map(track, conditions))
        self._settling = {name: track(Expression.of_name(name)) for name in watch.settle}
        self._margins = [(each, track(each.quantity)) for each in constraints]
        self._objective = track(Expression.of_name(pruning[0])) if pruning else None
        self._readers: dict[Text | None, list[Callable[[Chunk], None]]] = {}
        for name, series in self._series.items():
            self._readers.setdefault(outputs[name].file, []).append(series.feed)
        self._patterns = [each for each in watch.fail_if if isinstance(each, FailurePattern)]
        files = (*self._readers, *(each.file for each in self._patterns))
        self._followers = {file: Follower(file, directory) for file in files}
        self._stderr = Follower.of_stderr(directory) if any(each.file is None for each in self._patterns) else None

    def check(
        self, others: Mapping[str, Value], use: Callable[[Shortcut], Use], best: Callable[[], float | None]
    ) -> EndRequest | None:
        """Read what is new, and say whether the run should end.

        `others` are the outputs of the trial's runs that have ended, and `best` gives the cost that a run must beat.
        """
        chunks = {file: new for file, follower in self._followers.items() if (new := follower.read())}
        errors = self._stderr.read() if self._stderr else []
        if not chunks and not errors:
            return None
        for file, new in chunks.items():
            self._feed(file, new)
        known = {**self._directory.values, **others}
        if failure := self._matched_pattern(chunks, errors) or self._true_condition(known):
            return failure
        for shortcut, found in ((Shortcut.SETTLE, self._settled(known)), (Shortcut.PRUNE, self._pruned(known, best))):
            if found and self._may_end(*found[1:], use(shortcut)):
                return found[0]
        return None

    def has_settled(self) -> bool:
        """Whether the values of a run that has ended by itself meet the rule for settling."""
        for file, follower in self._followers.items():
            self._feed(file, follower.read_to_end())
        return self._settled(self._directory.values) is not None

    def _feed(self, file: Text | None, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            for feed in self._readers.get(file, ()):
                feed(chunk)

    def _may_end(self, now: Probe, latest: Mapping[str, float], use: Use) -> bool:
        """Whether a shortcut whose rule holds may be taken. On trial, it becomes a probe that has to be borne out."""
        if use is Use.NEVER:
            return False
        if probe := self._probes.get(now.shortcut):
            return now.count >= _PROBE_LENGTHS * probe.count and not probe.misses(latest)
        if use is Use.ON_TRIAL and self._job:
            self._probes[now.shortcut] = now
            save(self._job.file(_PROBES), _Probes(list(self._probes.values())))
        return use is Use.FREELY

    def _matched_pattern(self, chunks: Mapping[Text | None, list[Chunk]], errors: list[Chunk]) -> EndRequest | None:
        for pattern in self._patterns:
            name = pattern.file.fill(self._directory.values) if pattern.file else "stdout"
            places = [(name, each) for each in chunks.get(pattern.file, ())]
            for where, chunk in places + [("stderr", each) for each in errors if pattern.file is None]:
                if not chunk.is_stale and (match := pattern.regex.search(chunk.text)):
                    found = f"{where} has {' '.join(match[0][:200].split())!r}"
                    return EndRequest(EndReason.FAILED, f"fail_if '{pattern.regex.pattern}'", found)
        return None

    def _true_condition(self, known: Mapping[str, Value]) -> EndRequest | None:
        for track in self._conditions:
            if any(value != 0 and not math.isnan(value) for value in track.update(known)):
                return EndRequest(EndReason.FAILED, f"fail_if: {track.expression.text}")
        return None

    def _settled(self, known: Mapping[str, Value]) -> _Found | None:
        for track in (*self._settling.values(), *(track for _, track in self._margins)):
            track.update(known)
        if not self._settling or not all(track.values for track in self._settling.values()):
            return None
        latest = {name: track.values[-1] for name, track in self._settling.items()}
        tolerances = {name: self._watch.settle[name].at(value) for name, value in latest.items()}
        window = self._watch.last
        if not all(has_settled(self._settling[name].values, window, tolerances[name]) for name in latest):
            return None
        shifts = [{name: latest[name] + side * tolerances[name]} for name in latest for side in (-1, 1)]
        if any(self._is_in_doubt(constraint, track, known, shifts) for constraint, track in self._margins):
            return None
        count = min(len(track.values) for track in self._settling.values())
        bands = {name: (value - tolerances[name], value + tolerances[name]) for name, value in latest.items()}
        request = self._orderly(EndReason.SETTLED, f"{' and '.join(latest)} settled at value {count}")
        return request, Probe(Shortcut.SETTLE, count, bands), latest

    def _is_in_doubt(
        self, constraint: Constraint, track: _Track, known: Mapping[str, Value], shifts: list[dict[str, float]]
    ) -> bool:
        """Whether the constraint's margin is within a tolerance of zero, or within its own recent movement."""
        if not track.values:
            return False
        now, movement = track.values[-1], span(track.values[-self._watch.last :])
        reach = max(movement, *(abs(track.at(known, shift) - now) for shift in shifts))
        return not min(abs(now - constraint.low), abs(constraint.high - now)) > reach

    def _pruned(self, known: Mapping[str, Value], best: Callable[[], float | None]) -> _Found | None:
        if self._objective is None or not self._objective.update(known) or (to_beat := best()) is None:
            return None
        objective, window = self._problem.optimized[0], self._watch.last
        if not is_hopeless([objective.sign * value for value in self._objective.values], window, to_beat):
            return None
        spans = {name: late_span(series.values, window) for name, series in self._series.items()}
        if not all(map(math.isfinite, spans.values())):
            return None
        count = len(self._objective.values)
        text = f"pruned at value {count}, as {objective.name} cannot reach {objective.sign * to_beat:.6g}"
        request = self._orderly(EndReason.PRUNED, text, {name: ERROR_PER_SPAN * e for name, e in spans.items()})
        band = (to_beat, math.inf) if objective.sign > 0 else (-math.inf, -to_beat)
        return (
            request,
            Probe(Shortcut.PRUNE, count, {objective.name: band}),
            {objective.name: self._objective.values[-1]},
        )

    def _orderly(self, reason: EndReason, text: str, error_bars: dict[str, float] | None = None) -> EndRequest:
        """A request to end the run in a way that lets the solver write its files."""
        script = fill_command(self._watch.stop_with, self._directory.values) if self._watch.stop_with else ""
        return EndRequest(reason, text, script=script, error_bars=error_bars or {})
