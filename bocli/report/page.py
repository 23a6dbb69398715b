"""The report as one self-contained page of HTML."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from bocli.analysis.advice import advise
from bocli.analysis.findings import Findings
from bocli.arrays import one_thread
from bocli.driver.progress import reason_of
from bocli.problem.levels import summarize_levels
from bocli.problem.standing import leaders
from bocli.report.answer import Answer, ComparedDesign
from bocli.report.canvas import styled
from bocli.report.folders import Folders
from bocli.report.images import Picture, pictures
from bocli.report.sections import MOST_BARS, MOST_CHECKS, Sections
from bocli.report.table import trial_table
from bocli.trial import Origin, Status, Trial
from bocli.wording import Say, counted, figure, listed, percent, silent, time_span

_BEST_WITH_IMAGES = 3


class Report:
    """The report of one study. `say` is told of each step."""

    def __init__(self, findings: Findings, folders: Folders, say: Say = silent) -> None:
        self._findings, self._folders, self._say = findings, folders, say
        self._sections = Sections(findings, say)

    def page(self, title: str, setup_changes: Sequence[str] = ()) -> str:
        findings, history, folders = self._findings, self._findings.history, self._folders
        kinds = Counter(findings.kinds.values())
        script = (files("bocli.report") / "templates" / "tables.js").read_text(encoding="utf-8")
        self._say("Fitting the models")
        with one_thread(), styled():
            answer = Answer(findings, setup_changes)
            return (
                _templates()
                .get_template("page.html")
                .render(
                    title=title,
                    written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
                    counts={
                        kind: kinds[kind]
                        for kind in ("done", "coarse", "infeasible", "superseded", *Status)
                        if kinds[kind]
                    },
                    imported=sum(trial.origin is Origin.IMPORT for trial in history),
                    solver_seconds=sum(trial.seconds or 0 for trial in history if trial.origin is not Origin.IMPORT),
                    findings=findings,
                    folders=folders,
                    answer=answer,
                    advice=advise(findings),
                    gallery=self._gallery(answer.designs),
                    levels=summarize_levels(findings.problem, history),
                    sections=self._sections,
                    failures=_by_reason(history.having(Status.FAILED)),
                    rejections=_by_reason(history.having(Status.REJECTED)),
                    table=trial_table(findings, list(history), folders),
                    front_table=trial_table(findings, findings.front, folders),
                    script=script,
                    script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
                )
            )

    def figures(self) -> Iterator[tuple[str, bytes]]:
        """Each plot of the page as files, with their names. Call `page` first."""
        with one_thread(), styled():
            yield from self._sections.files()

    def _gallery(self, compared: list[ComparedDesign]) -> dict[str, list[tuple[ComparedDesign, Picture]]]:
        """The pictures of the compared designs and of the next best, by file name."""
        findings, problem = self._findings, self._findings.problem
        best = leaders(problem, findings.feasible, _BEST_WITH_IMAGES, findings.estimates)
        runners_up = [ComparedDesign("Runner-up", trial) for trial in best if len(findings.front) == 1]
        designs: dict[int, ComparedDesign] = {}
        for design in (*compared, *runners_up):
            designs.setdefault(design.trial.id, design)
        gallery = defaultdict(list)
        for number, design in designs.items():
            for picture in pictures(self._folders.of(number), findings.config.images, list(problem.cases)):
                gallery[picture.name].append((design, picture))
        return gallery


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("bocli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(counted=counted, percent=percent, figure=figure, listed=listed, time_span=time_span)
    templates.globals.update(most_bars=MOST_BARS, most_checks=MOST_CHECKS)
    return templates


def _by_reason(trials: list[Trial]) -> dict[str, list[Trial]]:
    """The trials grouped by the reason in their notes, the commonest first."""
    groups = defaultdict(list)
    for trial in trials:
        groups[reason_of(trial.note)].append(trial)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
