"""Scoring traces: what a verifier is shown of them, and what is kept of its answers."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from ptts.core.errors import UsageError
from ptts.core.plugins import Verifier, checked_scores
from ptts.core.trace import Trace

if TYPE_CHECKING:
    from ptts.core.context import Context

NO_SCORE = -inf
"""That of a trace which could not be read. It ranks last, and weighs nothing."""


class TextVerifier(Verifier):
    """One that has a model read each trace."""

    @abstractmethod
    async def read(self, ctx: "Context", texts: Sequence[str]) -> Sequence[float | None]:
        """Each text's score. One that is too long gets None, as its flaw could be in any part."""

    def views(self, traces: Sequence[Trace], *, whole: bool) -> list[str | None]:
        """The same part of each, so that their scores compare: the reply, or else all that it
        has said. A trace that ended while it thought has no reply to show."""
        if not whole and any(replies := [trace.reply or None for trace in traces]):
            return replies
        # Never with the markers of the thinking: a chat template may drop all that they enclose.
        return ["\n\n".join(filter(None, [trace.thinking, trace.reply])) for trace in traces]

    async def score(self, ctx: "Context", traces: Sequence[Trace]) -> list[float]:
        views = self.views(traces, whole=not all(trace.finished for trace in traces))
        return await self.score_views(ctx, views)

    async def score_views(self, ctx: "Context", views: Sequence[str | None]) -> list[float]:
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
    """By the text that was read, or else by the trace and its length."""
    searching: bool = False
    """Whether it has scored an unfinished trace since the aggregator last chose."""

    @property
    def verifier(self) -> Verifier:
        if self._verifier is None:
            raise UsageError("this run has no verifier: set `needs = Needs(scores=True)`")
        return self._verifier

    async def score(self, ctx: "Context", traces: Sequence[Trace]) -> list[float]:
        verifier, known = self.verifier, self._known
        if isinstance(verifier, TextVerifier):
            # A search compares across its rounds, so even a round of finished traces is read whole.
            self.searching |= not all(trace.finished for trace in traces)
            views = verifier.views(traces, whole=self.searching)
            if unread := [view for view in dict.fromkeys(views) if view not in known]:
                known.update(zip(unread, await verifier.score_views(ctx, unread), strict=True))
            return [known[view] for view in views]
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
