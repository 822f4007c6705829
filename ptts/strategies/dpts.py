"""Dynamic Parallel Tree Search (arXiv 2502.16235)."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from heapq import heappop, heappush
from itertools import chain, count, islice
from math import ceil
from statistics import fmean

from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import NO_SCORE
from ptts.runtime.trace import Trace
from ptts.strategies.tree import Node, TreeSearch, best_first, expand

# The authors take 100 of 2,048 tokens. With many more steps to a path, every slot soon turns back.
_STEPS = 20


class Scores:
    """What is asked of some scores in every round, without another look at them."""

    def __init__(self, scores: Iterable[float] = ()) -> None:
        self.count, self.best, self._sum = 0, NO_SCORE, Fraction()
        self.add(scores)

    def add(self, scores: Iterable[float]) -> None:
        for score in scores:
            self.count, self.best = self.count + 1, max(self.best, score)
            self._sum += Fraction(float(score))  # exact, as a threshold can be met exactly

    @property
    def mean(self) -> float:
        return float(self._sum) / self.count


class _Tree:
    """All the nodes, with those that could still be expanded in order of score, then of age."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.done: set[Node] = set()
        self.paths, self.best_path = 0, NO_SCORE
        self._pool: list[tuple[float, int, Node]] = []
        self._ages = count()

    def add(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.nodes.append(node)
            if node.trace.finished:
                self.paths, self.best_path = self.paths + 1, max(self.best_path, node.score)
            elif node.score != NO_SCORE:
                heappush(self._pool, (-node.score, next(self._ages), node))

    def best_open(self) -> Node | None:
        while self._pool and self._pool[0][-1] in self.done:
            heappop(self._pool)
        return self._pool[0][-1] if self._pool else None


@dataclass(frozen=True)
class Dpts(TreeSearch):
    """Expand a batch of nodes, of which some follow their best child and the rest explore."""

    step: int | None = option(None, "tokens in a step; length_scale / 20", at_least=1)
    exploit: float = option(0.5, "the share of slots that exploit", at_least=0, at_most=1)
    early_stop: float = option(0.8, "an exploiter must beat this times the mean", at_least=0)
    # Were the two factors equal, it would not matter which slots exploit.
    deep_seek: float = option(1.0, "an explorer is promoted at this times the mean", at_least=0)
    paths: int = option(5, "finished paths after which the search may stop", at_least=1)
    budget: int | None = option(None, "KV tokens for a batch; n x length_scale / 4", at_least=1)
    rounds: int | None = option(None, "the most batches; length_scale / step", at_least=1)

    async def solve(self, ctx: Context) -> Choice:
        step = self.step or max(ctx.length_scale // _STEPS, 1)
        branches, score = min(self.branches, self.n), _Confidence(ctx)
        tree, expanded = _Tree(), Scores()
        tree.add(*await expand(ctx, [(None, branches)], limit=step, score=score))
        exploiters: list[Node] = []
        reason = "rounds"
        for _ in range((self.rounds or ceil(ctx.length_scale / step)) - 1):
            batch, paths = self._batch(ctx, exploiters, tree, step), tree.paths
            highest = max((node.score for node in batch), default=NO_SCORE)
            if not batch or (paths >= self.paths and tree.best_path > highest):
                reason = "no-better-node"
                break
            exploiting = max(len(exploiters), int(len(batch) * self.exploit))
            expanded.add(node.score for node in batch)
            groups = await expand(
                ctx, [(node, branches) for node in batch], limit=step, score=score
            )
            tree.add(child for siblings in groups for child in siblings)
            if any(top.score == NO_SCORE for top, *_ in groups):
                # The paths have outgrown the verifier. Turning back would only shorten them.
                await ctx.wait(ctx.resume(top.trace for top, *_ in groups))
                reason = "unscored"
                break
            exploiters = [
                top
                for slot, (top, *_) in enumerate(groups)
                if not top.trace.finished
                and self.inherits(top.score, slot < exploiting, expanded, paths)
            ]
        ends = [node.trace for node in tree.nodes if node.trace.finished]
        if not ends:
            [best, *_] = best_first(exploiters or (n for n in tree.nodes if n not in tree.done))
            ends = ctx.resume([best.trace])
        return await ctx.choose(ends, reason)

    def inherits(self, score: float, exploits: bool, expanded: Scores, paths: int) -> bool:
        """Whether a node's best child takes over its slot: Early Stop, or Deep Seek.

        A child that does not stays in the pool, and may be picked again.
        """
        factor = self.early_stop if exploits else self.deep_seek
        bar = expanded.best if paths > self.paths else factor * expanded.mean
        return score > bar if exploits else score >= bar

    def _batch(self, ctx: Context, exploiters: list[Node], tree: _Tree, step: int) -> list[Node]:
        """The exploiters, then the pool's best, for as long as there are slots and budget.
        They are marked as done."""
        room = self.budget or self.n * ctx.length_scale // 4
        queue = chain(best_first(exploiters), iter(tree.best_open, None))
        batch: list[Node] = []
        for node in islice(queue, max(self.n // self.branches, 1)):
            room -= node.trace.length + self.branches * step
            if batch and room < 0:
                break
            batch.append(node)
            tree.done.add(node)
        return batch


class _Confidence:
    """The scores of one problem's nodes, on a scale from 0 that the thresholds can multiply.

    A mean over all of a path's tokens is much the same for every path, and one step of a long path
    cannot move it. So under such a verifier, a node scores the share of the steps at its depth that
    were less sure than its own. Steps at other depths do not compare: openings are always sure.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._statistic = getattr(ctx.scorer.verifier, "of_token", None)
        self._by_depth: defaultdict[int, list[float]] = defaultdict(list)

    async def __call__(self, traces: Sequence[Trace]) -> list[float]:
        if self._statistic is None:
            pairs = zip(await self._ctx.score(traces), await self._ctx.weigh(traces), strict=True)
            return [NO_SCORE if score == NO_SCORE else weight for score, weight in pairs]
        steps = []
        for trace in traces:
            mean = fmean(map(self._statistic, trace.latest_tokens() or trace.tokens()))
            insort(peers := self._by_depth[len(trace.place)], mean)
            steps.append((peers, mean))
        return [(bisect_left(*step) + bisect_right(*step)) / (2 * len(step[0])) for step in steps]
