"""The lines that tell a user what became of their edits of trials.csv."""

from collections.abc import Iterator
from pathlib import Path

from bocli.storage.damage import SkippedRow
from bocli.storage.edits import Edits
from bocli.storage.stale import MEANT
from bocli.trial import Status


def skip_warning(csv: Path, row: SkippedRow) -> str:
    warning = f"Warning: {csv}:{row.line}: {row.reason} The row is skipped, and stays in the file."
    if row.last_written and row.last_written.status is not Status.PENDING:
        warning += f" Trial {row.last_written.id} counts as it was before the edit."
    return warning


def restoring_notices(edits: Edits) -> Iterator[str]:
    """The lines that say what the file lacks, and how to remove that on purpose."""
    if edits.restored:
        yield (
            f"trials.csv was saved without the latest of trial {_some(edits.restored)}, as from an older copy. That is "
            "restored, and your edits stand. To forget a trial, set its status to dropped. To go back to an earlier "
            f"value, type {MEANT} after it, as in 0.5{MEANT}"
        )
    if edits.columns:
        yield f"trials.csv was saved without what bocli wrote in {', '.join(edits.columns)}. That is restored."


def edit_notices(edits: Edits) -> Iterator[str]:
    """A line for each kind of change that bocli took for a spreadsheet's."""
    if edits.formatted:
        yield (
            f"trials.csv shows all of {', '.join(edits.formatted)} with fewer digits, as a spreadsheet's format "
            "does. The full values are kept; to round a value, change it alone."
        )
    if edits.regrouped:
        yield (
            f"A spreadsheet took decimal points in {', '.join(sorted(edits.regrouped))} for thousands marks. "
            "The earlier values are kept; where the larger number is meant, add ,0 to it."
        )


def loss_notice(edits: Edits, backup: Path) -> str:
    lost = {"trial": edits.deleted, "the result of trial": edits.undone}
    what = " and ".join(f"{noun} {_some(numbers)}" for noun, numbers in lost.items() if numbers)
    return f"An edit of trials.csv removed {what}. The file as it was before is {backup}."


def _some(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
