"""Where a trace was given a tool's output, and how lengths are counted without it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ptts.core.tool_format import Answered


@dataclass(frozen=True, kw_only=True)
class Exchange:
    span: range
    """The inserted tokens. There are none where decoding went straight on after a call."""
    answered: Answered
    """The calls whose results they hold."""
    waits: Sequence[tuple[int, int]]
    """For each of those calls, when it was made and when its result was due."""
    ended: int
    """The time of the insertion."""
    stands_for: str
    new_turn: bool
    """These two are as in `Insertion`."""


def own_length(exchanges: Sequence[Exchange], length: int) -> int:
    """How many of a trace's first tokens no tool has inserted."""
    return length - sum(len(range(each.span.start, length)[: len(each.span)]) for each in exchanges)


def length_with(exchanges: Sequence[Exchange], own: int) -> int:
    """The least length at which a trace has so many tokens that no tool has inserted."""
    for each in exchanges:
        if each.span.start < own:
            own += len(each.span)
    return own


def own_spans(exchanges: Sequence[Exchange], start: int, stop: int) -> Iterator[range]:
    """The positions from `start` to `stop` that no tool has inserted."""
    for each in exchanges:
        if start < each.span.stop and each.span.start < stop:
            yield range(start, each.span.start)
            start = each.span.stop
    yield range(start, stop)


def own_text(
    exchanges: Sequence[Exchange], length: int, opened: str, text_of: Callable[[int, int], str]
) -> str:
    """What the model has written in its last turn. `text_of` reads from one length to another."""
    text, start = opened, 0
    for each in exchanges:
        if each.span.start < length:
            text = "" if each.new_turn else text + text_of(start, each.span.start)
            text, start = text + each.stands_for, each.span.stop
    return text + text_of(start, length)


def outside(exchanges: Sequence[Exchange], length: int) -> int:
    """A length that would cut an insertion in two goes back to its start."""
    return next((each.span.start for each in exchanges if length in each.span), length)
