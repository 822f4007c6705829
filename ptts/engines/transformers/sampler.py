"""Draws one token for each row of a batch, each with its own settings and its own seed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from ptts.core.sampling import Sampling


def sample(
    logits: Tensor,
    settings: Sequence[Sampling],
    histories: Sequence[tuple[Sequence[int], int]],
    draws: Sequence[float],
    shaped: Tensor | None = None,
) -> list[int]:
    """`draws` are uniform numbers, so that no row's randomness depends on its neighbours.

    A history is a row's ids, and where its reply begins. `shaped` is given the logits as they were
    drawn from, after penalties, temperature and truncation.
    """
    groups: dict[Sampling, list[int]] = defaultdict(list)
    for row, sampling in enumerate(settings):
        groups[sampling].append(row)
    tokens = torch.empty(len(settings), dtype=torch.long, device=logits.device)
    for sampling, rows in groups.items():
        scores = logits[rows]
        if (penalty := sampling.repetition_penalty) != 1:
            for score, row in zip(scores, rows, strict=True):
                seen = list(set(histories[row][0]))
                score[seen] *= torch.where(score[seen] > 0, 1 / penalty, penalty)
        if sampling.presence_penalty:
            for score, row in zip(scores, rows, strict=True):
                ids, reply_from = histories[row]
                score[list(set(ids[reply_from:]))] -= sampling.presence_penalty
        if sampling.temperature < 1e-5:
            tokens[rows] = scores.argmax(-1)
        else:
            scores = _shaped(scores, sampling)
            tokens[rows] = _draw(scores, scores.new_tensor([draws[row] for row in rows]))
        if shaped is not None:
            shaped[rows] = scores
    return tokens.tolist()


def _shaped(scores: Tensor, sampling: Sampling) -> Tensor:
    scores /= sampling.temperature
    warpers: list[Any] = []
    if sampling.min_p > 0:
        warpers.append(MinPLogitsWarper(sampling.min_p))
    if sampling.top_k > 0:
        warpers.append(TopKLogitsWarper(sampling.top_k))
    if sampling.top_p < 1:
        warpers.append(TopPLogitsWarper(sampling.top_p))
    for warper in warpers:
        scores = warper(None, scores)
    return scores


def _draw(scores: Tensor, draws: Tensor) -> Tensor:
    cumulative = scores.softmax(-1).cumsum_(-1)
    # A draw in (0, 1] never lands on a token of no probability.
    targets = (1 - draws[:, None]).clamp_(min=1e-12) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets).squeeze(-1)
