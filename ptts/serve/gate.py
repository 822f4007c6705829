"""Lets requests in while there is room, and sees each of them out when the server stops."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

from ptts.serve.errors import ApiError

T = TypeVar("T")


class Gate:
    def __init__(self, max_queue: int, grace: float) -> None:
        self.open_requests = 0
        self._max_queue, self._grace = max_queue, grace
        self._is_draining, self._is_closed = False, False
        self._work: set[asyncio.Task[Any]] = set()

    def check_open(self) -> None:
        if self._is_draining:
            raise ApiError(503, "the server is shutting down", "shutting_down")

    @contextmanager
    def admitted(self) -> Iterator[None]:
        self.check_open()
        if self.open_requests >= self._max_queue:
            raise ApiError(429, f"{self._max_queue} requests are open already", "queue_full")
        self.open_requests += 1
        try:
            yield
        finally:
            self.open_requests -= 1

    async def unless_closed(self, work: Coroutine[Any, Any, T]) -> T:
        self._work.add(task := asyncio.create_task(work))
        try:
            return await task
        except asyncio.CancelledError:
            if self._is_closed:
                self.check_open()
            raise
        finally:
            self._work.discard(task)

    async def drain(self, is_urgent: Callable[[], bool]) -> None:
        """Admit no more, let the open requests finish within the grace, and refuse the rest."""
        self._is_draining, end = True, monotonic() + self._grace
        while True:
            await asyncio.sleep(0.1)
            if not self.open_requests or monotonic() >= end or is_urgent():
                break
        self._is_closed = True
        for task in self._work:
            task.cancel()
