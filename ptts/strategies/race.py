"""Our own method: a vote that goes on only while its doubt is worth the wait."""

from dataclasses import dataclass
from math import ceil

from ptts.core.context import Context
from ptts.core.options import option
from ptts.core.plugins import Choice, Strategy
from ptts.core.tally import Tally
from ptts.core.trace import Trace
from ptts.strategies.adaptive_consistency import lead_confidence

# The stake that is given up to save a wait of one `length_scale`.
_PRICE = 0.27
# Each dissent widens the field by this share of the starters.
_WIDENING = 0.18


@dataclass(frozen=True)
class Race(Strategy):
    """Race a few traces, add more only where they disagree, and stop as soon as waiting is
    unlikely to buy a better answer."""

    n: int = option(16, "the most traces", at_least=1)
    care: float = option(1.0, "0.5 is cheaper, 2 more careful", at_least=0.01, at_most=100)

    async def solve(self, ctx: Context) -> Choice:
        if ctx.question.open_ended:  # no two essays agree, so there is nothing to race for
            return await ctx.choose(ctx.start(self.n))
        starters = min(max(round(self.n ** (2 / 3) * self.care**0.5), 2), self.n)
        began, running = ctx.now, ctx.start(starters)
        finished: list[Trace] = []
        tally, within = ctx.tally(), None

        while trace := await ctx.first(running, within=within):
            running.remove(trace)
            finished.append(trace)
            await tally.add(trace)
            if tally.lead - tally.runner_up > self.n - len(finished):
                break
            if tally.lead >= 2:
                worth = ceil(_stake(tally) * self.care / _PRICE * ctx.length_scale)
                if (within := began + worth - ctx.now) <= 0:
                    break
            dissents = len(finished) - tally.lead
            field = min(round(starters * (1 + _WIDENING * dissents)), self.n)
            running += ctx.start(field - len(running) - len(finished))

        return await ctx.choose(finished, "consensus")


def _stake(tally: Tally) -> float:
    """What more votes could gain: the chance that the runner-up is really the likelier answer,
    times the leader's share, as a model whose answers scatter is seldom right with any of them."""
    doubt = 1 - lead_confidence(int(tally.lead), int(tally.runner_up))
    return doubt * tally.lead / sum(group.votes for group in tally.groups)
