"""The entries of `match`: their measured values, the points at which curves are taken, and the misfit."""

import ast
import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bocli.config.schema import MatchSection, OutputSection
from bocli.curve import Grid
from bocli.errors import InputError
from bocli.expressions.curves import curve_size, grids_in
from bocli.expressions.evaluation import EvaluationError
from bocli.expressions.expansion import CASE, Expander, Vector, element_name
from bocli.expressions.expression import Expression
from bocli.problem.match import FEWEST_FOR_OWN_SD, LEAST_SD, Group, Match, Measurement
from bocli.problem.placeholders import Text
from bocli.problem.problem import Tolerance
from bocli.reading.measured import MAX_POINTS, TOO_MANY, read_columns
from bocli.values import Point


@dataclass(frozen=True)
class Measured:
    """What an entry gives for the quantity `name`, in one `case` or in none. `sd` is None if it is to be estimated."""

    section: MatchSection
    name: str
    case: str | None
    grid: Grid
    values: Sequence[float]
    sd: Sequence[float] | None
    over: str = ""
    warnings: Sequence[str] = ()

    @property
    def label(self) -> str:
        return element_name(self.name, self.case) if self.case else self.name


def read_entries(
    entries: Iterable[MatchSection], cases: Mapping[str, Point], declared: Collection[str], folder: Path
) -> list[Measured]:
    """The entries' values. One that has a placeholder is read for each case, with that case's constants."""
    found: list[Measured] = []
    for section in entries:
        element = re.fullmatch(r"(.+)\[(.+)\]", section.name)
        is_of_a_case = element and element[2] in cases and section.name not in declared
        name, own = (element[1], element[2]) if element and is_of_a_case else (section.name, None)
        has_placeholder = any("{{" in str(each) for each in (section.file, section.column, section.sheet, section.sd))
        for case in list(cases) if cases and has_placeholder and not own else [own]:
            with section.place.blamed():
                found.append(_read(section, name, case, cases, folder))
            if any(each.label == found[-1].label for each in found[:-1]):
                raise section.place.error(f"{found[-1].label} is matched twice. Keep one entry.")
            if sum(each.grid.size for each in found) > MAX_POINTS:
                raise section.place.error(TOO_MANY)
    return found


def _read(section: MatchSection, name: str, case: str | None, cases: Mapping[str, Point], folder: Path) -> Measured:
    if section.value is not None:
        values: Sequence[float] = section.value if isinstance(section.value, tuple) else (section.value,)
        sd = _deviations(section, values, [str(section.place_of("sd"))] * len(values))
        return Measured(section, name, case, Grid(len(values)), values, sd)
    assert section.file is not None
    constants = {**cases[case], CASE: case} if case else {}
    keys = {"column": section.column, "over": section.over, "sd": section.sd}
    wanted = {key: _filled(each, constants) for key, each in keys.items() if isinstance(each, str)}
    amount = float(wanted.pop("sd")) if re.fullmatch(r"\d*\.?\d+(e-?\d+)?", wanted.get("sd", "")) else None  # a case's
    numbered = {key: each for key, each in keys.items() if isinstance(each, int)}
    path = folder / os.path.expanduser(_filled(section.file, constants))
    if not os.path.isfile(path):
        raise section.place_of("file").error(f"there is no file {path}. Its path is relative to the config's folder.")
    tab, labels = section.sheet and _filled(section.sheet, constants), [] if case or section.over else list(cases)
    table = read_columns(path, {**wanted, **numbered}, tab, labels)
    values, places = table.numbers["column"], [f"{table.file}:{line}" for line in table.lines]
    grid = Grid.at(table.numbers["over"]) if "over" in table.numbers else Grid(len(values))
    sd = _deviations(section, values, places, table.numbers.get("sd") if amount is None else [amount] * len(values))
    return Measured(section, name, case, grid, values, sd, table.titles.get("over", ""), table.warnings)


def _filled(text: str, constants: Point) -> str:
    try:
        return Text.parse(text).fill(constants)
    except EvaluationError as error:
        raise InputError(f"in '{text}', {error}. Only `case` and a case's constants are known here.") from None


def _deviations(
    section: MatchSection, values: Sequence[float], places: Sequence[str], column: Sequence[float] | None = None
) -> Sequence[float] | None:
    """Each value's standard deviation. `places` say where each is written."""
    if isinstance(section.sd, Tolerance):
        column = list(map(section.sd.at, values))
    for value, sd, place in zip(values, column, places, strict=True) if column else ():
        if not sd > 1e-15 * abs(value):
            advice = "Give `sd` as an amount." if not value and isinstance(section.sd, Tolerance) else "Correct it."
            found = "no sd" if math.isnan(sd) else f"an sd of {sd:g}"
            raise InputError(
                f"the measured {section.name} of {value:g} has {found}, and needs one above 0. {advice}", place
            )
    return column


def grids_of(
    name: str, output: OutputSection | None, cases: Sequence[str], reaching: Sequence[Measured], is_read: bool
) -> dict[str, Grid]:
    """The grid of an output, or of each of its `cases`. There is none if it is a single value.

    `reaching` are the measurements of the output and of what is derived from it. It `is_read` if there is a command.
    An output without `over` is a list if a list is matched to it. Where users tell it, it may be a whole curve too.
    """
    if output is None or output.over is None:
        reaching = [each for each in reaching if each.name == name and _is_a_list(each, cases)]
        if not reaching:
            return {}
        _check_list(reaching[0], output, is_read)
    else:
        reaching = [each for each in reaching if each.grid.abscissae is not None]
    grids = {}
    for case in (*cases,) or (None,):
        own = [each for each in reaching if case is None or each.case in (None, case)]
        label = element_name(name, case) if case else name
        if (grid := Grid.at(output.at) if output and output.at else _measured_grid(name, own)) is None:
            raise (output or reaching[0].section).place.error(
                f"the curve {label} has no points to be taken at. Give it `at`, or match it to a file with `over`."
            )
        grids[label] = grid
    return grids


def _measured_grid(name: str, reaching: Sequence[Measured]) -> Grid | None:
    """The points at which the output is measured itself, or else all those of what is derived from it."""
    grids = [each.grid for each in reaching if each.name == name] or [each.grid for each in reaching]
    if all(each.has_points_of(grids[0]) or each.abscissae is None for each in grids):
        return next(iter(grids), None)
    return Grid.at(sorted({float(at) for each in grids if each.abscissae is not None for at in each.abscissae}))


def _is_a_list(measured: Measured, cases: Sequence[str]) -> bool:
    """Whether it has several values for one run. As many as there are cases are a single value for each."""
    if measured.grid.abscissae is not None:
        return True
    is_one = measured.grid.size == 1 and not isinstance(measured.section.value, tuple)
    return not is_one and not (measured.case is None and measured.grid.size == len(cases))


def _check_list(measured: Measured, output: OutputSection | None, is_read: bool) -> None:
    if is_read and measured.grid.abscissae is not None:
        raise measured.section.place.error(
            f"{measured.name} is measured over {measured.over}, so its entry under outputs needs `over` too, as in "
            "{file: curve.dat, column: 2, over: 1}."
        )
    if output and "reduce" in output.given:
        raise _wrong_count(measured, 1)


def build_match(name: str, entries: Sequence[Measured], expander: Expander, varying: Collection[str]) -> Match:
    """The match, once all that its entries name is defined. `varying` are the names that differ between trials."""
    by_entry: dict[str, list[tuple[Measured, Measurement]]] = defaultdict(list)
    for each in entries:
        with each.section.place.blamed():
            by_entry[each.section.name].append((each, _measurement(each, expander, varying)))
    given, estimated, few = list[Measurement](), list[list[Measurement]](), list[Measurement]()
    for pairs in by_entry.values():
        own = [measurement for _, measurement in pairs]
        values = [value for measured, _ in pairs for value in measured.values]
        if pairs[0][0].sd is not None:
            given += own
        elif len(values) < FEWEST_FOR_OWN_SD:
            few += _with_unit(own, LEAST_SD * _rms(values))
        else:
            mean = math.fsum(values) / len(values)
            estimated.append(_with_unit(own, LEAST_SD * _rms([each - mean for each in values], or_else=_rms(values))))
    warnings = [line for each in entries for line in each.warnings]
    if sum(len(each.values) for each in few) < FEWEST_FOR_OWN_SD and (host := next(iter(estimated), given)):
        like = host[0]
        share = _rms(like.units.tolist()) / _rms(like.values.tolist())
        host += [replace(each, units=share / LEAST_SD * each.units) for each in few]
        warnings += [
            f"{each.name} has too few values to estimate its sd, so it is taken to be as precise for its size as "
            f"{like.name} is. Give it an `sd`."
            for each in few
        ]
        few = []
    groups = [Group(tuple(own), is_estimated=own is not given) for own in (given, *estimated, few) if own]
    return Match(name, tuple(groups), tuple(dict.fromkeys(warnings)))


def _with_unit(measurements: Sequence[Measurement], unit: float) -> list[Measurement]:
    return [replace(each, units=unit * each.units) for each in measurements]


def _rms(values: Sequence[float], or_else: float = 1.0) -> float:
    return math.hypot(*values) / math.sqrt(len(values)) or or_else


def _measurement(measured: Measured, expander: Expander, varying: Collection[str]) -> Measurement:
    import numpy as np  # every config loads this module

    name, grid = measured.name, measured.grid
    if measured.case and name not in expander.per_case:
        raise InputError(f"{name} has one value for all the cases, so its measurement cannot differ by case.")
    expanded = replace(expander, case=measured.case).expand(Expression.of_name(name), keep_curves=True)
    trees = list(expanded.elements) if isinstance(expanded, Vector) else [expanded]
    mentions = Expression("", ast.List(trees)).mentions
    if not any(each in varying for each in mentions):
        advice = " To match a point of a curve, give it a name under derived." * ("[" in name)
        raise InputError(f"{name} is no number that varies between trials, so it cannot be matched.{advice}")
    usual = grids_in(trees[0], expander.grids)
    grids = usual if grid.abscissae is None else dict.fromkeys(usual, grid)
    has_list = any(isinstance(each, ast.List) for each in ast.walk(trees[0]))
    if has_list and not all(grids[each].has_points_of(usual[each]) for each in grids):
        raise InputError(f"{name} uses a list with a value for each point of a curve, but is measured at other points.")
    if grids and isinstance(expanded, Vector):
        raise InputError(
            f"{name} has a curve for each case. Put {{{{case}}}} in the entry's file or column, or give each case an "
            f"entry, such as {element_name(name, expander.cases[0])}."
        )
    if not grids and grid.abscissae is not None:
        raise InputError(f"{name} is no curve, so it takes no `over`. Remove that, or give `over` to its output.")
    if (size := curve_size(trees[0], grids) or len(trees)) != grid.size:
        raise _wrong_count(measured, size)
    units = np.ones(size) if measured.sd is None else np.array(measured.sd)
    abscissae = next((each.abscissae for each in grids.values() if each.size == size), None)
    simulated = trees[0] if grids else ast.List(trees)
    return Measurement(measured.label, simulated, grids, np.array(measured.values), units, abscissae, measured.over)


def _wrong_count(measured: Measured, size: int) -> InputError:
    own = "is one number" if size == 1 else f"has {size:,} values"
    found = "1 is" if measured.grid.size == 1 else f"{measured.grid.size:,} are"
    return measured.section.place.error(f"{measured.label} {own}, but {found} measured. Give one for each.")
