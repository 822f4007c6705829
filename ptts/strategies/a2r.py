"""A2R: explorers, then a synthesizer (arXiv 2509.22044)."""

from dataclasses import dataclass

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.strategies.quoting import fitted, numbered, replies
from ptts.strategies.refining import asking, concluded

_SYNTHESIZE = (
    "These references come from other solvers, and some or all may be wrong. Do not just pick one: "
    "use what is sound in them, and work the problem through yourself."
)


@dataclass(frozen=True)
class A2r(Strategy):
    """Explore with n traces, and let a synthesizer, which may be a larger model, reason afresh
    from their conclusions."""

    n: int = option(4, "explorers", at_least=1)

    needs = Needs(("prompts", "text"), roles=("synthesizer",))

    async def solve(self, ctx: Context) -> Choice:
        explorers = await ctx.wait(ctx.start(self.n))
        synthesizer = ctx.role("synthesizer")
        prompt = fitted(
            synthesizer,
            lambda quotes: asking(synthesizer, numbered("Reference", quotes), _SYNTHESIZE),
            replies(explorers),
        )
        [final] = await ctx.wait(synthesizer.start(prompt=prompt))
        return await concluded(ctx, final, explorers)
