"""The tag protocol of Parallel-R1 (arXiv 2509.07980), for models that were trained on it."""

from dataclasses import dataclass

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.trace import Trace
from ptts.strategies.refining import asking

TAGS = ("<Parallel>", "</Parallel>", "<Path>", "</Path>", "<Summary>", "</Summary>")

_PROTOCOL = (
    "Reason step by step. Where a step could go several ways, write <Parallel>, then at least two "
    "independent lines of thought, each between <Path> and </Path>, then </Parallel>. Follow each "
    "such block with what it showed, between <Summary> and </Summary>, and go on. "
    'Your last line must begin with "Final Answer:".'
)


@dataclass(frozen=True)
class ParallelR1(Strategy):
    """Let the model fork its own reasoning into paths, which are joined and summarised."""

    n: int = option(1, "whole responses, which then vote", at_least=1)
    paths: int = option(2, "in a block", at_least=2)
    blocks: int = option(4, "the most in a response; any later one is plain text", at_least=1)

    needs = Needs(("forks", "text"))

    async def solve(self, ctx: Context) -> Choice:
        if not all(map(ctx.is_token, TAGS)):
            ctx.note("the model has no tokens for Parallel-R1's tags, so it may never fork")
        return await ctx.choose(await ctx.join([ctx.branch(self._respond) for _ in range(self.n)]))

    async def _respond(self, ctx: Context) -> Trace:
        [trace] = await ctx.wait(ctx.start(prompt=asking(ctx, _PROTOCOL), halt="<Parallel>"))
        for left in reversed(range(self.blocks)):
            if trace.finished:
                break
            # All paths must fit in what is left of the response, with a share for what follows.
            share = max((ctx.max_tokens - trace.length) // (self.paths + 1), 1)
            paths = ctx.fork(
                trace, self.paths, suffix="<Path>", halt="</Path>", limit=share, temperature=1
            )
            joined = [part for p in await ctx.wait(paths) for part in (p, _closing(p, "</Path>"))]
            suffix = [*joined, "</Parallel>\n<Summary>"]
            [trace] = await ctx.wait(ctx.fork(trace, suffix=suffix, halt="</Summary>"))
            if not trace.truncated:
                halt = "<Parallel>" if left else None
                [trace] = await ctx.wait(
                    ctx.fork(trace, suffix=_closing(trace, "</Summary>"), halt=halt)
                )
        return trace


def _closing(trace: Trace, tag: str) -> str:
    """The tag, if the trace ended or was cut before it wrote that."""
    return "" if tag in trace.latest else tag
