"""Diverse Verifier Tree Search, as in Hugging Face's search-and-learn."""

from dataclasses import dataclass

from ptts.core.errors import UsageError
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace
from ptts.strategies.beam_search import BeamSearch
from ptts.strategies.tree import Node, expand


@dataclass(frozen=True)
class Dvts(BeamSearch):
    """Split the beam into n / branches subtrees, each of which follows its own best step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n > self.branches and self.n % self.branches:
            raise UsageError(f"n ({self.n}) must be a multiple of branches ({self.branches})")

    async def solve(self, ctx: Context) -> Choice:
        subtrees = [ctx.branch(self._subtree) for _ in range(max(self.n // self.branches, 1))]
        return await ctx.choose(trace for ends in await ctx.join(subtrees) for trace in ends)

    async def _subtree(self, ctx: Context) -> list[Trace]:
        best: Node | None = None
        for step in range(1, self.steps + 1):
            halt = self.separator if step < self.steps else None
            [children] = await expand(ctx, [(best, min(self.branches, self.n))], halt=halt)
            # A step that loops until it is cut scores well, and would end the subtree unanswered.
            best, *others = sorted(children, key=lambda node: _is_lost(node.trace))
            ctx.cancel(node.trace for node in others)
            if best.trace.finished:
                break
        return [node.trace for node in children if node.trace.finished]


def _is_lost(trace: Trace) -> bool:
    return trace.truncated and trace.answer is None
