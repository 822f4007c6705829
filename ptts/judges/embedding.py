from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.judges.base import Judge, judged_text
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace
from ptts.scoring.embeddings import DEFAULT_EMBEDDER, Embedder


@dataclass(frozen=True)
class EmbeddingJudge(Judge):
    """Call two prefixes the same when their sentence embeddings are close."""

    model: str = option(DEFAULT_EMBEDDER, "any sentence-transformers model")
    threshold: float = option(0.91, "the least cosine that means the same", at_least=-1, at_most=1)
    device: str | None = option(None, "where it runs; by default the best there is")

    @property
    def needs(self) -> Needs:
        return Needs(features=("text",), helpers=(Embedder(self.model, self.device),))

    async def prepare(self, ctx: Context, traces: Sequence[Trace]) -> None:
        await self._embed(ctx, traces)

    async def compare(self, ctx: Context, trace: Trace, others: Sequence[Trace]) -> list[bool]:
        vector, *vectors = await self._embed(ctx, [trace, *others])
        return [float(vector @ other) >= self.threshold for other in vectors]

    async def _embed(self, ctx: Context, traces: Sequence[Trace]) -> list[Any]:
        return await ctx.compute(Embedder(self.model, self.device), list(map(judged_text, traces)))
