"""More Agents' vote for free text."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from ptts.core.needs import Needs
from ptts.core.options import Configurable, option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace
from ptts.scoring.embeddings import DEFAULT_EMBEDDER, Embedder


@dataclass(frozen=True)
class Similarity(Configurable):
    """The reply that is most like all the others. It is for free text."""

    measure: Literal["bleu", "embedding"] = option("bleu", "bleu or embedding")
    model: str = option(DEFAULT_EMBEDDER, "the sentence-transformers model, for embedding")

    @property
    def needs(self) -> Needs:
        helpers = (Embedder(self.model),) if self.measure == "embedding" else ()
        return Needs(features=("text",), helpers=helpers)

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        pool = [trace for trace in traces if await ctx.admits(trace.answer)] or traces
        texts = [(ctx.question.code and trace.answer) or trace.reply for trace in pool]
        if self.measure == "bleu":
            totals = await ctx.untimed(asyncio.to_thread(bleu_agreement, texts))
        else:
            vectors = await ctx.compute(Embedder(self.model), texts)
            everyone = sum(vectors)
            totals = [float(vector @ (everyone - vector)) for vector in vectors]
        # A reply that was cut still speaks for those like it, but wins only if all were cut.
        best = max(range(len(pool)), key=lambda at: (not pool[at].truncated, totals[at]))
        mean = totals[best] / (len(pool) - 1) if len(pool) > 1 else 1.0
        return Choice.of(pool[best], min(max(mean, 0.0), 1.0))


def bleu_agreement(texts: Sequence[str]) -> list[float]:
    """For each text, the sum of its sentence BLEU, from 0 to 1, against each of the others."""
    from sacrebleu import BLEU

    metric = BLEU(lowercase=True, effective_order=True)

    @cache
    def bleu(text: str, reference: str) -> float:
        return float(metric.sentence_score(text, [reference]).score) / 100

    return [
        sum(bleu(text, other) for j, other in enumerate(texts) if j != i)
        for i, text in enumerate(texts)
    ]
