"""The config's stages, each checked and expanded for each of its cases."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from bocli.config.document import Key, KeyPath
from bocli.config.gradients import build_gradients
from bocli.config.names import constraints_at
from bocli.config.placeholders import SLOT, WARM, check_placeholder, is_run_name, why_unknown
from bocli.config.readers import ReaderBuilder
from bocli.config.savings import WatchBuilder, build_warm_start
from bocli.config.schema import FailureSection
from bocli.config.settings import ExecutorSettings, FailurePattern, Gradient, Output, Retry, Stage, WarmStart, Watch
from bocli.config.stage_layout import StageLayout, WrittenStage
from bocli.errors import InputError
from bocli.expressions.expression import Expression
from bocli.problem.constraints import Constraint
from bocli.problem.placeholders import Text
from bocli.problem.problem import Problem


def build_stages(layout: StageLayout, problem: Problem) -> tuple[Stage, ...]:
    """The stages that all cases share, and then each case's in turn."""
    declared = {each.name for each in layout.declared_outputs()}
    undeclared = [name for name in problem.declared_outputs if name not in declared]

    def chain(written: Iterable[WrittenStage], case: str | None, before: list[Stage]) -> list[Stage]:
        stages: list[Stage] = []
        for each in written:
            is_last = each is layout.stages[-1]
            builder = _StageBuilder(each, case, problem, layout, [*before, *stages])
            stages.append(builder.build(undeclared if is_last else []))
        return stages

    shared = chain((each for each in layout.stages if not each.per_case), None, [])
    per_case = [each for each in layout.stages if each.per_case]
    return (*shared, *(stage for case in problem.cases for stage in chain(per_case, case, shared)))


def measured_by(stages: Iterable[Stage], problem: Problem) -> frozenset[str]:
    """The measured names that have values once these stages have run: their outputs, and what is derived from them."""
    names = {problem.name_in(stage.case, output.name) for stage in stages for output in stage.outputs}
    for name, expression in problem.derived.items():
        if name in problem.measured and names.issuperset(problem.measured.intersection(expression.mentions)):
            names.add(name)
    return frozenset(names)


class _StageBuilder:
    """Builds one stage for one case, or for all. `earlier` are the stages that have run when it starts."""

    def __init__(
        self,
        written: WrittenStage,
        case: str | None,
        problem: Problem,
        layout: StageLayout,
        earlier: list[Stage],
    ) -> None:
        self._written, self._case, self._problem, self._document = written, case, problem, layout.document
        self._layout, self._earlier, self._is_last = layout, earlier, written is layout.stages[-1]
        self._executor = self._build_executor()
        run_names = [SLOT] if self._executor.type == "local" else []
        if written.warm_start():
            run_names.append(WARM)
        self._run_names = frozenset(name for name in run_names if is_run_name(name, problem))
        self._earlier_outputs = measured_by(earlier, problem)
        self._readers = ReaderBuilder(layout.document, self._text)

    def build(self, undeclared: list[str]) -> Stage:
        """`undeclared` are outputs that have no entry, and are read by their names."""
        written = self._written
        path, section = written.defaults[-1]
        outputs = (*(self._readers.output(*entry) for entry in written.outputs()), *map(Output, undeclared))
        measured = measured_by([*self._earlier, Stage(case=self._case, outputs=outputs)], self._problem)
        return Stage(
            name=written.name,
            case=self._case,
            earlier_outputs=self._earlier_outputs,
            run_names=self._run_names,
            command=tuple(self._step((*path, "command", index)) for index in range(len(section.command))),
            env=self._env(),
            timeout=written.giving("timeout")[1].timeout,
            ok_exit_codes=tuple(written.giving("ok_exit_codes")[1].ok_exit_codes),
            retry=self._retry(),
            executor=self._executor,
            outputs=outputs,
            fail_if=(*self._fail_if(written.fail_if(), measured), *self._common_patterns()),
            require=tuple(self._require(measured)),
            watch=self._watch(outputs, measured),
            warm_start=self._warm_start(),
            gradients=self._gradients(),
        )

    def _gradients(self) -> tuple[Gradient, ...]:
        taken = [each.source.name for stage in self._earlier for each in stage.gradients]
        entries, per_case = self._written.gradients(), self._case is not None
        return build_gradients(entries, taken, per_case, self._problem, self._readers, self._document)

    def _text(self, *path: Key) -> Text:
        with self._document.at(*path):
            if "\0" in self._document.text(*path):
                raise InputError("this text has a NUL character, which no command or path can hold.")
            text = Text.parse(self._document.text(*path), self._problem.placeholder_names)
            for placeholder in text.placeholders:
                check_placeholder(placeholder, self._problem)
                if reason := why_unknown(
                    placeholder, self._problem, self._case, self._earlier_outputs | self._run_names
                ):
                    raise InputError(reason)
        return text.expanded(self._problem.expander(self._case))

    def _step(self, path: KeyPath) -> Text:
        step = self._text(*path)
        if not step.source.strip():
            raise InputError("the command is blank.", self._document.where(*path))
        return step

    def _env(self) -> dict[str, Text]:
        """The top level's variables, and the stage's own. One that it cannot fill yet is left to the later stages."""
        paths = {name: (*path, "env", name) for path, section in self._written.defaults for name in section.env}
        env = {}
        for name, path in paths.items():
            if not re.fullmatch(r"[^=\s\0]+", name):
                message = f"'{name}' cannot name an environment variable. Write NAME: value."
                raise InputError(message, self._document.where(*path))
            try:
                env[name] = self._text(*path)
            except InputError:
                if self._is_last or path[0] == "stages":
                    raise
        return env

    def _retry(self) -> Retry:
        path, section = self._written.giving("retry")
        if section.retry is None:
            return Retry()
        if both := set(section.retry.exit_codes).intersection(self._written.giving("ok_exit_codes")[1].ok_exit_codes):
            message = f"exit code {min(both)} is in both retry and ok_exit_codes. Keep it in one."
            raise InputError(message, self._document.where(*path, "retry"))
        return Retry(tuple(section.retry.exit_codes), section.retry.times)

    def _build_executor(self) -> ExecutorSettings:
        """A stage that gives only `options` has the top level's type."""
        path, section = self._written.giving("executor")
        if (given := section.executor) is None:
            return ExecutorSettings()
        default = self._written.defaults[0][1].executor or given
        kind = given.type if "type" in given.model_fields_set else default.type
        options = tuple(self._document.text(*path, "executor", "options", index) for index in range(len(given.options)))
        if options and kind == "local":
            message = "executor.options go to sbatch, so they need type: slurm."
            raise InputError(message, self._document.where(*path, "executor"))
        return ExecutorSettings(kind, options)

    def _watch(self, outputs: Iterable[Output], measured: frozenset[str]) -> Watch | None:
        if (written := self._written.watch()) is None:
            return None
        series = [self._problem.name_in(self._case, output.name) for output in outputs if output.is_series]
        builder = WatchBuilder(self._problem, self._document, self._case, series)
        return builder.build(*written, self._fail_if(self._written.watch_fail_if(), measured), self._text)

    def _warm_start(self) -> WarmStart | None:
        written = self._written.warm_start()
        return build_warm_start(*written, self._document, self._layout.has_own_folders) if written else None

    def _fail_if(
        self, entries: Iterable[tuple[KeyPath, FailureSection]], measured: frozenset[str]
    ) -> Iterator[FailurePattern | Expression]:
        for path, entry in entries:
            if entry.regex is not None:
                yield self._readers.failure_pattern(path, entry)
                continue
            with self._document.at(*path):
                written = self._document.expression(*path, "expression")
                for condition in self._problem.expander(self._case).failure_conditions(written):
                    self._check_measured(condition, measured.union(self._problem.settled))
                    yield condition

    def _common_patterns(self) -> Iterator[FailurePattern]:
        """The top level's patterns, for a stage before the last. A file's name may need a later stage's values."""
        for index, entry in enumerate(() if self._is_last else self._written.defaults[0][1].fail_if):
            if entry.regex is not None:
                with suppress(InputError):
                    yield self._readers.failure_pattern(("fail_if", index), entry)

    def _require(self, measured: frozenset[str]) -> Iterator[Constraint]:
        for path in self._written.require():
            for constraint in constraints_at(path, self._problem, self._document, self._case):
                with self._document.at(*path):
                    self._check_measured(constraint.quantity, measured)
                yield constraint

    def _check_measured(self, expression: Expression, measured: frozenset[str]) -> None:
        """The last stage may name any value, even another case's, since the trial's verdict waits for them all."""
        late = [name for name in expression.mentions if name in self._problem.measured and name not in measured]
        if late and not self._is_last:
            raise InputError(
                f"the stage {self._written.name} names {late[0]}, which is known only after a later stage or in "
                "another case. Move this to that stage."
            )
