"""Waiting out a rate limit, for all of a server's streams together."""

import logging
from collections.abc import Awaitable, Callable
from math import inf
from time import monotonic
from typing import TypeVar

import anyio

from ptts.core.errors import ModelError, UnavailableError

T = TypeVar("T")

log = logging.getLogger("ptts")

_LONGEST_PAUSE = 30.0
_SHORTEST_PAUSE = 0.01


class TransientError(ModelError):
    """Another attempt may succeed."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimitError(TransientError):
    """A 429. It takes none of a request's retries."""


class Throttle:
    """A 429 pauses new requests and halves the streams. Each accepted request allows one more."""

    def __init__(self, backoff: float, patience: float) -> None:
        self._streams = anyio.CapacityLimiter(inf)
        self._backoff = self._pause = max(backoff, _SHORTEST_PAUSE)
        self._patience = patience
        self._narrowed_at = self._paused_until = -inf
        self._refusing_since: float | None = None

    async def run(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            async with self._streams:
                while (pause := self._paused_until - monotonic()) > 0:
                    await anyio.sleep(pause)
                if self._streams.available_tokens < 0:  # it was narrowed meanwhile
                    continue
                began = monotonic()
                try:
                    return await attempt()
                except RateLimitError as refusal:
                    self._refused(refusal, began)

    def accepted(self) -> None:
        self._streams.total_tokens += 1
        self._refusing_since, self._pause = None, self._backoff

    def _refused(self, refusal: RateLimitError, began: float) -> None:
        now = monotonic()
        has_rested = began > self._paused_until + _LONGEST_PAUSE
        if self._refusing_since is None or has_rested:
            self._refusing_since = now
        if refusal.retry_after > self._patience:
            raise UnavailableError(f"{refusal} (it asks for a wait of {refusal.retry_after:.0f} s)")
        if now - self._refusing_since >= self._patience:
            raise UnavailableError(f"{refusal} (for {self._patience:g} s: see rate_limit_wait)")
        self._paused_until = max(self._paused_until, now + refusal.retry_after)
        if began < self._narrowed_at:  # one of a burst that has been counted
            return
        if self._streams.total_tokens == inf:
            log.warning("Slowing down, as %s", refusal)
        self._streams.total_tokens = max(self._streams.borrowed_tokens // 2, 1)
        self._narrowed_at, self._paused_until = now, max(self._paused_until, now + self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
