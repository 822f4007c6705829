"""Admission: keep the engine full, and no fuller.

Requests wait here until their expected share of the KV cache is free. Older problems go first,
and their halted prefixes count as taken. A request may push out the halted prefixes of its own
and of younger problems, since prefilling again is cheaper than an idle engine. A new problem
opens only when nothing waits. If an estimate proves too low, the engine preempts.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Iterable
from itertools import count
from math import ceil
from typing import Protocol

from ptts.core.engine import Engine, Output, Request
from ptts.scheduler.driver import Driver, Stops
from ptts.scheduler.mailbox import Mailbox

# The rest is lost to partly filled blocks, and kept for probes.
_USABLE_CACHE = 0.9
# A problem opens only below this share of the slots. Traces that trickle in one by one hold up
# their problem's decisions, while the first of them decode tokens that nobody will read.
_OPEN_BELOW = 0.9
# An engine queues what exceeds its slots, so without these a probe waits for a trace to end.
_SLOTS_FOR_PROBES = 1 / 32
# Measuring the cache in use takes a look at every request, so one measurement serves for a while.
_STEPS_A_MEASUREMENT = 32


class CacheUser(Protocol):
    """Something that keeps tokens in the cache, after those that it shares with its parent."""

    @property
    def parent(self) -> "CacheUser | None": ...

    def kv_tokens(self) -> int: ...


class Decodable(CacheUser, Protocol):
    """A trace's decoding from a start or a resume to its next stop: one request."""

    def request(self, id_: int) -> tuple[Request, Stops | None]: ...

    def receive(self, output: Output) -> None: ...


class ProblemQueue:
    """One open problem's claims on the engine."""

    def __init__(self, probes: bool) -> None:
        self.probes = probes
        self.waiting: dict[Decodable, None] = {}
        self.halted: set[CacheUser] = set()


class _Footprint:
    """The cache that some users take, with shared prefixes counted once."""

    def __init__(self) -> None:
        self.tokens = 0
        self.steps_left = _STEPS_A_MEASUREMENT
        self._counted: dict[CacheUser, int] = {}

    def add(self, users: Iterable[CacheUser]) -> None:
        for first in users:
            user: CacheUser | None = first
            while user is not None and user not in self._counted:
                self._counted[user] = tokens = user.kv_tokens()
                self.tokens += tokens
                user = user.parent

    def renew(self, user: CacheUser) -> None:
        self.tokens -= self._counted.pop(user, 0)
        self.add([user])


class Scheduler:
    """Lives on the runtime's event loop, and is the only one to give the driver requests."""

    def __init__(self, load: Callable[[], Engine], loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.driver = Driver(load, Mailbox(loop, self._receive).post)
        self.generated_tokens = 0
        self._capacity = self.driver.engine.capacity
        self._ids = count()
        self._queues: dict[ProblemQueue, None] = {}
        self._running: dict[int, Decodable] = {}
        self._request_ids: dict[Decodable, int] = {}
        self._urgent: list[tuple[Request, Stops | None]] = []
        self._aborts: list[int] = []
        self._waiting_problems: deque[asyncio.Future[None]] = deque()
        self._planned = False
        self._footprint = _Footprint()

    @property
    def load(self) -> int:
        return len(self._running) + sum(len(queue.waiting) for queue in list(self._queues))

    async def room(self) -> None:
        """Wait until there is room for one more problem."""
        turn = self._loop.create_future()
        self._waiting_problems.append(turn)
        self._plan_soon()
        try:
            await turn
        finally:
            self._waiting_problems.remove(turn)
            self._plan_soon()

    def enter(self, *, probes: bool) -> ProblemQueue:
        queue = ProblemQueue(probes)
        self._queues[queue] = None
        return queue

    def leave(self, queue: ProblemQueue) -> None:
        del self._queues[queue]
        self._plan_soon()

    def submit(self, queue: ProblemQueue, generation: Decodable, *, urgent: bool) -> None:
        """Urgent ones are short and hold up a decision, so they skip the queue."""
        if urgent:
            self._urgent.append(self._start(generation))
            self._footprint.renew(generation)
        else:
            queue.waiting[generation] = None
        self._plan_soon()

    def withdraw(self, queue: ProblemQueue, generation: Decodable) -> None:
        """The stretch still gets its last output, with any tokens decoded in the meantime."""
        if generation in queue.waiting:
            del queue.waiting[generation]
            generation.receive(Output(-1, finish="abort"))
        else:
            self._aborts.append(self._request_ids[generation])
        self._plan_soon()

    def _start(self, generation: Decodable) -> tuple[Request, Stops | None]:
        id_ = self._request_ids[generation] = next(self._ids)
        self._running[id_] = generation
        return generation.request(id_)

    def _receive(self, outputs: Collection[Output]) -> None:
        running, generated = self._running, 0
        for output in outputs:
            generation = running.get(output.id)
            if generation is None:
                continue
            generated += len(output.tokens)
            if output.finish or output.error:
                del running[output.id], self._request_ids[generation]
                self._plan_soon()
            generation.receive(output)
        self.generated_tokens += generated
        self._footprint.steps_left -= 1

    def _plan_soon(self) -> None:
        if not self._planned:
            self._planned = True
            self._loop.call_soon(self._plan)

    def _plan(self) -> None:
        self._planned = False
        requests, self._urgent = self._urgent, []
        if self._waiting_problems or any(queue.waiting for queue in self._queues):
            has_room = self._admit(requests)
            if has_room and self._waiting_problems and not self._waiting_problems[0].done():
                self._waiting_problems[0].set_result(None)
        if requests:
            self.driver.submit(requests)
        if self._aborts:
            aborts, self._aborts = self._aborts, []
            self.driver.abort(aborts)

    def _admit(self, requests: list[tuple[Request, Stops | None]]) -> bool:
        """Add the requests that fit, and say whether there is room for another problem."""
        if self._footprint.steps_left > 0 and self._fill(requests):
            return True
        if len(self._running) >= self._capacity.max_requests:
            return False
        self._footprint = _Footprint()  # the old one also counts what has ended since
        self._footprint.add(self._running.values())
        return self._fill(requests)

    def _fill(self, requests: list[tuple[Request, Stops | None]]) -> bool:
        budget = self._capacity.kv_tokens * _USABLE_CACHE
        slots, footprint = self._capacity.max_requests, self._footprint
        usable, kept = slots, ceil(slots * _SLOTS_FOR_PROBES)
        for queue in self._queues:
            for generation in list(queue.waiting) if queue.waiting else ():
                footprint.renew(generation)
                if self._running and (footprint.tokens > budget or len(self._running) >= usable):
                    return False
                del queue.waiting[generation]
                requests.append(self._start(generation))
            if queue.halted:
                footprint.add(queue.halted)
            if queue.probes:  # kept only from younger problems, so one alone has every slot
                usable = slots - kept
        # Twice the slots, as a problem that is being scored has no request running.
        few_open = len(self._queues) < 2 * slots
        return few_open and footprint.tokens < budget and len(self._running) < slots * _OPEN_BELOW
