"""Waiting for all of some traces or branches, or for one after another."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from ptts.core.errors import UsageError
from ptts.core.tokens import Condition
from ptts.runtime.branch import Branch
from ptts.runtime.clock import Alarm, All, Clock, Event, First
from ptts.runtime.trace import Trace
from ptts.runtime.trace_state import Milestone, TraceState

T = TypeVar("T")
Awaited = TypeVar("Awaited", bound=Trace | Branch[Any])

_PLACE = attrgetter("place")


class Waits:
    """Those of one clock. Taking n traces in turn costs n log n, and not n looks at them all."""

    def __init__(self, clock: Clock, states: Mapping[Any, TraceState]) -> None:
        self._clock, self._states = clock, states
        self._last: First[Any] | None = None
        """What `first` last waited for: a loop asks for nearly the same traces again."""

    async def all(self, states: Iterable[TraceState], until: int | Condition | None = None) -> None:
        await self._clock.earliest([All([Milestone(each, self._clock, until) for each in states])])

    async def all_of(self, items: Sequence[Awaited], until: int | Condition | None) -> None:
        await self._clock.earliest([All([self._end(item, until) for item in items])])

    async def first(
        self, traces: Iterable[Awaited], until: int | Condition | None, within: int | None
    ) -> Awaited | None:
        alarm = [] if within is None else [Alarm(self._clock.now + within)]
        if until is not None and (traces := sorted(traces, key=_PLACE)):
            events = [Milestone(self._states[trace], self._clock, until) for trace in traces]
            index = await self._clock.earliest([*events, *alarm])
            return traces[index] if index < len(traces) else None
        ends, self._last = self._last or First(self._clock, self._end, _PLACE), None
        ends.keep(set(traces))
        too_late = await self._clock.earliest([ends, *alarm])
        self._last = ends
        return None if too_late else ends.pop()

    async def as_finished(self, traces: Sequence[Trace]) -> AsyncIterator[Trace]:
        ends: First[Trace] = First(
            self._clock, self._end, _PLACE, lambda trace: self._states[trace].cancelled
        )
        taken = 0
        while True:
            ends.add(traces[taken:])
            taken = len(traces)
            await self._clock.earliest([ends])
            if (trace := ends.pop()) is None:
                return
            yield trace

    async def join(self, branches: Sequence[Branch[T]]) -> list[T]:
        self._clock.follow(branch.clock for branch in branches)
        await self._clock.earliest([All(branches)])
        return [branch.result() for branch in branches]

    async def as_joined(self, branches: Sequence[Branch[T]]) -> AsyncIterator[T]:
        given = list(branches)
        self._clock.follow(branch.clock for branch in given)
        ends: First[int] = First(
            self._clock, given.__getitem__, int, lambda at: given[at].cancelled_at is not None
        )
        ends.add(range(len(given)))
        while True:
            await self._clock.earliest([ends])
            if (at := ends.pop()) is None:
                return
            yield given[at].result()

    def _end(self, item: Trace | Branch[Any], until: int | Condition | None = None) -> Event:
        if isinstance(item, Trace):
            return Milestone(self._states[item], self._clock, until)
        if isinstance(item, Branch):
            self._clock.follow([item.clock])
            return item
        raise UsageError(f"{item!r} is no trace or branch")
