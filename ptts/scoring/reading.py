"""What passes between a model's input format and the engine that runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from typing import Literal, Protocol

import numpy as np

MEMORY_ADVICE = (
    "The generator loads first: leave room with its engine argument gpu_memory_utilization, "
    "or give this model another device or, if it has that option, a lower max_length."
)

Head = Literal["sequence", "tokens", "qwen", "skywork"]
"""A sequence classifier, a language model's own, or the step head of one of two PRM families."""

Logits = list[list[float]]
"""A row for each position that was asked for. Under the head "tokens" a row may be shifted."""


@dataclass(frozen=True)
class Reading:
    ids: Sequence[int]
    positions: Sequence[int] = ()
    """Where the head is read. A sequence classifier knows that for itself."""
    tokens: Sequence[int] = ()
    """Under the head "tokens", those whose logits are wanted."""
    segments: Sequence[int] | None = None
    """An encoder's token types."""


class Reader(Protocol):
    def __call__(self, readings: Sequence[Reading]) -> list[tuple[Logits, int]]:
        """For each, its logits and the tokens that had to be computed."""

    def close(self) -> None: ...


def log_odds(logits: Sequence[float], column: int = 0) -> float:
    """Of one column against the rest, so that its sigmoid is the softmax. A lone logit is kept."""
    rest = [logit for at, logit in enumerate(logits) if at != column]
    return logits[column] - float(np.logaddexp.reduce(rest or [0.0]))


def sigmoid(reward: float) -> float:
    return 1 / (1 + exp(-reward)) if reward >= 0 else exp(reward) / (1 + exp(reward))
