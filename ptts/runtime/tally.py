"""Counting votes between equivalent answers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from ptts.core.errors import UsageError
from ptts.core.grader import Keys
from ptts.runtime.choice import Choice
from ptts.runtime.equivalence import AnswerClasses
from ptts.runtime.source import Place
from ptts.runtime.trace import Trace


@dataclass
class AnswerGroup:
    """The traces that gave one answer."""

    answer: str
    traces: list[Trace] = field(default_factory=list)
    votes: float = 0


class Tally:
    """A trace with no answer casts no vote. A tie goes to the earliest sample, not the fastest,
    unless `order` ranks the traces otherwise."""

    def __init__(
        self,
        same: Callable[[str, str], Awaitable[bool]],
        admits: Callable[[str], Awaitable[bool]],
        keys: Callable[[str], Awaitable[Keys]],
        order: Sequence[Trace] = (),
    ) -> None:
        ranks = {trace: (rank,) for rank, trace in enumerate(order)}
        self._rank: Callable[[Trace], Place] = ranks.__getitem__ if order else attrgetter("place")
        self._classes = AnswerClasses(same, admits, keys)
        self._groups: dict[str, AnswerGroup] = {}
        self._traces: list[Trace] = []
        self._weight = 0.0

    async def add(self, trace: Trace, weight: float = 1) -> None:
        """Count a finished trace's own answer."""
        await self.cast(trace, trace.answer, weight)

    async def cast(self, trace: Trace, answer: str | None, weight: float = 1) -> None:
        """Count an answer on a trace's behalf, such as what a probe drew from it."""
        self._traces.append(trace)
        self._weight += weight
        if (first := await self._classes.first_like(answer)) is not None:
            group = self._groups.setdefault(first, AnswerGroup(first))
            group.traces.append(trace)
            group.votes += weight

    @property
    def groups(self) -> list[AnswerGroup]:
        """The leader first."""
        return sorted(self._groups.values(), key=self._standing)

    @property
    def votes(self) -> dict[str, float]:
        """By answer, the leader first."""
        return {group.answer: round(group.votes, 6) for group in self.groups}

    @property
    def lead(self) -> float:
        """The leader's votes."""
        return max((group.votes for group in self._groups.values()), default=0)

    @property
    def runner_up(self) -> float:
        """The votes of the answer in second place."""
        votes = sorted(group.votes for group in self._groups.values())
        return votes[-2] if len(votes) > 1 else 0

    def winner(self, stop_reason: str = "finished") -> Choice:
        """The leader, with its share of all that was counted as the confidence."""
        if not self._traces:
            raise UsageError("no trace was counted, so there is no winner")
        if not self._groups:
            first = min(self._traces, key=lambda trace: (trace.answer is None, _showing(trace)))
            return Choice.of(first, 0.0, stop_reason)
        leader = self.groups[0]
        shown = min(leader.traces, key=_showing)
        share = leader.votes / self._weight if self._weight > 0 else 0.0
        return Choice(
            leader.answer, shown.text, round(share, 6), stop_reason, trace=shown, votes=self.votes
        )

    def _standing(self, group: AnswerGroup) -> tuple[float, Place]:
        return -group.votes, min(map(self._rank, group.traces))


def _showing(trace: Trace) -> tuple[bool, bool, Place]:
    """The text that is shown is a whole one, if any is."""
    return not trace.finished, trace.truncated, trace.place
