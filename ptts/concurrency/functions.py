"""The one way into a user's code. Whatever it does, only its own problem fails.

Strategies, branches and token conditions run where they are called, inside `contained`. Rewards,
verifiers and judges that are plain functions go through `UserFunctions`, which also limits time.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from inspect import isawaitable, iscoroutinefunction
from threading import Thread
from typing import Any

from ptts.concurrency.loop import LoopThread
from ptts.core.errors import PttsError, describe

FUNCTION_TIMEOUT = 600.0
_MOST_THREADS = 64


class _Contained:
    """Turns what asyncio would take for a signal, such as `exit()`, into an ordinary error."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, asyncio.CancelledError) and _is_cancelled():
            return
        if isinstance(error, StopIteration) or not isinstance(error, Exception | None):
            raise PttsError(describe(error)) from error


contained = _Contained()


class UserFunctions:
    """Calls the functions of one run. Async ones run on `loop`, or else on one kept for them."""

    def __init__(self, timeout: float, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._timeout, self.loop = timeout, loop
        self._threads = asyncio.Semaphore(_MOST_THREADS)

    async def call_all(
        self, function: Callable[..., Any], calls: Iterable[Sequence[Any]]
    ) -> list[Any]:
        """Its value for each set of arguments. NumPy's and torch's come back as Python's."""
        if is_async(function):
            values = [function(*arguments) for arguments in calls]
        else:
            async with self._threads:
                values = [await self._in_time(_on_a_thread(function, each)) for each in calls]
        if values and all(map(isawaitable, values)):
            loop = self.loop or _own_loop(os.getpid()).loop
            values = await self._in_time(asyncio.run_coroutine_threadsafe(_await_all(values), loop))
        return [value.tolist() if hasattr(value, "tolist") else value for value in values]

    async def _in_time(self, result: Future[Any]) -> Any:
        waiter = asyncio.wrap_future(result)
        try:
            if (await asyncio.wait([waiter], timeout=self._timeout))[0]:
                with contained:
                    return waiter.result()
            await _replace_own_loop_if_blocked()
            raise TimeoutError(f"no result within function_timeout, {self._timeout:g} s")
        finally:
            waiter.cancel()


def is_async(function: object) -> bool:
    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


def _on_a_thread(function: Callable[..., Any], arguments: Sequence[Any]) -> Future[Any]:
    """Not in a pool, where one that never returns would keep its worker, and block the exit."""
    result: Future[Any] = Future()
    result.set_running_or_notify_cancel()

    def call() -> None:
        try:
            with contained:
                result.set_result(function(*arguments))
        except BaseException as error:
            result.set_exception(error)

    Thread(target=copy_context().run, args=[call], name="ptts-function", daemon=True).start()
    return result


async def _await_all(values: Sequence[Awaitable[Any]]) -> list[Any]:
    async def awaited(value: Awaitable[Any]) -> Any:
        with contained:
            return await value

    tasks = [asyncio.create_task(awaited(value)) for value in values]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _is_cancelled() -> bool:
    with suppress(RuntimeError):  # on a thread with no loop
        return bool((task := asyncio.current_task()) and task.cancelling())
    return False


async def _replace_own_loop_if_blocked() -> None:
    answered: Future[None] = Future()
    _own_loop(os.getpid()).loop.call_soon_threadsafe(answered.set_result, None)
    if not (await asyncio.wait([asyncio.wrap_future(answered)], timeout=1))[0]:
        _own_loop.cache_clear()


@cache
def _own_loop(_process: int) -> LoopThread:
    """The loop for async functions lasts, as one may keep a session from call to call."""
    return LoopThread("ptts-functions")
