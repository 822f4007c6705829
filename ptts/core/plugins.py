"""The protocols of what a user can plug in, and how each says what it needs."""

from __future__ import annotations

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence, Sized
from dataclasses import KW_ONLY, dataclass, field
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from ptts.core.errors import UsageError
from ptts.core.options import Configurable

if TYPE_CHECKING:
    from ptts.core.context import Context
    from ptts.core.problem import Problem, Question
    from ptts.core.trace import Trace

Item_contra = TypeVar("Item_contra", bound=Hashable, contravariant=True)
Value_co = TypeVar("Value_co", covariant=True)


class Helper(Protocol[Item_contra, Value_co]):
    """A model beside the generator. Equal helpers are loaded once, so it must be hashable."""

    def load(self) -> Callable[[Sequence[Item_contra]], Sequence[tuple[Value_co, int]]]:
        """A function from a batch to each item's value and the tokens that it cost.

        If the function has a `close` method, that is called when the solver closes.
        """


@dataclass(frozen=True)
class Needs:
    """What a plug-in asks of a run. It is checked and loaded before any work starts."""

    features: tuple[str, ...] = ()
    """Of the engine, such as "text", "forks" or "probes". docs/extending.md lists them."""
    _: KW_ONLY
    logprobs: int | None = None
    """0 for those of the sampled tokens, k for confidences over the k likeliest as well."""
    alternatives: bool = False
    """Whether it reads those k tokens themselves."""
    helpers: tuple[Helper[Any, Any], ...] = ()
    scores: bool = False
    """Whether it calls `ctx.score` or `ctx.weigh`, so that the run must have a verifier."""
    roles: tuple[str, ...] = ()
    """The names that it passes to `ctx.role`."""

    def __post_init__(self) -> None:
        for name in ("features", "roles"):
            if isinstance(alone := getattr(self, name), str):
                object.__setattr__(self, name, (alone,))

    def __or__(self, other: Needs) -> Needs:
        widths = [k for k in (self.logprobs, other.logprobs) if k is not None]
        return Needs(
            (*self.features, *other.features),
            logprobs=max(widths, default=None),
            alternatives=self.alternatives or other.alternatives,
            helpers=(*self.helpers, *other.helpers),
            scores=self.scores or other.scores,
            roles=(*self.roles, *other.roles),
        )


def needs_of(plugin: object) -> Needs:
    return getattr(plugin, "needs", Needs())


def n_of(strategy: object) -> int:
    """A strategy without that option starts one trace."""
    return getattr(strategy, "n", 1)


@dataclass(frozen=True)
class Choice:
    """What a strategy returns."""

    answer: str | None
    text: str
    confidence: float = 0.0
    stop_reason: str = "finished"
    trace: Trace | None = field(default=None, kw_only=True, compare=False, repr=False)
    """The one whose text it shows."""

    @classmethod
    def of(cls, trace: Trace, confidence: float = 1.0, stop_reason: str = "finished") -> Choice:
        answer = trace.answer
        confidence = 0.0 if answer is None else confidence
        return cls(answer, trace.text, confidence, stop_reason, trace=trace)


class Strategy(Configurable, ABC):
    """A method of solving one problem. Make it a frozen dataclass: its fields are its options."""

    default_aggregator: ClassVar[str] = "majority"
    """What `ctx.choose` uses unless the run names another."""

    samples_differ: ClassVar[bool] = True
    """Whether it counts on sampling to make its n traces differ. If so, greedy is refused."""

    @property
    def needs(self) -> Needs:
        return Needs()

    @abstractmethod
    async def solve(self, ctx: Context) -> Choice:
        """Whatever still runs when this returns is cancelled."""


class Aggregator(Protocol):
    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        """Pick the winner among finished traces, with a tie going to the earlier."""


class Verifier(Configurable, ABC):
    """Says what traces are worth, finished or not. Higher is better."""

    @property
    def needs(self) -> Needs:
        return Needs(features=("text",))

    @abstractmethod
    async def score(self, ctx: Context, traces: Sequence[Trace]) -> Sequence[float]: ...

    def weight(self, score: float) -> float:
        """A score on a scale that starts at 0, for methods that add or multiply scores."""
        return score


def checked_scores(scores: Sequence[Any], traces: int, giver: str = "the verifier") -> list[float]:
    """A verifier's fault must fail its problem, and never pass for a low score."""
    if not isinstance(scores, Sized) or len(scores) != traces:
        raise UsageError(f"{giver} must give one score for each of {traces} traces")
    for score in scores:
        if not isinstance(score, Real) or not isfinite(score):
            raise UsageError(f"{giver} gave {reprlib.repr(score)}, not a finite number")
    return [float(score) for score in scores]


class Grader(ABC):
    """Reads and compares the answers to one question. It is never told the reference until the
    strategy has ended. A method that cannot reach a verdict raises `UndecidedError`."""

    @abstractmethod
    def extract(self, text: str, *, truncated: bool) -> str | None:
        """The answer that a reply gives, in canonical form. The thinking has been taken off."""

    @abstractmethod
    async def same(self, first: str, second: str) -> bool:
        """Whether two answers are equivalent."""

    def canonical(self, answer: str) -> str | None:
        """The form that `extract` would give to an answer that was stored bare."""
        return answer

    def instruction(self, for_maths: str) -> str:
        """What to add to the question, given what this model is told for a maths problem."""
        return for_maths

    async def prepare(self, ctx: Context) -> None:
        """Runs once, before two answers are first compared. What it samples is billed."""

    async def admits(self, answer: str) -> bool:
        """False for an answer that is known to be wrong without the reference. It gets no vote."""
        return True

    async def correct(self, answer: str, problem: Problem) -> bool:
        return problem.answer is not None and await self.same(answer, problem.answer)


Graders = Callable[["Question"], Grader]
