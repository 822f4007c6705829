"""One score from the scores of a trace's steps."""

from collections.abc import Callable, Sequence
from math import isnan, nan, prod
from statistics import fmean
from typing import Literal

Reduction = Literal["last", "min", "product", "mean"]

_REDUCERS: dict[Reduction, Callable[[Sequence[float]], float]] = {
    "last": lambda scores: scores[-1],
    "min": min,
    "product": prod,
    "mean": fmean,
}


def reduce_steps(scores: Sequence[float], reduction: Reduction) -> float:
    """A NaN in any step comes through, where `min` or `last` might have hidden it."""
    return nan if any(map(isnan, scores)) else _REDUCERS[reduction](scores)
