"""A classifier of two texts, as a helper model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ptts.core.errors import ModelError
from ptts.engines.loading import read_config
from ptts.scoring.sentence_models import library_for, refuse_unloaded

Pair = tuple[str, str]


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

    def load(self) -> Callable[[Sequence[Pair]], list[tuple[Verdict, int]]]:
        with library_for(what := f"the judge {self.model}") as library:
            from torch.nn import Identity

            names = self._label_names()
            model = library.CrossEncoder(self.model, device=self.device)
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
