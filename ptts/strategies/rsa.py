"""Recursive Self-Aggregation (arXiv 2509.26626)."""

from dataclasses import dataclass
from typing import Literal

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.strategies.quoting import numbered
from ptts.strategies.refining import asking, grow

Member = tuple[int, int]
"""A generation, and a slot in it."""

_MERGE = (
    "Any of these candidates may be wrong. Write one solution that keeps their sound parts and "
    "settles where they conflict. If none of them holds up, take a fresh approach."
)
_REFINE = "This candidate may be wrong. Improve it or, if it does not hold up, start afresh."


@dataclass(frozen=True)
class Rsa(Strategy):
    """Evolve a population of solutions, each written from a few of the generation before."""

    n: int = option(16, "solutions in a generation", at_least=1)
    k: int | None = option(None, "solutions that each new one reads; 4, at most n", at_least=1)
    generations: int = option(10, "the first included", at_least=1)
    pick: Literal["vote", "random"] = option("vote", "random grows one solution's ancestors only")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k and self.k > self.n:
            raise UsageError(f"k is {self.k}, and a generation has only n = {self.n} solutions")

    needs = Needs(("prompts", "text"))

    async def solve(self, ctx: Context) -> Choice:
        k = self.k or min(4, self.n)
        slots = range(self.n) if self.pick == "vote" else [ctx.random.randrange(self.n)]
        last = [(self.generations - 1, slot) for slot in slots]
        request = _MERGE if k > 1 else _REFINE
        traces = await grow(
            ctx,
            self._ancestry(ctx, last, k),
            lambda quotes: asking(ctx, numbered("Candidate", quotes), request),
        )
        return await ctx.choose(traces[member] for member in last)

    def _ancestry(self, ctx: Context, last: list[Member], k: int) -> dict[Member, list[Member]]:
        """All subsets are drawn up front, so no draw depends on what a solution says."""
        drawn = {
            (age, slot): [(age - 1, i) for i in ctx.random.sample(range(self.n), k)] if age else []
            for age in range(self.generations)
            for slot in range(self.n)
        }
        if self.pick == "vote":
            return drawn
        wanted = set(last)
        for member in reversed(drawn):
            if member in wanted:
                wanted.update(drawn[member])
        return {member: parents for member, parents in drawn.items() if member in wanted}
