"""Step-level beam search, as in Hugging Face's search-and-learn."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.errors import UsageError
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace
from ptts.strategies.tree import Node, TreeSearch, best_first, expand


@dataclass(frozen=True)
class BeamSearch(TreeSearch):
    """Grow n steps at a time, and keep the best n / branches of them, whatever their parents."""

    steps: int = option(40, "the most steps; the last runs to the end", at_least=1)
    separator: str = option("\n\n", "what ends a step; \\n is a line break")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.separator:
            raise UsageError("the separator cannot be empty")
        object.__setattr__(self, "separator", self.separator.replace("\\n", "\n"))

    async def solve(self, ctx: Context) -> Choice:
        beams: Sequence[Node | None] = [None]
        finished: list[Trace] = []
        for step in range(1, self.steps + 1):
            shares = [len(range(rank, self.n, len(beams))) for rank in range(len(beams))]
            halt = self.separator if step < self.steps else None
            families = await expand(ctx, list(zip(beams, shares, strict=True)), halt=halt)
            children = best_first(node for siblings in families for node in siblings)
            finished += [node.trace for node in children if node.trace.finished]
            live = [node for node in children if not node.trace.finished]
            width = max(self.n // self.branches, 1)
            ctx.cancel(node.trace for node in live[width:])
            beams = live[:width]
            if not beams or len(finished) >= self.n:
                break
        return await ctx.choose(finished[: self.n])
