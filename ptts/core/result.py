"""What comes back for a problem: the answer and the bill."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from ptts.core.kept import KeptTrace

RESULT_FORMAT = 1

_IF_ASKED_FOR = ("modelled", "fields", "votes", "probe_tokens", "traces")


@dataclass(slots=True, kw_only=True)
class Usage:
    """All that a problem cost, whether or not it ended up in the answer."""

    generated_tokens: int = 0
    """Every token decoded: probes, cancelled traces and overshoot included."""
    sequential_tokens: int = 0
    """The longest chain of decoding that had to happen in order."""
    prefill_tokens: int = 0
    """Prompt tokens that were not found in the cache."""
    verifier_tokens: int = 0
    """Tokens read by judges and reward models."""
    traces_started: int = 0
    traces_cancelled: int = 0
    drafted_tokens: int = 0
    """Tokens that a drafter proposed to the model."""
    accepted_tokens: int = 0
    """Those of them that the model kept. They are among `generated_tokens`."""
    tool_calls: int = 0
    """Calls that traces made, malformed ones included."""
    tool_executions: int = 0
    """Runs of a tool: fewer where traces shared one, more where a guess was wrong."""
    tool_seconds: float = 0.0
    """The sum over those runs, which may overlap."""
    seconds: float = 0.0

    def add(self, other: "Usage") -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


@dataclass(frozen=True, kw_only=True)
class Modelled:
    """What a replayed problem took on a modelled GPU. None of it was measured."""

    gpu_seconds: float
    """Its share of the card's time. The shares of a run add up to the whole."""
    wait_seconds: float
    """From its admission to its answer, beside whatever else ran."""
    cache_full: float
    """The share of the KV cache that running requests held, on average over `gpu_seconds`."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of one problem. Its attributes mirror a line of a results file."""

    format: int = RESULT_FORMAT
    id: str
    answer: str | None = None
    text: str = ""
    correct: bool | None = None
    undecided: bool = False
    """Whether `correct` is None because the grader gave up, and not for lack of a reference."""
    compared_as: str | None = None
    """The way in which the answer was compared with others, such as `maths` or `text`."""
    confidence: float = 0.0
    stop_reason: str
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    notes: tuple[str, ...] = ()
    """What deserves a mention but is no failure, such as a token limit that had to be lowered."""
    modelled: Modelled | None = None
    """Only with a modelled GPU, and only then in the line."""
    fields: Mapping[str, Any] | None = None
    """The input's columns that `--keep-fields` names."""
    votes: Mapping[str, float] | None = None
    """By answer, the leader first. This and the next two are there only with `keep_traces`."""
    probe_tokens: int | None = None
    """Generated for no trace: by probes, trials and a judge's verdicts."""
    traces: tuple[KeptTrace, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        line = asdict(self) | {"notes": list(self.notes)}
        if self.traces is not None:
            line["traces"] = list(line["traces"])
        return {
            k: value for k, value in line.items() if value is not None or k not in _IF_ASKED_FOR
        }

    @classmethod
    def from_dict(cls, line: Mapping[str, Any]) -> Self:
        known = {spec.name: line[spec.name] for spec in fields(cls) if spec.name in line}
        known.update(usage=Usage(**line["usage"]), notes=tuple(line["notes"]))
        if modelled := line.get("modelled"):
            known["modelled"] = Modelled(**modelled)
        if (traces := line.get("traces")) is not None:
            known["traces"] = tuple(map(KeptTrace.from_dict, traces))
        return cls(**known)
