"""What `bocli check` shows: the problem as it was understood, a filled trial, and where its outputs came from."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bocli.config.settings import Config, Output
from bocli.display.words import assignments, duration, short
from bocli.problem.gradients import derivative_name
from bocli.problem.parameters import format_value
from bocli.problem.placeholders import Placeholder, Text, mentions_of
from bocli.problem.problem import Problem
from bocli.problem.vectors import as_lists
from bocli.simulation.attempt import Attempt
from bocli.simulation.outputs.printed import LONE_NAME
from bocli.simulation.plan import Run
from bocli.simulation.shell import fill_command
from bocli.simulation.template import Template
from bocli.simulation.trial_run import Ended
from bocli.storage.manifest import solver_inputs
from bocli.trial import Status, Trial

MOST_LINES = 20


def problem_lines(config: Config) -> Iterator[str]:
    problem = config.problem
    names = as_lists(problem, dict.fromkeys((each.name for each in problem.parameters), 0))
    sizes = (f"{name} ({len(each)} elements)" if isinstance(each, list) else name for name, each in names.items())
    yield f"Parameters:  {', '.join(sizes)}"
    yield f"Objectives:  {', '.join(f'{each.goal} {each.name}' for each in problem.objectives)}"
    for constraint in problem.constraints:
        kind = "learnt from the runs" if constraint.on_outputs else "no trial breaks it"
        yield f"Constraint:  {constraint.text}  ({kind})"
    stages = config.simulator.written_stages
    if problem.cases:
        yield f"Cases:       {', '.join(problem.cases)}"
    for stage in stages if config.simulator.has_command else ():
        in_stage = f"  (in the stage {stage.name})" if stage.name else ""
        if stage.name:
            yield f"Stage:       {stage.name}, {stage.executor.type}" + (", for each case" if stage.case else "")
        yield from (f"Output:      {output.name}  {_how(output)}" for output in stage.outputs)
        for gradient in stage.gradients:
            yield f"Gradient:    {gradient.source.name}  {_how(gradient.source, 'a list of numbers')}"
        if watch := stage.watch:
            rules = {"fail_if": watch.fail_if, f"settle {', '.join(watch.settle)}": watch.settle, "prune": watch.prune}
            yield f"Watch:       {', '.join(name for name, is_on in rules.items() if is_on)}{in_stage}"
        if stage.warm_start:
            copies = ", ".join(f"{source} to {target}" for source, target in stage.warm_start.copy.items())
            yield f"Warm start:  {copies}{in_stage}"
        yield from (f"Requires:    {constraint.text}" for constraint in stage.require)
    executors = " and ".join(dict.fromkeys(stage.executor.type for stage in stages))
    yield f"Budget:      {config.budget or 'none'}, {config.parallel} at a time, {executors}"


def _how(output: Output, plainly: str = "") -> str:
    source = output.file.source if output.file else "stdout"
    regex, row = output.regex and output.regex.pattern, output.row and output.row.text
    ways = {"regex": regex, "json": output.json, "column": output.column, "row": row}
    by_name = "the last line, one number" if output.name == LONE_NAME else f"printed as `{output.name} = 1.2`"
    way = next((f"{key} {value}" for key, value in ways.items() if value is not None), plainly or by_name)
    window = f" of the last {output.last}" if output.last else ""
    return f"from {source}, {way}" + (
        f", {'all' if plainly else output.reduce}{window}" if window or output.reduce != "last" else ""
    )


def filled_lines(attempt: Attempt, template: Template) -> Iterator[str]:
    """Each run's command, and the template's filled lines. Raises EvaluationError where a placeholder has no value."""
    config, parameters = attempt.config, attempt.launch.parameters
    yield f"\nAt {assignments(config.problem.labelled(parameters), most=len(parameters))}"
    yield from command_lines(attempt)
    if config.simulator.template:
        yield f"Files: {len(template.texts)} filled, {len(template.copied)} copied, {len(template.linked)} linked"
    for name in template.texts:
        yield from _file_lines(attempt, template, name)
    if unplaced := _unplaced(config, template):
        yield f"In no placeholder, so only in parameters.json: {', '.join(unplaced)}"


def command_lines(attempt: Attempt) -> Iterator[str]:
    """Each run's filled command. Raises EvaluationError where a placeholder has no value."""
    config = attempt.config
    for run in attempt.runs:
        directory = attempt.directory(run)
        own = "the folder of the case" if run.stage.case else "the folder of the trial"
        title = f"Command of {run.name}" if run.name else "Command"
        yield f"{title}, in {own if config.simulator.runs_in_trial_folder else directory.folder}:"
        for variable, text in run.stage.env.items():
            # A fixed value may be a secret.
            value = f"={_so_far(text, run).fill_variable(directory.values)}" if text.placeholders else " set"
            yield f"  (with {variable}{value})"
        for step in run.stage.command:
            yield "  " + fill_command(_so_far(step, run), directory.values).strip().replace("\n", "\n  ")


def _file_lines(attempt: Attempt, template: Template, name: Path) -> Iterator[str]:
    """The lines of a template's file that have placeholders, as the first run that gets the file has them."""
    run = next(run for run in attempt.runs if name not in template.late or run.stage.name in template.late[name])
    values = attempt.directory(run).values
    lines = list(replace(template.texts[name], case=run.stage.case).placeholder_lines())
    if name in template.late and run.name:
        yield f"  {name}: filled just before {run.name}"
    for number, line in lines[:MOST_LINES]:
        yield f"  {name}:{number}: {' '.join(_so_far(line, run).fill(values).split())[:200]}"
    if len(lines) > MOST_LINES:
        yield f"  {name}: and {len(lines) - MOST_LINES} more lines"


def _so_far(text: Text, run: Run) -> Text:
    """The text in which each placeholder stands as it is written if it gets its value only when the run starts."""
    parts = [
        "{{" + part.expression.text + "}}"
        if isinstance(part, Placeholder) and run.stage.known.intersection(part.expression.mentions)
        else part
        for part in text.parts
    ]
    return replace(text, parts=tuple(parts))


def _unplaced(config: Config, template: Template) -> list[str]:
    """The parameters that reach the solver through no placeholder."""
    in_files = mentions_of(each for in_file in template.placeholders.values() for each in in_file)
    inputs = solver_inputs(config, in_files)
    return [each.name for each in config.problem.parameters if each.name not in inputs]


def run_lines(problem: Problem, ended: Ended) -> Iterator[str]:
    """Each output of a run that has just ended, with the line that it was read from."""
    run, outcome = ended.run, ended.outcome
    yield f"\n{f'{run.name} ran' if run.name else 'Ran'} in {duration(outcome.seconds or 0)}:"
    yield from (f"  ({remark})" for remark in outcome.remarks)
    if ended.reading is None or (outcome.failure and outcome.failure.kind.transient):
        yield f"  {outcome.failure.note if outcome.failure else ''}"
        return
    directory, outputs = ended.reading.directory, ended.reading.outputs
    for output in run.stage.outputs:
        if source := outputs.sources.get(output.name):
            count = source.reduced.count
            ending = "" if output.reduce in ("min", "max", "absmax") else ", ending at this line"
            reduction = f"  ({output.reduce} of {count} values{ending})" if count > 1 else ""
            yield f"  {output.name} = {source.reduced.value!r}{reduction}"
            yield f"      {directory.label(source.path)}:{source.reduced.line}: {' '.join(source.text().split())[:200]}"
        else:
            yield f"  {outputs.read_faults[output.name].message}"
    for gradient in run.stage.gradients:
        output_name = problem.name_in(run.stage.case, gradient.source.name)
        names = (derivative_name(output_name, each) for each in gradient.of)
        yield from (f"  {name} = {outcome.gradients[name]!r}" for name in names if name in outcome.gradients)
    yield from (f"  Warning: {text}" for key, text in outcome.warnings.items() if not key.startswith("gradient"))


def result_lines(problem: Problem, trial: Trial) -> Iterator[str]:
    """An ended trial's derived values, and how it stands against the constraints on outputs."""
    for name in (name for name in problem.derived if name in trial.outputs and name not in problem.constants):
        yield f"  {name} = {format_value(trial.outputs[name])}  (derived)"
    values = problem.values(trial)
    for constraint in problem.constraints:
        if constraint.on_outputs and trial.status is Status.DONE:
            state = "holds" if constraint.holds(values) else "is broken"
            yield f"  {constraint.text}: {state}, margin {short(constraint.margin(values))}"
