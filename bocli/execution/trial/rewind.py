"""Taking a trial's folder back to before a run, and choosing the finished runs that a retry may keep.

A run that starts again must find the files as its predecessors left them. What it created can be moved away, and what
it appended can be cut off. A file that it rewrote is lost, so the run that made that file is repeated too.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from bocli.execution.trial.attempt import Attempt, Resume, Run
from bocli.execution.trial.folders import empty_scratch, next_attempt_path
from bocli.execution.trial.read_run import read_again
from bocli.execution.trial.warm_start import REPLACED
from bocli.execution.witness import WHOLE, older_bytes
from bocli.problem.setups import Setups
from bocli.setup.scripts import CONTROL, is_log_name
from bocli.study.verdict import Outcome, failures_so_far


def lost_files(attempt: Attempt, run: Run) -> list[str]:
    """The files that the run started from, and that it or a later run in its folder has rewritten or deleted."""
    if run.opens_folder or (start := attempt.start(run)) is None:
        return []
    in_folder = [each for each in (run, *attempt.after(run)) if each.stage.case == run.stage.case]
    lost = {name for each in in_folder for name, size in _changes(attempt, each).items() if size is None}
    return sorted(name for name in lost.intersection(start.paths) if not is_log_name(Path(name)))


def earliest_to_repeat(attempt: Attempt, run: Run) -> Run:
    """The run itself if its files can be put back, or else the latest before it whose can."""
    while run.after and lost_files(attempt, run):
        run = run.after
    return run


def _changes(attempt: Attempt, run: Run) -> dict[str, int | None]:
    """The earlier files that the run's job has changed: the size before it appended, or None where that is lost."""
    job, start = attempt.job(run), attempt.start(run)
    if job is None or start is None:
        return {}
    record, before, folder = job.record(), job.before(), job.folder.resolve()
    changes = dict[str, int | None]()
    for name in set(start.paths).difference(start.placed):
        if not (path := (folder / name).resolve()).is_relative_to(folder):
            continue
        earlier = before.get(path) if before else None
        if record and (earlier or (before is None and path.is_file())):
            kept = record.older.get(f"../{path.relative_to(folder)}", 0)
        elif earlier:  # the supervisor died before it could record this
            kept = older_bytes(str(path), *earlier)
        else:
            continue
        if kept != WHOLE:
            was_empty = earlier is not None and earlier[0] == 0 and path.is_file()
            changes[name] = kept if kept or was_empty else None
    return changes


def undo(attempt: Attempt, run: Run, study: Path | None) -> None:
    """Take back what a job of the run has done, once the later runs are undone. Its files go to `attempts/`.

    The run's own records go last, so an undo that is interrupted is completed by the next. The first run of a trial is
    never undone, since the whole trial starts afresh then.
    """
    folder, start = attempt.folder_of(run), attempt.start(run)
    if not ((run.stage.case and (folder / run.control).is_dir()) if run.opens_folder else start):
        return
    is_worth_keeping = attempt.job(run) is not None  # the scheduler may have refused it
    aside = next_attempt_path(attempt.folder, study) if study and is_worth_keeping else empty_scratch(attempt.folder)

    def place_of(path: Path) -> Path:
        (target := aside / path.relative_to(attempt.folder)).parent.mkdir(parents=True, exist_ok=True)
        return target

    created = [folder]
    if start and not run.opens_folder:
        for name, size in _changes(attempt, run).items():
            if size is not None and (folder / name).is_file() and (folder / name).stat().st_size > size:
                shutil.copy(folder / name, place_of(folder / name))
                os.truncate(folder / name, size)
        _restore(folder / run.control / REPLACED, folder)
        new = _new_paths(folder, folder, set(start.paths))
        created = [*(path for path in new if path.name != run.control), folder / run.control]
    for path in created:
        path.rename(place_of(path))
    empty_scratch(attempt.folder)


def _restore(replaced: Path, folder: Path) -> None:
    for path in list(replaced.rglob("*")):
        if path.is_symlink() or not path.is_dir():
            target = folder / path.relative_to(replaced)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)


def _new_paths(folder: Path, root: Path, before: set[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if str(path.relative_to(root)) not in before:
            yield path
        elif path.is_dir() and not path.is_symlink() and not path.name.startswith(CONTROL):
            yield from _new_paths(path, root, before)


def changed_values(earlier: Attempt, run: Run, setups: Setups) -> list[str]:
    """The derived values that reach the run, and are no longer what it ran with."""
    if setups.is_current(earlier.launch.setup):
        return []
    changes = setups.today.changes_of_run(setups[earlier.launch.setup], run.stage.case or "", run.stage.name)
    return [name for name in changes if name in earlier.config.problem.derived]


def standing_runs(
    earlier: Attempt, today: Attempt, request: Resume | None, setups: Setups, units: Mapping[str, str]
) -> dict[str, Outcome]:
    """The finished runs that need not be repeated, by name, each as today's config reads it."""
    before, kept = {run.name: run for run in earlier.runs}, dict[str, Outcome]()
    for run in today.runs:
        old, chain = before.get(run.name), [each.name for each in run.earlier]
        if old is None or chain != [each.name for each in old.earlier] or not kept.keys() >= set(chain):
            continue
        is_forced = request is not None and request.forced
        is_alike = not changed_values(earlier, run, setups) if is_forced else ran_alike(earlier, run, setups)
        outcome = _by_todays_config(today, run, old, units) if is_alike else None
        if outcome and not outcome.failure and not (outcome.error_bars and request):
            kept[run.name] = outcome
    for run in today.runs:
        if request and run.stage.name == request.stage and (request.forced or not _is_sound(today, run, kept)):
            _drop(kept, today, run)
    for run in reversed(earlier.runs):
        if run.name not in kept:
            _drop(kept, earlier, earliest_to_repeat(earlier, run))
    return kept


def ran_alike(earlier: Attempt, run: Run, setups: Setups) -> bool:
    """Whether it is certain that today's setup would run this stage as it ran."""
    old, today = setups[earlier.launch.setup], setups.today
    if earlier.has_outdated_paths():
        return False
    is_unchanged = today.template == old.template and not today.changes_of_run(
        old, run.stage.case or "", run.stage.name
    )
    return is_unchanged or setups.is_current(earlier.launch.setup)


def _by_todays_config(today: Attempt, run: Run, old: Run, units: Mapping[str, str]) -> Outcome | None:
    """A finished run's outcome. None if it has to be read anew, and its files no longer allow that."""
    outcome = today.outcome(run)
    keys = ("outputs", "failure_rules", "ok_exit_codes", "gradients")
    if outcome is None or all(getattr(old.stage, key) == getattr(run.stage, key) for key in keys):
        return outcome
    reading = read_again(today, run, units)
    return replace(reading.outcome, remarks=outcome.remarks) if reading and not reading.skipped else None


def _is_sound(attempt: Attempt, run: Run, kept: Mapping[str, Outcome]) -> bool:
    """Whether the run belongs to a case that has finished, and has nothing that fails it."""
    chain = [each.name for each in (*run.earlier, run, *attempt.after(run))]
    if run.stage.case is None or not kept.keys() >= set(chain):
        return False
    return not failures_so_far(
        attempt.config, attempt.launch.parameters, Outcome.combined(map(kept.__getitem__, chain))
    )


def _drop(kept: dict[str, Outcome], attempt: Attempt, run: Run) -> None:
    for each in (run, *attempt.after(run)):
        kept.pop(each.name, None)
