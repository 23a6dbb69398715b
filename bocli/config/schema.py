"""The config's keys and the shape of each value. `bocli schema` prints this for editors."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainValidator,
    TypeAdapter,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from bocli.config.settings import AcquisitionType, Design, Inference
from bocli.errors import did_you_mean
from bocli.problem.problem import Tolerance
from bocli.reading.entries import Reduction

MAX_PARAMETERS = 200
MAX_OBJECTIVES = 4
MAX_STAGES = 20
MAX_CASES = 50
MAX_LEVELS = 6

_OTHER_TOOLS_KEYS = {"min": ("low", "lower"), "max": ("high", "upper"), "choices": ("values", "categories")}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?) ?(s(?:ec|econds?)?|m(?:in|inutes?)?|h(?:r|ours?)?|d(?:ays?)?) ?"


def _scalar(value: object) -> object:
    if isinstance(value, dict | list):
        raise ValueError("must be one value. If it is text with ': ' or brackets in it, put it in quotes.")
    if value is None:
        raise ValueError("is empty. Give it a value, or remove it. If you mean the word null, put it in quotes.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be finite.")
    return value


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number.")
    return value


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return _number(value)
    if clock := re.fullmatch(r"(\d{1,9}):([0-5]\d):([0-5]\d)", value):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3])
    if re.fullmatch(f"(?:{_DURATION_PART})+", value.lower()):
        return sum(float(amount) * _UNIT_SECONDS[unit[0]] for amount, unit in re.findall(_DURATION_PART, value.lower()))
    if value.isdigit():
        return value
    raise ValueError(f"must be a time such as 90, 90s, 15m, 2h, 1d or 1:30:00, not '{value}'.")


def _image_pattern(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must name files, as in `images: [cp.png]`.")
    if value.startswith(("/", "~")) or ".." in value.split("/"):
        raise ValueError(f"must lie inside a trial's folder, and '{value}' does not.")
    if "{{" in value or "**" in value:
        raise ValueError("takes no placeholder and no **. Write * for the part of a name that varies.")
    return value


def _one_of(words: object) -> BeforeValidator:
    def check(value: object) -> str:
        word = str(value).lower().replace("imise", "imize")
        if word not in get_args(words):
            known = get_args(words)
            raise ValueError(f"must be one of {', '.join(known)}, not '{value}'.{did_you_mean(word, known)}")
        return word

    return BeforeValidator(check)


# These write their own JSON Schema, since `json_schema_input_type` cannot name a model in pydantic 2.10.0 or 2.11.0.
class _OneOrMore:
    """Lets one item stand for a list of one."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: value if isinstance(value, list) else [value], handler(source)
        )

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        several = handler(schema)
        return {"anyOf": [several["items"], several]}


@dataclass(frozen=True)
class _ShortFor:
    """Lets a `word` of the type `short` stand for `{key: word}`."""

    key: str
    short: Any

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: value if isinstance(value, dict) else {self.key: value}, handler(source)
        )

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [TypeAdapter(self.short).json_schema(), handler(schema)]}


Scalar = Annotated[bool | int | float | str, BeforeValidator(_scalar)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
ExitCode = Annotated[int, Field(ge=0, le=255), BeforeValidator(_number)]
Duration = Annotated[
    float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_seconds, json_schema_input_type=float | str)
]
Scalars = Annotated[list[Scalar], _OneOrMore()]
Numbers = Annotated[list[Number], _OneOrMore()]
ExitCodes = Annotated[list[ExitCode], _OneOrMore()]
Direction = Literal["minimize", "maximize", "learn", "minimise", "maximise"]
NumberType = Literal["real", "float", "int", "integer"]
ExecutorType = Literal["local", "slurm"]
Keep = Literal["all", "best"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        """Refuses unknown keys, and drops empty ones so that they have their defaults."""
        if not isinstance(data, dict):
            return {} if data is None else data
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in keys:
                raise UnknownKeyError(key, keys)
        return {key: value for key, value in data.items() if value is not None}


class UnknownKeyError(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        meant = [ours for ours in known if key.lower() in _OTHER_TOOLS_KEYS.get(ours, ())]
        hint = did_you_mean(meant[0] if meant else key, known) or f" The keys here are {', '.join(known)}."
        if ":" in key:
            hint = " Put a space after the colon."
        elif key.isdigit():
            hint = " Write numbers with a decimal point and no comma."
        super().__init__(f"unknown key '{key}'.{hint}")
        self.key = key


class ParameterSection(Section):
    min: Numbers | None = Field(None, description="The lower bound, or a list with each element's.")
    max: Numbers | None = Field(None, description="The upper bound, or a list with each element's.")
    log: bool = Field(False, description="Search on a logarithmic scale.")
    type: Annotated[NumberType, _one_of(NumberType)] = Field("real", description="int for whole numbers.")
    step: Number | None = Field(None, description="Only min + k * step.")
    choices: list[Scalar] | None = Field(None, description="The values to choose from, instead of bounds.")
    fidelity: list[Scalar] | None = Field(None, description="Levels such as meshes, cheapest first; the last counts.")
    cost: list[Number] | None = Field(None, description="The cost of a run at each level. Default: by their times.")
    was: Scalars | None = Field(None, description="The value in trials from before this parameter was added.")
    size: Count | None = Field(None, description="Makes a vector of this many parameters, NAME[0] and so on.")
    when: Scalar | None = Field(None, description="An expression of other parameters: where this one is active.")
    otherwise: Scalars | None = Field(None, description="The value where it is inactive.")


class OutputSection(Section):
    file: Scalar | None = Field(None, description="A path or glob in the working folder; default stdout.")
    after: Scalar | None = Field(None, description="Read only after the last match of this regex.")
    until: Scalar | None = Field(None, description="Read only up to the next match of this regex.")
    regex: Scalar | None = Field(None, description="Group 1 of each match is a value.")
    json_path: Scalar | None = Field(None, alias="json", description="A dotted path, with list indexes.")
    column: Scalar | None = Field(None, description="A table's column, by name or by number from 1.")
    row: Scalar | None = Field(None, description="An expression of each table row's columns.")
    where: Scalar | None = Field(None, description="Read only the table rows for which this expression is true.")
    last: Count | None = Field(None, description="Keep the last N values.")
    reduce: Annotated[Reduction, _one_of(Reduction)] = Field("last", description="How the values become one.")


class GradientSection(OutputSection):
    of: Scalars | None = Field(
        None, min_length=1, description="The parameters that the values belong to; default all the real ones."
    )


class FailureSection(Section):
    file: Scalar | None = Field(None, description="The file to search; default stdout.")
    regex: Scalar | None = Field(None, description="The trial fails when this matches.")
    expression: Scalar | None = Field(None, description="The trial fails when this is true.")


class RetrySection(Section):
    exit_codes: ExitCodes = Field(description="Exit codes that are no fault of the design.")
    times: Whole = Field(2, description="How often to try again.")


def _tolerance(value: object) -> Tolerance:
    text = str(value).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise ValueError(f"must be an amount or a percentage of 0 or more, such as 0.01 or 0.5%, not '{text[:40]}'.")
    return Tolerance(size / 100, relative=True) if text.endswith("%") else Tolerance(size)


AmountOrShare = Annotated[Tolerance, PlainValidator(_tolerance, json_schema_input_type=float | str)]


class StopSection(Section):
    time: Duration | None = Field(None, description="Start no trial after this long.")
    solver_time: Duration | None = Field(None, description="Start no trial once the runs' times add up to this.")
    target: Number | None = Field(None, description="Stop once the objective is this good.")
    patience: Count | None = Field(None, description="Stop after this many trials with no improvement.")
    min_gain: AmountOrShare | None = Field(
        None, description="The least gain that resets patience: an amount, or a percentage such as 0.5%."
    )
    converged: bool = Field(False, description="Stop once more runs are unlikely to pay, after a few exploring ones.")


class ExecutorSection(Section):
    type: Annotated[ExecutorType, _one_of(ExecutorType)] = Field("local", description="Where trials run.")
    options: Scalars = Field([], description="Arguments for sbatch.")


class AcquisitionSection(Section):
    type: Annotated[AcquisitionType, _one_of(AcquisitionType)] = Field("ei", description="The acquisition function.")
    xi: Amount = Field(0.0, description="For ei and pi: the least improvement that counts; 0 leaves it to bocli.")
    kappa: Amount = Field(2.0, description="For ucb: the weight of the standard deviation.")


_AUTO = BeforeValidator(
    lambda value: None if str(value).lower() == "auto" else value, json_schema_input_type=float | Literal["auto"]
)


def _noise(value: object) -> object:
    """One standard deviation, or None for `auto`. A mapping's entries are checked once the outputs are known."""
    return value if isinstance(value, dict) else TypeAdapter(Annotated[Amount | None, _AUTO]).validate_python(value)


_NOISE = PlainValidator(_noise, json_schema_input_type=float | Literal["auto"] | dict[str, float | str])


class SearchSection(Section):
    design: Annotated[Design, _one_of(Design)] = Field("sobol", description="How the first points are spread.")
    design_size: Annotated[Whole | None, _AUTO] = Field(None, description="How many points come before the model.")
    kernel: str = Field("auto", description="auto, a kernel's name, or their sums and products.")
    ard: bool = Field(True, description="A length scale per parameter.")
    inference: Annotated[Inference, _one_of(Inference)] = Field("map", description="How hyperparameters are fitted.")
    noise: Annotated[float | dict[str, Any] | None, _NOISE] = Field(
        None,
        description="auto, the objective's standard deviation, or per output a number or the output that holds it.",
    )
    acquisition: Annotated[AcquisitionSection, _ShortFor("type", AcquisitionType)] | None = Field(
        None, description="How the next point is chosen."
    )


Failure = Annotated[FailureSection, _ShortFor("expression", str)]
StartPoint = dict[str, Scalars]


class WatchSection(Section):
    fail_if: Annotated[list[Failure], _OneOrMore()] = Field([], description="What ends a run at once, as failed.")
    settle: dict[str, AmountOrShare] = Field({}, description="End a run as done once these vary by less than this.")
    prune: bool = Field(False, description="End a run that clearly cannot beat the best trial.")
    last: Count | None = Field(None, description="The window of settle and prune, in values of an output.")
    stop_with: Scalar | None = Field(None, description="A command that asks the solver to write and exit.")


class WarmStartSection(Section):
    copy_files: dict[str, Scalar] = Field(alias="copy", min_length=1, description="The target of each source's glob.")
    within: Amount | None = Field(None, description="The farthest source, as a distance in the unit cube.")


class RunSection(Section):
    """The keys that say how a command is run and read, which a stage and the whole config both have."""

    env: dict[str, Scalar] = Field({}, description="Environment variables for the command.")
    command: Scalars = Field([], description="One shell command, or steps that run until one fails.")
    timeout: Duration | None = Field(None, description="The longest that one run may take.")
    ok_exit_codes: ExitCodes = Field([0], min_length=1, description="The exit codes of a run that worked.")
    retry: RetrySection | None = Field(None, description="Run a trial again after these exit codes.")
    outputs: dict[str, OutputSection | None] = Field({}, description="Where each result is read.")
    gradients: dict[str, GradientSection] = Field({}, description="Where each output's gradient is read.")
    fail_if: Annotated[list[Failure], _OneOrMore()] = Field([], description="What else fails a trial.")
    executor: Annotated[ExecutorSection, _ShortFor("type", ExecutorType)] | None = Field(
        None, description="Where trials run."
    )
    watch: WatchSection | None = Field(None, description="Read the outputs during a run, and end it early.")
    warm_start: WarmStartSection | None = Field(None, description="Start from the files of the nearest done trial.")


class StageSection(RunSection):
    per_case: bool | None = Field(None, description="Run this stage and the later ones once for each case.")
    require: Scalars = Field([], description="Constraints that must hold, or the trial is rejected here.")


class ConfigFile(RunSection):
    """A bocli study."""

    parameters: dict[str, ParameterSection] = Field(
        min_length=1, max_length=MAX_PARAMETERS, description="What is varied, by name."
    )
    derived: dict[str, Scalars] = Field({}, description="Constants, lists and expressions of any other names.")
    cases: dict[str, dict[str, Scalar] | None] = Field(
        {}, max_length=MAX_CASES, description="The operating points at which each design runs, with their constants."
    )
    template: Scalar | None = Field(None, description="A folder or file, copied into each trial's folder.")
    link: Scalars = Field([], description="Large read-only parts of the template, linked instead of copied.")
    stages: dict[str, StageSection] = Field(
        {}, max_length=MAX_STAGES, description="In place of command: the commands that run in turn, by name."
    )
    objectives: dict[str, Annotated[Direction, _one_of(Direction)]] = Field(
        {}, max_length=MAX_OBJECTIVES, description="minimize, maximize or learn, by name."
    )
    constraints: Scalars = Field([], description="Comparisons that the best trial must meet.")
    start: Annotated[list[StartPoint], _OneOrMore()] = Field([], description="Points to run first.")
    budget: Count | None = Field(None, description="How many trials end, done or failed.")
    stop: StopSection | None = Field(None, description="Rules that end the study earlier.")
    parallel: Count = Field(1, description="How many trials run at once.")
    keep: Annotated[Keep, _one_of(Keep)] = Field("all", description="best empties the other done trials' folders.")
    images: Annotated[list[Annotated[str, BeforeValidator(_image_pattern)]], _OneOrMore()] = Field(
        [], description="Files or globs in a trial's folder, which the report shows for the best trials."
    )
    seed: Whole | None = Field(None, description="Default: drawn once, and kept with the study.")
    search: SearchSection | None = Field(None, description="The design, the model and the acquisition.")
