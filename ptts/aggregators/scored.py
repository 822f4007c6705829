"""Aggregators that ask the run's verifier."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptts.aggregators.majority import agreeing, weighted_vote
from ptts.core.context import Context
from ptts.core.options import Configurable, option
from ptts.core.plugins import Choice, Needs
from ptts.core.trace import Trace


@dataclass(frozen=True)
class Weighted:
    """The answer whose traces have the largest sum of scores."""

    needs = Needs(scores=True)

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        return await weighted_vote(ctx, traces, await ctx.weigh(traces))


@dataclass(frozen=True)
class BestScore:
    """The trace with the best score, among those that gave an answer."""

    needs = Needs(scores=True)

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        answered = [trace for trace in traces if await ctx.admits(trace.answer)] or traces
        pool = [trace for trace in answered if not trace.truncated] or answered
        scores = await ctx.score(pool)
        best = pool[scores.index(max(scores))]
        return Choice.of(best, await agreeing(ctx, best, traces) / len(traces))


@dataclass(frozen=True)
class Borda(Configurable):
    """Rank the traces by score; of n, the one ranked r adds (n - r + 1) ** power to its answer."""

    power: float = option(0.5, "0 is a plain majority", at_least=0, at_most=20)

    needs = Needs(scores=True)

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        scores = dict(zip(traces, await ctx.score(traces), strict=True))
        ranked = sorted(traces, key=lambda trace: -scores[trace])
        points = {trace: (len(ranked) - above) ** self.power for above, trace in enumerate(ranked)}
        return await weighted_vote(ctx, traces, [points[trace] for trace in traces])
