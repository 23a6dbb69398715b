"""A curve that a user tells or imports: as a list, as abscissae with values, or as the solver's file."""

import os
from contextlib import suppress
from pathlib import Path

from bocli.config.settings import Config
from bocli.curve import Curve
from bocli.errors import InputError
from bocli.problem.given import brief
from bocli.reading.entries import ReadError
from bocli.reading.numbers import is_numeral, parse_number
from bocli.reading.readers import cut_out, read_value
from bocli.reading.text import Block
from bocli.values import Point


def told_curve(config: Config, name: str, given: object, point: Point, folder: Path = Path()) -> Curve:
    """The curve of the output `name` at a point. A path is relative to `folder`. Raises InputError without a place."""
    import numpy as np

    if isinstance(given, str | os.PathLike):
        if os.path.isfile(folder / given):
            return _in_file(config, name, folder, os.fspath(given), point)
        items = str(given).strip("[] ").split(",")
        if not is_numeral(items[0]):
            raise InputError(f"{name} is a curve, and there is no file {folder / given}. Give its file, or a list.")
        given = list(map(parse_number, items))
    table, grid = np.empty(0), config.problem.grids[name]
    with suppress(ValueError, TypeError, OverflowError):
        table = np.array(given, dtype=float) if not np.iscomplexobj(given) else table  # type: ignore[arg-type]
    if table.shape == (grid.size,):
        return Curve.of(table) if grid.abscissae is None else Curve.of(grid.abscissae, table)
    if grid.abscissae is not None and table.ndim == 2 and len(table) == 2 and table.size:
        return Curve.of(*table)
    pair = "" if grid.abscissae is None else ", or a pair of lists with its abscissae and its values"
    found = f"{table.size:,}" if table.ndim == 1 and table.size else brief(given)
    raise InputError(f"{name} needs a list of {grid.size:,} numbers{pair}, and not {found}.")


def _in_file(config: Config, name: str, folder: Path, file: str, point: Point) -> Curve:
    """A curve that a study has stored, or else one that is read as the config says."""
    if Curve.is_name(file):
        if (stored := Curve.load(folder, file)) is None:
            raise InputError(f"the curve {folder / file} is damaged.")
        return stored
    problem = config.problem
    stages = config.simulator.stages
    query = next(each for stage in stages for each in stage.outputs if problem.name_in(stage.case, each.name) == name)
    try:
        curve = read_value(query, cut_out(query, [Block.of_run(folder / file, 0)]), problem.derive(point)).curve
    except ReadError as error:
        raise InputError(f"{name} {error.kind.value}: in {folder / file}, {error.detail}.") from None
    except OSError as error:
        raise InputError(f"cannot read {folder / file}: {error.strerror}.") from None
    assert curve is not None
    return curve if query.over is not None else told_curve(config, name, curve.table[0], point)
