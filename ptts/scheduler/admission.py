"""Admission: keep the engine full, and no fuller.

Requests wait here until the projected peak of the cache has room for them. Older problems go
first, and their halted prefixes count as taken. A request may push out the halted prefixes of its
own and of younger problems, since prefilling again is cheaper than an idle engine. A new problem
opens only when nothing waits. If the projection proves too low, the engine preempts.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Sequence
from itertools import count
from math import ceil, inf
from typing import Any, Protocol

from ptts.core.engine import Capacity, Output
from ptts.runtime.problem_state import RunSettings
from ptts.scheduler.claims import Decodable, ProblemQueue
from ptts.scheduler.lengths import Lengths
from ptts.scheduler.projection import Projection, budget

# A problem opens only below this share of the slots. Traces that trickle in one by one hold up
# their problem's decisions, while the first of them decode tokens that nobody will read.
_OPEN_BELOW = 0.9
# More than one, as a problem that is being scored has no request running.
_PROBLEMS_A_SLOT = 2
# Counting those that only wait for tools. Their cached tokens limit them too.
_WITH_CALLERS = 8
# An engine queues what exceeds its slots, so without these a probe waits for a trace to end.
_SLOTS_FOR_PROBES = 1 / 32
# A projection takes a look at every request, so one serves for this share of a typical trace.
_SHELF_LIFE = 1 / 32
_LEAST_SHELF_LIFE = 4


class Backend(Protocol):
    """A `Driver`, or a modelled card. It gives the scheduler one last output for each request."""

    def submit(self, requests: Sequence[Any]) -> None: ...

    def abort(self, ids: Sequence[int]) -> None: ...


class Scheduler:
    """Lives on the runtime's event loop, and is the only one to give its backend requests."""

    def __init__(
        self, backend: Backend, capacity: Capacity, soon: Callable[[Callable[[], None]], object]
    ) -> None:
        """`soon` calls a function once those who are about to ask for something have done so."""
        self.generated_tokens = 0
        self.steps_left = 0.0
        """Until the projection is out of date."""
        self._backend, self._capacity, self._soon = backend, capacity, soon
        self._lengths = Lengths(capacity)
        self._ids, self._ranks = count(), count()
        self._queues: dict[ProblemQueue, None] = {}
        self._running: dict[int, Decodable] = {}
        self._requests: list[Any] = []
        self._aborts: list[int] = []
        self._leaving: dict[ProblemQueue, asyncio.Event] = {}
        self._waiting_problems: deque[asyncio.Future[None]] = deque()
        self._planned = False
        self._halted: asyncio.Event | None = None
        """From `halt` to `resume`. It is set once the engine has no request."""
        self._budget = 0.0
        self._projection: Projection | None = None
        self._is_full = False
        """Whether the projection has refused a request, which it now counts too."""
        self._has_changed = False
        """Whether a new projection might admit more."""
        self._cancels = False
        """Whether the last problem cancelled a trace, as the next ones then will."""

    @property
    def load(self) -> int:
        return sum(len(queue.in_flight) for queue in list(self._queues))

    async def room(self) -> None:
        """Wait until there is room for one more problem."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting_problems.append(turn)
        self._plan_soon()
        try:
            await turn
        finally:
            self._waiting_problems.remove(turn)
            self._plan_soon()

    def enter(self, run: RunSettings, length_scale: int) -> ProblemQueue:
        lengths = self._lengths.of_problem(length_scale, run.n)
        queue = ProblemQueue(next(self._ranks), lengths, run.needs.has_side_requests)
        self._queues[queue] = None
        return queue

    async def leave(self, queue: ProblemQueue) -> None:
        """Abort whatever a problem has left, and return once its bill is complete."""
        try:
            for generation in list(queue.in_flight):
                generation.stop_at(generation.length)
            if queue.in_flight:
                await self._leaving.setdefault(queue, asyncio.Event()).wait()
        finally:
            self._leaving.pop(queue, None)
            del self._queues[queue]
            self._cancels = queue.has_cancelled
            self._plan_soon(changed=True)

    def submit(self, generation: Decodable, *, whole: bool = False) -> None:
        """One of a group that must be admitted `whole` skips the queue."""
        queue = generation.queue
        queue.release(generation)
        if generation in queue.paused:
            queue.paused[generation] = True
            return
        queue.in_flight[generation] = None
        if whole:
            self._projected().add(generation)
            self._start(generation)
        else:
            (queue.asides if generation.is_aside else queue.waiting)[generation] = None
        self._plan_soon(changed=not generation.is_aside)

    def withdraw(self, generation: Decodable) -> None:
        """A request still gets its last output, with any tokens decoded in the meantime."""
        queue = generation.queue
        queue.release(generation)
        queue.paused.pop(generation, None)
        if queue.in_flight.get(generation) is not None:
            queue.has_cancelled |= not generation.is_aside
        self._take_back(generation)

    def pause(self, generation: Decodable) -> None:
        """Take its request back, to go on from its tokens after `unpause`."""
        if generation not in (queue := generation.queue).paused:
            queue.paused[generation] = generation in queue.waiting or generation in queue.asides
            self._take_back(generation)

    def unpause(self, generation: Decodable) -> None:
        if generation.queue.paused.pop(generation, False):
            self.submit(generation)

    async def halt(self) -> None:
        """Empty the engine. What was running waits, to go on from its tokens after `resume`."""
        self._halted = self._halted or asyncio.Event()
        if self._running:
            self._backend.abort(list(self._running))
            await self._halted.wait()

    def resume(self) -> None:
        if self._halted:
            self._halted = None
            self._plan_soon(changed=True)

    def receive(self, outputs: Collection[Output]) -> None:
        running, generated = self._running, 0
        for output in outputs:
            generation = running.get(output.id)
            if generation is None:
                continue
            generated += len(output.tokens)
            if output.finish or output.error:
                self._end(output.id)
            generation.receive(output)
            if output.finish == "abort" and generation.finish is None:  # by `halt` or `pause`
                self.submit(generation)
        self.generated_tokens += generated
        self.steps_left -= generated / max(len(outputs), 1)
        if self.steps_left <= 0:
            self._plan_soon()

    def _take_back(self, generation: Decodable) -> None:
        queue = generation.queue
        if (id_ := queue.in_flight.get(generation)) is not None:
            self._aborts.append(id_)
        elif generation in queue.in_flight:
            del (queue.asides if generation.is_aside else queue.waiting)[generation]
            del queue.in_flight[generation]
        self._plan_soon(changed=True)

    def _start(self, generation: Decodable) -> None:
        id_ = generation.queue.in_flight[generation] = next(self._ids)
        self._running[id_] = generation
        self._requests.append(generation.request(id_))

    def _end(self, id_: int) -> None:
        generation = self._running.pop(id_)
        del (queue := generation.queue).in_flight[generation]
        if not queue.in_flight and queue in self._leaving:
            self._leaving[queue].set()
        if self._halted and not self._running:
            self._halted.set()
        self._plan_soon(changed=not generation.is_aside)

    def _plan_soon(self, *, changed: bool = False) -> None:
        self._has_changed |= changed
        if not self._planned:
            self._planned = True
            self._soon(self._plan)

    def _plan(self) -> None:
        self._planned = False
        if self._aborts:
            aborts, self._aborts = list(dict.fromkeys(self._aborts)), []
            self._backend.abort(aborts)
        if self._halted:
            return
        if self.steps_left <= 0:
            self._discard_projection()
        has_room = self._admit()
        if self._is_full and (self._has_changed or any(queue.asides for queue in self._queues)):
            self._discard_projection()  # which also counts what has ended since
            has_room = self._admit()
        if has_room and not self._waiting_problems[0].done():
            self._waiting_problems[0].set_result(None)
        self._note_crowding()
        if self._requests:
            requests, self._requests = self._requests, []
            self._backend.submit(requests)

    def _note_crowding(self) -> None:
        if unsure := [queue for queue in self._queues if queue.probes and not queue.is_crowded]:
            overflows = self._is_full or not self._projected().fits(self._capacity.kv_tokens)
            for queue in unsure:
                queue.is_crowded = overflows or bool(queue.waiting)

    def _projected(self) -> Projection:
        if self._projection is None:
            self._projection = Projection(self._running.values(), preempts=self._capacity.preempts)
            self._has_changed = False
        return self._projection

    def _discard_projection(self) -> None:
        self._projection, self._is_full = None, False
        typical = min((queue.lengths.typical for queue in self._queues), default=0)
        self.steps_left = max(typical * _SHELF_LIFE, _LEAST_SHELF_LIFE)
        self._budget = budget(self._capacity, typical)

    def _admit(self) -> bool:
        """Start the requests that fit, and say whether a waiting problem may open."""
        slots = usable = self._capacity.max_requests
        if not all(self._fill(queue.asides, inf, 0) for queue in self._queues if queue.asides):
            return False
        kept = 0
        for queue in self._queues:
            if queue.waiting and self._should_start_together(queue, usable):
                if not self._fill_together(queue.waiting, kept):
                    return False
            elif queue.waiting and not self._fill(queue.waiting, usable, kept):
                return False
            if queue.halted_tokens:
                kept += self._projected().halted_tokens(queue)
            if queue.probes:  # kept only from younger problems, so one alone has every slot
                usable = slots - ceil(slots * _SLOTS_FOR_PROBES)
        has_slots = len(self._running) < slots * _OPEN_BELOW and self._has_few_problems(slots)
        return bool(self._waiting_problems) and has_slots and self._has_room(kept)

    def _has_few_problems(self, slots: int) -> bool:
        if len(self._queues) < _PROBLEMS_A_SLOT * slots:
            return True
        busy = sum(bool(queue.in_flight) or not queue.calling for queue in self._queues)
        return busy < _PROBLEMS_A_SLOT * slots and len(self._queues) < _WITH_CALLERS * slots

    def _fill(self, waiting: OrderedDict[Decodable, None], slots: float, kept: int) -> bool:
        """Whether all of them were started. The first always is, on an idle engine."""
        while waiting and len(self._running) < slots:
            generation = next(iter(waiting))
            if not self._fits(generation, kept) and self._running:
                break
            del waiting[generation]
            self._start(generation)
        return not waiting

    def _should_start_together(self, queue: ProblemQueue, slots: int) -> bool:
        """A trace that starts before its siblings decodes on past the decision that cancels it."""
        traces = len(queue.waiting)
        is_next = self._cancels and bool(self._running) and traces == len(queue.in_flight)
        fits_alone = traces * queue.lengths.typical <= self._capacity.kv_tokens
        return is_next and fits_alone and len(self._running) + traces <= slots

    def _fill_together(self, waiting: OrderedDict[Decodable, None], kept: int) -> bool:
        for generation in () if self._is_full else waiting:
            self._projected().add(generation)
        while waiting and self._has_room(kept):
            self._start(waiting.popitem(last=False)[0])
        return not waiting

    def _fits(self, generation: Decodable, kept: int) -> bool:
        if not generation.is_aside:
            is_awaited = self._holds_up_siblings(generation.queue)
            if is_awaited or not self._is_full:
                self._projected().add(generation)
            return is_awaited or self._has_room(kept)
        if generation.queue.is_running(generation.parent):
            return True  # a running trace holds all but a few of its tokens
        (projection := self._projected()).add(generation)
        self._is_full |= not (fits := projection.present <= self._capacity.kv_tokens)
        return fits

    def _holds_up_siblings(self, queue: ProblemQueue) -> bool:
        """While a trace waits no decision falls, and the others decode what may never be read.
        That costs more than an overflow, unless it would also lose prefixes that are probed."""
        is_begun = len(queue.in_flight) > len(queue.waiting)
        return is_begun and self._cancels and self._capacity.preempts and not queue.probes

    def _has_room(self, kept: int) -> bool:
        self._is_full = self._is_full or not self._projected().fits(self._budget - kept)
        return not self._is_full
