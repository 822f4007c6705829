"""The mechanism of both methods. One goes deep on a single guess, the other wide on several."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ptts.core.errors import PromptTooLongError
from ptts.core.needs import Needs
from ptts.runtime.branch import Branch
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.strategies.speculative.agent import Progress, act, observe


class Step(NamedTuple):
    progress: Progress
    foreseen: bool
    """Whether a guess was right, and came in time."""


class Speculation(Strategy):
    traces_answer = False  # one may follow a guess that is wrong
    needs = Needs(("text", "prompts"), roles=("draft",), tools=True)
    calls_tools_itself = True

    @abstractmethod
    async def guess(self, draft: Context, at: Progress, depth: int) -> Sequence[Progress]:
        """Where the step that begins here may lead."""

    def is_step(self, ctx: Context, at: Progress) -> bool:
        """Whether running the pending calls is a step of its own, with results to guess."""
        return False

    async def speculate(self, ctx: Context, at: Progress, depth: int) -> list[Step]:
        """The next step, and as many more up to `depth` as followed from right guesses."""
        if at.pending and not self.is_step(ctx, at):
            at = await observe(ctx, at)
        step = ctx.branch(observe if at.pending else act, at)
        guessing = ctx.branch(self._guesses, at, depth)
        both: list[Branch[Any]] = [step, guessing]
        in_time = await ctx.first(both) is guessing
        guesses = {guess.key: guess for guess in guessing.result()} if in_time else {}
        ahead = {
            key: ctx.branch(self.speculate, guess, depth - 1)
            for key, guess in guesses.items()
            if depth > 1 and _is_safe(ctx, guess)
        }
        [truth] = await ctx.join([step])
        hit = ahead.pop(truth.key, None)
        ctx.cancel([guessing, *ahead.values()])
        [later] = await ctx.join([hit]) if hit else [[]]
        if at.pending:  # what followed guessed results has not seen the calls behind them
            later = [Step(replace(each, tool_state=truth.tool_state), was) for each, was in later]
        return [Step(truth, truth.key in guesses), *later]

    async def _guesses(self, ctx: Context, at: Progress, depth: int) -> Sequence[Progress]:
        if not (at.actions_left or at.pending):
            return []
        try:
            return await self.guess(ctx.role("draft"), at, depth)
        except PromptTooLongError:
            ctx.note("the steps outgrew the draft model's context, and went on without guesses")
            return []


def _is_safe(ctx: Context, guess: Progress) -> bool:
    """Whether there is a step after it, which changes nothing."""
    specs = (None if call.malformed else ctx.tools.get(call.name) for call in guess.pending)
    return guess.reply is None and all(s and s.read_only and not s.stateful for s in specs)
