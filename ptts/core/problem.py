"""What is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Messages = Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Question:
    """The part of a problem that a strategy may see."""

    text: str
    earlier: Messages = ()
    """The turns of a chat that came before `text`."""


@dataclass(frozen=True)
class Problem:
    """A question with its id and, where one is known, its reference answer."""

    id: str
    question: Question
    answer: str | None = None
