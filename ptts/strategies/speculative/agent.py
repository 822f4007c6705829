"""The agent that is sped up: a model acts, tools answer, and so on until the model replies.

Each action is a request of its own, which reads the earlier calls and results but not the
reasoning behind them. So a step that follows a right guess is the very step that follows the truth.
"""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from ptts.core.problem import Question
from ptts.core.tools import ToolCall
from ptts.runtime.context import Context
from ptts.runtime.tools.call import History
from ptts.runtime.tools.prompts import PastCall, extended, history
from ptts.runtime.trace import Trace
from ptts.strategies.quoting import fitted_or_refused

_GO_ON = "Go on from there: call a tool, or give your final answer."
_CONCLUDE = "No more tools can be called. Give your final answer."


@dataclass(frozen=True)
class Progress:
    """How far the agent has come, in truth or on a guess."""

    seed: int
    actions_left: int
    actions: tuple[str, ...] = ()
    """The tools that each has called."""
    done: tuple[PastCall, ...] = ()
    pending: tuple[ToolCall, ...] = ()
    """The calls of the last action, until they have been run."""
    tool_state: History = ()
    reply: Trace | None = None

    @classmethod
    def at_start(cls, ctx: Context, actions: int) -> "Progress":
        return cls(ctx.random.getrandbits(63), actions)

    @property
    def key(self) -> Hashable:
        """All that the next step depends on."""
        return self.done, tuple((call.key, call.malformed) for call in self.pending)

    def calling(self, calls: Sequence[ToolCall]) -> "Progress":
        # With their arguments in one order, so that no tool can tell a guess from the truth.
        pending = [replace(call, arguments=json.loads(call.key[1]), id=None) for call in calls]
        actions = (*self.actions, " ".join(call.name for call in calls))
        return replace(
            self, actions_left=self.actions_left - 1, actions=actions, pending=tuple(pending)
        )

    def given(self, outputs: Sequence[str]) -> "Progress":
        past = map(PastCall.of, self.pending, outputs)
        return replace(self, done=(*self.done, *past), pending=())


async def act(ctx: Context, at: Progress, *, think: bool = True) -> Progress:
    """One turn of the model. Its seed is that of its number, whatever else has been started."""
    instruction = (_GO_ON if at.done else "") if at.actions_left else _CONCLUDE
    [turn] = await ctx.wait(
        ctx.start(
            prompt=prompt_at(ctx, at, ctx.instruction, instruction, think=think),
            tools="offer" if at.actions_left else "none",
            think=think,
            seed=(at.seed, len(at.actions), think),
        )
    )
    calls = turn.calls if at.actions_left else []
    return replace(at.calling(calls), reply=None if calls else turn)


async def observe(ctx: Context, at: Progress) -> Progress:
    results, tool_state = await ctx.run_calls(at.pending, at.tool_state)
    return replace(at.given([result.text for result in results]), tool_state=tool_state)


def prompt_at(ctx: Context, at: Progress, before: str, after: str, *, think: bool) -> Question:
    """The problem and the calls so far, with a paragraph on each side of those."""

    def write(outputs: Sequence[str]) -> Question:
        done = (each._replace(output=text) for each, text in zip(at.done, outputs, strict=True))
        return extended(ctx.question, before, *map(ctx.plain, history(done)), after)

    return fitted_or_refused(ctx, write, [each.output for each in at.done], think=think)
