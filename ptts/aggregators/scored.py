"""Aggregators that ask the run's verifier. Where it could score no answer, the majority wins."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptts.aggregators.majority import Majority, agreeing, weighted_vote
from ptts.core.needs import Needs
from ptts.core.options import Configurable, option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import NO_SCORE
from ptts.runtime.trace import Trace


@dataclass(frozen=True)
class Weighted:
    """The answer whose traces have the largest sum of scores."""

    needs = Needs(scores=True)

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        if _unscored(traces, await ctx.score(traces)):
            return await Majority().choose(ctx, traces)
        return await weighted_vote(ctx, traces, await ctx.weigh(traces))


@dataclass(frozen=True)
class BestScore:
    """The trace with the best score, among those that gave an answer."""

    needs = Needs(scores=True)

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        answered = [trace for trace in traces if await ctx.admits(trace.answer)] or traces
        pool = [trace for trace in answered if not trace.truncated] or answered
        if _unscored(pool, scores := await ctx.score(pool)):
            return await Majority().choose(ctx, traces)
        best = pool[scores.index(max(scores))]
        return Choice.of(best, await agreeing(ctx, best, traces) / len(traces))


@dataclass(frozen=True)
class Borda(Configurable):
    """Rank the traces by score; of n, the one ranked r adds (n - r + 1) ** power to its answer."""

    power: float = option(0.5, "0 is a plain majority", at_least=0, at_most=20)

    needs = Needs(scores=True)

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        if _unscored(traces, scores := await ctx.score(traces)):
            return await Majority().choose(ctx, traces)
        scored = {t: score for t, score in zip(traces, scores, strict=True) if score != NO_SCORE}
        ranked = sorted(scored, key=lambda trace: -scored[trace])
        points = {trace: (len(ranked) - above) ** self.power for above, trace in enumerate(ranked)}
        return await weighted_vote(ctx, traces, [points.get(trace, 0) for trace in traces])


def _unscored(traces: Sequence[Trace], scores: Sequence[float]) -> bool:
    answered = [s for trace, s in zip(traces, scores, strict=True) if trace.answer is not None]
    return set(answered or scores) == {NO_SCORE}
