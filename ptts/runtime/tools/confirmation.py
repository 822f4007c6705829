"""Holding a write back until it is certain that no strategy cancels its trace first."""

from collections.abc import Sequence
from functools import partial
from math import inf

from ptts.runtime.clock import Clock
from ptts.runtime.tools.call import Call


def hold_back_writes(calls: Sequence[Call], clocks: Sequence[Clock], time: int) -> None:
    """Until the strategies on these clocks cannot act by that time.

    A trace decodes ahead of its clock. Its unseen tokens can be dropped, but no write can.
    """
    writes = [part for call in calls for part in call.parts if part.spec and part.spec.writes]
    for write in writes:
        write.confirmation = partial(_confirmed, clocks, time)


async def _confirmed(clocks: Sequence[Clock], time: int) -> None:
    waiter = Clock(time)
    waiter.follow(clocks)
    try:
        await waiter.earliest([_Passed(clocks, time)])
    finally:
        for each in clocks:
            each.followers.discard(waiter)


class _Passed:
    def __init__(self, clocks: Sequence[Clock], time: int) -> None:
        self._clocks, self._time = clocks, time

    def due(self) -> int | None:
        passed = all(map(self._has_passed, self._clocks))
        return self._time if passed else None

    def frontier(self) -> float:
        return -inf

    def _has_passed(self, clock: Clock) -> bool:
        is_paid_for = clock.budget is None or clock.budget.reach(self._time) >= self._time
        return is_paid_for and clock.frontier() >= self._time
