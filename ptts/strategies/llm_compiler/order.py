"""Running a plan's tasks. A plan says which results a task uses, and nothing of its effects."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptts.core.tools import ToolResult
from ptts.runtime.branch import Branch
from ptts.runtime.context import Context
from ptts.runtime.tools.call import History
from ptts.strategies.llm_compiler.plans import Task


class Ran(NamedTuple):
    result: ToolResult
    history: History
    """Its call, after all that it waited for."""


class Order:
    """As in a turn of a trace: reads run at once, cells in order, and nothing passes a write."""

    def __init__(self) -> None:
        self._before_all: list[Branch[Ran]] = []
        self._since: list[Branch[Ran]] = []
        self._last_cell: list[Branch[Ran]] = []

    def start(self, ctx: Context, task: Task, inputs: Mapping[int, Branch[Ran]]) -> Branch[Ran]:
        spec = ctx.tools.get(task.call.name)
        writes, is_cell = (spec.writes, spec.stateful) if spec else (False, False)
        also = self._since if writes else self._last_cell if is_cell else []
        branch = ctx.branch(_run, task, inputs, self._before_all + also)
        if writes:
            self._before_all, self._since = [branch], []
        else:
            self._since.append(branch)
        if is_cell:
            self._last_cell = [branch]
        return branch

    def end_plan(self) -> None:
        """A later plan that repeats a read then gets a new result."""
        self._before_all, self._since = self._before_all + self._since, []


async def _run(
    ctx: Context, task: Task, inputs: Mapping[int, Branch[Ran]], after: Sequence[Branch[Ran]]
) -> Ran:
    earlier = await ctx.join([*inputs.values(), *after])
    history = tuple(dict.fromkeys(call for each in earlier for call in each.history))
    results = {number: each.result for number, each in zip(inputs, earlier, strict=False)}
    if failed := [number for number, result in results.items() if not result.ok]:
        return Ran(ToolResult(f"Not run, as call {failed[0]} failed.", ok=False), history)
    call = task.filled({number: result.text for number, result in results.items()}, ctx.tools)
    [result], history = await ctx.run_calls([call], history)
    return Ran(result, history)
