"""Sentence embeddings, as a helper model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ptts.core.errors import ModelError, install_hint
from ptts.engines import announced
from ptts.engines.gpu_shares import SECOND_MODEL_ADVICE
from ptts.engines.loading import explained
from ptts.engines.weights import refuse_unloaded

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Embedder:
    """Gives each text a vector of length 1, so that a dot product is a cosine."""

    model: str = DEFAULT_EMBEDDER
    device: str | None = None

    def load(self) -> Callable[[Sequence[str]], list[tuple[Any, int]]]:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise ModelError(
                f"embeddings need sentence-transformers: {install_hint('embeddings')}"
            ) from error
        what = f"the embedding model {self.model}"
        with announced(what), explained(f"cannot load {what}", SECOND_MODEL_ADVICE):
            model = SentenceTransformer(self.model, device=self.device)
            refuse_unloaded(what, model, unused="pooler.")

        def embed(texts: Sequence[str]) -> list[tuple[Any, int]]:
            batch = list(texts)
            vectors = model.encode(batch, normalize_embeddings=True, show_progress_bar=False)
            read = model.tokenizer(batch, truncation=True, max_length=model.max_seq_length)
            return list(zip(vectors, map(len, read["input_ids"]), strict=True))

        return embed
