"""An event loop on a thread of its own, for plain scripts, notebooks and several threads at once.

anyio's portal does not serve: it cancels every await of a cancelled call, also those that abort
the call's requests.
"""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread, current_thread
from typing import Any, TypeVar

from ptts.core.errors import UsageError

T = TypeVar("T")

_CALLING_BACK = ("ptts-runtime", "ptts-functions", "ptts-engine")


class LoopThread:
    def __init__(self, name: str = "ptts-runtime") -> None:
        self.loop = asyncio.new_event_loop()
        self._tasks: dict[Future[Any], asyncio.Task[Any]] = {}
        self._thread = Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Block for the result. On Ctrl-C the work is cancelled, and has tidied up on return."""
        outcome = _uncancellable()
        try:
            self.loop.call_soon_threadsafe(self._begin, outcome, work)
            result: T = outcome.result()
            return result
        except BaseException:
            if not outcome.done():
                self.loop.call_soon_threadsafe(self._cancel, outcome, work)
                wait([outcome])
            raise

    async def acall(self, work: Coroutine[Any, Any, T]) -> T:
        """`call` for a caller on another event loop."""
        outcome = _uncancellable()
        self.loop.call_soon_threadsafe(self._begin, outcome, work)
        try:
            result: T = await asyncio.wrap_future(outcome)
            return result
        except asyncio.CancelledError:
            self.loop.call_soon_threadsafe(self._cancel, outcome, work)
            await asyncio.gather(asyncio.wrap_future(outcome), return_exceptions=True)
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

    def _run(self) -> None:
        while True:
            # A task that raises one of these keeps it for whoever awaits the task.
            with suppress(SystemExit, KeyboardInterrupt):
                return self.loop.run_forever()

    def _begin(self, outcome: Future[T], work: Coroutine[Any, Any, T]) -> None:
        def finish(task: asyncio.Task[T]) -> None:
            del self._tasks[outcome]
            if task.cancelled():
                outcome.set_exception(UsageError("the solver was closed while it was working"))
            elif error := task.exception():
                outcome.set_exception(error)
            else:
                outcome.set_result(task.result())

        self._tasks[outcome] = self.loop.create_task(work)
        self._tasks[outcome].add_done_callback(finish)

    def _cancel(self, outcome: Future[T], work: Coroutine[Any, Any, T]) -> None:
        if outcome not in self._tasks and not outcome.done():  # Ctrl-C came before its start
            self._begin(outcome, work)
        if task := self._tasks.get(outcome):
            task.cancel()


def refuse_blocking() -> None:
    """For a call that would wait for the very thread that makes it."""
    if current_thread().name in _CALLING_BACK:
        raise UsageError(
            "a strategy, a token condition or an async function must not block on a solver: "
            "await its asolve or arollouts"
        )


def _uncancellable() -> Future[Any]:
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()
    return outcome
