"""A classifier of two texts, as a helper model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ptts.core.errors import ModelError, install_hint
from ptts.engines.checkpoints import refuse_unloaded
from ptts.engines.gpu_shares import SECOND_MODEL_ADVICE
from ptts.engines.loading import announced, explained, read_config
from ptts.runtime.context import Context

Pair = tuple[str, str]

CUT_NOTE = "some pairs were too long for the judge, which read the end of each text"


class Verdict(NamedTuple):
    logits: dict[str, float]
    """By the label's name in the model's configuration, in lower case."""
    cut: bool


@dataclass(frozen=True)
class PairClassifier:
    """Of a pair that is too long it reads the ends, since two replies mostly begin alike."""

    model: str
    device: str | None = None
    labels: tuple[str, ...] = ()
    """Those that the model must have."""

    async def classify(self, ctx: Context, pairs: Sequence[Pair]) -> list[dict[str, float]]:
        verdicts = await ctx.compute(self, pairs)
        if any(verdict.cut for verdict in verdicts):
            ctx.note(CUT_NOTE)
        return [verdict.logits for verdict in verdicts]

    def load(self) -> Callable[[Sequence[Pair]], list[tuple[Verdict, int]]]:
        try:
            from sentence_transformers import CrossEncoder
            from torch.nn import Identity
        except ImportError as error:
            raise ModelError(
                f"this judge needs sentence-transformers: {install_hint('embeddings')}"
            ) from error
        what = f"the judge {self.model}"
        with announced(what), explained(f"cannot load {what}", SECOND_MODEL_ADVICE):
            names = self._label_names()
            model = CrossEncoder(self.model, device=self.device)
            refuse_unloaded(what, model)
        tokenizer = model.tokenizer
        tokenizer.truncation_side = "left"
        limit = tokenizer.model_max_length

        def classify(pairs: Sequence[Pair]) -> list[tuple[Verdict, int]]:
            batch = list(pairs)
            rows = model.predict(batch, activation_fn=Identity(), show_progress_bar=False)
            lengths = map(len, tokenizer(batch, verbose=False)["input_ids"])
            return [
                (Verdict(dict(zip(names, row, strict=True)), length > limit), min(length, limit))
                for row, length in zip(rows.reshape(len(batch), -1).tolist(), lengths, strict=True)
            ]

        return classify

    def _label_names(self) -> list[str]:
        names = [name.lower() for _, name in sorted(read_config(self.model).id2label.items())]
        if missing := [label for label in self.labels if label not in names]:
            raise ModelError(
                f"{self.model} cannot be this judge: it has no label {missing[0]!r}, "
                f"only {', '.join(names)}"
            )
        return names
