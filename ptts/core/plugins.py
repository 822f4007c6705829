"""The protocols of what a user can plug in, and how each says what it needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ptts.core.options import Configurable

if TYPE_CHECKING:
    from ptts.core.context import Context
    from ptts.core.trace import Trace

Item_contra = TypeVar("Item_contra", bound=Hashable, contravariant=True)
Value_co = TypeVar("Value_co", covariant=True)


class Helper(Protocol[Item_contra, Value_co]):
    """A model beside the generator. Equal helpers are loaded once, so it must be hashable."""

    def load(self) -> Callable[[Sequence[Item_contra]], Sequence[tuple[Value_co, int]]]:
        """A function from a batch to each item's value and the tokens that it cost."""


@dataclass(frozen=True)
class Needs:
    """What a plug-in asks of a run. It is checked and loaded before any work starts."""

    features: tuple[str, ...] = ()
    """Of the engine: "text", "forks" (which covers resuming and new prompts) or "probes"."""
    logprobs: int | None = None
    """0 for those of the sampled tokens, k for those of the k likeliest as well."""
    helpers: tuple[Helper[Any, Any], ...] = ()

    def __or__(self, other: Needs) -> Needs:
        widths = [k for k in (self.logprobs, other.logprobs) if k is not None]
        return Needs(
            (*self.features, *other.features),
            max(widths, default=None),
            (*self.helpers, *other.helpers),
        )


def needs_of(plugin: object) -> Needs:
    return getattr(plugin, "needs", Needs())


@dataclass(frozen=True)
class Choice:
    """What a strategy returns."""

    answer: str | None
    text: str
    confidence: float = 0.0
    stop_reason: str = "finished"

    @classmethod
    def of(cls, trace: Trace, confidence: float = 1.0, stop_reason: str = "finished") -> Choice:
        answer = trace.answer
        return cls(answer, trace.text, 0.0 if answer is None else confidence, stop_reason)


class Strategy(Configurable, ABC):
    """A method of solving one problem. Make it a frozen dataclass: its fields are its options."""

    @property
    def needs(self) -> Needs:
        return Needs()

    @abstractmethod
    async def solve(self, ctx: Context) -> Choice:
        """Whatever still runs when this returns is cancelled."""


class Aggregator(Protocol):
    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        """Pick the winner among finished traces, which come in sample order."""


class Grader(Protocol):
    """Reads and compares the answers of one kind of problem."""

    def extract(self, text: str, *, truncated: bool) -> str | None:
        """The answer that a reply gives, in canonical form."""

    async def same(self, first: str, second: str) -> bool:
        """Whether two answers are equivalent. It raises `UndecidedError` if it cannot tell."""
