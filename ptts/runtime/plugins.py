"""The base classes of what a user can plug in, and how a `Context` calls a verifier."""

from __future__ import annotations

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence, Sized
from dataclasses import dataclass
from math import inf, isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from ptts.concurrency.functions import UserFunctions
from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.options import Configurable
from ptts.core.tool_format import Answered
from ptts.runtime.choice import Choice
from ptts.runtime.digest import digest
from ptts.runtime.trace import Trace

if TYPE_CHECKING:
    from ptts.runtime.context import Context

NO_SCORE = -inf
"""That of a trace which could not be read. It ranks last, and weighs nothing."""


class Strategy(Configurable, ABC):
    """A method of solving one problem. Make it a frozen dataclass: its fields are its options."""

    default_aggregator: ClassVar[str] = "majority"
    """What `ctx.choose` uses unless the run names another."""

    samples_differ: ClassVar[bool] = True
    """Whether it counts on sampling to make its n traces differ. If so, greedy is refused."""

    traces_answer: ClassVar[bool] = True
    """Whether any trace's answer is one to the problem, which a budget's stop may fall back on."""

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


class Guesser(Configurable, ABC):
    """Starts a trace's next tool call before the trace has made it."""

    @property
    def needs(self) -> Needs:
        return Needs(tools=True)

    @abstractmethod
    async def guess(self, ctx: Context, done: Answered) -> None:
        """Runs beside each turn, and gives calls to `ctx.guess`. `done` are the trace's so far."""


class Plugins(NamedTuple):
    """The plug-ins that one call uses."""

    strategy: Strategy
    aggregator: Aggregator
    verifier: Verifier | None
    functions: UserFunctions
    guesser: Guesser | None = None


@runtime_checkable
class Preparing(Protocol):
    """A grader that must sample before it can compare, as for the tests of a program."""

    async def prepare(self, ctx: Context) -> None:
        """Runs once, before two answers are first compared. What it samples is billed."""


def checked_scores(scores: Sequence[Any], traces: int, giver: str = "the verifier") -> list[float]:
    """A verifier's fault must fail its problem, and never pass for a low score."""
    if not isinstance(scores, Sized) or len(scores) != traces:
        raise UsageError(f"{giver} must give one score for each of {traces} traces")
    for score in scores:
        if not isinstance(score, Real) or not isfinite(score):
            raise UsageError(f"{giver} gave {reprlib.repr(score)}, not a finite number")
    return [float(score) for score in scores]


class TextVerifier(Verifier):
    """One that has a model read each trace."""

    @abstractmethod
    async def read(self, ctx: Context, texts: Sequence[str]) -> Sequence[float | None]:
        """Each text's score. One that is too long gets None, as its flaw could be in any part."""

    def views(self, traces: Sequence[Trace], *, whole: bool) -> list[str | None]:
        """The same part of each, so that their scores compare: the reply, or else all that it
        has said. A trace that ended while it thought has no reply to show."""
        if not whole and any(replies := [trace.reply or None for trace in traces]):
            return replies
        # Never with the markers of the thinking: a chat template may drop all that they enclose.
        return ["\n\n".join(filter(None, [trace.thinking, trace.reply])) for trace in traces]

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        views = self.views(traces, whole=not all(trace.finished for trace in traces))
        return await self.score_views(ctx, views)

    async def score_views(self, ctx: Context, views: Sequence[str | None]) -> list[float]:
        texts = [view for view in views if view is not None]
        read = zip(texts, await self.read(ctx, texts), strict=True)
        scores: dict[str | None, float] = {text: s for text, s in read if s is not None}
        checked_scores(list(scores.values()), len(scores))
        return [scores.get(view, NO_SCORE) for view in views]


@dataclass
class Scorer:
    """One branch's use of the run's verifier."""

    _verifier: Verifier | None
    _known: dict[Hashable, float]
    """By the digest of the text that was read, or else by the trace and its length. Under a trace
    itself stands its last score."""
    searching: bool = False
    """Whether it has scored an unfinished trace since the aggregator last chose."""

    @property
    def verifier(self) -> Verifier:
        if self._verifier is None:
            raise UsageError("this run has no verifier: set `needs = Needs(scores=True)`")
        return self._verifier

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        scores = await self._score(ctx, traces)
        self._known.update(zip(traces, scores, strict=True))
        return scores

    async def _score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        verifier, known = self.verifier, self._known
        if isinstance(verifier, TextVerifier):
            # A search compares across its rounds, so even a round of finished traces is read whole.
            self.searching |= not all(trace.finished for trace in traces)
            views = verifier.views(traces, whole=self.searching)
            digests = {view: digest(view) for view in views}
            if unread := [view for view, key in digests.items() if key not in known]:
                read = await verifier.score_views(ctx, unread)
                known.update(zip(map(digests.__getitem__, unread), read, strict=True))
            return [known[digests[view]] for view in views]
        keys = [(trace, trace.length) for trace in traces]
        if new := [key for key in dict.fromkeys(keys) if key not in known]:
            scores = await verifier.score(ctx, [trace for trace, _ in new])
            known.update(zip(new, checked_scores(scores, len(new)), strict=True))
        return [known[key] for key in keys]

    def weights(self, scores: Sequence[float]) -> list[float]:
        weights = [0.0 if score == NO_SCORE else self.verifier.weight(score) for score in scores]
        if (least := min(weights, default=0)) < 0:
            raise UsageError(
                f"this method needs scores of 0 or more, and the verifier gave {least}"
            )
        return weights
