"""Which of its two contexts a LongRoPE model, such as Phi-4-mini, is loaded with."""

from typing import Any

from ptts.engines.chat import ChatFormat


def longrope_threshold(config: Any) -> int | None:
    """The length beyond which a LongRoPE model needs other frequencies. None for other models."""
    rope = getattr(config, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else None


def short_context(chat: ChatFormat) -> int | None:
    """The long form is a little worse on short texts, so it is only for long traces."""
    short = longrope_threshold(chat.config)
    return short if short and chat.length_scale < short else None
