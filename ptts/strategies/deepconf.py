"""DeepConf (arXiv 2508.15260), with the consensus stop that its code leaves out."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from ptts.core.context import Context
from ptts.core.options import option
from ptts.core.plugins import Choice, Needs, Strategy
from ptts.core.tally import Tally
from ptts.core.tokens import Token
from ptts.core.trace import Trace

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
    warmup: int | None = option(None, "traces that set the bar; n/4, from 4 to 16", at_least=1)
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
        scores = {trace: trace_score(_confidences(trace), window, kind) for trace in traces}
        bar, tally = await self._filter(ctx, scores)

        if online and not self._agreed(tally):
            unsure = _Unsure(window, bar)
            later = ctx.start(min(self.width or warmup, self.n - warmup), halt=unsure)
            async for trace in ctx.as_finished(later):
                if not trace.finished:
                    ctx.cancel([trace])
                elif (score := trace_score(_confidences(trace), window, kind)) >= bar:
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
        """The bar, and the vote of the traces that reach it."""
        bar, tally = float(np.percentile(list(scores.values()), 100 - self.keep)), ctx.tally()
        for trace, score in scores.items():
            if score >= bar:
                await tally.add(trace, score)
        return bar, tally

    def _agreed(self, tally: Tally) -> bool:
        weight = sum(group.votes for group in tally.groups)
        return weight > 0 and tally.lead >= self.consensus * weight


def trace_score(confidences: Sequence[float], window: int, kind: Score) -> float:
    if kind == "mean" or len(confidences) < window:
        return fmean(confidences or [0])
    groups = [mean for mean in map(_Sliding(window).push, confidences) if mean is not None]
    if kind == "tail":
        return groups[-1]
    return min(groups) if kind == "lowest" else fmean(sorted(groups)[: max(len(groups) // 10, 1)])


def _confidences(trace: Trace) -> list[float]:
    return [token.confidence for token in trace.tokens()]


class _Sliding:
    def __init__(self, window: int) -> None:
        self._window = window
        self._values: deque[float] = deque()
        self._total = 0.0

    def push(self, value: float) -> float | None:
        """The mean of the window that ends with this value, once a window is full."""
        self._values.append(value)
        self._total += value
        if len(self._values) > self._window:
            self._total -= self._values.popleft()
        return self._total / self._window if len(self._values) == self._window else None


class _Unsure:
    """Fires when a full window's confidence is below the bar."""

    def __init__(self, window: int, bar: float) -> None:
        self._sliding = _Sliding(window)
        self._bar = bar

    def __call__(self, token: Token) -> bool:
        mean = self._sliding.push(token.confidence)
        return mean is not None and mean < self._bar
