"""Loading with sentence-transformers, for embedders and cross-encoders."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ptts.core.errors import ModelError, install_hint
from ptts.engines.checkpoints import refuse_missing, required
from ptts.engines.loading import announced
from ptts.scoring.reading import MEMORY_ADVICE


@contextmanager
def library_for(what: str) -> Iterator[Any]:
    """The package, for a block that loads `what` with it."""
    try:
        import sentence_transformers
    except ImportError as error:
        hint = install_hint("embeddings")
        raise ModelError(f"{what} needs sentence-transformers: {hint}") from error
    with announced(what, MEMORY_ADVICE):
        yield sentence_transformers


def refuse_unloaded(owner: str, wrapper: Any, unused: str = "") -> None:
    """sentence-transformers drops the report of `from_pretrained`.

    transformers marks each parameter that it has read. Names with `unused` in them may be missing.
    """
    from transformers import PreTrainedModel

    model = next((each for each in wrapper.modules() if isinstance(each, PreTrainedModel)), None)
    if model is None:
        return
    unread = (n for n, p in model.named_parameters() if not getattr(p, "_is_hf_initialized", False))
    refuse_missing(owner, (n for n in required(model, unread) if not (unused and unused in n)))
