"""The best answer of a problem whose strategy was stopped."""

from collections import Counter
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


def commonest(traces: Sequence[Trace]) -> Choice:
    """Answers count as written, which costs nothing. Without any, it shows the longest text."""
    if not traces:
        return Choice(None, "")
    counts = Counter(trace.answer for trace in traces if trace.answer is not None)
    if not counts:
        return Choice.of(max(traces, key=lambda trace: (not trace.lost, trace.length)), 0)
    [(answer, count)] = counts.most_common(1)
    return Choice.of(next(each for each in traces if each.answer == answer), count / len(traces))
