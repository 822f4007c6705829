"""Dynamic Parallel Tree Search (arXiv 2502.16235)."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean

from ptts.core.context import Context
from ptts.core.options import option
from ptts.core.plugins import Choice
from ptts.strategies.tree import Node, TreeSearch, best_first, expand


@dataclass(frozen=True)
class Dpts(TreeSearch):
    """Expand a batch of nodes, of which some follow their best child and the rest explore."""

    step: int | None = option(None, "tokens in a step; length_scale / 8, at most 100", at_least=1)
    exploit: float = option(0.5, "the share of slots that exploit", at_least=0, at_most=1)
    early_stop: float = option(0.8, "an exploiter must beat this times the mean", at_least=0)
    deep_seek: float = option(0.8, "an explorer is promoted at this times the mean", at_least=0)
    paths: int = option(5, "finished paths after which the search may stop", at_least=1)
    budget: int | None = option(None, "KV tokens for a batch; n x length_scale / 4", at_least=1)
    rounds: int | None = option(None, "the most batches; max_tokens / step", at_least=1)

    async def solve(self, ctx: Context) -> Choice:
        step = self.step or max(min(ctx.length_scale // 8, 100), 1)
        branches = min(self.branches, self.n)
        [nodes] = await expand(ctx, [(None, branches)], limit=step, weigh=True)
        exploiters: list[Node] = []
        expanded: list[float] = []
        done: set[Node] = set()
        reason = "rounds"
        for _ in range((self.rounds or ceil(ctx.max_tokens / step)) - 1):
            finished = [node.score for node in nodes if node.trace.finished]
            pool = best_first(node for node in nodes if not (node.trace.finished or node in done))
            batch = self._batch(ctx, exploiters, pool, step)
            if not batch or (len(finished) >= self.paths and max(finished) > _best(batch)):
                reason = "no-better-node"
                break
            exploiting = max(len(exploiters), int(len(batch) * self.exploit))
            done.update(batch)
            expanded += [node.score for node in batch]
            broods = await expand(ctx, [(node, branches) for node in batch], limit=step, weigh=True)
            nodes += [child for brood in broods for child in brood]
            exploiters = [
                heir
                for slot, (heir, *_) in enumerate(broods)
                if not heir.trace.finished
                and self.inherits(heir.score, slot < exploiting, expanded, len(finished))
            ]
        ends = [node.trace for node in nodes if node.trace.finished]
        if not ends:
            ends = ctx.resume([best_first(node for node in nodes if node not in done)[0].trace])
        return await ctx.choose(ends, reason)

    def inherits(self, score: float, exploits: bool, expanded: Sequence[float], paths: int) -> bool:
        """Whether a node's best child takes over its slot: Early Stop, or Deep Seek.

        A child that does not stays in the pool, and may be picked again.
        """
        factor = self.early_stop if exploits else self.deep_seek
        bar = max(expanded) if paths > self.paths else factor * fmean(expanded)
        return score > bar if exploits else score >= bar

    def _batch(
        self, ctx: Context, exploiters: list[Node], pool: list[Node], step: int
    ) -> list[Node]:
        """The exploiters, then the pool's best, for as long as there are slots and budget."""
        room = self.budget or self.n * ctx.length_scale // 4
        queue = dict.fromkeys(best_first(exploiters) + pool)
        batch: list[Node] = []
        for node in list(queue)[: max(self.n // self.branches, 1)]:
            room -= node.trace.length + self.branches * step
            if batch and room < 0:
                break
            batch.append(node)
        return batch


def _best(nodes: Sequence[Node]) -> float:
    return max(node.score for node in nodes)
