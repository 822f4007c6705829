"""Carries outputs from the engine's thread to the event loop, without ever making it wait."""

import asyncio
from collections.abc import Callable, Collection
from threading import Lock

from ptts.core.engine import Output

# The loop spends about 2 microseconds on an output, and meanwhile holds the interpreter's lock.
# So it rests several times as long, which is still less than a real engine takes for a step.
_REST_FOR_AN_OUTPUT = 15e-6
# Shorter rests are below what the loop's timer can do.
_LEAST_REST = 1e-3


class Mailbox:
    """What a request gains while the loop is busy or resting arrives as one output."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, receive: Callable[[Collection[Output]], None]
    ) -> None:
        self._loop = loop
        self._receive = receive
        self._lock = Lock()
        self._waiting: dict[int, Output] = {}
        self._rested_at = 0.0

    def post(self, outputs: list[Output]) -> None:
        with self._lock:
            waiting = self._waiting
            if not waiting:
                self._loop.call_soon_threadsafe(self._collect_once_rested)
            for output in outputs:
                if (earlier := waiting.setdefault(output.id, output)) is not output:
                    earlier.absorb(output)

    def _collect_once_rested(self) -> None:
        if self._rested_at - self._loop.time() > _LEAST_REST:
            self._loop.call_at(self._rested_at, self._collect)
        else:
            self._collect()

    def _collect(self) -> None:
        with self._lock:
            outputs, self._waiting = self._waiting, {}
        self._receive(outputs.values())
        self._rested_at = self._loop.time() + len(outputs) * _REST_FOR_AN_OUTPUT
