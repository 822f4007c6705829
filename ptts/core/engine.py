"""What an engine must do: token ids in, token ids out, one step at a time.

Strategies never meet this interface. It is for those who add an engine.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from ptts.core.decoding import Decoding
from ptts.core.grader import Grader
from ptts.core.problem import Question
from ptts.core.sampling import Sampling
from ptts.core.thinking import Thinking
from ptts.core.tokens import Statistics, Watch
from ptts.core.tool_format import ToolFormat
from ptts.core.tools import ToolSpec

LogprobsKind = Literal["raw", "processed"]
"""Whether log-probabilities are taken before temperature, truncation and penalties, or after."""


@dataclass(slots=True)
class Request:
    id: int
    prompt: Sequence[int]
    sampling: Sampling
    max_tokens: int
    """The limit for this request. That of `sampling` is for the whole trace."""
    seed: int
    logprobs: int | None = None
    """None for no statistics, 0 for the sampled token's, k for the k likeliest as well."""
    logprobs_kind: LogprobsKind | None = None
    """One of `Capacity.logprobs`. None for the engine's default."""
    alternatives: bool = False
    """Whether those k tokens are read, and not only the confidence that they make."""
    origin: tuple[int, ...] = ()
    """The problem's position in the input, then the trace's place: for scripted engines."""
    scored: int = 0
    """How many of the prompt's last tokens need their log-probabilities. Feature: "scoring"."""
    decoding: Decoding | None = None
    reply_from: int = 0
    """Where in `prompt` the reply begins."""
    asked: frozenset[str] = frozenset()
    """The sampling values that the user or the strategy set. The rest are the model's defaults."""
    schema: str | None = None
    """A JSON schema for what follows any thinking. Feature: "schemas"."""
    priority: int = 0
    """For an engine that queues or preempts: the lower goes first. Probes have the lowest."""


class Block(NamedTuple):
    """Tokens that a diffusion model gave all at once, and the passes that they took."""

    tokens: int
    passes: int


@dataclass(slots=True)
class Output:
    """What one request gained in one step."""

    id: int
    tokens: list[int] = field(default_factory=list)
    finish: Literal["end", "limit", "halt", "abort"] | None = None
    """Engines report "end" or "limit", in the same output as the last token."""
    prefilled: int = 0
    """Prompt tokens that had to be computed, reported once."""
    statistics: Statistics | None = None
    surplus: int = 0
    """Trailing tokens that came after a stop condition: billed, and then dropped."""
    error: BaseException | None = None
    scores: Sequence[float] = ()
    """For `Request.scored`, in the first output."""
    states: Sequence[Sequence[float]] = ()
    """Under latent decoding, the hidden states that the first of `tokens` stand for."""
    drafted: int = 0
    """Draft tokens that the model checked, under speculation."""
    accepted: int = 0
    """Those of `tokens` that were drafts, and so took no pass of their own."""
    blocks: Sequence[Block] = ()
    """How `tokens` came, where an engine knows that it was not one a pass."""

    def absorb(self, later: "Output") -> None:
        """Become what the request gained in both steps."""
        self.tokens += later.tokens
        if later.drafted:
            self.drafted += later.drafted
            self.accepted += later.accepted
        if more := later.statistics:
            self.statistics = self.statistics.join(more) if self.statistics else more
        # As `is_eventful`, whose call would cost 4% of the runtime's time for a token.
        finished = later.finish or later.error
        if finished or later.prefilled or later.states or later.scores or later.blocks:
            self.finish, self.error, self.surplus = later.finish, later.error, later.surplus
            self.prefilled += later.prefilled
            self.blocks = [*self.blocks, *later.blocks]
            self.scores, self.states = self.scores or later.scores, [*self.states, *later.states]

    def is_eventful(self) -> bool:
        """Whether it holds more than tokens and their statistics. Nearly all do not."""
        return bool(
            self.finish or self.error or self.prefilled or self.states or self.scores or self.blocks
        )


@dataclass(frozen=True, kw_only=True)
class Capacity:
    context_length: int
    kv_tokens: int
    """How many tokens the KV cache holds."""
    max_requests: int
    """How many requests decode at once."""
    max_logprobs: int = 20
    logprobs: tuple[LogprobsKind, ...] = ("raw",)
    """The kinds that it can give, its default first."""
    preempts: bool = False
    """Whether it sets a request back when the cache is full, where another would fail."""
    penalises_whole_reply: bool = False
    """Whether a presence penalty also counts the part of a reply that came in the prompt."""
    speculates: bool = False
    """Whether it checks drafts, with a sampler that has no `min_p`."""


class PromptFormat(Protocol):
    """How one model is spoken to."""

    sampling: Sampling
    """What its makers recommend, with a limit that no ordinary reply reaches."""
    length_scale: int
    """About twice the length of a usual trace."""
    thinking: Thinking

    def instruction(self, grader: Grader) -> str:
        """What is added to a question so that the answer can be found."""

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        """The prompt's ids, and any opening of the reply that the template has already made."""

    def with_switches(self, switches: Mapping[str, Any]) -> "PromptFormat":
        """With these arguments of the chat template. One that would do nothing is refused."""

    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Sequence[int]) -> str:
        """Text with thinking tags kept, and end-of-sequence tokens left out."""

    def probe_prompt(self, text: str) -> "ProbePrompt":
        """How to make a trace that has got as far as `text` say its answer at once."""

    def tool_format(self, name: str | None, tools: Sequence[ToolSpec]) -> ToolFormat:
        """How it calls these tools: in the named format, or else in its family's."""


@dataclass(frozen=True)
class ProbePrompt:
    text: str
    max_tokens: int
    done: Watch
    lead: str = ""
    """What comes before `text`: the end of any thinking, or a line break."""


class Engine(Protocol):
    """A continuously batched model. One thread makes it, calls it and closes it."""

    name: str
    features: frozenset[str]
    capacity: Capacity

    @property
    def format(self) -> PromptFormat: ...

    def add(self, request: Request) -> None:
        """Queue a request. An exception fails that request alone."""

    def abort(self, ids: Sequence[int]) -> Sequence[Output] | None:
        """An engine that decodes ahead of `step` returns what these had gained, for the bill."""

    def step(self) -> list[Output]:
        """Decode once. It is called only while some request is unfinished."""

    def preemptions(self) -> int | None:
        """How often a request has lost its cache for lack of room; None if that is not known."""

    def close(self) -> None: ...


@runtime_checkable
class Trainable(Protocol):
    """An engine whose weights can change. It has no request while one of these is called."""

    def load_weights(self, weights: Any) -> None:
        """From a state dict or a folder, or None if they were changed in place. It wakes the
        engine, and forgets whatever was cached. A `UsageError` means that nothing has changed."""

    def sleep(self, discard_weights: bool) -> None: ...

    def wake(self) -> None: ...
