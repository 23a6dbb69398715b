"""What earlier releases stored, converted as it is read. No other module knows an older layout.

Only study.json and trials.csv are ever written again in today's format. Trials' folders stay as they are.

    format 1   A job has order.json and exit.json, and nothing else records the trial. A failure's kind shows only in
               its note.
    format 2   launch.json and written.json add to those two files. A trial has trial.json, a copy of the config and
               verdict.json, and each run has start.json and outcome.json. Setups and shortcuts are not recorded.
"""

import hashlib
import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bocli.problem.problem import Problem
from bocli.problem.setups import OUTPUT, Setup, differing
from bocli.storage.files import read_json
from bocli.trial import History, Shortcut, Status, Trial

Stored = dict[str, Any] | None

_HASHED_BYTES = 1_000_000
_SIGNS = {Shortcut.WARM: "started from trial", Shortcut.SETTLE: "settled at value", Shortcut.PRUNE: "pruned at value"}
_READING_FAILURE = re.compile(
    r"fail_if|exit code \d|[^:]* has no value:|\S+ is missing$"
    r"|[^:]* (?:is (?:missing|not a number|not finite|ambiguous)|has too few values): "
)


def job_spec(path: Path) -> Stored:
    """job.json. Format 1 recorded no identity, so a copy of its folder is known only by its path."""
    if (stored := read_json(path)) is not None:
        return dict(stored)
    if (order := read_json(path.with_name("order.json"))) is None:
        return None
    spec: dict[str, Any] = order | (read_json(path.with_name("launch.json")) or {}) | {"is_upgraded": True}
    return spec | {"identity": spec["identity"] | {"file": "order.json"}} if "identity" in spec else spec


def exit_record(path: Path) -> Stored:
    """exit.json. Earlier formats knew a file only as written or not, and format 1 not how the run left it."""
    record: Stored = read_json(path)
    if record is None or "stale" not in record:
        return record
    written = read_json(path.with_name("written.json"))
    if written is None and (order := read_json(path.with_name("order.json"))):
        ended = path.stat().st_mtime + 2  # the clocks of two file systems may differ a little
        files = (each for pattern in order["watched"] for each in _matches(Path(order["workdir"], pattern)))
        statuses = {str(each): each.stat() for each in files}
        written = {name: (each.st_mtime_ns, each.st_size) for name, each in statuses.items() if each.st_mtime <= ended}
    logs = {"../stdout.log", "../stderr.log"}
    return record | {"older": dict.fromkeys(set(record["stale"]) - logs, sys.maxsize), "written": written or {}}


def _matches(pattern: Path) -> list[Path]:
    return [each for each in Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))) if each.is_file()]


def launch(path: Path) -> Stored:
    """trial.json. In format 1 it follows from the trial's one job."""
    if (stored := read_json(path)) is not None:
        return dict(stored)
    if (order := read_json(path.with_name("order.json"))) is None:
        return None
    uses_trial_dir = any(order["folder"] in text for text in (*order["watched"], *order["env"].values()))
    return {"parameters": order["parameters"], "config_dir": "", "uses_trial_dir": uses_trial_dir}


def run_start(path: Path) -> Stored:
    """start.json. Format 2 listed the files that earlier stages had written, and not the others."""
    start: Stored = read_json(path)
    if start is None or "inherited" not in start:
        return start
    untouched = (read_json(path.with_name("exit.json")) or {}).get("stale", ())
    return start | {"placed": sorted({name.removeprefix("../") for name in untouched} - set(start["inherited"]))}


def outcome(path: Path) -> Stored:
    """outcome.json. In format 2 a warm start and an early end show only in the remarks."""
    stored: Stored = read_json(path)
    if stored is None or "shortcuts" in stored:
        return stored
    return stored | {"shortcuts": shortcuts(" ".join(stored["remarks"]))}


def verdicts(path: Path, trial: Trial | None) -> Stored:
    """verdict.json. Format 2 kept only the latest verdict. For format 1, the row's note is all that there is."""
    if (stored := read_json(path)) is not None:
        return {"failures": [stored["failure"]]} if "failure" in stored else dict(stored)
    is_format_1 = path.with_name("order.json").exists() and not path.with_name("trial.json").exists()
    if is_format_1 and trial and trial.status is Status.FAILED and _READING_FAILURE.match(trial.note):
        return {"failures": [{"kind": "unreadable_output", "reason": trial.note}]}
    return None


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """study.json, whose held names once were only former parameters."""
    return {"held": stored.get("former_parameters", ())} | stored


def first_setup(
    then: Mapping[str, Any], now: Mapping[str, Any], today: Setup, template: Mapping[str, Path] | None
) -> Setup:
    """The setup of an earlier format's trials: today's, but for what differs between the config's two summaries.

    `template` has the path of each file of today's template, or is None if that is absent. The scripts outside it were
    not recorded, so they are taken to be unchanged.
    """
    if not then.get("command"):
        return Setup()
    edited = []
    if template is not None:
        digests = {name: _digest(path) for name, path in template.items()}
        edited = [name for name in differing(then.get("template", digests), digests) if name in today.template]
    readers = {
        name: digest
        for name, digest in today.readers.items()
        if not name.startswith("fail_if") or then.get("fail_if") == now["fail_if"]
    }
    for name, description in then.get("outputs", {}).items():
        if now["outputs"].get(name, description) != description:
            readers[OUTPUT + name] = ""
    changed = tuple(name for part, name in (("command", "the command"), ("env", "the env")) if then[part] != now[part])
    formulas = set(differing(then["derived"], now["derived"]))
    # The cases that it had are those whose constants it names. With no constants, there is no telling.
    cases = today.runs.keys() & {name.rstrip("]").rpartition("[")[2] for name in then["derived"] if name.endswith("]")}
    runs = {
        case: {
            stage: {
                name: "" if name in formulas or name.startswith(changed) else digest for name, digest in inputs.items()
            }
            for stage, inputs in stages.items()
        }
        for case, stages in today.runs.items()
        if not case or not cases or case in cases
    }
    return replace(today, runs=runs, template=today.template | dict.fromkeys(edited, ""), readers=readers)


def _digest(path: Path) -> str:
    """Earlier formats knew a file by its size and its first megabyte."""
    with path.open("rb") as stream:
        return hashlib.sha256(b"%d:" % path.stat().st_size + stream.read(_HASHED_BYTES)).hexdigest()[:16]


def trials(history: History, problem: Problem, held: Collection[str]) -> History:
    """An earlier format's rows, with their shortcuts. One that ran with another value of a constant is outdated."""

    def upgraded(trial: Trial) -> Trial:
        if not trial.status.begun or trial.shortcuts:
            return trial
        today = problem.derive(trial.parameters) if held else {}
        if any(trial.outputs.get(name, today.get(name)) != today.get(name) for name in held):
            trial = replace(trial, setup=0)
        note = "" if trial.status is Status.FAILED else trial.note
        taken = shortcuts(note, has_settled=any(trial.outputs.get(name) for name in problem.settled))
        return replace(trial, shortcuts=taken) if taken else trial

    return History(map(upgraded, history))


def shortcuts(note: str, has_settled: bool = False) -> tuple[str, ...]:
    """The shortcuts of an earlier format's trial, which only its note and its column `settled` show."""
    taken = {shortcut for shortcut, sign in _SIGNS.items() if re.search(rf"{sign} \d", note)}
    return tuple(sorted(each.value for each in taken | ({Shortcut.SETTLE} if has_settled else set())))
