"""A vote of k, averaged exactly over all subsets of k samples, for every k at once."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

MOST_SAMPLES = 1000
"""Beyond about this many, the number of subsets overflows a float."""

BySize = NDArray[np.float64]
"""Item k - 1 is for a vote of k."""


def vote_accuracy(classes: Sequence[int | None], right: Sequence[int]) -> BySize:
    """`classes` numbers the samples' answers, with None for no vote. A tie goes to the earliest
    sample, so over all orders the tied answers win equally often."""
    members: dict[int, list[int]] = {}
    for answer, verdict in zip(classes, right, strict=True):
        if answer is not None:
            members.setdefault(answer, []).append(verdict)
    chances = np.zeros(len(classes))
    for answer, own in members.items():
        if any(own):
            rivals = sorted(len(each) for other, each in members.items() if other != answer)
            chances += sum(own) / len(own) * _wins(len(own), tuple(rivals), len(classes))
    return chances.round(12)


def longest(lengths: Iterable[int]) -> BySize:
    """The mean length of a subset's longest sample."""
    ordered = sorted(lengths)
    return np.asarray(_is_longest(len(ordered)) @ np.array(ordered, float))


@lru_cache(maxsize=4096)
def _wins(votes: int, rivals: tuple[int, ...], samples: int) -> BySize:
    """Counts subsets as a polynomial's coefficients: by their size, and by the rivals that tie."""
    stride, wins = samples + 1, np.zeros(samples + 1)
    for drawn in range(1, votes + 1):
        strong = [each for each in rivals if each >= drawn]
        harmless = _subsets(samples - votes - sum(strong))
        ways = np.zeros((len(strong) + 1) * stride)
        ways[drawn : drawn + len(harmless)] = _subsets(votes)[drawn] * harmless
        for rival in strong:
            tying = np.roll(ways, stride + drawn) * _subsets(rival)[drawn]
            ways = np.convolve(ways, _subsets(rival)[:drawn])[: len(ways)] + tying
        wins += 1 / np.arange(1, len(strong) + 2) @ ways.reshape(-1, stride)
    return (wins / _subsets(samples))[1:]


@lru_cache(maxsize=8)
def _is_longest(samples: int) -> NDArray[np.float64]:
    """By k - 1 and by rank: the longest of k has the other k - 1 below it."""
    ways = np.zeros((samples, samples))
    for rank in range(samples):
        ways[: rank + 1, rank] = _subsets(rank)
    return ways / _subsets(samples)[1:, None]


@lru_cache(maxsize=MOST_SAMPLES + 1)
def _subsets(samples: int) -> NDArray[np.float64]:
    """Their number at each size from 0."""
    sizes = np.arange(1, samples + 1)
    return np.append(1, np.cumprod(sizes[::-1] / sizes)).round()
