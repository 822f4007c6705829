"""What an engine must do: token ids in, token ids out, one step at a time.

Strategies never meet this interface. It is for those who add an engine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ptts.core.plugins import Grader
from ptts.core.problem import Question
from ptts.core.sampling import Sampling
from ptts.core.tokens import Statistics
from ptts.core.watch import Watch


@dataclass(slots=True)
class Request:
    id: int
    prompt: list[int]
    sampling: Sampling
    max_tokens: int
    """The limit for this request. That of `sampling` is for the whole trace."""
    seed: int
    logprobs: int | None = None
    """None for no statistics, 0 for the sampled token's, k for the k likeliest as well."""
    origin: tuple[int, ...] = ()
    """The problem's position in the input, then the trace's place in its tree."""


@dataclass(slots=True)
class Output:
    """What one request gained in one step."""

    id: int
    tokens: Sequence[int] = ()
    finish: Literal["end", "limit", "halt", "abort"] | None = None
    """Engines report "end" or "limit", in the same output as the last token."""
    prefilled: int = 0
    """Prompt tokens that had to be computed, reported once."""
    statistics: Statistics | None = None
    surplus: int = 0
    """Trailing tokens that came after a stop condition: billed, and then dropped."""
    error: BaseException | None = None


@dataclass(frozen=True, kw_only=True)
class Capacity:
    context_length: int
    kv_tokens: int
    """How many tokens the KV cache holds."""
    max_requests: int
    """How many requests decode at once."""
    max_logprobs: int = 20


class Format(Protocol):
    """How one model is spoken to."""

    sampling: Sampling
    """What its makers recommend."""

    def instruction(self, grader: Grader) -> str:
        """What is added to a question so that the answer can be found."""

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        """The prompt's ids, and any opening of the reply that the template has already made."""

    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Sequence[int]) -> str:
        """Text with thinking tags kept, and end-of-sequence tokens left out."""

    def cue(self, text: str) -> "Cue":
        """How to make a trace that has got as far as `text` say its answer at once."""


@dataclass(frozen=True)
class Cue:
    text: str
    max_tokens: int
    done: Watch


class Engine(Protocol):
    """A continuously batched model. One thread makes it, calls it and closes it."""

    name: str
    features: frozenset[str]
    capacity: Capacity

    @property
    def format(self) -> Format: ...

    def add(self, request: Request) -> None:
        """Queue a request. An exception fails that request alone."""

    def abort(self, ids: Sequence[int]) -> None: ...

    def step(self) -> list[Output]:
        """Decode once. It is called only while some request is unfinished."""

    def preemptions(self) -> int | None:
        """How often a request has lost its cache for lack of room; None if that is not known."""

    def close(self) -> None: ...
