"""Time, counted in tokens, so that the same traces give the same decisions under any delay.

A trace that starts at time t has its k-th token at time t + k. The clock stands still while
its strategy thinks. When the strategy waits, the clock jumps to the time of the awaited event,
but only once every trace that runs on it has really been decoded that far. The clock's last
reading is the problem's `sequential_tokens`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush, heapreplace
from itertools import count
from math import inf
from typing import Any, Generic, Protocol, TypeVar

from ptts.runtime.playback import Budget, Playback

T = TypeVar("T")
Item = TypeVar("Item", bound=Hashable)


class Event(Protocol):
    def due(self) -> int | None:
        """When it happens, or None while that is not known."""

    def frontier(self) -> float:
        """While `due` is unknown: the time up to which it is certain not to happen."""


@dataclass(slots=True)
class Alarm:
    time: int

    def due(self) -> int:
        return self.time

    def frontier(self) -> float:
        return self.time - 1


class All:
    """The moment at which the last of some events happens."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._pending = list(events)
        self._latest = 0

    def due(self) -> int | None:
        while self._pending and (time := self._pending[-1].due()) is not None:
            self._latest = max(self._latest, time)
            self._pending.pop()
        return None if self._pending else self._latest

    def frontier(self) -> float:
        return self._pending[-1].frontier()


class First(Generic[Item]):
    """The moment at which the first of some items has its event, or now if there is no item.

    It can be awaited again and again, as items come and go. They lie in a heap by the earliest time
    that they could still have, and only the one on top is asked whether that has changed.
    """

    def __init__(
        self,
        clock: "Clock",
        event_of: Callable[[Item], Event],
        rank: Callable[[Item], Any],
        passed_over: Callable[[Item], bool] | None = None,
    ) -> None:
        """A tie goes to the lower `rank`."""
        self.events: dict[Item, Event] = {}
        self._clock, self._revision = clock, clock.revision
        self._event_of, self._rank, self._passed_over = event_of, rank, passed_over
        self._serials = count()
        self._heap: list[tuple[float, bool, Any, int, Item]] = []
        """The time, and whether it is known: at a tie, what is still unknown must come first."""

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            if item not in self.events:
                self.events[item] = self._event_of(item)
                heappush(self._heap, (-inf, False, self._rank(item), next(self._serials), item))

    def keep(self, items: set[Item]) -> None:
        """Wait for these from now on, and for no others."""
        self.add(items.difference(self.events))
        if len(self.events) > len(items):
            self.events = {item: self.events[item] for item in items}
            self._heap = [entry for entry in self._heap if entry[-1] in items]
            heapify(self._heap)

    def pop(self) -> Item | None:
        """The item that was due."""
        if not self._heap:
            return None
        del self.events[item := heappop(self._heap)[-1]]
        return item

    def due(self) -> int | None:
        if self._revision != self._clock.revision:
            items, self.events, self._heap = self.events, {}, []
            self._revision = self._clock.revision
            self.add(items)
        heap, now = self._heap, self._clock.now
        while heap:
            before, was_known, rank, serial, item = heap[0]
            if self._passed_over and self._passed_over(item):
                self.pop()
                continue
            event = self.events[item]
            known = (time := event.due()) is not None
            earliest = event.frontier() + 1 if time is None else time
            if earliest < now:
                earliest = now
            if earliest == before and known == was_known:
                return time
            heapreplace(heap, (earliest, known, rank, serial, item))
        return now

    def frontier(self) -> float:
        return self._heap[0][0] - 1


class Running:
    """The runs that a clock's strategy can see, until their ends are known."""

    def __init__(self) -> None:
        self._runs: set[Event] = set()
        self._reached = inf
        """All of them have come at least so far."""
        self.remove, self.discard = self._runs.remove, self._runs.discard

    def add(self, run: Event) -> None:
        self._runs.add(run)
        self._reached = min(self._reached, run.frontier())

    def have_reached(self, time: int) -> bool:
        if self._reached < time:
            self._reached = min([run.frontier() for run in self._runs], default=inf)
        return self._reached >= time


class Clock:
    def __init__(
        self,
        now: int = 0,
        parent: "Clock | None" = None,
        playback: Playback | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.now = now
        self.playback = playback
        self.budget: Budget | None = parent.budget if parent else budget
        self.lineage: tuple[Clock, ...] = (*(parent.lineage if parent else ()), self)
        self.running = Running()
        self.revision = 0
        """Raised whenever an event may have come forward, as the end of a cancelled trace does."""
        self.followers: set[Clock] = set()
        """Clocks that wait for the branch that this one times."""
        self._waits: dict[asyncio.Future[int], Sequence[Event]] = {}
        self._failure: BaseException | None = None
        self._notified = False
        if playback:
            playback.clocks[self] = len(playback.clocks)
            playback.budget = self.budget
        if self.budget:
            self.budget.clocks.append(self)

    @property
    def is_waiting(self) -> bool:
        return not all(future.done() for future in self._waits)

    async def earliest(self, events: Sequence[Event]) -> int:
        """Move on to the earliest event and return its index. A tie goes to the lower index."""
        if self._failure:
            raise self._failure
        ready = None if self._waits else self._ready(events)
        # A wait that takes no time still yields, or a strategy that polls would stop all others.
        if ready and ready[0] > self.now and self._may_reach(ready[0]):
            self.now, index = ready
            return index
        future = asyncio.get_running_loop().create_future()
        self._waits[future] = events
        self.notify()
        try:
            woken_by: int = await future
            return woken_by
        finally:
            self._waits.pop(future, None)

    def notify(self) -> None:
        """Have another look at the waits, once for any number of calls in one turn of the loop."""
        if not self._notified and (self._waits or self.followers):
            self._notified = True
            asyncio.get_running_loop().call_soon(self._settle)
        if self.playback:
            self.playback.changed.add(self)
            self.playback.notify()
        if self.budget:
            self.budget.notify()

    def hold(self, work: Awaitable[T]) -> Awaitable[T]:
        """For work that waits for no trace. Its end comes before any later time."""
        work = self.budget.hold(work) if self.budget else work
        return self.playback.hold(work) if self.playback else work

    def follow(self, clocks: Iterable["Clock"]) -> None:
        """Be notified whenever one of those is."""
        for clock in clocks:
            clock.followers.add(self)

    def fail(self, error: BaseException) -> None:
        """Make the present wait, and all later ones, raise."""
        self._failure = self._failure or error
        self.notify()

    def frontier(self) -> float:
        """The time up to which this clock's strategy is certain not to act again."""
        bounds = [
            event.frontier() if (time := event.due()) is None else time - 1
            for events in self._waits.values()
            for event in events
        ]
        return max(self.now - 1, min(bounds, default=-inf))

    def next_due(self) -> float:
        """The earliest time at which a wait is known to end, once the traces have come that far."""
        times = (
            each.due()
            for events in self._waits.values()
            for event in events
            for each in (event.events.values() if isinstance(event, First) else [event])
        )
        return min((time for time in times if time is not None), default=inf)

    def can_move(self, may_reach: Callable[[int], bool] | None = None) -> bool:
        """Whether a wait is over, or would be if the clock could go as far as `may_reach` says."""
        try:
            return bool(self._failure or self._first_over(may_reach or self._may_reach))
        except Exception as error:  # a token condition raised
            self._failure = error
            return True

    def _first_over(
        self, may_reach: Callable[[int], bool]
    ) -> tuple[asyncio.Future[int], int, int] | None:
        """The wait that ends first, with its time and the index of its event."""
        waits = ((future, self._ready(events)) for future, events in self._waits.items())
        over = [(future, *ready) for future, ready in waits if ready and not future.done()]
        first = min(over, key=lambda wait: wait[1], default=None)
        return first if first and may_reach(first[1]) else None

    def _may_reach(self, time: int) -> bool:
        if self.budget and self.budget.reach(time) < time:
            return False
        return self.playback is None or self.playback.reach(time)

    def _ready(self, events: Sequence[Event]) -> tuple[int, int] | None:
        times = [event.due() for event in events]
        known = [(max(time, self.now), i) for i, time in enumerate(times) if time is not None]
        if not known:
            return None
        first = min(known)
        unknown = (event for event, time in zip(events, times, strict=True) if time is None)
        if any(event.frontier() < first[0] for event in unknown):
            return None
        return first if self.running.have_reached(first[0]) else None

    def _settle(self) -> None:
        self._notified = False
        try:
            if self._failure:
                raise self._failure
            over = self._first_over(self._may_reach)
        except Exception as error:  # a failed request, or a token condition that raised
            for future in self._waits:
                if not future.done():
                    future.set_exception(error)
        else:
            if over:
                future, self.now, index = over
                del self._waits[future]
                future.set_result(index)
                self.notify()
        for follower in self.followers:
            follower.notify()
