"""The answer that a strategy or an aggregator has chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ptts.runtime.trace import Trace


@dataclass(frozen=True)
class Choice:
    """What a strategy returns."""

    answer: str | None
    text: str
    confidence: float = 0.0
    stop_reason: str = "finished"
    trace: Trace | None = field(default=None, kw_only=True, compare=False, repr=False)
    """The one whose text it shows."""
    votes: Mapping[str, float] | None = field(default=None, kw_only=True, compare=False, repr=False)
    """Those of the tally that it won."""

    @classmethod
    def of(cls, trace: Trace, confidence: float = 1.0, stop_reason: str = "finished") -> "Choice":
        answer = trace.answer
        confidence = 0.0 if answer is None else confidence
        return cls(answer, trace.text, confidence, stop_reason, trace=trace)
