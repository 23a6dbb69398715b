"""Results that no longer stand, as guides for the search.

Those of an earlier setup, or of a shortcut that failed its check, count as a coarse level's do: they are corrected by
the designs that have been run again, and get the correction's uncertainty as their error bars.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from bocli.arrays import Array
from bocli.surrogate.dataset import Dataset
from bocli.surrogate.discrepancy import Coarse, Discrepancy


def corrected(dataset: Dataset, designs: Sequence[Hashable], groups: Iterable[list[int]], repeated: Array) -> Dataset:
    """The data set with each group of rows corrected, and without the rows whose place a later run has taken.

    `designs` is equal for rows that ran the same design at the same level. The rows of a group share their error.
    `repeated` marks those that a full run has replaced.
    """
    groups = sorted(groups, key=lambda rows: -rows[-1])  # an older group may be paired only with a newer one
    doubted = {row for rows in groups for row in rows}
    columns = {name: column.copy() for name, column in dataset.columns.items()}
    error_bars = {name: column.copy() for name, column in dataset.error_bars.items()}
    gradients = {name: each.copy() for name, each in dataset.gradients.items()}
    standing = (row for row in np.flatnonzero(dataset.done & ~repeated).tolist() if row not in doubted)
    references, is_kept = {designs[row]: row for row in standing}, ~repeated
    for rows in map(np.array, groups):
        partners = np.array([references.get(designs[row], -1) for row in rows])
        for name in columns:
            _correct(dataset.x, columns[name], error_bars[name], rows, partners)
        for each in gradients.values():
            each[rows] = np.nan
        is_kept[rows[partners >= 0]] = False
        references = {designs[row]: row for row in rows if dataset.done[row]} | references
    repeatable = dataset.repeatable | set(dataset.ids[list(doubted)].tolist())
    whole = replace(dataset, columns=columns, error_bars=error_bars, gradients=gradients, repeatable=repeatable)
    return whole.select(np.flatnonzero(is_kept))


def _correct(x: Array, values: Array, error_bars: Array, rows: Array, partners: Array) -> None:
    """Correct one quantity in these rows, in place. `partners` has the row of each one's later run, or −1."""
    has_value = np.isfinite(values[rows])
    rows, partners = rows[has_value], partners[has_value]
    if not len(rows):
        return
    coarse = Coarse(x[rows], values[rows].clip(-1e100, 1e100), np.zeros(len(rows)))
    paired = (partners >= 0) & np.isfinite(values[partners])
    bars = np.hypot(error_bars[rows], error_bars[partners])[paired]
    link = Discrepancy(coarse.select(paired), values[partners[paired]].clip(-1e100, 1e100), bars, coarse.values)
    values[rows] = link.corrected(coarse)
    error_bars[rows] = np.hypot(error_bars[rows], np.sqrt(link.variance(coarse, coarse.select(np.arange(0)))))
