"""From a file or a mapping to a Config."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bocli.config.document import Document
from bocli.config.names import build_problem
from bocli.config.noise import error_bar_outputs, with_noise
from bocli.config.parameters import earlier_values, start_fault, start_point
from bocli.config.schema import AcquisitionSection, ConfigFile, SearchSection, UnknownKeyError
from bocli.config.settings import (
    AcquisitionSettings,
    Config,
    KernelFormula,
    KernelName,
    SearchSettings,
    Stop,
)
from bocli.config.sharing import check_parallel
from bocli.config.simulator import build_simulator
from bocli.config.stage_layout import StageLayout
from bocli.config.stages import build_stages
from bocli.errors import InputError, did_you_mean
from bocli.problem.points import brief
from bocli.problem.problem import Tolerance

_EXAMPLES = {
    "cases": "cruise: {re: 2e6}",
    "parameters": "x: {min: 0, max: 1}",
    "stages": "mesh: {command: blockMesh}",
    "objectives": "drag: minimize",
    "outputs": "drag: {regex: '...'}",
}


def load_config(given: str | os.PathLike[str] | Mapping[str, Any], source: bytes | None = None) -> Config:
    """The validated config, with an absolute `path`. Raises InputError with the file and line of the first fault.

    With `source`, those bytes stand for the contents of the file.
    """
    if isinstance(given, Mapping):
        path, document = None, Document.of_mapping(given)
    else:
        given = checked_path(given, "a config is a mapping, or the path of a YAML file")
        path, document = given.absolute(), Document.read(given, source)
    file = _validate(document)
    layout = StageLayout(file, document)
    constraints = [*(("constraints", index) for index in range(len(file.constraints))), *layout.require_paths()]
    uses = {**layout.conditions(), **error_bar_outputs(file, document)}
    problem = build_problem(file, document, layout.declared_outputs(), constraints, uses, layout.settled())
    problem = with_noise(replace(problem, has_error_bars=layout.prunes), file, document)
    was = earlier_values(file, problem, document)
    starts = [start_point(index, problem, was, document) for index in range(len(file.start))]
    start = tuple(point for point, _ in starts)
    faults = ((point, start_fault(point, problem), document.where("start", index)) for index, point in enumerate(start))
    config = Config(
        problem=problem,
        path=path,
        source=document.source,
        simulator=build_simulator(file, document, build_stages(layout, problem), path.parent if path else Path.cwd()),
        search=_search(file.search, document) if file.search else SearchSettings(),
        start=start,
        start_faults=tuple((point, InputError(fault, where)) for point, fault, where in faults if fault),
        was=was,
        budget=file.budget,
        stop=_stop(file, document),
        parallel=file.parallel,
        keep=file.keep,
        images=tuple(file.images),
        seed=file.seed,
        warnings=tuple(warning for _, warnings in starts for warning in warnings),
    )
    with document.at("parallel"):
        check_parallel(config)
    return config


def checked_path(given: object, expected: str) -> Path:
    """A caller's argument as a path. Raises InputError, which says what is `expected`, for anything else."""
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str) or "\0" in text:
        raise InputError(f"{expected}, not {brief(given)}.")
    return Path(text)


def _validate(document: Document) -> ConfigFile:
    try:
        return ConfigFile.model_validate(document.root.plain())
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda each: document.node(*each["loc"]).line)
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        raise InputError(str(cause), document.where(*error["loc"], cause.key))
    subject = ".".join(key for key in error["loc"] if isinstance(key, str)) or "the config"
    raise InputError(f"{subject} {cause or _complaint(error)}", document.where(*error["loc"]))


def _complaint(error: ErrorDetails) -> str:
    kind, path = error["type"], error["loc"]
    example = _EXAMPLES.get(str(path[0]) if path else "parameters", "key: value")
    if kind == "missing":
        return "is missing." + (f" Add it, with entries such as `{example}`." if len(path) == 1 else "")
    if kind == "too_long":
        return f"is limited to {error['ctx']['max_length']} entries."
    if kind == "too_short":
        return "needs at least one entry."
    if kind in ("dict_type", "model_type"):
        return f"must be a mapping, as in `{example if path else 'parameters: {' + example + '}'}`."
    if kind == "list_type":
        return "must be a list, as in [a, b]."
    wanted = "a whole number" if kind.startswith("int") else error["msg"].split(",")[0].removeprefix("Input should be ")
    return f"must be {wanted.replace('valid ', '')}, not {error['input']!r:.60}."


def _search(section: SearchSection, document: Document) -> SearchSettings:
    acquisition = section.acquisition or AcquisitionSection.model_validate({})
    for key, users in (("xi", ("ei", "pi")), ("kappa", ("ucb",))):
        if key in acquisition.model_fields_set and acquisition.type not in users:
            message = f"{key} has no effect on {acquisition.type}; it belongs to {' and '.join(users)}."
            raise InputError(message, document.where("search", "acquisition", key))
    with document.at("search", "kernel"):
        kernel = parse_kernel(section.kernel)
    return SearchSettings(
        design=section.design,
        design_size=section.design_size,
        kernel=kernel,
        ard=section.ard,
        inference=section.inference,
        noise=None if isinstance(section.noise, dict) else section.noise,
        acquisition=AcquisitionSettings(acquisition.type, acquisition.xi, acquisition.kappa),
    )


def parse_kernel(text: str) -> KernelFormula | None:
    """The sum of products that the text spells, or None for `auto`."""
    if text.strip().lower() == "auto":
        return None
    formula = tuple(tuple(name.strip() for name in term.split("*")) for term in text.lower().split("+"))
    known = get_args(KernelName)
    unknown = [name for term in formula for name in term if name not in known]
    if unknown:
        name = unknown[0]
        raise InputError(
            f"'{name}' is not a kernel.{did_you_mean(name, known)} Write auto, or any of {', '.join(known)} "
            "joined by + and *, with no parentheses."
        )
    return cast(KernelFormula, formula)


def _stop(file: ConfigFile, document: Document) -> Stop:
    if file.stop is None:
        return Stop()
    if file.stop.target is not None and len(file.objectives) > 1:
        raise InputError("stop.target needs a single objective.", document.where("stop", "target"))
    min_gain, where = file.stop.min_gain or Tolerance(), document.where("stop", "min_gain")
    if file.stop.min_gain and not file.stop.patience:
        raise InputError("stop.min_gain is the least gain that resets stop.patience, so it needs that too.", where)
    if min_gain.size and not min_gain.relative and sum(goal != "learn" for goal in file.objectives.values()) > 1:
        raise InputError("with several objectives, stop.min_gain must be a percentage, such as 0.5%.", where)
    return Stop(
        file.stop.time, file.stop.target, file.stop.patience, min_gain, file.stop.solver_time, file.stop.converged
    )
