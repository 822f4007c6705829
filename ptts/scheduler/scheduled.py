"""A trace whose decoding the scheduler admits, on a live engine or on a modelled card."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from math import inf
from typing import Any, Self

from ptts.core.engine import Output
from ptts.core.tokens import Condition
from ptts.core.tools import ToolCall
from ptts.runtime.clock import Clock
from ptts.runtime.exchange import Exchange, length_with, own_length
from ptts.runtime.source import Finish, Place
from ptts.runtime.token_times import TokenTimes
from ptts.scheduler.admission import Scheduler
from ptts.scheduler.claims import Prefix, ProblemQueue

# As in the place of a probe that a strategy asks for, so that both have the same seed.
_PROBE = -1


class ScheduledGeneration(ABC):
    """A `Generation` for its trace, a `Decodable` for the scheduler, an `Event` for the clock.

    A strategy probes only once all its traces have come that far. If some had to wait, the cache
    has lost the others by then. So those are probed as they pass each length in `probe_at`.
    """

    exchanges: Sequence[Exchange] = ()
    offered: Sequence[ToolCall] = ()

    def __init__(
        self, scheduler: Scheduler, queue: ProblemQueue, place: Place, parent: Prefix, length: int
    ) -> None:
        self.queue, self.parent = queue, parent
        self.length = self.inherited = self.target = self._given = length
        self.finish: Finish | None = "halt"
        self.is_aside = self.was_read = False
        self.probe_at: Sequence[int] = ()
        self._scheduler, self._place = scheduler, place
        self._stopped = self._failed = False
        self._early_probes: dict[int, Self] = {}
        self._unseen: int | None = None
        """For an early probe that is being handed over: the tokens that it has already."""

    @property
    def priority(self) -> int:
        """Probes come first, and then older problems, also with traces that they start late."""
        return -1 if self.is_aside else self.queue.rank

    @property
    def next_probe(self) -> float:
        at = bisect_right(self.probe_at, self.length)
        return self.probe_at[at] if at < len(self.probe_at) else inf

    @abstractmethod
    def request(self, id_: int) -> Any: ...

    @abstractmethod
    def receive(self, output: Output) -> None: ...

    @abstractmethod
    def _decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None: ...

    @abstractmethod
    def _probe(self, place: Place, length: int) -> Self: ...

    def decode(
        self, clock: Clock, times: TokenTimes, limit: int | None, halt: Condition | None
    ) -> None:
        self.times = times
        if self._unseen is None:
            self._decode(clock, limit, halt)
            return
        self._run_on(clock)
        self.length, self._unseen = self.length + self._unseen, None

    def probe(self, place: Place, length: int) -> Self:
        early = self._early_probes.pop(length, None)
        return early if early and early.hand_over() else self._probe(place, length)

    def hand_over(self) -> bool:
        """Whether this early probe is sound. To the strategy, it now has no tokens yet."""
        self._unseen, self.length = self.length - self._given, self._given
        return not self._failed

    def watch(self) -> None:
        """Its `length` never runs ahead of the bill."""
        self.was_read = True

    def pause(self, paused: bool) -> None:
        (self._scheduler.pause if paused else self._scheduler.unpause)(self)

    def stop_at(self, length: int) -> None:
        if self._stopped:
            self.length = min(self.length, length)
            return
        if self.finish is None:
            self.clock.running.discard(self)
            self.clock.notify()
        self._stopped, self.length, self.finish = True, length, "halt"
        self._scheduler.withdraw(self)

    def due(self) -> int | None:
        return None if self.finish is None else self.times.time_of(self.length)

    def frontier(self) -> float:
        return self.times.frontier(self.length)

    def _submit(self, clock: Clock, target: int, *, whole: bool = False) -> None:
        self.target, self.finish = target, None
        self._run_on(clock)
        self._scheduler.submit(self, whole=whole)

    def _run_on(self, clock: Clock) -> None:
        self.clock = clock
        if self.finish is None:
            clock.running.add(self)

    def _grow(self, tokens: int, finish: Finish | None = None) -> None:
        before = self.length
        self.length += tokens
        if finish:
            self._request_ended(finish)
        if self.probe_at and self.queue.is_crowded:
            self._probe_early(before)
        self.clock.notify()

    def _request_ended(self, finish: Finish) -> None:
        self._stop(finish)

    def _stop(self, finish: Finish) -> None:
        self.finish = finish
        self.clock.running.remove(self)
        if self.is_aside:
            return
        if finish == "halt":
            self.queue.keep(self)
        elif finish != "lost":
            self.queue.lengths.observe(self.length)

    def _probe_early(self: Self, before: int) -> None:
        open_until = self.length - (self.finish in ("end", "cutoff"))
        passed = (own_length(self.exchanges, at) for at in (before, open_until))
        first, stop = (bisect_right(self.probe_at, at) for at in passed)
        for own in self.probe_at[first:stop]:
            length = length_with(self.exchanges, own)
            probe = self._early_probes[length] = self._probe((*self._place, _PROBE, length), length)
            (times := TokenTimes()).start(0, probe.length)
            probe.decode(Clock(), times, None, None)

    def _fail(self, error: BaseException) -> None:
        self._failed = True
        self.clock.fail(error)
