"""Scores that come free with decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from operator import attrgetter

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.context import Context
from ptts.runtime.plugins import Verifier
from ptts.runtime.trace import Trace


@dataclass(frozen=True)
class MeanLogprob(Verifier):
    """The mean log-probability of the sampled tokens. It needs no second model."""

    of_token = attrgetter("logprob")  # what it is a mean of, for a search that scores single steps

    @property
    def needs(self) -> Needs:
        return Needs(logprobs=0)

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        return [trace.mean("logprobs") for trace in traces]

    def weight(self, score: float) -> float:
        return exp(score)


@dataclass(frozen=True)
class TokenConfidence(Verifier):
    """How peaked the model's distributions were, on average. It needs no second model."""

    k: int = option(20, "how many of the likeliest tokens are looked at", at_least=2)
    of_token = attrgetter("confidence")

    @property
    def needs(self) -> Needs:
        return Needs(logprobs=self.k)

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        return [trace.mean("confidences") for trace in traces]
