"""More Agents Is All You Need (arXiv 2402.05120)."""

from dataclasses import dataclass

from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy


@dataclass(frozen=True)
class Vote(Strategy):
    """Finish all n traces and take the majority. It is the baseline, so it never stops early."""

    n: int = option(16, "traces to sample", at_least=1)

    async def solve(self, ctx: Context) -> Choice:
        return await ctx.choose(ctx.start(self.n))
