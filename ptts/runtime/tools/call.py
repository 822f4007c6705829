"""One call of one trace or branch, as an event on the clock."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple

from ptts.core.tools import State, ToolCall, ToolResult, ToolSpec


class Outcome(NamedTuple):
    result: ToolResult
    state: State = None


class Call:
    """Its time is known from the start, as latencies are declared. The clock waits there until
    the result has really come. It runs while somebody holds it: a trace, or that trace's forks."""

    def __init__(
        self,
        call: ToolCall,
        spec: ToolSpec | None,
        made: int,
        at: int,
        start: Callable[[], asyncio.Task[Outcome]],
    ) -> None:
        self.call = call
        self.spec = spec
        """None if it was refused."""
        self.made, self.at = made, at
        """When it was made, and when its result is due."""
        self.priority = spec.priority if spec else 1
        self.confirmation: Callable[[], Awaitable[None]] | None = None
        """What a write waits for before it runs."""
        self._start = start
        self._task: asyncio.Task[Outcome] | None = None
        self._holders: set[Hashable] = set()

    @property
    def task(self) -> asyncio.Task[Outcome]:
        if self._task is None:
            self._task = self._start()
        return self._task

    @property
    def result(self) -> ToolResult:
        """Once it is done. A broken tool's error is raised."""
        return self.task.result().result

    @property
    def parts(self) -> Sequence["Call"]:
        """What is really run: itself, unless it is fused."""
        return (self,)

    def hold(self, holder: Hashable) -> asyncio.Task[Outcome]:
        self._holders.add(holder)
        return self.task

    def drop(self, holder: Hashable) -> None:
        self._holders.discard(holder)
        if not self._holders and self._task and self._task.cancel():
            self._task = None

    async def outcome(self) -> Outcome:
        return await asyncio.shield(self.task)

    def due(self) -> int | None:
        return self.at if self.task.done() else None

    def frontier(self) -> float:
        return self.at - 1


History = tuple[Call, ...]
"""A trace's calls so far. Each stateful tool is in the state that its last call there left."""
