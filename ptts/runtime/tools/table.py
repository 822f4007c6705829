"""One problem's executions of its tools. Equal calls from equal states share one."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, TypeVar

from ptts.concurrency.functions import contained
from ptts.core.result import Usage
from ptts.core.tools import State, Tool, ToolCall
from ptts.runtime.tools.call import Outcome
from ptts.runtime.tools.output import cut

T = TypeVar("T")


@dataclass(eq=False)
class _Execution:
    task: asyncio.Task[Outcome]
    waiters: int = 0
    taken: bool = False


class CallTable:
    def __init__(self, usage: Usage, note: Callable[[str], None], max_output: int) -> None:
        self._usage, self._note, self._max_output = usage, note, max_output
        self._reads: dict[Hashable, _Execution] = {}
        self._cells: dict[Hashable, _Execution] = {}
        self._states: defaultdict[Tool, list[State]] = defaultdict(list)
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that cannot outlive the problem. Its error counts only if somebody awaits it."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._forget)
        return task

    async def run(
        self, tool: Tool, call: ToolCall, state: State, *, repeat: int, seed: int
    ) -> Outcome:
        """`repeat` counts the caller's earlier equal calls: one that asks again wants news."""
        if tool.spec.writes:
            try:
                return await self._execute(tool, call, state, seed)
            finally:
                self._reads.clear()
        entries = self._cells if tool.spec.stateful else self._reads
        if (execution := entries.get(key := (call.key, state, repeat))) is None:
            execution = entries[key] = _Execution(
                self.spawn(self._execute(tool, call, state, seed))
            )
        execution.waiters += 1
        try:
            outcome = await asyncio.shield(execution.task)
        finally:
            execution.waiters -= 1
            if not execution.waiters and execution.task.cancel() and entries.get(key) is execution:
                del entries[key]
        if not execution.taken:
            execution.taken = True
            return outcome
        if outcome.result.repeatable:
            return outcome._replace(result=replace(outcome.result, executed=False))
        return await self._execute(tool, call, state, seed)

    async def close(self) -> None:
        try:
            while tasks := list(self._tasks):
                for task in tasks:
                    if not task.cancelling():  # or its tool could not clean up
                        task.cancel()
                await asyncio.wait(tasks)
        finally:
            while self._states:
                tool, states = self._states.popitem()
                tool.release(states)

    async def _execute(self, tool: Tool, call: ToolCall, state: State, seed: int) -> Outcome:
        self._usage.tool_executions += 1
        began, number = perf_counter(), self._usage.tool_executions
        try:
            with contained:
                result, state = await tool.run(call.arguments, state, seed)
        finally:
            seconds = round(perf_counter() - began, 6)
            self._usage.tool_seconds = round(self._usage.tool_seconds + seconds, 6)
        if tool.spec.stateful:
            self._states[tool].append(state)
        if result.note:
            self._note(result.note)
        result = cut(result, self._max_output)  # at once, as it is kept until the problem ends
        return Outcome(replace(result, seconds=seconds, execution=number), state)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()
