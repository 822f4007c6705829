"""The best answer of a problem whose strategy was stopped."""

from collections.abc import Sequence
from operator import attrgetter

from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace


def can_probe(ctx: Context) -> bool:
    question = ctx.question
    has_short_answer = not (question.code or question.open_ended or question.reply.schema)
    return has_short_answer and "probes" in ctx.features


async def best_so_far(
    ctx: Context, ended: Sequence[Trace], unfinished: Sequence[Trace], probes: int
) -> Choice | None:
    """The aggregator's pick of the traces that have an answer, or else a vote of probes.

    Under replay, one finished trace is right more often than probes of its fifteen siblings.
    """
    if ended:
        return await ctx.pick(ended)
    longest = sorted(unfinished, key=attrgetter("length"), reverse=True)
    asked = [trace for trace in longest[:probes] if trace.length >= ctx.probe_every]
    if not asked:
        return None
    tally = ctx.tally(order=asked)
    for trace, answer in zip(asked, await ctx.probe(asked), strict=True):
        await tally.cast(trace, answer)
    return tally.winner()


def first_answer(traces: Sequence[Trace]) -> Choice:
    """For when there is no time to compare. Without an answer, it shows the longest text."""
    if not traces:
        return Choice(None, "")
    answered = [trace for trace in traces if trace.answer is not None]
    shown = answered[0] if answered else max(traces, key=attrgetter("length"))
    return Choice.of(shown, 1 / len(traces))
