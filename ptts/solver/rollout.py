"""Samples for a trainer: exact ids, with their log-probabilities and rewards."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isclose
from typing import Literal, Self

from ptts.core.problem import Question
from ptts.core.result import Usage
from ptts.core.tool_format import Answered
from ptts.engines.tool_formats import without_calls
from ptts.runtime.trace import Trace


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """What it has for each token is kept in arrays. A recording gives no ids or logprobs."""

    prompt_ids: array[int]
    completion_ids: array[int]
    """As they were sampled, with the end-of-sequence token if there was one."""
    logprobs: array[float]
    """Of each completion token, of the kind that its group states; 0 where it was inserted."""
    mask: array[int]
    """0 on tokens that the policy did not sample, on those that another leaf of its tree is
    trained on, and on all of a pruned rollout."""
    weights_versions: array[int]
    """For each token, how often the solver's weights had been updated when it was sampled."""
    text: str
    """With any tool's output."""
    ending: Literal["end", "length", "pruned"]
    answer: str | None = None
    reward: float | None = None
    """None if it was pruned or undecided, or without a reference or a reward function."""
    reward_parts: Mapping[str, float] = field(default_factory=dict)
    undecided: bool = False
    """Whether the grader or the reward function gave no verdict."""
    error: str | None = None
    """What the reward function or the grader raised."""
    advantage: float = 0.0
    token_advantages: array[float] | None = None
    """For a leaf that shares tokens with others: the mean advantage of the leaves below each."""
    calls: Answered = ()
    """Each tool call with its result."""
    tool_tokens: int = 0
    """Those that were inserted for tools: their output, and the markup around it."""
    last_turn: str | None = None
    """Where there were any: the model's own text in its last turn, which is what is rewarded."""

    @classmethod
    def of(
        cls, trace: Trace, versions: int | Sequence[tuple[int, int]], *, pruned: bool = False
    ) -> Self:
        """Not public. It has no reward yet. `versions` is that of the weights, or each version
        with the index of the first token that it sampled."""
        pruned, length = pruned or not trace.finished, trace.length
        of_tokens = array("i")
        for version, start in [(versions, 0)] if isinstance(versions, int) else versions:
            of_tokens[start:] = array("i", [version]) * (length - start)
        prompt_ids, exchanges = trace.prompt_ids, trace.exchanges
        return cls(
            prompt_ids=array("i", prompt_ids),
            completion_ids=array("i", trace.ids if prompt_ids else ()),
            logprobs=array("f", trace.logprobs if prompt_ids else ()),
            mask=array("b", bytes(length if pruned else trace.mask)),
            weights_versions=of_tokens,
            text=trace.text,
            ending="pruned" if pruned else "length" if trace.truncated else "end",
            answer=None if pruned else trace.answer,
            calls=tuple(pair for exchange in exchanges for pair in exchange.answered),
            tool_tokens=length - trace.own_length,
            last_turn=trace.own_text if exchanges else None,
        )

    @property
    def length(self) -> int:
        return len(self.mask)

    @property
    def weights_version(self) -> int:
        """That of its first token, which is the oldest."""
        return self.weights_versions[0] if self.weights_versions else 0


def response_to(question: Question, text: str, last_turn: str | None) -> str:
    """What a reward is given of a rollout. A cell stays only where the answer is a program."""
    if last_turn is None:
        return text
    return last_turn if question.code else without_calls(last_turn)


@dataclass(frozen=True, kw_only=True)
class Group:
    """The rollouts of one problem. If the problem failed there are none, and `error` says why."""

    id: str
    rollouts: list[Rollout]
    logprobs_kind: str
    """"raw": before temperature and truncation. "processed": after them."""
    max_tokens: int
    usage: Usage
    """With that of its stragglers."""
    stragglers: list[Rollout] = field(default_factory=list)
    """The extra traces that were cut once enough had finished."""
    error: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def useful(self) -> bool:
        """Whether its rewards differ, so that it gives a gradient."""
        return differ(rollout.reward for rollout in self.rollouts)


def differ(rewards: Iterable[float | None]) -> bool:
    """By more than rounding, also in float32. Standardising would blow that up to a signal."""
    known = [reward for reward in rewards if reward is not None]
    return bool(known) and not isclose(min(known), max(known), rel_tol=1e-6, abs_tol=1e-9)
