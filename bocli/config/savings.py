"""The keys of a stage that save solver time: `watch` and `warm_start`."""

from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath

from bocli.config.document import Document, KeyPath
from bocli.config.schema import WarmStartSection, WatchSection
from bocli.config.settings import FailurePattern, WarmStart, Watch
from bocli.errors import InputError, did_you_mean
from bocli.expressions.expression import Expression
from bocli.problem.placeholders import Text
from bocli.problem.problem import Problem, Tolerance


class WatchBuilder:
    """`series` are the outputs of the stage that have a value at each iteration, by their names in trials.csv."""

    def __init__(self, problem: Problem, document: Document, case: str | None, series: Collection[str]) -> None:
        self._problem, self._document, self._case, self._series = problem, document, case, series

    def build(
        self,
        path: KeyPath,
        section: WatchSection,
        fail_if: Iterable[FailurePattern | Expression],
        text: Callable[..., Text],
    ) -> Watch:
        rules = tuple(fail_if)
        with self._document.at(*path):
            if not (rules or section.settle or section.prune):
                raise InputError("watch has nothing to do. Give it fail_if, settle or prune.")
            if (section.settle or section.prune) and (section.last or 0) < 2:
                raise InputError("settle and prune need `last`, the number of values to judge by, such as `last: 30`.")
        with self._document.at(*path, "fail_if"):
            for rule in (each for each in rules if isinstance(each, Expression)):
                self._require_series(rule.mentions, f"'{rule.text}' in watch.fail_if")
        with self._document.at(*path, "prune"):
            if section.prune and (len(self._problem.objectives) > 1 or not self._problem.optimized):
                raise InputError("prune needs a single objective to minimize or maximize.")
            if section.prune:
                self._require_series([name := self._problem.optimized[0].name], f"the objective {name}")
        settle: dict[str, Tolerance] = {}
        for name, tolerance in section.settle.items():
            with self._document.at(*path, "settle", name):
                if not tolerance.size:
                    raise InputError(f"the tolerance of {name} must be above 0, such as 1e-4 or 0.1%.")
                settle |= dict.fromkeys(self._settling(name), tolerance)
        stop_with = None if section.stop_with is None else text(*path, "stop_with")
        return Watch(rules, settle, section.prune, section.last or 0, stop_with)

    def _settling(self, name: str) -> list[str]:
        """The names in trials.csv that a key of `settle` stands for in this case."""
        problem = self._problem
        own = problem.name_in(self._case, name)
        names = list(problem.vectors.get(own, [own]))
        if not set(names) <= {*problem.measured, *problem.placeholder_names}:
            hint = did_you_mean(name, [*problem.declared_outputs, *problem.derived])
            raise InputError(f"'{name}' is not an output or a derived name.{hint}")
        for each in names:
            self._require_series([each], name)
            if others := [one for one in problem.lacking((), [each]) if _is_other_case(one, self._case, problem)]:
                raise InputError(f"{name} depends on {others[0]}, which another case gives. Settle this case's own.")
        return names

    def _require_series(self, names: Iterable[str], subject: str) -> None:
        inputs = self._problem.lacking((), names)
        if not any(name in self._series for name in inputs):
            raise InputError(
                f"{subject} is no series, so it cannot be watched. It must come from an output of this stage that the "
                "solver prints or tabulates as it goes, and not one that is read with `json` or `reduce: first`."
            )


def _is_other_case(name: str, case: str | None, problem: Problem) -> bool:
    return any(name in problem.vectors[each] and name != problem.name_in(case, each) for each in problem.per_case)


def build_warm_start(path: KeyPath, section: WarmStartSection, document: Document, has_folder: bool) -> WarmStart:
    if not has_folder:
        message = "warm_start copies files between trials' folders, so it needs a template or stages."
        raise InputError(message, document.where(*path))
    copy = {source: document.text(*path, "copy", source) for source in section.copy_files}
    for source, target in copy.items():
        for name in (source, target):
            if name.startswith(("/", "~")) or ".." in PurePosixPath(name).parts or "{{" in name or "\0" in name:
                message = f"'{name}' is no plain path within the trial's folder, which is all that `copy` takes."
                raise InputError(message, document.where(*path, "copy", source))
        if not PurePosixPath(source).parts:
            raise InputError(
                "`copy` cannot take the whole folder. Name its files.", document.where(*path, "copy", source)
            )
    return WarmStart(copy, section.within)
