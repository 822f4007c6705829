from dataclasses import dataclass

from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy


@dataclass(frozen=True)
class Single(Strategy):
    """One trace: what the model does without test-time scaling."""

    async def solve(self, ctx: Context) -> Choice:
        [trace] = await ctx.wait(ctx.start())
        return Choice.of(trace)
