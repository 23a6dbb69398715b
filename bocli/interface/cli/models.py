"""`bocli models`: a comparison of models, as lines for a terminal and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from textwrap import wrap
from typing import Any

import click

from bocli.engine.analysis.comparison import Candidate, Comparison, Crashes, Mixing, QuantityComparison, compare
from bocli.engine.analysis.regressions import Fitted
from bocli.interface.cli import command, echo, echo_json
from bocli.interface.cli.arguments import with_study
from bocli.interface.cli.terminal import Waiting
from bocli.study.study import Study
from bocli.wording import counted, figure

_KINDS = {
    "simple": "line, one parameter",
    "multiple": "linear regression",
    "polynomial": "polynomial basis",
    "ridge": "ridge regression",
    "kernel-ridge": "kernel ridge",
    "auto": "GP, the default",
}
_WIDTH = 100
_MIXED_R_HAT = 1.2
_UNBREAKABLE_SPACE = "\0"
_UNBROKEN: dict[str, Any] = {"break_on_hyphens": False, "break_long_words": False}


@command("models")
@with_study
@click.option("--json", "as_json", is_flag=True, help="Print every figure and fitted value as JSON.")
def models_command(study: Study, as_json: bool) -> None:
    config = study.config
    with Waiting("Reading the study") as waiting:
        comparison = compare(config.problem, config.search, study.read(), study.seed, waiting.say)
    if as_json:
        echo_json(_as_data(comparison))
    else:
        echo(*_lines(comparison))


def _as_data(comparison: Comparison) -> dict[str, Any]:
    """The JSON of `bocli models`."""
    outputs = {
        compared.quantity: {
            "trials": compared.trials,
            "best": compared.best.model,
            "models": list(map(_data, compared.candidates)),
        }
        for compared in comparison.quantities
    }
    return {
        "outputs": outputs,
        "crashes": asdict(comparison.crashes) if comparison.crashes else None,
        "search": {"kernel": comparison.advised},
        "clearly_better": comparison.clear,
    }


def _data(candidate: Candidate) -> dict[str, Any]:
    scores = {name: getattr(candidate.accuracy, name, None) for name in ("rmse", "r2", "log_density", "coverage")}
    fitted = [asdict(each) for each in candidate.fitted]
    sampler = asdict(candidate.mixing) if candidate.mixing else None
    return {"model": candidate.model, **scores, "fitted": fitted, "sampler": sampler, "note": candidate.note}


def _lines(comparison: Comparison) -> Iterator[str]:
    """The text of `bocli models`."""
    for compared in comparison.quantities:
        yield f"{compared.quantity}: leave-one-out over {counted(compared.trials, 'trial')}"
        yield ""
        header = ["model", "kind", "RMSE", "R²", "log density", "in 95% band", ""]
        yield from _aligned(
            [header, *(_scores(candidate, compared, comparison.current) for candidate in compared.candidates)]
        )
        yield ""
        yield "Fitted values"
        yield from _fitted({candidate.model: candidate.fitted for candidate in compared.candidates})
        if samplers := [
            [candidate.model, *_diagnostics(candidate.mixing)] for candidate in compared.candidates if candidate.mixing
        ]:
            yield ""
            yield from _aligned([["sampler of", "", "draws", "accepted", "least ESS", "worst R-hat", ""], *samplers])
        yield ""
    if comparison.crashes:
        yield from _crash_lines(comparison.crashes)
    yield from _advice(comparison)


def _crash_lines(crashes: Crashes) -> Iterator[str]:
    yield f"Failures: leave-one-out over {counted(crashes.trials, 'trial')}"
    yield ""
    yield f"{crashes.foreseen} of {crashes.failed} foreseen, with {counted(crashes.false_alarms, 'false alarm')}"
    yield from _fitted({"classifier": crashes.fitted})
    yield ""


def _scores(candidate: Candidate, compared: QuantityComparison, current: str) -> list[str]:
    marks = []
    if candidate is compared.best:
        marks.append("best")
    if candidate.model == current:
        marks.append("in use")
    cells = ["", "", "", ""]
    if scores := candidate.accuracy:
        shown = ((scores.r2, ".4f"), (scores.log_density, ".2f"), (scores.coverage, ".0%"))
        cells = [figure(scores.rmse), *("" if value is None else format(value, form) for value, form in shown)]
    return [
        candidate.model,
        _KINDS.get(candidate.model, "GP"),
        *cells,
        ", ".join(filter(None, [*marks, candidate.note])),
    ]


def _diagnostics(mixing: Mixing) -> list[str]:
    accepted = "" if mixing.acceptance is None else f"{mixing.acceptance:.0%}"
    warning = "poorly mixed" if mixing.r_hat > _MIXED_R_HAT else ""
    return ["", str(mixing.draws), accepted, f"{mixing.effective_size:.0f}", f"{mixing.r_hat:.2f}", warning]


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A table's lines. The first two columns and the last are aligned left, and the numbers between them right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if 2 <= index < len(row) - 1 else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()


def _fitted(by_model: Mapping[str, Sequence[Fitted]]) -> Iterator[str]:
    """Each model's fitted values: a line for each kind that belongs to parameters, and one line for the rest."""
    indent = max(map(len, by_model)) + 2
    for model, fitted in by_model.items():
        groups = groupby(fitted, key=lambda each: f"{each.name}: " if each.parameter else "")
        texts = (name + ", ".join(map(_value, group)) for name, group in groups)
        folded = (line for text in texts for line in wrap(text, _WIDTH - indent, subsequent_indent="  ", **_UNBROKEN))
        for index, line in enumerate(folded):
            yield (model if index == 0 else "").ljust(indent) + line.replace(_UNBREAKABLE_SPACE, " ")


def _value(fitted: Fitted) -> str:
    """A name, value and unit, joined by a character at which no line is wrapped."""
    return f"{fitted.parameter or fitted.name} {figure(fitted.value, 3)} {fitted.unit}".strip().replace(
        " ", _UNBREAKABLE_SPACE
    )


def _advice(comparison: Comparison) -> Iterator[str]:
    winner, current = comparison.winner, comparison.current
    for compared in comparison.quantities:
        if not compared.best.is_gp:
            model = compared.best.model
            yield f"A regression predicts {compared.quantity} best: use it with `predict --model {model}`."
    if winner == current:
        yield f"The best kernel is {winner}, which this study already uses:"
    elif comparison.clear:
        yield f"The best kernel is {winner}, clearly ahead of {current}. To select it:"
    else:
        yield f"The best kernel is {winner}, but its lead over {current} could be chance. The safe choice is:"
    yield from ("", "search:", f"  kernel: {comparison.advised}")
