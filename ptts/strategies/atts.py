"""Asynchronous Test-Time Scaling (arXiv 2509.15148)."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from statistics import fmean

from ptts.core.errors import PromptTooLongError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.trace import Trace

Chunk = tuple[Trace, float | None]
"""A chain that has just gained a draft chunk, and that chunk's perplexity under the target,
unless the chain has outgrown the target's context."""

# A shorter chunk's perplexity is mostly noise.
_LEAST_CHUNK = 32


@dataclass(frozen=True)
class Atts(Strategy):
    """A draft model writes n chains in chunks. After a chunk that it finds unusually perplexing,
    a target model writes the next."""

    n: int = option(16, "chains", at_least=1)
    alpha: float = option(0.4, "the share of chunks that the target follows", at_least=0, at_most=1)
    chunk: int | None = option(None, "tokens; 500, scaled, at least 32", at_least=1)
    turns: int = option(15, "the most; then the draft runs to the end", at_least=1)
    calibration: tuple[float, ...] = option((), "perplexities; by default the opening chunks'")

    needs = Needs(("forks", "text", "scoring"), roles=("draft", "target"))
    # A chain changes models as text, which has no tool's state and does not mark its output.
    takes_tools = False

    async def solve(self, ctx: Context) -> Choice:
        calibration: Sequence[float] = self.calibration
        openings: Sequence[Chunk | None] = [None] * self.n
        if not calibration:
            openings = opened = await ctx.join([ctx.branch(self._open) for _ in range(self.n)])
            calibration = [perplexity for _, perplexity in opened if perplexity is not None]
        calibration = sorted(calibration)
        chains = [ctx.branch(self._chain, opening, calibration) for opening in openings]
        return await ctx.choose(await ctx.join(chains))

    def is_poor(self, perplexity: float, calibration: Sequence[float]) -> bool:
        """The calibration is in ascending order."""
        as_bad = len(calibration) - bisect_left(calibration, perplexity)
        return as_bad / len(calibration) <= self.alpha

    async def _open(self, ctx: Context) -> Chunk:
        # Either model would otherwise take its own default for the length of a trace.
        drafting = ctx.role("draft").start(limit=self._size(ctx), max_tokens=ctx.max_tokens)
        return await _scored(ctx, drafting)

    async def _chain(
        self, ctx: Context, opening: Chunk | None, calibration: Sequence[float]
    ) -> Trace:
        draft, perplexity = opening or await self._open(ctx)
        for left in reversed(range(self.turns)):
            size, added = self._size(ctx), ""
            gap = "\n\n" if draft.finished else ""
            poor = perplexity is not None and self.is_poor(perplexity, calibration)
            if poor and not draft.truncated and (target := await _follow(ctx, draft, gap, size)):
                if target.finished:
                    return draft if draft.finished and not target.latest.strip() else target
                if draft.answer is not None:
                    break
                added = gap + target.latest
            elif draft.finished:
                break
            limit = size if left else None
            going_on = (
                ctx.fork(draft, suffix=added, limit=limit)
                if added
                else ctx.resume([draft], limit=limit)
            )
            if not left:
                return (await ctx.wait(going_on))[0]
            draft, perplexity = await _scored(ctx, going_on)
        return draft

    def _size(self, ctx: Context) -> int:
        return self.chunk or max(ctx.scaled(500), _LEAST_CHUNK)


async def _follow(ctx: Context, draft: Trace, gap: str, size: int) -> Trace | None:
    """The target's chunk, unless it runs out of room. The draft may still have some."""
    # As text, since the two models need not share a tokenizer.
    prefix = draft.text + gap
    try:
        started = ctx.role("target").start(prefix=prefix, limit=size, max_tokens=ctx.max_tokens)
    except PromptTooLongError:
        return None
    [target] = await ctx.wait(started)
    return None if target.truncated and target.answer is None else target


async def _scored(ctx: Context, drafting: Sequence[Trace]) -> Chunk:
    [trace] = await ctx.wait(drafting)
    if not (chunk := trace.latest):
        return trace, 1.0
    try:
        logprobs = await ctx.role("target").likelihood(chunk, after=trace.text.removesuffix(chunk))
    except PromptTooLongError:
        ctx.note("a chain outgrew the target's context, and was left to the draft")
        return trace, None
    return trace, exp(-fmean(logprobs))
