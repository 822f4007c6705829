"""Decoding Tree Sketching (arXiv 2511.00640)."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, fsum, log
from typing import Literal

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.tokens import Token
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.trace import Trace


@dataclass(frozen=True)
class Dts(Strategy):
    """Grow a tree that branches at tokens where a few alternatives compete, and trust the
    branches that end first."""

    n: int = option(49, "the most branches alive", at_least=1)
    form: Literal["stable", "greedy"] = option("stable", "greedy takes the first to end")
    votes: int = option(8, "branches that must end, in the stable form", at_least=1)
    children: int = option(3, "the likeliest tokens that a branching follows", at_least=2)
    entropy: float = option(2.5, "branch at this entropy or less, in nats", at_least=0)
    varentropy: float = option(1.5, "and above this varentropy", at_least=0)
    scale: float = option(0.6, "the temperature at which both are measured", above=0)
    k: int = option(20, "the likeliest tokens that stand in for the vocabulary", at_least=2)

    samples_differ = False  # each branch begins with another token

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.children > self.k:
            raise UsageError(f"{self.children} children cannot be taken from k = {self.k} tokens")

    @property
    def needs(self) -> Needs:
        return Needs(("forks",), logprobs=self.k, alternatives=True)

    async def solve(self, ctx: Context) -> Choice:
        wanted = 1 if self.form == "greedy" else self.votes
        sketching = self._has_room(1)
        alive = ctx.start(halt=self._decisive if sketching else None)
        ended: list[Trace] = []
        # Once enough have ended, only those that end in the same step still count.
        while trace := await ctx.first(alive, within=0 if len(ended) >= wanted else None):
            alive.remove(trace)
            last = trace.tokens(-1)[0]
            if sketching and not trace.truncated and self._decisive(last):
                sketching = self._has_room(len(alive) + self.children)
                halt = self._decisive if sketching else None
                for id_ in last.top_ids[: self.children]:
                    alive += ctx.fork(trace, at=trace.length - 1, suffix=[id_], halt=halt)
            elif trace.finished:
                ended.append(trace)
            else:
                alive += ctx.resume([trace])
        ctx.cancel(alive)
        return await ctx.pick(ended[:1] if self.form == "greedy" else ended, "shortest")

    def _has_room(self, alive: int) -> bool:
        return alive + self.children - 1 <= self.n

    def _decisive(self, token: Token) -> bool:
        if not (top := token.top_logprobs):  # a token that was given, not sampled
            return False
        entropy, varentropy = spread(top, self.scale)
        return entropy <= self.entropy and varentropy > self.varentropy


def spread(logprobs: Sequence[float], temperature: float) -> tuple[float, float]:
    """The entropy and the varentropy of these tokens, the likeliest first, at a temperature."""
    scaled = [(logprob - logprobs[0]) / temperature for logprob in logprobs]
    total = log(fsum(map(exp, scaled)))
    surprises = [(p, total - value) for value in scaled if (p := exp(value - total))]
    entropy = fsum(p * surprise for p, surprise in surprises)
    return entropy, fsum(p * (surprise - entropy) ** 2 for p, surprise in surprises)
