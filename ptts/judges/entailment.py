from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.judges.base import TOO_LONG, Judge, judged_text
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace
from ptts.scoring.cross_encoder import PairClassifier

DEFAULT_NLI_MODEL = "cross-encoder/nli-deberta-v3-small"


@dataclass(frozen=True)
class EntailmentJudge(Judge):
    """Call two replies the same when, to an NLI model, each follows from the other."""

    model: str = option(DEFAULT_NLI_MODEL, "an NLI cross-encoder")
    rule: Literal["strict", "loose"] = option(
        "strict", "strict (entailment both ways) or loose (one way, and no contradiction)"
    )
    device: str | None = option(None, "where it runs; by default the best there is")

    @property
    def needs(self) -> Needs:
        return Needs(features=("text",), helpers=(self._classifier,))

    async def compare(self, ctx: Context, trace: Trace, others: Sequence[Trace]) -> list[bool]:
        text, *texts = (f"{ctx.question.text} {judged_text(t)}" for t in (trace, *others))
        pairs = [p for other in texts if other != text for p in ((text, other), (other, text))]
        verdicts = await ctx.compute(self._classifier, pairs)
        if any(verdict.cut for verdict in verdicts):
            ctx.note(TOO_LONG)
        # That two endings follow from each other says nothing of the rest.
        label = {
            pair: "neutral" if cut else max(logits, key=logits.__getitem__)
            for pair, (logits, cut) in zip(pairs, verdicts, strict=True)
        }
        return [t == text or self._same({label[text, t], label[t, text]}) for t in texts]

    def _same(self, labels: set[str]) -> bool:
        if self.rule == "strict":
            return labels == {"entailment"}
        return "entailment" in labels and "contradiction" not in labels

    @property
    def _classifier(self) -> PairClassifier:
        labels = ("entailment",) if self.rule == "strict" else ("entailment", "contradiction")
        return PairClassifier(self.model, self.device, labels)
