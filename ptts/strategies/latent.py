"""Parallel sampling for latent reasoning models (LatentTTS, arXiv 2510.07745), as for COCONUT."""

from dataclasses import dataclass

from ptts.core import decoding
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.problem import Question
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy

_START, _SLOT, _END = "<|start-latent|>", "<|latent|>", "<|end-latent|>"


@dataclass(frozen=True)
class Latent(Strategy):
    """Think in hidden states, made diverse by dropout or noise, and then answer greedily."""

    n: int = option(16, "trajectories", at_least=1)
    steps: int = option(6, "latent steps", at_least=1)
    noise: float = option(0.0, "the standard deviation added to each state", at_least=0)
    dropout: float | None = option(None, "0.1, unless there is noise", at_least=0, below=1)

    samples_differ = False  # dropout or noise makes them differ
    needs = Needs(("hidden-states",))

    async def solve(self, ctx: Context) -> Choice:
        start, slot, end = _START, _SLOT, _END
        if not all(map(ctx.is_token, (start, slot, end))):
            ctx.note("the model has no latent tokens: it was not trained to think in hidden states")
            start, slot, end = "", ".", "\n"
        dropout = self.dropout if self.dropout is not None else 0.0 if self.noise else 0.1
        way = decoding.Latent(self.steps, self.noise, dropout, slot, end)
        prompt = Question(f"{ctx.question.text}\n{start}", verbatim=True)
        return await ctx.choose(ctx.start(self.n, prompt=prompt, decoding=way, temperature=0))
