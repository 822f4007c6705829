"""The runtime's event loop, on a thread of its own.

Callers may then be plain scripts, notebooks with a running loop, or several threads at once.
"""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any, TypeVar

from ptts.core.errors import UsageError

T = TypeVar("T")


class LoopThread:
    def __init__(self, name: str = "ptts-runtime") -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = Thread(target=self.loop.run_forever, name=name, daemon=True)
        self._thread.start()
        self._tasks: dict[Future[Any], asyncio.Task[Any]] = {}

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Block for the result. On Ctrl-C the work is cancelled, and has tidied up on return."""
        outcome = self._spawn(work)
        try:
            return outcome.result()
        except BaseException:
            if not outcome.done():
                self._cancel(outcome)
                wait([outcome])
            raise

    async def acall(self, work: Coroutine[Any, Any, T]) -> T:
        """`call` for a caller on another event loop."""
        outcome = self._spawn(work)
        waiter = asyncio.wrap_future(outcome)
        try:
            return await asyncio.shield(waiter)
        except asyncio.CancelledError:
            self._cancel(outcome)
            await asyncio.gather(waiter, return_exceptions=True)
            raise

    def iterate(self, items: AsyncGenerator[T]) -> Generator[T]:
        async def advance() -> list[T]:
            async for item in items:
                return [item]
            return []

        try:
            while step := self.call(advance()):
                yield step[0]
        finally:
            if not self.loop.is_closed():
                self.call(items.aclose())

    def cancel_all(self) -> None:
        async def drain() -> None:
            if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

        self.call(drain())

    def close(self) -> None:
        self.call(self.loop.shutdown_asyncgens())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def _spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        outcome: Future[T] = Future()

        def finish(task: asyncio.Task[T]) -> None:
            del self._tasks[outcome]
            if task.cancelled():
                outcome.set_exception(UsageError("the solver was closed while it was working"))
            elif error := task.exception():
                outcome.set_exception(error)
            else:
                outcome.set_result(task.result())

        def begin() -> None:
            self._tasks[outcome] = self.loop.create_task(work)
            self._tasks[outcome].add_done_callback(finish)

        self.loop.call_soon_threadsafe(begin)
        return outcome

    def _cancel(self, outcome: Future[Any]) -> None:
        def cancel() -> None:
            if task := self._tasks.get(outcome):
                task.cancel()

        self.loop.call_soon_threadsafe(cancel)
