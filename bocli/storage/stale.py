"""A trials.csv saved from a copy that an editor opened before the latest trials ended."""

from collections.abc import Collection

from bocli.storage.edits import ENDED, is_exact_time, trial_number
from bocli.tables.cells import unmistakable
from bocli.tables.sheet import Row, Sheet


def catch_up(sheet: Sheet, written: Sheet, names: Collection[str]) -> list[int]:
    """Gives `sheet` the trials that have ended or begun since, and returns their numbers.

    A row that still says `running` of a trial that has ended proves that the copy is old. Without that proof, a row
    that it lacks was deleted.
    """
    now, then = sheet.columns(names), written.columns(names)
    shared = {now[name]: then[name] for name in now if name in then}

    def cell(row: Row, columns: dict[str, int], name: str) -> str:
        return row.cells[columns[name]].strip().lower() if name in columns else ""

    def is_behind(row: Row, old: Row) -> bool:
        started = cell(row, now, "started").upper()
        again = is_exact_time(started) and started > cell(old, then, "started").upper()
        return cell(row, now, "status") == "running" and cell(old, then, "status") in ENDED and not again

    earlier = {trial_number(row.cells[then["trial"]]): row for row in written.rows}
    saved = {trial_number(row.cells[now["trial"]]): row for row in sheet.rows}
    pairs = {number: (row, earlier[number]) for number, row in saved.items() if number in earlier}
    behind = [number for number, pair in pairs.items() if is_behind(*pair)]
    if not behind:
        return []
    for number in behind:
        row, old = pairs[number]
        for index, source in shared.items():
            if index in (now["status"], now.get("started")) or not row.cells[index].strip():
                row.cells[index] = old.cells[source]
    for number, (row, old) in list(pairs.items()):
        if number > max(behind) and cell(row, now, "origin") in ("", "user") and cell(old, then, "origin") != "user":
            row.cells[now["trial"]] = ""  # the user's new row, under a number that bocli has given since
            del pairs[number]
    last = max(pairs)
    newer = [number for number in earlier if number > last]
    width = len(sheet.header)
    for old in (earlier[number] for number in newer):
        cells = [unmistakable(old.cells[shared[index]]) if index in shared else "" for index in range(width)]
        sheet.rows.append(Row(0, cells, width))
    return [*behind, *newer]
