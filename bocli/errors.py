"""The errors that a user can act on. Any other exception is a bug in bocli."""

from collections.abc import Iterable
from difflib import get_close_matches


class BocliError(Exception):
    """The work cannot go on; the message says why and what to do."""

    exit_code = 1


class InputError(BocliError, ValueError):
    """A bad config, file or call. `where` is `file:line`, as far as it is known."""

    exit_code = 2

    def __init__(self, message: str, where: str = "") -> None:
        super().__init__(f"{where}: {message}" if where else message)
        self.message, self.where = message, where


class SpaceExhaustedError(BocliError):
    """Every point of a finite search space has been tried."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing where no known word is near."""
    by_lower = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
