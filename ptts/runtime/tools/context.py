"""The part of a `Context` with which a strategy calls tools itself, and a guesser guesses."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeVar, get_args

from ptts.core.errors import UsageError, unknown
from ptts.core.tools import ToolCall, ToolResult, ToolSpec
from ptts.runtime.branch import Branch
from ptts.runtime.clock import All, Clock
from ptts.runtime.playback import Budget
from ptts.runtime.plugins import Guesser, Plugins
from ptts.runtime.scope import Scope
from ptts.runtime.session import GUESSER, Session, is_aside
from ptts.runtime.source import ToolMode
from ptts.runtime.tools.call import History
from ptts.runtime.tools.confirmation import hold_back_writes
from ptts.runtime.tools.guesses import TurnGuesses
from ptts.runtime.tools.output import cut
from ptts.runtime.tools.problem_tools import ProblemTools

T = TypeVar("T")


class ToolContext(ABC):
    plugins: Plugins
    _session: Session
    _scope: Scope

    @property
    def tools(self) -> Mapping[str, ToolSpec]:
        """Those that this problem's prompts describe, by name."""
        tools = self._session.problem.tools
        return {spec.name: spec for spec in tools.specs} if tools else {}

    def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Branch[ToolResult]:
        """Start one call, for `wait`, `first`, `join` and `cancel`. A cell starts afresh."""

        async def run(ctx: Self) -> ToolResult:
            [result], _ = await ctx.run_calls([ToolCall(tool, arguments or {})])
            return result

        return self.branch(run)

    async def run_calls(
        self, calls: Sequence[ToolCall], state: History | None = None
    ) -> tuple[list[ToolResult], History]:
        """Run one turn's calls as a trace would, after those of `state`; give the next state."""
        tools, clock, holder = self._tools, self._scope.clock, object()
        made, state = tools.make(calls, state or (), clock.now, self._scope.place)
        hold_back_writes(made, clock.lineage[:-1], clock.now - 1)
        try:
            for call in made:
                call.hold(holder).add_done_callback(lambda _: clock.notify())
                if clock.budget:
                    tools.table.spawn(_before_the_budget_ends(clock.budget, call.task, call.at))
            await clock.earliest([All(made)])
        finally:
            for call in made:
                call.drop(holder)
        return [cut(call.result, tools.options.max_output) for call in made], state

    def plain(self, text: str) -> str:
        """A tool's output as a prompt may quote it: no part of it becomes a control token."""
        return self._scope.source.plain(text)

    def guess(self, call: ToolCall) -> None:
        """Not public. For a guesser: start a call now, if its tool is read-only."""
        if self._scope.guess is None:
            raise UsageError("only a guesser can guess a call")
        self._scope.guess(call, self._scope.clock.now)

    def warm(self, tool: str) -> None:
        """Not public. Tell a tool that a call is likely to come."""
        if known := self._tools.by_name.get(tool):
            known.warm()

    @abstractmethod
    def branch(self, work: Callable[..., Awaitable[T]], *args: Any) -> Branch[T]: ...

    @abstractmethod
    def _branch(self, scope: Scope, work: Callable[..., Awaitable[T]], *args: Any) -> Branch[T]: ...

    def _guess_with(self, guesser: Guesser) -> None:
        def beside(guesses: TurnGuesses) -> Branch[None]:
            turn = guesses.turn
            clock = Clock(turn.time, turn.clock)
            scope = Scope.at((GUESSER, *turn.place), clock, self._session, self.plugins)
            scope = scope._replace(question=turn.question, guess=guesses.add)
            return self._branch(scope, guesser.guess, turn.done)

        if (tools := self._tools).guessing is None:
            tools.guessing = partial(TurnGuesses, self._session, tools, guess=beside)

    def _mode(self, tools: ToolMode) -> ToolMode:
        """What is no attempt at an answer runs no tools."""
        if tools not in get_args(ToolMode):
            raise unknown("value of tools", str(tools), get_args(ToolMode))
        return "none" if tools == "run" and is_aside(self._scope.place) else tools

    @property
    def _tools(self) -> ProblemTools:
        if (tools := self._session.problem.tools) is None:
            raise UsageError("this run has no tools: set `needs = Needs(tools=True)`")
        return tools


async def _before_the_budget_ends(budget: Budget, task: asyncio.Task[Any], due: int) -> None:
    """A result that is due within the budget is waited for, however late it really comes."""
    await budget.hold(asyncio.wait([task]), due)
