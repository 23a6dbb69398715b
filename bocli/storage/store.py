"""Where a history is kept: a study's folder, or memory."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path

from bocli.config.settings import Config
from bocli.errors import BocliError, InputError
from bocli.problem.parameters import Choice
from bocli.problem.setups import Setups
from bocli.reading.text import decode
from bocli.storage import upgrade
from bocli.storage.files import (
    UnreadableStudyError,
    append,
    contents,
    mode_of,
    restrict,
    staged,
    write_atomically,
    writing,
)
from bocli.storage.journal import Cells, Journal, entry
from bocli.storage.locks import locked
from bocli.storage.manifest import Manifest
from bocli.storage.notices import edit_notices, loss_notice, restoring_notices, skip_warning
from bocli.storage.reader import Schema
from bocli.storage.snapshot import Loader, Snapshot
from bocli.storage.summary import Summary, have_same_columns
from bocli.storage.superseded import Patch, known_trials
from bocli.storage.writer import Writer
from bocli.trial import RESERVED_COLUMNS, History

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
        self._snapshot, self._history = Snapshot(), History()
        self._writer = Writer(config.problem, self._snapshot.extras)
        self._last_in_file = 0
        self._newer: Manifest | None = None
        self._warned: set[tuple[str, ...]] = set()
        self._announced: Snapshot | None = None
        self._open: History | None = None
        self._saved = False

    def read(self, warn: bool = True) -> History:
        """The history, which callers share: change it only through `editing`. `warn` names any faulty rows."""
        if self._open is not None:
            return self._open
        data = contents(self.csv)
        has_new_copy = self._snapshot.edits is not None and contents(self._copy) != self._copy_bytes
        if data is None or data != self._csv_bytes or has_new_copy or contents(self.manifest) != self._manifest_bytes:
            self._load(data)
        self._follow_mode()
        if warn:
            self._warn_of_skipped_rows()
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
        return self._snapshot.edits is not None and self._snapshot.edits.is_behind

    def _follow_mode(self) -> None:
        """Notes the CSV's permissions for its new copies, and makes the existing ones as private."""
        mode = mode_of(self.csv) or mode_of(self._copy)
        if mode is not None and mode != self._mode:
            restrict([self._copy, self._journal, *self.folder.glob("backups/*.csv")], mode)
        self._mode = mode

    def _load(self, data: bytes | None, last_number: int = 0) -> None:
        if data is None and self._csv_bytes is not None:  # some editors move a file away while they save it
            raise UnreadableStudyError("the file has gone. Put it back.", str(self.csv))
        manifest_bytes, manifest = contents(self.manifest), Manifest.read(self.manifest)
        is_superseded = manifest and self.adopted and not have_same_columns(self.adopted, manifest.config)
        self._newer = manifest if is_superseded else None
        written = contents(self._copy)
        try:
            snapshot = self._parse(data, written, manifest or Manifest(0), max(self._last_folder(), last_number))
        except InputError as error:
            raise UnreadableStudyError(error.message, error.where) from None
        history = snapshot.history
        if manifest is None or manifest.setups is None:
            history = upgrade.trials(history, self._config.problem, self._held(manifest) if manifest else ())
        self._last_in_file = max((row.reserved_number for row in snapshot.extras.skipped), default=0)
        if self._newer:
            self._last_in_file = max(self._last_in_file, history.last_id)
            history = known_trials(history, {trial.id for trial in self._history})
        self._csv_bytes, self._copy_bytes, self._manifest_bytes = data, written, manifest_bytes
        self._snapshot, self._history = snapshot, history
        setups = (manifest and manifest.setups) or Setups()
        self._writer = Writer(
            self._config.problem, snapshot.extras, set(filter(setups.is_output_column, snapshot.extras.titles))
        )

    def _parse(self, data: bytes | None, written: bytes | None, manifest: Manifest, last_number: int) -> Snapshot:
        problem = self._config.problem
        if data is None and not written:
            return Snapshot()
        was = self._config.was
        if self._newer:  # its rows lack a parameter that it has removed; they are read only for their numbers
            was = {each.name: each.choices[0] if isinstance(each, Choice) else each.low for each in problem.parameters}
        schema = Schema(problem, was, self._held(manifest), manifest.outdated(problem), manifest.setup)
        loader = Loader(schema, str(self.csv), (written or b"").decode(errors="replace"), last_number)
        if data is None:
            return loader.edited(",".join(RESERVED_COLUMNS), None)
        if data and data == written and not self._newer:
            return loader.unedited()
        journal = Journal(contents(self._journal) or b"")
        return loader.edited(decode(data), None if data == written or journal.ends_with(data) else journal)

    def _announce_restoring(self) -> None:
        """Says once what the file lacks, unless another process has replaced it while it was being read."""
        edits = self._snapshot.edits
        if edits and edits.is_behind and self._announced is not self._snapshot:
            self._announced = self._snapshot
            for notice in restoring_notices(edits) if contents(self.csv) == self._csv_bytes else ():
                self._notify(notice)

    def _warn_of_skipped_rows(self) -> None:
        """Each row is named once, also if it moves to another line. Under a newer config, that one judges the rows."""
        skipped = () if self._newer else self._snapshot.extras.skipped
        rows = {tuple(sorted(filter(None, row.cells or [row.text]))): row for row in skipped}
        fresh = [row for cells, row in rows.items() if cells not in self._warned]
        self._warned = set(rows)
        for row in fresh[:_MOST_WARNINGS]:
            self._notify(skip_warning(self.csv, row))
        if len(fresh) > _MOST_WARNINGS:
            self._notify(f"Warning: {self.csv}: {len(fresh) - _MOST_WARNINGS} more rows are skipped.")

    def _save(self, before: History, after: History) -> None:
        while True:
            typed = self._snapshot.edits.typed if self._snapshot.edits and not self._newer else {}
            data, copy = self._patched(self._newer, before, after) if self._newer else self._rendered(after)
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
                append(self._journal, entry(written, copy, data, typed), self._mode)
            else:
                self._journal.unlink(missing_ok=True)

    def _rendered(self, history: History) -> tuple[bytes, bytes]:
        """The new trials.csv and its hidden copy."""
        self._keep_what_was_edited()
        data = self._writer.render(history)
        return data, self._writer.render_intact(history) if self._snapshot.extras.skipped else data

    def _patched(self, newer: Manifest, before: History, after: History) -> tuple[bytes, bytes]:
        """The same under a newer config. The files are changed separately, so that edits still show as edits.

        A stale copy stays as it is, for a process with the newer config to bring up to date.
        """
        text = decode(self._csv_bytes or b"")
        written = (contents(self._copy) or b"").decode(errors="replace") or text
        patch = Patch(self._config.problem, newer, written, before, after)
        return text.encode() if self._is_behind else patch.apply(text), patch.apply(written)

    def _merge(self, before: History, ours: History, theirs: History) -> History:
        """`theirs`, with the changes from `before` to `ours`."""
        merged = History(theirs)
        for trial in (trial for trial in ours if trial != before.get(trial.id)):
            if theirs.get(trial.id) != before.get(trial.id):
                self._notify(f"Trial {trial.id} was edited just as bocli recorded it. The edit is in backups/.")
            merged.put(trial)
        return merged

    def _keep_what_was_edited(self) -> None:
        """Says what became of a user's edits, and backs up their file and any rows that it lacks."""
        if (edits := self._snapshot.edits) is None:
            return
        for notice in edit_notices(edits):
            self._notify(notice)
        if edits.deleted or edits.undone:
            self._notify(loss_notice(edits, self.back_up(contents(self._copy))))
        # A file with a skipped row always differs from the hidden copy, even if nobody has touched it since.
        is_untouched = self._snapshot.extras.skipped and self._writer.render(self._history) == self._csv_bytes
        if self._csv_bytes is not None and not is_untouched:
            self.back_up(self._csv_bytes)
        self._snapshot = replace(self._snapshot, edits=None)
