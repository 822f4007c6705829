"""Part of a strategy that runs beside the rest, on a clock of its own."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

from ptts.core.errors import UsageError
from ptts.runtime.clock import Clock

T = TypeVar("T")


class Branch(Generic[T]):
    """Made by `Context.branch`, and awaited through `Context.join` or `Context.as_joined`."""

    def __init__(self, work: Coroutine[Any, Any, T], clock: Clock) -> None:
        self._clock = clock
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(lambda _: clock.notify())
        clock.notify()
        self._cancelled_at: int | None = None

    def due(self) -> int | None:
        if self._cancelled_at is not None:
            return self._cancelled_at
        return self._clock.now if self._task.done() else None

    def frontier(self) -> float:
        return self._clock.frontier()

    def _ended_by(self, now: int) -> bool:
        return (due := self.due()) is not None and due <= now

    def _cancel(self, now: int) -> None:
        """Its result is void even if it has one, since that depends on delays."""
        self._cancelled_at = now if self._cancelled_at is None else min(self._cancelled_at, now)
        self._clock.now = max(self._clock.now, now)
        self._task.cancel()

    def _result(self) -> T:
        if self._cancelled_at is not None or self._task.cancelled():
            raise UsageError("a branch that was cancelled has no result")
        return self._task.result()
