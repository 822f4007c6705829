"""Mixture-of-Agents (arXiv 2406.04692). With one model it is Self-MoA (arXiv 2502.00674)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ptts.core.errors import EngineLostError, ModelError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.problem import Question
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.trace import Trace
from ptts.strategies.quoting import fitted, numbered, replies
from ptts.strategies.refining import asking, concluded

_BRIEFING = (
    "Several models have responded to the user's question, as shown below. Build one better answer "
    "from their responses. They may be wrong or slanted, so weigh them, and do not copy any."
)


@dataclass(frozen=True)
class MixtureOfAgents(Strategy):
    """Layers of proposers, each reading all of the layer before, and then one aggregator."""

    n: int = option(6, "proposers in a layer; several models take turns", at_least=1)
    layers: int = option(2, "the aggregator's included", at_least=2)

    needs = Needs(("prompts", "text"), roles=("proposer", "aggregator"))

    async def solve(self, ctx: Context) -> Choice:
        layer: list[Trace] = []
        for _ in range(self.layers - 1):
            proposers = [ctx.role("proposer", index) for index in range(self.n)]
            tried = await ctx.join([each.branch(_propose, layer) for each in proposers])
            layer = [each for each in tried if isinstance(each, Trace)]
            for failure in (each for each in tried if isinstance(each, ModelError)):
                if not layer:
                    raise failure
                ctx.note(f"a proposer was left out: {failure}")
        return await concluded(ctx, await _respond(ctx.role("aggregator"), layer), layer)


async def _respond(ctx: Context, layer: Sequence[Trace]) -> Trace:
    def briefed(quotes: Sequence[str]) -> Question:
        return replace(asking(ctx), briefing=f"{_BRIEFING}\n\n{numbered('Response', quotes)}")

    prompt = fitted(ctx, briefed, replies(layer)) if layer else None
    [trace] = await ctx.wait(ctx.start(prompt=prompt))
    return trace


async def _propose(ctx: Context, layer: Sequence[Trace]) -> Trace | ModelError:
    try:
        return await _respond(ctx, layer)
    except EngineLostError:
        raise  # the problem is run again
    except ModelError as error:
        return error
