"""Runs cells from any state, in a sandbox for each core.

A state is its history, and processes are a cache of states. A cell runs in a fork of the process
that holds the longest part of its history, after the rest has been replayed.
"""

import asyncio
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from ptts.sandbox.cells import Cell, CellLimits, Outcome
from ptts.sandbox.notebook import Notebook, Request
from ptts.sandbox.pool import cores
from ptts.sandbox.process import SandboxError

# Each sandbox may take all the memory that the limits allow.
_MOST_SANDBOXES = 16
# States that a later cell has moved on from serve only forks from an earlier position.
_MOST_CONTINUED = 64
# A cell waits for a busy sandbox as long as it would take to replay in another, and these more.
_SECONDS_TO_MOVE, _SECONDS_TO_START = 0.1, 1.0
# Under load a sandbox takes its own cells first, or most of the work would be replays.
_PREFERENCE = 20


@dataclass(eq=False)
class _Waiting:
    request: Request
    delays: dict[Notebook, float]
    """How long it waits before each sandbox may take it."""
    since: float = field(default_factory=time.monotonic)
    future: Future[Outcome] = field(default_factory=Future)


class Interpreter:
    """Each sandbox has a thread, which takes cells from one queue."""

    def __init__(
        self, limits: CellLimits, *, confined: bool = True, workers: int | None = None
    ) -> None:
        self._limits = limits
        self._changed = threading.Condition()
        self._notebooks = [
            Notebook(limits, confined, self._changed, self._evict)
            for _ in range(workers or min(cores(), _MOST_SANDBOXES))
        ]
        self._started: set[Notebook] = set()
        self._threads: list[threading.Thread] = []
        self._queue: list[_Waiting] = []
        self._running: dict[Notebook, _Waiting] = {}
        self._closed = False

    @property
    def replayed(self) -> int:
        """How many cells have been run again."""
        return sum(notebook.replayed for notebook in self._notebooks)

    async def run(self, code: str, state: Cell | None, seed: int) -> Outcome:
        """If this is cancelled, it returns once the cell's processes are dead."""
        with self._changed:
            if self._closed:
                raise SandboxError("the interpreter was closed")
            self.warm()
            costs = {notebook: self._cost(notebook, state) for notebook in self._notebooks}
            least = min(costs.values())
            delays = {notebook: cost - least for notebook, cost in costs.items()}
            self._queue.append(waiting := _Waiting(Request(code, state, seed), delays))
            self._changed.notify_all()
        try:
            return await asyncio.wrap_future(waiting.future)
        except asyncio.CancelledError:
            self._cancel(waiting)
            if not waiting.future.cancel():
                await asyncio.gather(asyncio.wrap_future(waiting.future), return_exceptions=True)
            raise

    def warm(self) -> None:
        """Have the first sandbox started. The others start when cells have to wait."""
        with self._changed:
            if self._threads or self._closed:
                return
            self._started.add(self._notebooks[0])
            for notebook in self._notebooks:
                thread = threading.Thread(None, self._work, "ptts-cells", [notebook], daemon=True)
                self._threads.append(thread)
                thread.start()

    def release(self, states: Iterable[Cell]) -> None:
        """End their processes. They can still be replayed."""
        self._drop([state.key for state in states])

    def close(self) -> None:
        """Returns once no process is left."""
        with self._changed:
            self._closed = True
            for waiting in [*self._queue, *self._running.values()]:
                self._cancel(waiting)
                waiting.future.cancel()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _cost(self, notebook: Notebook, state: Cell | None) -> float:
        replay = [cell.seconds for cell in notebook.missing(state)]
        start = 0 if notebook in self._started else _SECONDS_TO_START
        return start + sum(replay) + (_SECONDS_TO_MOVE if replay else 0)

    def _cancel(self, waiting: _Waiting) -> None:
        with self._changed:
            waiting.request.cancel()
            if waiting in self._queue:
                self._queue.remove(waiting)
            self._drop([waiting.request.key])  # it may just have finished

    def _drop(self, keys: list[int]) -> None:
        with self._changed:
            for notebook in self._notebooks:
                for key in keys:
                    notebook.drop(key)
            self._changed.notify_all()

    def _evict(self, grown: Notebook, newest: int) -> None:
        """The oldest first, beginning with those that a later cell has moved on from."""
        states = [(n, key, warm) for n in self._notebooks for key, warm in n.warm.items()]
        states.sort(key=lambda state: (not state[2].continued, state[2].used))
        spare_states = self._limits.warm_states - len(states)
        spare_bytes = self._limits.warm_bytes - sum(warm.bytes for *_, warm in states)
        spare_continued = _MOST_CONTINUED - sum(warm.continued for *_, warm in states)
        for notebook, key, warm in states:
            if min(spare_states, spare_bytes, spare_continued if warm.continued else 0) >= 0:
                break
            # A sandbox in the middle of a cell would not free the memory now.
            if key != newest and (notebook is grown or notebook not in self._running):
                notebook.drop(key)
                spare_states, spare_bytes = spare_states + 1, spare_bytes + warm.bytes
                spare_continued += 1
                self._changed.notify_all()

    def _work(self, notebook: Notebook) -> None:
        if notebook in self._started:
            notebook.tidy()
        while not self._closed:
            if waiting := self._next(notebook):
                try:
                    waiting.future.set_result(notebook.run(waiting.request))
                except Exception as error:
                    waiting.future.set_exception(error)
            elif not self._closed:
                notebook.tidy()
        notebook.close()

    def _next(self, notebook: Notebook) -> _Waiting | None:
        """None if there are only states to drop, or the interpreter has closed."""
        with self._changed:
            self._running.pop(notebook, None)
            while not self._closed:
                now = time.monotonic()
                waits = {w: w.since + w.delays[notebook] - now for w in self._queue}
                if due := [waiting for waiting, seconds in waits.items() if seconds <= 0]:
                    waiting = min(due, key=lambda w: w.since + _PREFERENCE * w.delays[notebook])
                    self._queue.remove(waiting)
                    if waiting.future.set_running_or_notify_cancel():
                        self._running[notebook] = waiting
                        self._started.add(notebook)
                        return waiting
                elif notebook.dropped:
                    break
                else:
                    self._changed.wait(min(waits.values(), default=None))
            return None
