"""The CSV that `bocli predict` prints."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from bocli.analysis.prediction import Columns
from bocli.storage.writer import cell_text, csv_line
from bocli.tables.cells import format_number
from bocli.trial import Point, Value


def csv_blocks(blocks: Iterable[tuple[Sequence[Point], Columns]]) -> Iterator[bytes]:
    """A CSV in pieces: the header, and then for each point its parameters and its value in each column."""
    for index, (points, columns) in enumerate(blocks):
        titles, values = zip(*columns, strict=True)
        if index == 0:
            yield csv_line(map(cell_text, (*points[0], *titles)))
        given = zip(*(_cells([point[name] for point in points]) for name in points[0]), strict=True)
        rows = zip(given, np.column_stack(values).tolist(), strict=True)
        yield "".join(",".join([*cells, *map(format_number, row)]) + "\n" for cells, row in rows).encode()


def _cells(values: Sequence[Value]) -> list[str]:
    """The values as CSV cells. Floats skip the CSV writer, since they never need quotes."""
    return [
        format_number(each) if type(each) is float else csv_line([cell_text(each)])[:-1].decode() for each in values
    ]
