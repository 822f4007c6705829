"""A trace as its strategy sees it: only as far as the strategy's clock has come."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ptts.core.tokens import Token
from ptts.core.tools import ToolCall
from ptts.runtime.exchange import Exchange, own_length, own_spans, own_text
from ptts.runtime.source import Generation, Place
from ptts.runtime.trace_state import Status, TraceState


class Trace:
    """One line of reasoning. A strategy reads it here, and steers it through its `Context`."""

    def __init__(self, state: TraceState) -> None:
        self.place = state.place
        """Its place in the problem's tree. Traces sort by it, whichever finishes first."""
        self._state = state

    def __repr__(self) -> str:
        return f"<Trace {'.'.join(map(str, self.place))}: {self.status}, {self.length} tokens>"

    @property
    def _generation(self) -> Generation:
        generation = self._state.generation
        generation.was_read = True
        return generation

    @property
    def length(self) -> int:
        """Its tokens, with those inherited from a parent or given as a prefix."""
        return self._state.length

    @property
    def own_length(self) -> int:
        """Its tokens without those that tools have inserted."""
        return own_length(self._state.generation.exchanges, self._state.length)

    @property
    def status(self) -> Status:
        return self._state.status

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def truncated(self) -> bool:
        """Whether it finished by running out of tokens, or by being lost."""
        return self.finished and self._generation.finish in ("cutoff", "lost")

    @property
    def lost(self) -> bool:
        """Whether a server failed on it for good. It has then finished, with no answer."""
        return self.finished and self._generation.finish == "lost"

    @property
    def text(self) -> str:
        return self._generation.text(self.length)

    @property
    def reply(self) -> str:
        """Its text without the thinking, and so empty while it still thinks."""
        return self._generation.parts(self.length).reply.strip()

    @property
    def thinking(self) -> str:
        """Its thinking so far, without the markers."""
        return self._generation.parts(self.length).thought

    @property
    def latest(self) -> str:
        """The text that it has decoded since it last started or resumed."""
        before = (
            "" if self._state.is_view else self._generation.text(self._state.times.resumed_with)
        )
        return self.text[len(before) :]

    @property
    def answer(self) -> str | None:
        """The canonical answer; None until it has finished, or if none can be read."""
        return self._state.answer

    @property
    def prompt_ids(self) -> list[int]:
        return list(self._generation.prompt_ids)

    @property
    def ids(self) -> list[int]:
        return self.ids_from(0)

    @property
    def mask(self) -> list[int]:
        """1 for each token that was sampled, 0 for each that was given."""
        mask = [1] * (length := self.length)
        for span in self._generation.inserted:
            mask[span.start : span.stop] = [0] * len(span)
        return mask[:length]

    @property
    def logprobs(self) -> list[float]:
        return self._generation.tokens.require().logprobs[: self.length].tolist()

    @property
    def confidences(self) -> list[float]:
        """Of all its tokens but those that tools have inserted."""
        values = self._generation.tokens.require(confidences=True).confidences
        spans = own_spans(self._generation.exchanges, 0, self.length)
        return [value for span in spans for value in values[span.start : span.stop]]

    @property
    def exchanges(self) -> list[Exchange]:
        """Each insertion of tools' output so far, with its calls and their results."""
        length = self.length
        return [each for each in self._generation.exchanges if each.span.start < length]

    @property
    def calls(self) -> list[ToolCall]:
        """Those that have had their results, or that it finished on under `tools="offer"`."""
        answered = [call for each in self.exchanges for call, _ in each.answered]
        return [*answered, *(self._generation.offered if self.finished else ())]

    @property
    def spans(self) -> list[tuple[int, int]]:
        """From when to when it decoded, in sequential tokens."""
        return self._state.spans

    @property
    def recorded_reward(self) -> float | None:
        """Not public. What a recording says that a reward model gave the whole trace."""
        return self._generation.reward if self.finished else None

    @property
    def lineage(self) -> list[tuple[Place, int]]:
        """Not public. Each ancestor, and then itself, with the length up to which it was taken."""
        return [*self._state.lineage, (self.place, self.length)]

    def ids_from(self, start: int) -> list[int]:
        """Not public. `ids[start:]`, without the work for the rest."""
        return self._generation.tokens.ids[start : self.length].tolist()

    def mean(self, statistic: Literal["logprobs", "confidences"]) -> float:
        """Over the tokens that were sampled."""
        tokens = self._generation.tokens.require(confidences=statistic == "confidences")
        length, inserted = self.length, self._generation.inserted
        given = sum(len(range(span.start, min(span.stop, length))) for span in inserted)
        # Those that were given have zeros.
        total = np.frombuffer(getattr(tokens, statistic)[:length], np.float32).sum(dtype=float)
        return float(total) / max(length - given, 1)

    @property
    def own_text(self) -> str:
        """Not public. Its last turn, without any tool's output."""
        text, exchanges = self.text, self.exchanges
        edges = sorted({edge for each in exchanges for edge in (each.span.start, each.span.stop)})
        at = {edge: len(self.text_at(edge)) for edge in edges} | {0: 0, self.length: len(text)}
        return own_text(exchanges, self.length, "", lambda a, b: text[at.get(a) : at.get(b)])

    def text_at(self, length: int) -> str:
        """Not public. Its text when it had an earlier length."""
        return self._generation.text(min(length, self.length))

    def time_at(self, length: int) -> int:
        """Not public. When it came to have an earlier length."""
        return self._state.times.time_of(length)

    def latest_tokens(self) -> Sequence[Token]:
        """Not public. Those that it has sampled since it last started or resumed."""
        generation = self._generation
        spans = own_spans(generation.exchanges, self._state.times.resumed_with, self.length)
        return [Token(generation.tokens, at) for span in spans for at in span]

    def tokens(self, start: int = 0) -> Sequence[Token]:
        """Its tokens from `start` on, which may count from the end."""
        return [Token(self._generation.tokens, at) for at in range(self.length)[start:]]
