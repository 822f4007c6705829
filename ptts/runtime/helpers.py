"""Judges and reward models: loaded once, and fed in batches across problems on their own thread."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ptts.core.errors import ModelError, UsageError
from ptts.core.needs import Helper

# Bounds how long the first problem of a batch waits for the last.
_MAX_BATCH = 64


class _Batcher:
    """Whatever arrives while one batch is computed makes up the next."""

    def __init__(self, helper: Helper[Any, Any]) -> None:
        self._thread = ThreadPoolExecutor(1, "ptts-helper")
        self.loaded = self._thread.submit(helper.load)
        self._queue: list[tuple[Sequence[Any], asyncio.Future[list[tuple[Any, int]]]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def compute(self, items: Sequence[Any]) -> list[tuple[Any, int]]:
        future: asyncio.Future[list[tuple[Any, int]]] = asyncio.get_running_loop().create_future()
        self._queue.append((items, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    def close(self) -> None:
        self._thread.submit(self._unload)
        self._thread.shutdown()

    def _unload(self) -> None:
        if close := getattr(self.loaded.result(), "close", None):
            close()

    async def _work(self) -> None:
        while self._queue:
            calls, size = [], 0
            while self._queue and size < _MAX_BATCH:
                items, future = self._queue.pop(0)
                if not future.done():
                    calls.append((items, future))
                    size += len(items)
            if calls:
                await self._answer(calls)

    async def _answer(
        self, calls: Sequence[tuple[Sequence[Any], asyncio.Future[list[tuple[Any, int]]]]]
    ) -> None:
        batch = [item for items, _ in calls for item in items]
        try:
            values = await asyncio.wrap_future(self._thread.submit(self._run, batch))
        except Exception as error:
            if len(calls) > 1:  # so that only the problem at fault fails
                for call in calls:
                    await self._answer([call])
            elif not calls[0][1].done():
                calls[0][1].set_exception(error)
            return
        for items, future in calls:
            share, values = values[: len(items)], values[len(items) :]
            if not future.done():
                future.set_result(share)

    def _run(self, batch: list[Any]) -> list[tuple[Any, int]]:
        function: Callable[[Sequence[Any]], Sequence[tuple[Any, int]]] = self.loaded.result()
        values = list(function(batch))
        if len(values) != len(batch):
            raise ModelError(f"a helper gave {len(values)} values for {len(batch)} items")
        return values


class Helpers:
    def __init__(self) -> None:
        self._batchers: dict[Helper[Any, Any], _Batcher] = {}
        self.sealed = False
        """Once set, no further model is loaded."""

    async def load(self, helper: Helper[Any, Any]) -> None:
        try:
            await asyncio.shield(asyncio.wrap_future(self._batcher(helper).loaded))
        except Exception:
            if failed := self._batchers.pop(helper, None):  # so that a later call tries again
                failed.close()
            raise

    async def compute(
        self, helper: Helper[Any, Any], items: Sequence[Any]
    ) -> list[tuple[Any, int]]:
        return await self._batcher(helper).compute(items)

    def close(self) -> None:
        while self._batchers:
            self._batchers.popitem()[1].close()

    def _batcher(self, helper: Helper[Any, Any]) -> _Batcher:
        if helper not in self._batchers:
            if self.sealed:
                raise UsageError("this needs a second model, which was not named at start-up")
            self._batchers[helper] = _Batcher(helper)
        return self._batchers[helper]
