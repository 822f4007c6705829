"""Forward passes on transformers, in batches of like length."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from ptts.engines.loading import ModelSpec
from ptts.engines.transformers.pretrained import load_pretrained
from ptts.scoring.heads import QwenStepModel, SkyworkStepModel
from ptts.scoring.reading import Head, Logits, Reading

_BATCH_TOKENS = 8192
CLASSES: dict[Head, Any] = {
    "sequence": AutoModelForSequenceClassification,
    "tokens": AutoModelForCausalLM,
    "qwen": QwenStepModel,
    "skywork": SkyworkStepModel,
}


class TransformersReader:
    def __init__(self, spec: ModelSpec, head: Head) -> None:
        self._model = model = load_pretrained(CLASSES[head], spec.model, spec.engine_args)
        model.config.use_cache = False
        self._head = head
        self._pad: int | None = getattr(model.config.get_text_config(), "pad_token_id", None)

    @torch.inference_mode()
    def __call__(self, readings: Sequence[Reading]) -> list[tuple[Logits, int]]:
        logits: dict[int, Logits] = {}
        for batch in _batches([len(reading.ids) for reading in readings]):
            logits.update(zip(batch, self._forward([readings[i] for i in batch]), strict=True))
        return [(logits[i], len(reading.ids)) for i, reading in enumerate(readings)]

    def close(self) -> None:
        self._model = None
        torch.cuda.empty_cache()

    def _forward(self, batch: Sequence[Reading]) -> list[Logits]:
        ends = {reading.ids[-1] for reading in batch}
        pad = next(id_ for id_ in count() if id_ not in ends) if self._pad is None else self._pad
        inputs = {
            "input_ids": self._padded([reading.ids for reading in batch], pad),
            "attention_mask": self._padded([[1] * len(reading.ids) for reading in batch], 0),
        }
        if batch[0].segments is not None:
            inputs["token_type_ids"] = self._padded([r.segments or () for r in batch], 0)
        if self._head == "sequence":
            # A decoder is read at the last token that is not this one.
            self._model.config.get_text_config().pad_token_id = pad
            return [[row] for row in self._model(**inputs).logits.view(len(batch), -1).tolist()]
        rows = iter(self._at_positions(batch, inputs).tolist())
        return [list(islice(rows, len(reading.positions))) for reading in batch]

    def _at_positions(self, batch: Sequence[Reading], inputs: dict[str, Tensor]) -> Any:
        rows = [row for row, reading in enumerate(batch) for _ in reading.positions]
        columns = [position for reading in batch for position in reading.positions]
        if self._head != "tokens":
            return self._model.head(self._model.model(**inputs).last_hidden_state[rows, columns])
        # Logits at every position would take gigabytes. A hook keeps any scaling that follows.
        with self._model.get_output_embeddings().register_forward_pre_hook(
            lambda _, hidden: hidden[0][rows, columns][None]
        ):
            logits = self._model(**inputs).logits[0]
        return logits.gather(1, torch.tensor([batch[r].tokens for r in rows], device=logits.device))

    def _padded(self, rows: Sequence[Sequence[int]], pad: int) -> Tensor:
        width = max(map(len, rows))
        padded = [[*row, *[pad] * (width - len(row))] for row in rows]
        return torch.tensor(padded, device=self._model.device)


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices, longest first, in groups whose padded size stays within the budget."""
    waiting = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while waiting:
        size = max(_BATCH_TOKENS // lengths[waiting[0]], 1)
        yield waiting[:size]
        waiting = waiting[size:]
