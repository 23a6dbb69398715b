"""The answer to whether more runs are worthwhile. It is apart from `advice.py`, so that showing it loads no NumPy."""

from dataclasses import dataclass
from enum import StrEnum


class Recommendation(StrEnum):
    """The answer. Where objectives disagree, the one that is listed first here wins."""

    EARLY = "Too early to tell"
    YES = "Yes"
    PERHAPS = "Perhaps"
    NO = "Probably not"
    EXHAUSTED = "No"


@dataclass(frozen=True)
class Advice:
    """Whether more runs are worthwhile. The `reasons` are whole sentences."""

    recommendation: Recommendation
    reasons: list[str]
