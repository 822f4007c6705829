"""How far one problem's recording has been played. Under replay, it stands in for an engine's pace.

A recording is whole from the start, so a clock could jump to any event at once. That is safe only
while the strategy is the sole reader. A token condition or a branch is user code too, and must be
shown tokens in the order of time, and no further than the strategy has paid for. So once there is
one, time moves only when all of the problem's code waits, and only to the next event.
"""

import asyncio
from collections.abc import Awaitable
from heapq import heappop, heappush
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Listener(Protocol):
    """A `Clock`, as its playback sees it."""

    @property
    def is_waiting(self) -> bool: ...

    def can_move(self) -> bool: ...

    def frontier(self) -> float: ...

    def notify(self) -> None: ...


class Watched(Protocol):
    def play_to(self, time: int) -> None: ...


class Budget(Protocol):
    """What keeps a problem's clocks and its playback within its tokens."""

    clocks: list[Any]

    def count(self, state: Any, /) -> None:
        """A trace has started, been resumed or been cancelled."""

    def recount(self) -> None:
        """A trace has gained more than one token a tick."""

    def reach(self, time: float) -> float:
        """This time, or the last before it that the budget allows."""

    def notify(self) -> None: ...

    def hold(self, work: Awaitable[T], time: int = 0) -> Awaitable[T]:
        """No stop falls meanwhile, unless it falls before the work's own time."""


class Playback:
    def __init__(self) -> None:
        self.time = 0
        self.budget: Budget | None = None
        self.clocks: dict[Listener, int] = {}
        """Each with its rank, by which those that are due at the same time wake."""
        self.changed: set[Listener] = set()
        """The clocks that need a look. The rest lie in a heap by their frontiers."""
        self.watched: dict[Watched, None] = {}
        """The traces that a token condition reads. They are played one token at a time."""
        self._frontiers: dict[Listener, float] = {}
        self._heap: list[tuple[float, int, Listener]] = []
        self._untimed = 0
        self._notices = 0

    def reach(self, time: int) -> bool:
        """Whether a clock may move to this time now."""
        if time > self.time and self._has_one_reader:
            self.time = time
        return time <= self.time

    def notify(self) -> None:
        """Only the last notice acts, so whatever was woken before it has had its turn."""
        if not self._has_one_reader:
            self._notices += 1
            asyncio.get_running_loop().call_soon(self._advance, self._notices)

    async def hold(self, work: Awaitable[T]) -> T:
        """Time stands still meanwhile. While code awaits anything unknown to us it moves on,
        since that may be waiting for another branch, and the tokens played are billed."""
        self._untimed += 1
        try:
            return await work
        finally:
            self._untimed -= 1
            self.notify()

    @property
    def _has_one_reader(self) -> bool:
        return len(self.clocks) == 1 and not self.watched

    def _advance(self, notice: int) -> None:
        if notice != self._notices or self._untimed:
            return
        while not (due := self._due()):
            if not self._heap:
                return
            until = int(self._heap[0][0]) + 1
            if self.budget and (until := int(self.budget.reach(until))) <= self.time:
                self.budget.notify()
                return
            while self.watched and self.time < until:
                self.time += 1
                for trace in list(self.watched):
                    trace.play_to(self.time)
            self.time = until
        for clock in due:
            clock.notify()

    def _due(self) -> list[Listener]:
        """The clocks that can move now. If there is none, the next is left on top of the heap."""
        heap, frontiers = self._heap, self._frontiers
        while heap and heap[0][0] < self.time:
            self.changed.add(heappop(heap)[-1])
        for clock in self.changed:
            frontiers.pop(clock, None)
        waiting = sorted((c for c in self.changed if c.is_waiting), key=self.clocks.__getitem__)
        if due := [clock for clock in waiting if clock.can_move()]:
            return due
        self.changed.clear()
        for clock in waiting:
            if (time := clock.frontier()) < self.time:
                self.changed.add(clock)
            else:
                frontiers[clock] = time
                heappush(heap, (time, self.clocks[clock], clock))
        while heap and frontiers.get(heap[0][-1]) != heap[0][0]:
            heappop(heap)
        return []
