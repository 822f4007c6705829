from collections.abc import Sequence
from dataclasses import dataclass

from ptts.aggregators.similarity import Similarity
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace


@dataclass(frozen=True)
class Majority:
    """The answer that most traces gave, with equivalent answers counted together."""

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        if ctx.question.open_ended:  # no two essays are equal
            return await Similarity().choose(ctx, traces)
        return await weighted_vote(ctx, traces, [1] * len(traces))


async def weighted_vote(ctx: Context, traces: Sequence[Trace], weights: Sequence[float]) -> Choice:
    tally = ctx.tally(order=traces)
    # Each essay stands alone, and one that loops until it is cut has the best log-probability.
    whole = ctx.question.open_ended and any(t.answer and not t.truncated for t in traces)
    for trace, weight in zip(traces, weights, strict=True):
        await tally.cast(trace, None if whole and trace.truncated else trace.answer, weight)
    return tally.winner()


async def agreeing(ctx: Context, chosen: Trace, traces: Sequence[Trace]) -> int:
    """How many give the answer of one that is already chosen."""
    if ctx.question.code:  # comparing behaviour would cost tests, which could change nothing
        return sum(chosen.answer == trace.answer for trace in traces)
    return sum([await ctx.same(chosen.answer, trace.answer) for trace in traces])
