"""Where traces come from: a live model or a recording. The same strategy code runs on both."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from ptts.core.decoding import Decoding
from ptts.core.problem import Question
from ptts.core.thinking import Parts
from ptts.core.tokens import Condition, Tokens
from ptts.core.tools import ToolCall
from ptts.runtime.clock import Clock
from ptts.runtime.exchange import Exchange
from ptts.runtime.playback import Playback
from ptts.runtime.token_times import TokenTimes

Place = tuple[int, ...]
"""A trace's place in its problem's tree. Places give the order of samples, and their seeds."""
Finish = Literal["end", "cutoff", "halt", "lost"]
ToolMode = Literal["run", "offer", "none"]
"""Whether a trace's calls are run, or end it, or whether it is told of no tools."""


class Splice(NamedTuple):
    """Another's tokens, from where the new one forks up to `length`, as they were sampled."""

    generation: "Generation"
    length: int


Piece = str | int | Splice


class Generation(Protocol):
    """All that has been decoded for one trace, which may be more than its strategy has seen."""

    length: int
    finish: Finish | None
    """Why it stopped; None while it decodes."""
    prompt_ids: Sequence[int]
    reward: float | None
    """What a reward model gave the whole trace, where a recording has kept that."""
    was_read: bool
    """Whether its strategy has looked at it, so that no other sample may take its place."""

    @property
    def tokens(self) -> Tokens: ...

    @property
    def inserted(self) -> Sequence[range]:
        """The positions of tokens that were given and not sampled."""

    @property
    def exchanges(self) -> Sequence[Exchange]:
        """Those of them that tools inserted, with the calls."""

    @property
    def offered(self) -> Sequence[ToolCall]:
        """The calls that it finished on, where tools were only offered."""

    def decode(
        self, clock: Clock, times: TokenTimes, limit: int | None, halt: Condition | None
    ) -> None:
        """`times` has this start. The generation adds any waits, insertions and passes to it."""

    def watch(self) -> None:
        """A token condition is about to read it, so `length` must not run ahead of the bill."""

    def pause(self, paused: bool) -> None:
        """Decode no further for now, where it could go on later. Its strategy is not told."""

    def stop_at(self, length: int) -> None:
        """Stop for good at this length, and give up the cache."""

    def fork(
        self, place: Place, length: int, suffix: Sequence[Piece], sampling: Mapping[str, Any]
    ) -> "Generation": ...

    def probe(self, place: Place, length: int) -> "Generation":
        """A generation that, once decoded, answers as this one would have at `length`."""

    def trial(self, place: Place, length: int) -> "Generation":
        """Like `probe`, in place of a "Wait", and with a `confidence`."""

    def confidence(self) -> float:
        """That of a trial that has finished."""

    def recorded_waits(self) -> Sequence[int] | None:
        """The lengths at which a recording has trials. None for a live model."""

    def text(self, length: int) -> str: ...

    def parts(self, length: int) -> Parts:
        """Its text, as thinking and reply."""

    def answer(self) -> str | None:
        """The answer of a generation that has finished."""


@dataclass(frozen=True)
class StartRequest:
    """How a strategy wants some traces to begin."""

    question: Question | None
    """None for the problem itself, with the answer instruction."""
    prefix: str
    sampling: Mapping[str, Any]
    think: bool = True
    verdict: bool = False
    """One token with its alternatives, for a judge: it skips the queue and is billed as such."""
    scored: str = ""
    """For a verdict: text after the prefix, whose log-probabilities are wanted."""
    decoding: Decoding | None = None
    probe_at: Sequence[int] = field(default=(), compare=False)
    """The lengths, in order, at which the traces are likely to be probed."""
    tools: ToolMode = field(default="run", compare=False)
    seed: Hashable = field(default=None, compare=False)
    """What the seeds derive from, in place of the traces' places."""


class TraceSource(Protocol):
    """One problem's supply of generations. It writes what they cost to that problem's bill."""

    features: frozenset[str]
    max_tokens: int
    length_scale: int
    probe_every: int
    instruction: str
    playback: Playback | None
    """None for a live model, which sets the pace itself."""

    @property
    def probe_tokens(self) -> int:
        """The most that one probe generates."""

    def encode(self, text: str) -> list[int]: ...

    def plain(self, text: str) -> str:
        """A tool's output, changed so that no prompt which quotes it gains a control token."""

    def room(
        self, question: Question | None = None, *, think: bool = True, tools: ToolMode = "run"
    ) -> int:
        """The tokens of the context that are left after a prompt, or after the problem itself."""

    def open(self, places: Sequence[Place], start: StartRequest) -> Sequence[Generation]: ...

    async def close(self) -> None:
        """Return once no request is left and the bill is complete."""
