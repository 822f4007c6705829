"""Traces that were sampled once, so that any strategy can be tried on them without a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

RECORDING_FORMAT = 2
"""Only a line with tool calls has 2, as a reader of format 1 would take output for an answer."""


class RecordedTrial(NamedTuple):
    tokens: int
    """Those before the "Wait" at which it was made."""
    answer: str | None
    confidence: float


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    name: str
    arguments: Mapping[str, Any]
    output: str
    ok: bool = True
    tokens: int
    """Those that had been sampled when it was made."""
    latency: int = 0
    execution: str | None = None
    """The same for all calls of a problem that shared one. None if it was refused."""
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class RecordedExchange:
    """One insertion of results. The last two fields are as in `Insertion`."""

    tokens: int
    """Those that were sampled before it."""
    wait: int = 0
    """On the clock, in tokens."""
    characters: tuple[int, int] = (0, 0)
    """Where it stands in the sample's text."""
    calls: tuple[RecordedCall, ...] = ()
    stands_for: str = ""
    new_turn: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    tokens: int
    """Without those that tools inserted, as is all that is counted in tokens here."""
    answer: str | None = None
    answer_in_text: bool = False
    """True where no answer was stored, not even a null, so that it must be read from `text`."""
    text: str | None = None
    truncated: bool = False
    probes: Sequence[str | None] | None = None
    """`probes[k]` came after `(k + 1) * probe_every` tokens, and the last holds until the end."""
    trials: Sequence[RecordedTrial] | None = None
    reward: float | None = None
    logprobs: Sequence[float] | None = None
    confidences: Sequence[float] | None = None
    """For each token, minus the mean log-probability of the `confidence_k` likeliest."""
    exchanges: Sequence[RecordedExchange] = ()

    def characters(self, length: int) -> int:
        """How much of `text` it has at a length. The tokens of a stretch have even shares of it."""
        first, start, last, stop = 0, 0, self.tokens, len(self.text or "")
        for each in self.exchanges:
            if length <= each.tokens:
                last, stop = each.tokens, each.characters[0]
                break
            first, start = each.tokens, each.characters[1]
        return start + (stop - start) * (length - first) // max(last - first, 1)

    def part(self, start: int, stop: int, *, last_turn: bool = False) -> str:
        """What the model wrote in some of its tokens, or else all that an answer is read from."""
        text, own, at = self.text or "", "", self.characters(start)
        for each in self.exchanges:
            if start <= each.tokens < stop:
                own += text[at : each.characters[0]]
                if last_turn:
                    own = own * (not each.new_turn) + each.stands_for
                at = each.characters[1]
        return own + text[at : self.characters(stop)]

    @property
    def own_text(self) -> str:
        """Its last turn, without any tool's output."""
        return self.part(0, self.tokens, last_turn=True) if self.exchanges else self.text or ""


@dataclass(frozen=True, kw_only=True)
class Recording:
    samples: Sequence[Sample]
    probe_every: int | None = None
    confidence_k: int | None = None
    length_scale: int | None = None
    """That of the run that made it, where the file says."""
