"""Counts a problem's tokens in the order of its clocks, and stops those at the budget.

The horizon is the last time at which the budget holds if every running trace decodes on. It moves
out as traces end, and in as others start. No clock passes it, and a trace that gets there before
the rest waits for them. So the stop depends on the traces alone, and not on the engine's pace.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Collection
from math import inf
from typing import TypeVar

from ptts.runtime.clock import Clock
from ptts.runtime.trace_state import TraceState

T = TypeVar("T")


class Meter:
    """The `Budget` of a problem's clocks. It sees traces, probes and verdicts alike."""

    def __init__(self, on_spent: Callable[[int], None]) -> None:
        """`on_spent` gets the horizon, once nothing more can happen before it."""
        self.clocks: list[Clock] = []
        self._on_spent = on_spent
        self._tokens = self._horizon = self._announced = inf
        self._open: dict[TraceState, None] = {}
        self._closed: dict[TraceState, int] = {}
        """Those whose clocks have seen them stop, with their tokens. A tree has thousands."""
        self._closed_tokens = self._closed_by = 0
        self._paused: dict[TraceState, None] = {}
        self._held: list[int] = []
        """The times of work that no clock shows."""
        self._notices = 0

    @property
    def states(self) -> list[TraceState]:
        return [*self._closed, *self._open]

    def allow(self, tokens: float) -> None:
        self._tokens, self._horizon = tokens, -1
        self._notify_clocks()

    def count(self, state: TraceState) -> None:
        self._closed_tokens -= self._closed.pop(state, 0)
        self._open[state] = None
        self.recount()

    def recount(self) -> None:
        self._horizon = -1

    def reach(self, time: float) -> float:
        if time > self._horizon:
            self._horizon = self._find_horizon()
        return min(time, self._horizon)

    def notify(self) -> None:
        """Only the last notice acts, so whatever was woken before it has had its turn."""
        if self._tokens < inf:
            self._notices += 1
            asyncio.get_running_loop().call_soon(self._check, self._notices)

    async def hold(self, work: Awaitable[T], time: int = 0) -> T:
        self._held.append(time)
        try:
            return await work
        finally:
            self._held.remove(time)
            self.notify()

    def _check(self, notice: int) -> None:
        if notice != self._notices:
            return
        self.reach(self._latest() + 1)
        horizon = self._horizon
        decoding = [state for state in self._open if state.generation.finish is None]
        there = dict.fromkeys(state for state in decoding if state.frontier >= horizon)
        if horizon < inf and len(there) == len(decoding) and self._is_stuck():
            self._on_spent(int(horizon))
        if horizon != self._horizon:  # more has been allowed, and another check is due
            return
        for state in self._paused | there:
            state.generation.pause(state in there)
        self._paused = there
        if horizon != self._announced:
            self._announced = horizon
            self._notify_clocks()

    def _notify_clocks(self) -> None:
        for clock in self.clocks:
            if clock.is_waiting:
                clock.notify()

    def _is_stuck(self) -> bool:
        """Whether some clock waits for a time past the horizon, and none for an earlier one."""
        waiting, horizon = [clock for clock in self.clocks if clock.is_waiting], self._horizon
        if any(time <= horizon for time in self._held):
            return False
        if any(each.can_move(lambda time: time <= horizon) for each in waiting):
            return False
        return any(clock.frontier() >= horizon for clock in waiting)

    def _latest(self) -> int:
        return max([self._closed_by, *(state.frontier for state in self._open)])

    def _find_horizon(self) -> float:
        if self._tokens == inf:
            return inf
        for state in [state for state in self._open if state.status != "running"]:
            del self._open[state]
            self._closed[state] = tokens = _spent([state], state.clock.now)
            self._closed_tokens += tokens
            self._closed_by = max(self._closed_by, min(state.frontier, state.clock.now))
        states: Collection[TraceState] = self._open
        start, left = self._closed_by, self._tokens - self._closed_tokens
        if start <= self._horizon and _spent(states, int(self._horizon) + 1) > left:
            return self._horizon
        if _spent(states, start) > left:
            states, start, left = self.states, 0, self._tokens
        # By the end of these, any one trace that decodes on has used all that is left.
        times = range(start, self._latest() + int(left) + 2)
        within = bisect_right(times, left, key=lambda time: _spent(states, time))
        return inf if within == len(times) else start + within - 1


def _spent(states: Collection[TraceState], time: int) -> int:
    return sum(state.most_sampled_by(time) for state in states)
