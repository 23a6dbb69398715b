"""The monitor of one run, which says when the config's `watch` ends it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from bocli.config.settings import FailurePattern, Stage
from bocli.execution.job import EndReason, EndRequest, Job
from bocli.problem.constraints import Constraint
from bocli.problem.expression import Expression
from bocli.problem.placeholders import Text
from bocli.problem.problem import Problem
from bocli.problem.trust import Use
from bocli.simulation.outcome import Outcome
from bocli.simulation.outputs.files import WorkingDirectory
from bocli.simulation.shell import fill_command
from bocli.simulation.watch import rules
from bocli.simulation.watch.follow import Chunk, Follower
from bocli.simulation.watch.series import Series, Track
from bocli.storage.records import load, save
from bocli.trial import Shortcut, Trial, Value

PROBE_LENGTHS = 3
"""A run that is on trial for a shortcut goes on to this many times the length at which it would have been ended."""

_PROBES = "probes.json"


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

        def track(expression: Expression) -> Track:
            return Track(expression, problem, self._series)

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
            return now.count >= PROBE_LENGTHS * probe.count and not probe.misses(latest)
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
        if not all(rules.has_settled(self._settling[name].values, window, tolerances[name]) for name in latest):
            return None
        shifts = [{name: latest[name] + side * tolerances[name]} for name in latest for side in (-1, 1)]
        if any(self._is_in_doubt(constraint, track, known, shifts) for constraint, track in self._margins):
            return None
        count = min(len(track.values) for track in self._settling.values())
        bands = {name: (value - tolerances[name], value + tolerances[name]) for name, value in latest.items()}
        request = self._orderly(EndReason.SETTLED, f"{' and '.join(latest)} settled at value {count}")
        return request, Probe(Shortcut.SETTLE, count, bands), latest

    def _is_in_doubt(
        self, constraint: Constraint, track: Track, known: Mapping[str, Value], shifts: list[dict[str, float]]
    ) -> bool:
        """Whether the constraint's margin is within a tolerance of zero, or within its own recent movement."""
        if not track.values:
            return False
        now, movement = track.values[-1], rules.span(track.values[-self._watch.last :])
        reach = max(movement, *(abs(track.at(known, shift) - now) for shift in shifts))
        return not min(abs(now - constraint.low), abs(constraint.high - now)) > reach

    def _pruned(self, known: Mapping[str, Value], best: Callable[[], float | None]) -> _Found | None:
        if self._objective is None or not self._objective.update(known) or (to_beat := best()) is None:
            return None
        objective, window = self._problem.optimized[0], self._watch.last
        if not rules.is_hopeless([objective.sign * value for value in self._objective.values], window, to_beat):
            return None
        spans = {name: rules.late_span(series.values, window) for name, series in self._series.items()}
        if not all(map(math.isfinite, spans.values())):
            return None
        count = len(self._objective.values)
        text = f"pruned at value {count}, as {objective.name} cannot reach {objective.sign * to_beat:.6g}"
        request = self._orderly(EndReason.PRUNED, text, {name: rules.ERROR_PER_SPAN * e for name, e in spans.items()})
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
