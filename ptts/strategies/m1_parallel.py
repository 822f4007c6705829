"""M1-Parallel (arXiv 2507.08944), with any strategy in the place of its teams of agents."""

from dataclasses import dataclass
from functools import cached_property

from ptts.core.errors import UsageError
from ptts.core.needs import Needs, needs_of
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.strategies import STRATEGIES
from ptts.strategies.latent import Latent


@dataclass(frozen=True)
class M1Parallel(Strategy):
    """Race n copies of a strategy, and take the first answer, or aggregate the first k."""

    team: str | Strategy = option("single", "the strategy of each copy", plugin=STRATEGIES)
    n: int = option(4, "copies", at_least=1)
    k: int = option(1, "answers to wait for", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k > self.n:
            raise UsageError(f"k is {self.k}, and only n = {self.n} copies run")

    @property
    def default_aggregator(self) -> str:  # type: ignore[override]
        return getattr(self._team, "default_aggregator", "majority")

    @property
    def samples_differ(self) -> bool:  # type: ignore[override]
        """Greedy copies are all the same, unless they have another source of chance."""
        return not isinstance(self._team, Latent)

    @property
    def traces_answer(self) -> bool:  # type: ignore[override]
        return getattr(self._team, "traces_answer", True)

    @property
    def needs(self) -> Needs:
        return needs_of(self._team)

    async def solve(self, ctx: Context) -> Choice:
        copies = [ctx.branch(self._team.solve) for _ in range(self.n)]
        ended: list[Choice] = []
        answered: list[Choice] = []
        async for choice in ctx.as_joined(copies):
            ended.append(choice)
            if await ctx.admits(choice.answer):
                answered.append(choice)
            if len(answered) == self.k:
                break
        ctx.cancel(copies)
        if self.k == 1 or not answered:
            return (answered or ended)[0]
        return await ctx.pick(answered)

    @cached_property
    def _team(self) -> Strategy:
        return STRATEGIES.build(self.team)
