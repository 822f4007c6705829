"""A trace as its strategy sees it: only as far as the strategy's clock has come."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ptts.core.errors import UsageError
from ptts.core.tokens import Token
from ptts.core.watch import Condition, Watch, first_hit, new_watch
from ptts.runtime.clock import Clock
from ptts.runtime.source import Generation, Place


class Trace:
    """One line of reasoning. A strategy reads it here, and steers it through its `Context`."""

    def __init__(self, generation: Generation, place: Place, clock: Clock) -> None:
        self.place = place
        """Its place in the problem's tree. Traces sort by it, whichever finishes first."""
        self._generation = generation
        self._clock = clock
        self._offset = 0
        """The time at which it would have had no tokens, had it never paused."""
        self._cancelled = False
        self._forks = 0
        self._continued = False
        """Whether another trace goes on from it, or has taken its tokens in."""
        self._role: str | None = None
        """None for a trace of the main model."""
        self._starts: list[tuple[int, int]] = []
        """The time and the length at which each stretch of decoding began."""

    def __repr__(self) -> str:
        return f"<Trace {'.'.join(map(str, self.place))}: {self.status}, {self.length} tokens>"

    @property
    def length(self) -> int:
        """Its tokens, with those inherited from a parent or given as a prefix."""
        decoded, seen = self._generation.length, self._clock.now - self._offset
        return decoded if decoded < seen else seen  # `min` is slower, and this is the hot path

    @property
    def status(self) -> Literal["running", "halted", "finished", "cancelled"]:
        if self._cancelled:
            return "cancelled"
        generation = self._generation
        if generation.finish is None or self._clock.now - self._offset < generation.length:
            return "running"
        return "halted" if generation.finish == "halt" else "finished"

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def truncated(self) -> bool:
        """Whether it finished by running out of tokens."""
        return self.finished and self._generation.finish == "cutoff"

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
        before = self._generation.text(self._starts[-1][1])
        return self.text[len(before) :]

    @property
    def answer(self) -> str | None:
        """The canonical answer; None until it has finished, or if none can be read."""
        return self._generation.answer() if self.finished else None

    @property
    def prompt_ids(self) -> list[int]:
        return list(self._generation.prompt_ids)

    @property
    def ids(self) -> list[int]:
        return self._generation.tokens.ids[: self.length].tolist()

    @property
    def mask(self) -> list[int]:
        """1 for each token that was sampled, 0 for each that was given."""
        mask = [1] * self.length
        for span in self._generation.inserted:
            mask[span.start : span.stop] = [0] * len(span)
        return mask

    @property
    def logprobs(self) -> list[float]:
        return self._generation.tokens.require().logprobs[: self.length].tolist()

    @property
    def confidences(self) -> list[float]:
        return self._generation.tokens.require(confidences=True).confidences[: self.length].tolist()

    @property
    def spans(self) -> list[tuple[int, int]]:
        """From when to when it decoded, in sequential tokens."""
        ends = [length for _, length in self._starts[1:]] + [self.length]
        pairs = zip(self._starts, ends, strict=True)
        return [(time, time + end - start) for (time, start), end in pairs]

    def mean(self, statistic: Literal["logprobs", "confidences"]) -> float:
        """Over the tokens that were sampled."""
        tokens, length = (
            self._generation.tokens.require(confidences=statistic == "confidences"),
            self.length,
        )
        given = sum(
            len(range(span.start, min(span.stop, length))) for span in self._generation.inserted
        )
        # Those that were given have zeros.
        total = np.frombuffer(getattr(tokens, statistic), np.float32, length).sum(dtype=float)
        return float(total) / max(length - given, 1)

    def tokens(self, start: int = 0) -> Sequence[Token]:
        """Its tokens from `start` on, which may count from the end."""
        return [Token(self._generation.tokens, at) for at in range(self.length)[start:]]

    def _decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        if limit is not None and limit < 1:
            raise UsageError(f"a trace's limit must be at least 1 token, not {limit}")
        self._clock, self._offset = clock, clock.now - self._generation.length
        self._starts.append((clock.now, self._generation.length))
        self._generation.decode(clock, limit, halt)

    def _cancel(self) -> None:
        self._generation.stop_at(self.length)
        self._cancelled = True

    def _undo_after(self, time: int) -> bool:
        """Cancel it as of a time that its clock has reached. False if it had stopped by then."""
        unseen = sum(max(end - max(start, time), 0) for start, end in self.spans)
        if not unseen and self.status != "running":
            return False
        self._generation.stop_at(self.length - unseen)
        self._starts[1:] = [start for start in self._starts[1:] if start[0] < time]
        self._cancelled = True
        return True


class Milestone:
    """The event of a trace stopping or, before that, meeting a condition."""

    __slots__ = ("_length", "_scanned", "_trace", "_watch")

    def __init__(self, trace: Trace, until: int | Condition | None = None) -> None:
        self._trace = trace
        self._length: int | None = None
        self._watch: Watch | None = None
        if isinstance(until, int):
            self._length = until
        elif until is not None:
            self._watch, self._scanned = new_watch(until), trace.length
            trace._generation.watch()

    def due(self) -> int | None:
        generation = self._trace._generation
        length = generation.length
        if self._watch is not None and self._length is None:
            self._length = first_hit(self._watch, generation.tokens, self._scanned, length)
            self._scanned = length
        if self._length is not None and self._length <= length:
            return self._trace._offset + self._length
        return None if generation.finish is None else self._trace._offset + length

    def frontier(self) -> float:
        return self._trace._offset + self._trace._generation.length
