"""What the runtime keeps for each trace. A strategy gets only a `Trace`, which is a view of it."""

from dataclasses import dataclass, field
from typing import Literal

from ptts.core.errors import UsageError
from ptts.core.tokens import Condition, Watch
from ptts.runtime.clock import Clock
from ptts.runtime.conditions import first_hit, new_watch
from ptts.runtime.exchange import length_with, own_spans
from ptts.runtime.source import Generation, Place
from ptts.runtime.token_times import TokenTimes

Status = Literal["running", "halted", "finished", "cancelled"]


@dataclass(slots=True, eq=False)
class TraceState:
    generation: Generation
    place: Place
    clock: Clock
    role: str | None = None
    """None for a trace of the main model."""
    times: TokenTimes = field(default_factory=TokenTimes)
    cancelled: bool = False
    forks: int = 0
    lineage: tuple[tuple[Place, int], ...] = ()
    """Each ancestor from the root on, and how many of its tokens the next one took."""
    continued: bool = False
    """Whether another trace goes on from it, or has taken its tokens in."""
    tried: int = 0
    """The length up to which each "Wait" has had its trial, or is inherited."""

    @property
    def is_view(self) -> bool:
        return not self.times

    def view(self, length: int, place: Place | None = None) -> "TraceState":
        """Its first tokens, for something that is shown as a finished trace. It never decodes."""
        return TraceState(self.generation, place or self.place, Clock(length), self.role)

    @property
    def length(self) -> int:
        decoded, seen = self.generation.length, self.times.length_at(self.clock.now)
        return decoded if decoded < seen else seen  # `min` is slower, and this is the hot path

    @property
    def status(self) -> Status:
        if self.cancelled:
            return "cancelled"
        generation = self.generation
        if generation.finish is None or self.clock.now < self.times.time_of(generation.length):
            return "running"
        return "halted" if generation.finish == "halt" else "finished"

    @property
    def answer(self) -> str | None:
        return self.generation.answer() if self.status == "finished" else None

    @property
    def spans(self) -> list[tuple[int, int]]:
        return self.times.spans(self.clock.now, self.length)

    @property
    def frontier(self) -> int:
        """The time up to which its tokens are known, whether or not its clock has seen them."""
        return self.times.frontier(self.generation.length)

    def most_sampled_by(self, time: int) -> int:
        """The tokens of its own that it has by a time, if nothing stops it."""
        generation, frontier = self.generation, self.frontier
        known = self.times.sampled_by(min(time, frontier), generation.length)
        return known if generation.finish else known + max(time - frontier, 0)

    def decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        if limit is not None and limit < 1:
            raise UsageError(f"a trace's limit must be at least 1 token, not {limit}")
        if clock is not self.clock:
            self.clock.revision += 1
            clock.revision += 1
        self.clock = clock
        self.times.start(clock.now, self.generation.length)
        self.generation.decode(clock, self.times, limit, halt)
        if clock.budget:
            clock.budget.count(self)

    def cancel(self, unseen: int = 0) -> None:
        if unseen or self.status == "running":
            self.clock.revision += 1
            self.clock.notify()
        self.generation.stop_at(self.length - unseen)
        self.times.cut(self.clock.now)
        self.cancelled = True
        if self.clock.budget:
            self.clock.budget.count(self)

    def cancel_as_of(self, time: int) -> bool:
        """Its clock has reached that time, or passed it. False if it had stopped by then."""
        unseen = max(self.length - self.times.length_at(time), 0)
        if not unseen and self.status != "running":
            return False
        self.cancel(unseen)
        self.times.cut(time)
        return True


class Milestone:
    """The event of a trace stopping or, before that, reaching a length or meeting a condition."""

    __slots__ = ("_own", "_scanned", "_state", "_watch", "length")

    def __init__(
        self,
        state: TraceState,
        clock: Clock,
        until: int | Condition | None,
        start: int | None = None,
    ) -> None:
        """A condition reads the tokens from `start` on, or else those that are still to come."""
        if state.is_view:
            until = 0
        elif state.clock is not clock and state.status == "running":
            raise UsageError("a running trace can be awaited only by the branch that started it")
        self._state = state
        self.length: int | None = None
        """That which is waited for, or at which the condition was met."""
        self._watch: Watch | None = None
        self._own = until if isinstance(until, int) else None
        """That length, without what tools insert."""
        if isinstance(until, int):
            self.length = until
        elif until is not None:
            self._watch, self._scanned = new_watch(until), state.length if start is None else start
            state.generation.watch()

    def due(self) -> int | None:
        generation = self._state.generation
        length, exchanges = generation.length, generation.exchanges
        if self._watch is not None and self.length is None:
            for span in own_spans(exchanges, self._scanned, length):
                if hit := first_hit(self._watch, generation.tokens, span.start, span.stop):
                    self.length = hit
                    break
            self._scanned = length
        elif exchanges and self._own is not None:
            self.length = length_with(exchanges, self._own)
        if self.length is not None and self.length <= length:
            return self._state.times.time_of(self.length)
        return None if generation.finish is None else self._state.times.time_of(length)

    def frontier(self) -> float:
        return self._state.times.frontier(self._state.generation.length)
