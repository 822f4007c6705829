"""Group Think (arXiv 2505.11107)."""

from dataclasses import dataclass, replace

from ptts.core.decoding import Together
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.strategies.quoting import fitted
from ptts.strategies.refining import asking

_SIDE_BY_SIDE = (
    "{n} thinkers work on this side by side, and each sees what the others write as they write "
    "it. Each should add what is missing, and not repeat another."
)
_CONCLUDE = "Draw on these thoughts, and give the full answer."


@dataclass(frozen=True)
class GroupThink(Strategy):
    """Let n thinkers write at once, each seeing the others token by token, and then answer."""

    n: int = option(4, "thinkers", at_least=1)
    budget: int | None = option(None, "tokens for each thinker; length_scale / n", at_least=1)

    samples_differ = False  # each thinker has a name of its own, and sees the others
    needs = Needs(("shared-attention", "prompts", "text"))

    async def solve(self, ctx: Context) -> Choice:
        prompt = replace(ctx.question, briefing=_SIDE_BY_SIDE.format(n=self.n))
        # All thoughts share one context, and later share it with the answer.
        total = min(ctx.length_scale, ctx.room(prompt, think=False) // 2)
        together, budget = Together(), self.budget or max(total // self.n, 1)
        thinkers = [
            ctx.start(
                prompt=prompt,
                prefix=f"Thinker {number}:",
                think=False,
                limit=budget,
                decoding=together,
            )[0]
            for number in range(1, self.n + 1)
        ]
        thoughts = [thinker.text for thinker in await ctx.wait(thinkers)]
        last = fitted(ctx, lambda quotes: asking(ctx, *quotes, _CONCLUDE), thoughts, think=False)
        [final] = await ctx.wait(ctx.start(prompt=last, think=False))
        return Choice.of(final)
