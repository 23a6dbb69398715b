"""The stored advice on further runs, which `run` and `status` print. `analysis/advice.py` computes it.

The driver stores its latest advice in the study, so that `status` usually has only to read it. NumPy loads only when
advice has to be computed.
"""

import hashlib
import json
import time
from contextlib import suppress

from bocli.analysis.verdict import Advice, Recommendation
from bocli.errors import BocliError
from bocli.problem.parameters import format_value
from bocli.storage.files import write_atomically
from bocli.study import Study
from bocli.trial import History, Status

FEWEST_TO_JUDGE = 10
_MOST_FOR_STATUS = 200  # trials; with more, the fits would keep `status` for several seconds
_SHARE_OF_TIME = 0.02
_FILE = ".advice.json"


class Adviser:
    """Keeps a driver's stored advice current, with at most a fiftieth of the driver's time."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._due = time.monotonic() + 0.5 / _SHARE_OF_TIME

    def refresh(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self.advise()
            self._due = began + (time.monotonic() - began) / _SHARE_OF_TIME

    def advise(self) -> Advice | None:
        """The advice for the study as it stands, which is stored too. None while it is too early."""
        history = self._study.read()
        if advice := _stored(self._study, history, outdated=False) or _computed(self._study, history):
            record = {**vars(advice), "config": _config_key(self._study), "results": _results_key(history)}
            with suppress(BocliError):  # a full disk must not end the study for the sake of advice
                write_atomically(self._study.folder / _FILE, json.dumps(record).encode(), durable=False)
        return advice


def quick_advice(study: Study, driven: bool) -> Advice | None:
    """The advice, if it can be had quickly. That of a live driver may be a few trials old."""
    history = study.read()
    if (stored := _stored(study, history, outdated=driven)) or driven or len(history) > _MOST_FOR_STATUS:
        return stored
    return _computed(study, history)


def _computed(study: Study, history: History) -> Advice | None:
    if len(history.having(Status.DONE, Status.PARTIAL)) < FEWEST_TO_JUDGE:
        return None
    from bocli.analysis.advice import advise
    from bocli.analysis.findings import Findings

    advice = advise(Findings(study.config, history, study.seed))
    return None if advice.recommendation is Recommendation.EARLY else advice


def _stored(study: Study, history: History, outdated: bool) -> Advice | None:
    """The stored advice, if it is for this config and, unless it may be `outdated`, for these results."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((study.folder / _FILE).read_bytes())
        if record["config"] == _config_key(study) and (outdated or record["results"] == _results_key(history)):
            return Advice(Recommendation(record["recommendation"]), list(map(str, record["reasons"])))
    return None


def _config_key(study: Study) -> str:
    return hashlib.sha256(study.config.source).hexdigest()


def _results_key(history: History) -> str:
    """A digest of the ended trials, to as many digits as survive a round trip through trials.csv."""
    rows = [
        [trial.id, trial.status, trial.stands, {name: format_value(value) for name, value in values.items()}]
        for trial in history
        if trial.status.ended and (values := {**trial.parameters, **trial.outputs})
    ]
    return hashlib.sha256(json.dumps(rows, sort_keys=True).encode()).hexdigest()
