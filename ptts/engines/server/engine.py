"""A server as an engine: each request is a stream, and aborting it hangs up."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from threading import Event, Lock

from ptts.concurrency.loop import LoopThread
from ptts.core.engine import Capacity, Output, Request
from ptts.core.errors import ModelError, describe
from ptts.engines.server.client import Client, Json, TransientError
from ptts.engines.server.dialects import Dialect, Reading

# How long a step may keep the driver from its next command.
_PATIENCE = 0.005
_GAVE_UP = ("abort", "error", "content_filter")


class Stream:
    """One request. After a break it goes on from what has arrived, where the dialect allows."""

    def __init__(self, client: Client, dialect: Dialect, request: Request) -> None:
        self._client, self._dialect, self._request = client, dialect, request
        self._tokens: list[int] = []
        self._gained = Output(request.id)
        self._lock = Lock()

    def take(self) -> Output:
        """What it has gained since the last call. Any thread may ask."""
        with self._lock:
            gained, self._gained = self._gained, Output(self._request.id)
        return gained

    async def run(self, changed: Event) -> None:
        try:
            last = await self._client.retried(lambda: self._attempt(changed))
        except Exception as error:
            if not isinstance(error, ModelError):
                cause = f"sent a reply that cannot be read: {describe(error)}"
                error = ModelError(self._client.said(cause))
            last = Output(self._request.id, error=error)
        self._gain(last, changed)

    async def _attempt(self, changed: Event) -> Output:
        """Passes on all but the last tokens, which must come with their finish."""
        done, first = len(self._tokens), self._request
        if done and "forks" not in self._dialect.features:
            raise ModelError(self._client.said("broke off a chat, which cannot be continued"))
        request = replace(
            first,
            prompt=[*first.prompt, *self._tokens],
            max_tokens=first.max_tokens - done,
            seed=first.seed + done,
        )
        reading, held = Reading(request), Output(request.id)
        reason, usage, billed = None, None, 0
        body = self._dialect.body(request)
        async with aclosing(self._client.events(self._dialect.path, body)) as events:
            async for event in events:
                usage = event.get("usage") or usage
                for choice in event.get("choices") or ():
                    reason = choice.get("finish_reason") or reason
                    held.absorb(self._dialect.read(choice, reading))
                if held.tokens and not reason and self._count(held) < first.max_tokens:
                    # The whole prompt is billed until the server says how much it had cached.
                    held.prefilled, billed = len(request.prompt) - billed, len(request.prompt)
                    self._gain(held, changed)
                    held = Output(request.id)
        if reason in _GAVE_UP:
            raise ModelError(self._client.said(f"gave up on a request: {reason}"))
        if reason is None:
            raise TransientError(self._client.said("ended a stream before its reply"))
        usage = usage or {}
        missing = done + (usage.get("completion_tokens") or 0) - self._count(held)
        held.absorb(self._dialect.ending(reading, missing, ended=reason != "length"))
        held.prefilled = _uncached(usage, len(request.prompt)) - billed
        held.finish = "limit" if reason == "length" else "end"
        return held

    def _count(self, held: Output) -> int:
        return len(self._tokens) + len(held.tokens)

    def _gain(self, output: Output, changed: Event) -> None:
        self._tokens += output.tokens
        with self._lock:
            self._gained.absorb(output)
        changed.set()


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
        stream = self._streams[request.id] = Stream(self._client, self._dialect, request)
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
        task = self._tasks[id_] = asyncio.create_task(stream.run(self._changed))
        task.add_done_callback(lambda _: self._tasks.pop(id_))

    async def _hang_up(self, ids: Sequence[int]) -> None:
        # Again and again, since the HTTP library can swallow a cancellation while it connects.
        while tasks := [task for id_ in ids if (task := self._tasks.get(id_)) and task.cancel()]:
            await asyncio.wait(tasks, timeout=1)


def _uncached(usage: Json, estimate: int) -> int:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return int((usage.get("prompt_tokens") or estimate) - cached)
