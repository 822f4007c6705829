"""Scores that come free with decoding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from math import exp
from statistics import fmean

from ptts.core.context import Context
from ptts.core.options import option
from ptts.core.plugins import Needs, Verifier
from ptts.core.trace import Trace


@dataclass(frozen=True)
class MeanLogprob(Verifier):
    """The mean log-probability of the sampled tokens. It needs no second model."""

    @property
    def needs(self) -> Needs:
        return Needs(logprobs=0)

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        return [_mean_of_sampled(trace.logprobs, trace) for trace in traces]

    def weight(self, score: float) -> float:
        return exp(score)


@dataclass(frozen=True)
class TokenConfidence(Verifier):
    """How peaked the model's distributions were, on average. It needs no second model."""

    k: int = option(20, "how many of the likeliest tokens are looked at", at_least=2)

    @property
    def needs(self) -> Needs:
        return Needs(logprobs=self.k)

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        return [_mean_of_sampled(trace.confidences, trace) for trace in traces]


def _mean_of_sampled(values: Iterable[float], trace: Trace) -> float:
    return fmean(list(compress(values, trace.mask)) or [0.0])
