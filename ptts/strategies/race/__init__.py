"""Our own method: a vote that ends as soon as more traces are unlikely to change it."""

from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import fmean
from typing import Literal

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.branch import Branch
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.tally import Tally
from ptts.runtime.trace import Trace
from ptts.strategies.deer import Deer
from ptts.strategies.race.confidence import is_one_of_few
from ptts.strategies.race.paces import Fast, Pace, Standing, Thrifty


@dataclass(frozen=True)
class Race(Strategy):
    """Sample a few traces, add more only where they disagree, and stop at a clear lead.

    The lead that counts as clear falls with each trace that ends, so a problem whose answers
    scatter is given up.
    """

    n: int = option(16, "the most traces", at_least=1)
    pace: Literal["fast", "thrifty"] = option(
        "fast", "fast saves tokens and time; thrifty saves the most tokens"
    )
    care: float = option(1.0, "0.5 is cheaper, 2 more careful", at_least=0.01, at_most=100)
    exit_early: bool = option(False, "each trace leaves its thinking early, as under deer")

    @property
    def needs(self) -> Needs:
        return Deer.needs if self.exit_early else Needs()

    @property
    def rule(self) -> Pace:
        return (Fast if self.pace == "fast" else Thrifty)(self.n, self.care)

    async def solve(self, ctx: Context) -> Choice:
        if ctx.question.open_ended:  # no two essays agree, so there is nothing to race for
            return await ctx.choose(ctx.start(self.n))
        rule, tally, standing = self.rule, ctx.tally(), Standing()
        running: list[Trace | Branch[Trace]] = []
        finished: list[Trace] = []
        voters = finished

        while not rule.is_settled(standing):
            running += self._start(ctx, rule.width(standing) - len(running))
            if (first := await ctx.first(running)) is None:
                break
            running.remove(first)
            [trace] = [first] if isinstance(first, Trace) else await ctx.join([first])
            finished.append(trace)
            await tally.add(trace)
            voters, standing = _counted(tally, finished, rule)

        ctx.cancel(running)
        # A tie goes to the shorter trace, which is the likelier to be right.
        voters = sorted(voters, key=attrgetter("own_length"))
        choice = await ctx.pick(voters, rule.stop_reason(standing))
        votes = [each.votes for each in tally.groups if await ctx.same(each.answer, choice.answer)]
        among_few = is_one_of_few(ctx.question, choice.answer)
        confidence = rule.calibration.confidence(sum(votes), len(finished), among_few=among_few)
        return replace(choice, confidence=confidence)

    def _start(self, ctx: Context, count: int) -> list[Trace] | list[Branch[Trace]]:
        if self.exit_early and not ctx.question.code:
            return [ctx.branch(Deer().think) for _ in range(count)]
        return ctx.start(count)


def _counted(tally: Tally, finished: list[Trace], rule: Pace) -> tuple[list[Trace], Standing]:
    """The traces that are trusted, and their vote: all, unless the slower overrule the quick."""
    groups = [group.traces for group in tally.groups]
    if not groups:
        return finished, Standing(ended=len(finished))
    length = fmean(trace.own_length for group in groups for trace in group)
    slower = [[each for each in group if each.own_length > length] for group in groups]
    voters = finished
    if rule.overrules(max(map(len, slower)) - len(slower[0]), length):
        groups, voters = slower, [trace for group in slower for trace in group]
    lead, runner_up, *_ = *sorted(map(len, groups), reverse=True), 0
    return voters, Standing(lead, runner_up, len(finished), length)
