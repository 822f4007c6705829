"""Early-Stopping Self-Consistency (arXiv 2401.10480)."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.trace import Trace


@dataclass(frozen=True)
class EarlyStoppingConsistency(Strategy):
    """Sample a window at a time, and stop at the first window whose answers all agree."""

    n: int = option(16, "the most traces", at_least=1)
    window: int | None = option(None, "traces in a window; 8, or n/2 below n = 16", at_least=1)

    async def solve(self, ctx: Context) -> Choice:
        size = min(self.window or min(max(self.n // 2, 2), 8), self.n)
        traces: list[Trace] = []
        for _ in range(self.n // size):
            window = await ctx.wait(ctx.start(size))
            traces += window
            if await _unanimous(ctx, window):
                return await ctx.choose(window, "consensus")
        return await ctx.choose(traces, "budget")


async def _unanimous(ctx: Context, window: Sequence[Trace]) -> bool:
    """It returns at the first trace that disagrees or has no answer."""
    first = None
    async for trace in ctx.as_finished(window):
        first = first or trace.answer
        if not (await ctx.admits(trace.answer) and await ctx.same(first, trace.answer)):
            return False
    return True
