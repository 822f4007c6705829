"""Sentence embeddings, as a helper model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from ptts.scoring.sentence_models import library_for, refuse_unloaded

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Embedder:
    """Gives each text a vector of length 1, so that a dot product is a cosine.

    A text beyond the model's context gets the mean of its parts.
    """

    model: str = DEFAULT_EMBEDDER
    device: str | None = None

    def load(self) -> Callable[[Sequence[str]], list[tuple[Any, int]]]:
        with library_for(what := f"the embedding model {self.model}") as library:
            model = library.SentenceTransformer(self.model, device=self.device)
            refuse_unloaded(what, model, unused="pooler.")

        def embed(texts: Sequence[str]) -> list[tuple[Any, int]]:
            parts = [_parts(model.tokenizer, text, model.max_seq_length) for text in texts]
            batch = [text for own in parts for text, _ in own]
            vectors = iter(model.encode(batch, normalize_embeddings=True, show_progress_bar=False))
            sums = [sum(next(vectors) * tokens for _, tokens in own) for own in parts]
            return [
                (total / np.linalg.norm(total), sum(tokens for _, tokens in own))
                for total, own in zip(sums, parts, strict=True)
            ]

        return embed


def _parts(tokenizer: Any, text: str, context: int) -> list[tuple[str, int]]:
    """Stretches of equal length that each fit the context, with their numbers of tokens."""
    read = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts = [start for start, _ in read["offset_mapping"]]
    special = tokenizer.num_special_tokens_to_add()
    if len(starts) + special <= context:
        return [(text, max(len(starts) + special, 1))]
    runs = np.array_split(starts, ceil(len(starts) / (context - special)))
    cuts = pairwise([0, *(run[0] for run in runs[1:]), len(text)])
    return [(text[a:b], len(run) + special) for (a, b), run in zip(cuts, runs, strict=True)]
