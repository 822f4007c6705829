"""Our own method: a vote with a deadline that depends on how close the vote is."""

from dataclasses import dataclass, replace
from math import ceil, sqrt
from statistics import fmean
from typing import ClassVar

from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.trace import Trace
from ptts.strategies.adaptive_consistency import lead_confidence

# Fitted on recordings: an answer is right more often than its share of the votes suggests.
_SHARPNESS = 1.8
# With no two alike, fewer answers than this do not yet show that the model is lost.
_SCATTERED = 4


@dataclass(frozen=True)
class Race(Strategy):
    """Race a few traces, add more only where they disagree, and stop as soon as waiting is
    unlikely to buy a better answer.

    The closer the vote, the later the deadline at which running traces are cancelled. So quick
    answers need a clear lead, and a problem whose answers scatter is given up.
    """

    n: int = option(16, "the most traces", at_least=1)
    care: float = option(1.0, "0.5 is cheaper, 2 more careful", at_least=0.01, at_most=100)

    starters_squared: ClassVar[float] = 4
    """For each of the n traces allowed: 8 start at n = 16, and 16 at n = 64."""
    widening: ClassVar[float] = 0.15
    """What each dissent adds to the field, as a share of the starters."""
    price: ClassVar[float] = 0.7
    """The doubt that is worth waiting one `length_scale` for, at n = 16. A larger n, being a
    call for more accuracy, buys a little more patience."""

    async def solve(self, ctx: Context) -> Choice:
        if ctx.question.open_ended:  # no two essays agree, so there is nothing to race for
            return await ctx.choose(ctx.start(self.n))
        starters = min(max(round(sqrt(self.starters_squared * self.n * self.care)), 2), self.n)
        began, running = ctx.now, ctx.start(starters)
        finished: list[Trace] = []
        tally, within, decided = ctx.tally(), None, False
        patience = ctx.length_scale * self.care * (self.n / 16) ** 0.25 / self.price

        while trace := await ctx.first(running, within=within):
            running.remove(trace)
            finished.append(trace)
            await tally.add(trace)
            if decided := tally.lead - tally.runner_up > self.n - len(finished):
                break  # nobody can catch up
            if tally.lead >= 2 or len(tally.groups) >= _SCATTERED:
                doubt = 1 - lead_confidence(int(tally.lead), int(tally.runner_up))
                within = began + ceil(doubt * patience) - ctx.now
                if within <= 0:
                    break
                if within <= fmean(each.length for each in finished):
                    continue  # a new trace would hardly finish in time
            dissents = len(finished) - tally.lead
            field = round(starters * (1 + self.widening * dissents))
            if within is None:  # a narrow field must not die out before there is a deadline
                field = max(field, len(finished) + 1)
            running += ctx.start(min(field, self.n) - len(running) - len(finished))

        agreed = tally.lead >= 2 and 2 * tally.lead > len(finished)
        reason = "consensus" if agreed else "gave-up" if running and not decided else "finished"
        ctx.cancel(running)
        choice = await ctx.pick(finished, reason)  # a tie goes to the first to finish
        votes = [
            group.votes for group in tally.groups if await ctx.same(group.answer, choice.answer)
        ]
        return replace(choice, confidence=_confidence(sum(votes), len(finished)))


def _confidence(votes: float, finished: int) -> float:
    odds: float = ((votes + 1) / (finished - votes + 1)) ** _SHARPNESS
    return round(odds / (1 + odds), 6) if votes else 0.0
