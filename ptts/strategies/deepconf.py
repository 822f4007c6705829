"""DeepConf (arXiv 2508.15260), with the consensus stop that its code leaves out."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.tokens import Token
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.tally import Tally
from ptts.runtime.trace import Trace

Score = Literal["lowest", "bottom-tenth", "tail", "mean"]

# A shorter window measures single words, and not a stretch of reasoning.
_LEAST_WINDOW = 16


@dataclass(frozen=True)
class DeepConf(Strategy):
    """Let only confident traces vote, weighted by confidence. Online, cut a trace where it turns
    unsure, and stop at a consensus."""

    n: int = option(16, "the most traces", at_least=1)
    mode: Literal["online", "offline"] = option("online", "offline finishes all n, then filters")
    keep: float = option(90.0, "percent kept: 90 is DeepConf-high, 10 low", above=0, at_most=100)
    score: Score = option("lowest", "offline, which windows score a trace; online, the lowest")
    window: int | None = option(None, "tokens; 2,048, scaled, at least 16", at_least=1)
    warmup: int | None = option(
        None, "traces that set the threshold; n/4, from 4 to 16", at_least=1
    )
    width: int | None = option(None, "traces in flight afterwards; as many again", at_least=1)
    consensus: float = option(0.95, "the share of the weight that stops it; above 1, none", above=0)
    k: int = option(20, "how many of the likeliest tokens are looked at", at_least=2)

    @property
    def needs(self) -> Needs:
        return Needs(logprobs=self.k)

    async def solve(self, ctx: Context) -> Choice:
        window = self.window or max(ctx.scaled(2048), _LEAST_WINDOW)
        online = self.mode == "online"
        warmup = min(self.warmup or min(max(self.n // 4, 4), 16), self.n) if online else self.n
        traces = await ctx.wait(ctx.start(warmup))
        kind = "lowest" if online else self.score
        scores = {trace: trace_score(trace.confidences, window, kind) for trace in traces}
        threshold, tally = await self._filter(ctx, scores)

        if online and not self._agreed(tally):
            unsure = _Unsure(window, threshold)
            later = ctx.start(min(self.width or warmup, self.n - warmup), halt=unsure)
            async for trace in ctx.as_finished(later):
                if not trace.finished:
                    ctx.cancel([trace])
                elif (score := trace_score(trace.confidences, window, kind)) >= threshold:
                    await tally.add(trace, score)
                    if self._agreed(tally):
                        break
                if warmup + len(later) < self.n:
                    later += ctx.start(halt=unsure)
            traces += later

        if not tally.groups:
            return await ctx.choose((trace for trace in traces if trace.finished), "fallback")
        if not online:
            return tally.winner()
        return tally.winner("consensus" if self._agreed(tally) else "budget")

    async def _filter(self, ctx: Context, scores: Mapping[Trace, float]) -> tuple[float, Tally]:
        """The threshold, and the vote of the traces that reach it."""
        threshold, tally = float(np.percentile(list(scores.values()), 100 - self.keep)), ctx.tally()
        for trace, score in scores.items():
            if score >= threshold:
                await tally.add(trace, score)
        return threshold, tally

    def _agreed(self, tally: Tally) -> bool:
        if not (groups := tally.groups) or len(groups[0].traces) < 2:
            return False
        return tally.lead >= self.consensus * sum(group.votes for group in groups)


def trace_score(confidences: Sequence[float], window: int, kind: Score) -> float:
    if kind == "mean" or len(confidences) < window:
        return fmean(confidences or [0])
    totals = np.cumsum([0, *confidences])
    groups = (totals[window:] - totals[:-window]) / window
    if kind == "bottom-tenth":
        return float(np.sort(groups)[: max(len(groups) // 10, 1)].mean())
    return float(groups[-1] if kind == "tail" else groups.min())


class _Unsure:
    """Fires when a full window's confidence is below the threshold."""

    def __init__(self, window: int, threshold: float) -> None:
        self._window = window
        self._threshold = threshold
        # Running totals, as in `trace_score`, so that the two round alike.
        self._totals = deque([0.0], maxlen=window + 1)

    def __call__(self, token: Token) -> bool:
        totals, window = self._totals, self._window
        totals.append(total := totals[-1] + token.confidence)
        return len(totals) > window and (total - totals[0]) / window < self._threshold
