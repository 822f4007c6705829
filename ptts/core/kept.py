"""A trace as a result keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

Fate = Literal["finished", "truncated", "cancelled", "continued", "lost"]


@dataclass(frozen=True, slots=True, kw_only=True)
class KeptTrace:
    """Its attributes mirror an entry of `traces` in a results file."""

    id: str
    """Its place in the problem's tree: `3` is the fourth sample, and `3.0` its first fork."""
    parent: str | None = None
    """The id of the trace that it was forked from."""
    role: str | None = None
    """None for an attempt by the main model."""
    text: str = ""
    """As far as the strategy saw it, with what it inherited."""
    answer: str | None = None
    correct: bool | None = None
    """None without a reference, if the grader gave up, or if the trace did not finish."""
    score: float | None = None
    """The last that the verifier gave it."""
    fate: Fate
    """A `continued` one was halted, and others go on from it. A `lost` one is that of a server
    that failed, or stands for all that a lost replica had decoded."""
    chosen: bool = False
    """Whether the result shows its text."""
    tokens: int
    """Its part of the bill: none that it inherited or was given, and all that ran past its stop."""
    length: int = 0
    """The tokens of `text`."""
    probes: tuple[tuple[int, str | None], ...] = ()
    """Each length at which it was probed, and the answer that it gave there."""
    calls: tuple[dict[str, Any], ...] = ()
    """Each call's `name` and `arguments`, and its result: `output`, `ok`, and `at` a length."""

    @classmethod
    def from_dict(cls, entry: Mapping[str, Any]) -> Self:
        known = {spec.name: entry[spec.name] for spec in fields(cls) if spec.name in entry}
        known["probes"] = tuple(map(tuple, known.get("probes", ())))
        known["calls"] = tuple(known.get("calls", ()))
        return cls(**known)
