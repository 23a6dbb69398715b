"""Where a history is kept: a study's folder, or memory."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from bocli.config.settings import Config
from bocli.curve import FOLDER, Curve
from bocli.errors import BocliError, InputError
from bocli.expressions.expression import Expression
from bocli.problem.parameters import Choice
from bocli.problem.problem import Problem
from bocli.problem.setups import Setups
from bocli.reading.numbers import guard
from bocli.reading.sheet import Sheet
from bocli.reading.text import decode
from bocli.storage import upgrade
from bocli.storage.files import (
    UnreadableStudyError,
    append,
    contents,
    mode_of,
    restrict,
    save_curves,
    staged,
    write_atomically,
    writing,
)
from bocli.storage.locks import locked
from bocli.storage.manifest import Manifest, Summary, have_same_columns
from bocli.storage.reconcile import BadRow, Reconciled, parse_table, reconcile
from bocli.storage.rows import (
    Cells,
    Reader,
    Row,
    Schema,
    Table,
    cells_of,
    column_names,
    csv_line,
    optional_names,
    parse_time,
    shown,
)
from bocli.storage.stale import Journal, journal_entry
from bocli.trial import RESERVED_COLUMNS, SETUP, SHORTCUTS, History, Status, Trial

_MOST_WARNINGS = 10


class MemoryStore:
    """A history that lives as long as the process."""

    def __init__(self) -> None:
        self._history = History()

    def read(self, warn: bool = True) -> History:
        return self._history

    def editing(self) -> AbstractContextManager[History]:
        return nullcontext(self._history)

    def asking(self) -> AbstractContextManager[None]:
        return nullcontext()

    def last_number(self) -> int:
        return 0


class FolderStore:
    """A history in trials.csv. A hidden copy of what bocli last wrote there shows what a user has changed since.

    A journal of the replaced rows shows which of the differences come from a stale copy instead.
    `held` gives the derived names that keep their recorded values, for the manifest on disk. `adopted` is the
    config's summary, once this process has stored it: any other summary in the manifest is then a newer one.
    """

    def __init__(
        self, config: Config, folder: Path, notify: Callable[[str], None], held: Callable[[Manifest], tuple[str, ...]]
    ) -> None:
        self.folder, self.csv, self.manifest = folder, folder / "trials.csv", folder / "study.json"
        self.adopted: Summary | None = None
        self._config, self._notify, self._held = config, notify, held
        self._copy, self._journal = folder / ".written.csv", folder / ".replaced.jsonl"
        self._csv_bytes: bytes | None = None
        self._copy_bytes: bytes | None = None
        self._manifest_bytes: bytes | None = None
        self._mode: int | None = None
        self._history = History()
        self._edit: Reconciled | None = None  # a user's save, until bocli has written over it
        self._bad_rows: Sequence[BadRow] = ()
        self._layout = _Layout(config.problem, Table(), (), Setups())
        self._last_in_file = 0
        self._newer: Manifest | None = None
        self._warned: set[tuple[str, ...]] = set()
        self._is_announced = False
        self._open: History | None = None
        self._saved = False
        self._curves: dict[str, Curve] = {}  # those that are known to be on disk

    def read(self, warn: bool = True) -> History:
        """The history, which callers share: change it only through `editing`. `warn` names any faulty rows."""
        if self._open is not None:
            return self._open
        data = contents(self.csv)
        has_new_copy = self._edit is not None and contents(self._copy) != self._copy_bytes
        if data is None or data != self._csv_bytes or has_new_copy or contents(self.manifest) != self._manifest_bytes:
            self._load(data)
        self._follow_mode()
        if warn:
            self._warn_of_bad_rows()
            self._announce_restoring()
        return self._history

    @contextmanager
    def editing(self) -> Iterator[History]:
        """Locks the history, and writes it unless the block raises or there is nothing to add. Blocks may nest."""
        if self._open is not None:
            yield self._open
            return
        with locked(self.folder / ".edit.lock"):
            self._open = after = History(self.read())
            self._saved = False
            try:
                yield after
            finally:
                self._open = None
            if not self._saved and (list(after) != list(self._history) or (self._is_behind and not self._newer)):
                self._save(self._history, after)

    def save_now(self) -> None:
        """Writes the file even if only its columns differ. Call it inside `editing`, after the last change."""
        assert self._open is not None
        self._save(self._history, self._open)
        self._saved = True

    def asking(self) -> AbstractContextManager[None]:
        """The lock by which proposals take turns, so that each allows for the last. The CSV stays free."""
        return locked(self.folder / ".ask.lock")

    def last_number(self) -> int:
        """The highest number that is taken, also by a folder or by a row that is not in the history."""
        return max(self._last_folder(), self._last_in_file)

    def _last_folder(self) -> int:
        try:
            names = os.listdir(self.folder / "trials")
        except FileNotFoundError:
            return 0
        return max(map(int, re.findall(r"^\d{1,9}(?!\d)", "\n".join(names), re.MULTILINE)), default=0)

    def back_up(self, data: bytes | None = None) -> Path:
        """A copy of the CSV, or of `data`, under a new name."""
        stem = self.folder / "backups" / f"trials-{datetime.now():%Y%m%d-%H%M%S}"
        paths = (Path(f"{stem}-{number}.csv" if number else f"{stem}.csv") for number in count())
        path = next(path for path in paths if not path.exists())
        with writing(path):
            path.parent.mkdir(exist_ok=True)
        write_atomically(path, data or contents(self.csv) or b"", mode=self._mode)
        return path

    @property
    def _is_behind(self) -> bool:
        return bool(self._edit and self._edit.restored)

    def _follow_mode(self) -> None:
        """Notes the CSV's permissions for its new copies, and makes the existing ones as private."""
        mode = mode_of(self.csv) or mode_of(self._copy)
        if mode is not None and mode != self._mode:
            restrict(
                [self._copy, self._journal, *self.folder.glob("backups/*.csv"), *self.folder.glob(f"{FOLDER}/*")], mode
            )
        self._mode = mode

    def _load(self, data: bytes | None, last_number: int = 0) -> None:
        if data is None and self._csv_bytes is not None:  # some editors move a file away while they save it
            raise UnreadableStudyError("the file has gone. Put it back.", str(self.csv))
        manifest_bytes, manifest = contents(self.manifest), Manifest.read(self.manifest)
        is_superseded = manifest and self.adopted and not have_same_columns(self.adopted, manifest.config)
        self._newer = manifest if is_superseded else None
        written = contents(self._copy)
        try:
            found = self._parse(data, written, manifest or Manifest(0), max(self._last_folder(), last_number))
        except InputError as error:
            raise UnreadableStudyError(error.message, error.where) from None
        history, setups = found.history, manifest.setups if manifest else None
        if setups is None:
            history = upgrade.trials(history, self._config.problem, self._held(manifest) if manifest else ())
        self._last_in_file = max((row.reserved_number for row in found.bad_rows), default=0)
        if self._newer:  # only that config may judge a new row, or run a pending one
            self._last_in_file = max(self._last_in_file, history.last_id)
            known = (trial for trial in history if self._history.get(trial.id))
            history = History(trial for trial in known if trial.status is not Status.PENDING)
        self._csv_bytes, self._copy_bytes, self._manifest_bytes = data, written, manifest_bytes
        self._history, self._bad_rows = history, found.bad_rows
        self._edit = found if self._is_edit(data, written) else None
        self._is_announced = False
        self._layout = _Layout(self._config.problem, found.table, found.bad_rows, setups or Setups())

    def _is_edit(self, data: bytes | None, written: bytes | None) -> bool:
        """Whether the CSV needs reconciling: it has gone, or it is not what a config with these columns wrote."""
        return bool(written) if data is None else not data or data != written or self._newer is not None

    def _parse(self, data: bytes | None, written: bytes | None, manifest: Manifest, last_number: int) -> Reconciled:
        problem, was = self._config.problem, self._config.was
        if self._newer:  # its rows lack a parameter that it has removed; they are read only for their numbers
            was = {each.name: each.choices[0] if isinstance(each, Choice) else each.low for each in problem.parameters}
        schema = Schema(problem, was, self._held(manifest), manifest.outdated(problem), manifest.setup, self._curve)
        table, text = Table(file=str(self.csv)), (written or b"").decode(errors="replace")
        with suppress(InputError):  # without the copy, every row counts as typed by the user
            table = Table.of_sheet(Sheet.of_text(text, table.file, schema.names), text, schema.names)
        if not self._is_edit(data, written):  # if bocli cannot read its own row, the config is at fault
            return Reconciled(table, History(map(Reader(schema, table).trial, table.by_number.values())))
        if data is None:
            return reconcile(table, ",".join(RESERVED_COLUMNS), None, schema, last_number)
        journal = Journal(contents(self._journal) or b"")
        may_be_stale = data != written and not journal.ends_with(data)
        return reconcile(table, decode(data), journal if may_be_stale else None, schema, last_number)

    def _curve(self, name: str) -> Curve | None:
        if name not in self._curves and (curve := Curve.load(self.folder, name)):
            self._curves[name] = curve
        return self._curves.get(name)

    def _announce_restoring(self) -> None:
        """Says once what the file lacks, unless another process has replaced it while it was being read."""
        if self._edit and self._edit.restored and not self._is_announced:
            self._is_announced = True
            for notice in self._edit.restored if contents(self.csv) == self._csv_bytes else ():
                self._notify(notice)

    def _warn_of_bad_rows(self) -> None:
        """Each row is named once, also if it moves to another line. Under a newer config, that one judges the rows."""
        bad_rows = () if self._newer else self._bad_rows
        rows = {tuple(sorted(filter(None, bad.row.cells.values() or [bad.text]))): bad for bad in bad_rows}
        fresh = [row for cells, row in rows.items() if cells not in self._warned]
        self._warned = set(rows)
        for row in fresh[:_MOST_WARNINGS]:
            self._notify(row.warning(str(self.csv)))
        if len(fresh) > _MOST_WARNINGS:
            self._notify(f"Warning: {self.csv}: {len(fresh) - _MOST_WARNINGS} more rows are skipped.")

    def _save(self, before: History, after: History) -> None:
        values = (trial.outputs.get(name) for name in self._config.problem.grids for trial in after)
        new = {str(each): each for each in values if isinstance(each, Curve) and each not in self._curves}
        save_curves(self.folder, new.values(), self._mode)
        self._curves |= new
        while True:
            typed = self._edit.typed if self._edit and not self._newer else {}
            data, copy = self._patched(self._newer, before, after) if self._newer else self._rewritten(after)
            with staged(self.csv, data, mode=self._mode) as temporary:
                self._note_write(data if data == copy or not self._newer else copy, copy, typed)
                if (current := contents(self.csv)) == self._csv_bytes:
                    temporary.replace(self.csv)
                    break
            self._load(current, after.last_id)  # an editor, which takes no lock, has just saved
            self._follow_mode()
            self._announce_restoring()
            before, after = self._history, self._merge(before, after, self._history)
        self._csv_bytes, self._history = data, after
        self._follow_mode()
        with suppress(BocliError):  # without the copy, this write looks like a user's edit, which does no harm
            write_atomically(self._copy, copy, durable=data != copy, mode=self._mode)
            self._copy_bytes = copy

    def _note_write(self, data: bytes, copy: bytes, typed: Mapping[int, Cells]) -> None:
        """Adds to the journal the write that is about to happen. Without the hidden copy, the journal starts anew."""
        with suppress(BocliError, OSError):  # a full disk must not keep a result out of the CSV
            if written := contents(self._copy):
                append(self._journal, journal_entry(written, copy, data, typed), self._mode)
            else:
                self._journal.unlink(missing_ok=True)

    def _rewritten(self, history: History) -> tuple[bytes, bytes]:
        """The new trials.csv and its hidden copy. They take in the user's edit, which is backed up first."""
        if edit := self._edit:
            for notice in edit.respelt:
                self._notify(notice)
            if edit.lost:
                backup = self.back_up(contents(self._copy))
                self._notify(f"An edit of trials.csv removed {edit.lost}. The file as it was before is {backup}.")
            # A file with a bad row always differs from the hidden copy, even if nobody has touched it since.
            is_untouched = edit.bad_rows and self._layout.files(self._history)[0] == self._csv_bytes
            if self._csv_bytes is not None and not is_untouched:
                self.back_up(self._csv_bytes)
            self._edit = None
        return self._layout.files(history)

    def _patched(self, newer: Manifest, before: History, after: History) -> tuple[bytes, bytes]:
        """trials.csv and its hidden copy with only the changed cells set, for files that a newer config has written.

        Each file keeps its own rows, so that an edit still shows as an edit.
        A stale copy stays as it is, for a process with the newer config to bring up to date.
        """
        problem, text = self._config.problem, decode(self._csv_bytes or b"")
        names = dict.fromkeys([*column_names(problem), *newer.config.get("derived", {})])
        saved, _ = parse_table(text, self.csv.name, names)
        written, _ = parse_table((contents(self._copy) or b"").decode(errors="replace") or text, self.csv.name, names)
        rows = written.by_number
        changes = {
            trial.id: _changed_cells(problem, newer, rows.get(trial.id), before.get(trial.id), trial)
            for trial in after
            if trial != before.get(trial.id)
        }
        data = text.encode() if self._is_behind else saved.updated(changes, rows).encode()
        return data, written.updated(changes, rows).encode()

    def _merge(self, before: History, ours: History, theirs: History) -> History:
        """`theirs`, with the changes from `before` to `ours`."""
        merged = History(theirs)
        for trial in (trial for trial in ours if trial != before.get(trial.id)):
            if theirs.get(trial.id) != before.get(trial.id):
                self._notify(f"Trial {trial.id} was edited just as bocli recorded it. The edit is in backups/.")
            merged.put(trial)
        return merged


def _changed_cells(problem: Problem, newer: Manifest, row: Row | None, old: Trial | None, trial: Trial) -> Cells:
    """The cells to set in a `row` that a newer config wrote, for a trial that has changed under this `problem`.

    A held name keeps the value that the trial ran with. Any other derived cell is kept only if the newer formula gave
    it from the same inputs. Otherwise it is emptied, for the newer config's next write to fill.
    """
    stored, own = row.cells if row else {}, cells_of(problem, trial)
    was = cells_of(problem, old) if old and row else {}
    changed = {title: cell for title, cell in (dict.fromkeys(was, "") | own).items() if cell != was.get(title)}
    formulas = newer.config.get("derived", {})
    cells = {**stored, **changed, **{name: own[name] for name in trial.parameters}}
    for name, formula in formulas.items():
        if name in newer.held and trial.status is not Status.PENDING:
            cells[name] = cells.get(name) or own.get(name, "")
        elif name in problem.derived and problem.derived[name].text == formula and _same_inputs(formula, own, cells):
            cells[name] = own[name]
        elif name not in newer.held and _same_inputs(formula, stored, cells):
            cells[name] = stored.get(name, "")
        else:
            cells[name] = ""
    return changed | {name: cells[name] for name in formulas}


def _same_inputs(formula: str, one: Cells, other: Cells) -> bool:
    """Whether two rows are known to agree in what a formula uses. The text of one with vectors does not show that."""
    with suppress(InputError):
        expression = Expression.parse(formula)
        return not expression.has_vector_syntax and all(one.get(n) == other.get(n) for n in expression.mentions)
    return False


class _Layout:
    """The rows that were read, under the columns of today's config. A write sets only the changed trials' cells."""

    def __init__(self, problem: Problem, table: Table, bad_rows: Sequence[BadRow], setups: Setups) -> None:
        self._problem, self._bad_rows, self._rows = problem, bad_rows, dict(table.by_number)
        others = (title for title in table.titles if title not in table.own)
        self._others = [each for each in others if shown(each) or any(row.cells[each] for row in self._rows.values())]
        self._former_outputs = [title for title in self._others if setups.is_output_column(shown(title))]
        self._titles: list[str] = []
        self._trials: dict[int, Trial] = {}  # those that the rows' texts show, under these titles

    def files(self, history: History) -> tuple[bytes, bytes]:
        """trials.csv, and the hidden copy, which has no bad rows, and has each damaged trial as it was before."""
        trials = [*(bad.last_written for bad in self._bad_rows if bad.last_written), *history]
        optional = self._optional_titles(trials)
        titles = [*column_names(self._problem), *optional, *self._others]
        known = self._trials if titles == self._titles else {}
        latest = {trial.id: trial for trial in trials}
        changes = {n: self._cells(trial, optional) for n, trial in latest.items() if known.get(n) is not trial}
        self._rows |= Table(titles).updated(changes, self._rows).by_number
        self._titles, self._trials = titles, latest
        header = csv_line(guard(shown(title)) for title in titles)
        copy = b"".join([header, *(self._rows[number].text for number in sorted(latest))])
        data = b"".join([header, *self._lines_with_bad_rows(history)]) if self._bad_rows else copy
        return data, copy

    def _optional_titles(self, trials: Collection[Trial]) -> list[str]:
        """An optional column appears once a trial needs it, and stays while a bad row may have a cell in it."""
        present = {name for trial in trials for name in trial.gradients}
        present.update([SETUP] if any(trial.setup != 1 for trial in trials) else [])
        present.update([SHORTCUTS] if any(trial.shortcuts for trial in trials) else [])
        present.update(self._bad_rows[0].titles if self._bad_rows else ())
        return [name for name in optional_names(self._problem) if name in present] if present else []

    def _cells(self, trial: Trial, optional: Sequence[str]) -> Cells:
        """The cells to set for a trial. A date that bocli cannot read is not among them.

        A trial that runs again loses the outputs that the config no longer has, so that an old value cannot pass for
        the new run's if the output is added back.
        """
        emptied = [*optional, *self._former_outputs] if trial.status is Status.RUNNING else optional
        cells = dict.fromkeys(emptied, "") | cells_of(self._problem, trial)
        if not trial.started and (row := self._rows.get(trial.id)) and not parse_time(row.cell("started")):
            cells["started"] = row.cell("started")
        return cells

    def _lines_with_bad_rows(self, history: History) -> list[bytes]:
        """A damaged row stays in place of its trial's, until that trial changes: then it goes last."""
        header, in_place, last = list(map(shown, self._titles)), {}, []
        for bad in self._bad_rows:
            line, trial = bad.line_under(header), bad.last_written
            if line and trial and history.get(trial.id) == trial:
                in_place[trial.id] = line
            elif line is None or (trial and bad.row.number and history.get(bad.row.number) is None):
                last.append(csv_line([guard(bad.text)]))  # in a single cell, it cannot pass for another trial
            else:
                last.append(line)
        return [*(in_place.get(trial.id) or self._rows[trial.id].text for trial in history), *last]
