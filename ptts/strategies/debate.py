"""The debate pattern of AutoGen's examples (arXiv 2308.08155), without the framework."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.problem import Question
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.strategies.quoting import numbered
from ptts.strategies.refining import asking, grow

_REVISE = "Check your solution against theirs, and write it anew. Change it only for good reason."


@dataclass(frozen=True)
class Debate(Strategy):
    """Agents solve the problem, then revise in rounds after reading their neighbours."""

    n: int = option(4, "agents", at_least=1)
    rounds: int = option(3, "the first included", at_least=1)
    topology: Literal["ring", "star", "full"] = option("ring", "ring, star or full")

    needs = Needs(("prompts", "text"))

    async def solve(self, ctx: Context) -> Choice:
        def revision(heard: Sequence[str]) -> Question:
            own, *others = heard
            yours = f"Your solution so far:\n{own}"
            return asking(ctx, yours, numbered("The solution of other agent", others), _REVISE)

        parents = {
            (turn, agent): [(turn - 1, each) for each in self._heard_by(agent)] if turn else []
            for turn in range(self.rounds)
            for agent in range(self.n)
        }
        traces = await grow(ctx, parents, revision)
        return await ctx.choose(traces[self.rounds - 1, agent] for agent in range(self.n))

    def _heard_by(self, agent: int) -> list[int]:
        """The agent itself, then its neighbours."""
        neighbours = {
            "ring": [(agent - 1) % self.n, (agent + 1) % self.n],
            "star": [0] if agent else range(self.n),
            "full": range(self.n),
        }
        return list(dict.fromkeys([agent, *neighbours[self.topology]]))
