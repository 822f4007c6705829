"""A server as an engine: each request is a stream, and aborting it hangs up."""

import asyncio
from collections.abc import Sequence
from threading import Event

from ptts.concurrency.loop import LoopThread
from ptts.core.engine import Capacity, Output, Request
from ptts.engines.server.client import Client
from ptts.engines.server.dialect import Dialect
from ptts.engines.server.stream import Stream

# How long a step may keep the driver from its next command.
_PATIENCE = 0.005


class ServerEngine:
    name = "server"

    def __init__(
        self,
        thread: LoopThread,
        client: Client,
        dialect: Dialect,
        features: frozenset[str],
        capacity: Capacity,
    ) -> None:
        self.format, self.features, self.capacity = dialect.format, features, capacity
        self.served_as = dialect.model
        self._thread, self._client, self._dialect = thread, client, dialect
        self._streams: dict[int, Stream] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._changed = Event()

    def add(self, request: Request) -> None:
        self._dialect.check(request)
        stream = Stream(self._client, self._dialect, request, self._changed)
        self._streams[request.id] = stream
        self._thread.loop.call_soon_threadsafe(self._start, request.id, stream)

    def abort(self, ids: Sequence[int]) -> list[Output]:
        self._thread.call(self._hang_up(ids))
        return [self._streams.pop(id_).take() for id_ in ids if id_ in self._streams]

    def step(self) -> list[Output]:
        if not self._changed.wait(_PATIENCE):
            return []
        self._changed.clear()
        gains = [stream.take() for stream in self._streams.values()]
        for output in gains:
            if output.finish or output.error:
                del self._streams[output.id]
        return [output for output in gains if output.tokens or output.finish or output.error]

    def preemptions(self) -> None:
        return None

    def close(self) -> None:
        self._thread.call(self._client.close())
        self._thread.close()

    def _start(self, id_: int, stream: Stream) -> None:
        task = self._tasks[id_] = asyncio.create_task(stream.run())
        task.add_done_callback(lambda _: self._tasks.pop(id_))

    async def _hang_up(self, ids: Sequence[int]) -> None:
        # Again and again, since the HTTP library can swallow a cancellation while it connects.
        while tasks := [task for id_ in ids if (task := self._tasks.get(id_)) and task.cancel()]:
            await asyncio.wait(tasks, timeout=1)
