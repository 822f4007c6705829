"""One request to a server, from its first attempt to its finish."""

from contextlib import aclosing
from dataclasses import replace
from threading import Event, Lock

from ptts.core.engine import Output, Request
from ptts.core.errors import ModelError, PttsError, RequestLostError, describe
from ptts.engines.server.client import Client, FaultError
from ptts.engines.server.dialect import Dialect, Reading
from ptts.engines.server.throttle import RateLimitError, TransientError

_BILLED = ("prefilled", "drafted", "accepted")


class Stream:
    """After a break it goes on from its token ids. A chat cannot, and asks for a fresh sample."""

    def __init__(self, client: Client, dialect: Dialect, request: Request, changed: Event) -> None:
        self._client, self._dialect, self._request = client, dialect, request
        self._changed = changed
        self._tokens: list[int] = []
        self._gained = Output(request.id)
        self._lock = Lock()

    def take(self) -> Output:
        """What it has gained since the last call. Any thread may ask."""
        with self._lock:
            gained, self._gained = self._gained, Output(self._request.id)
        return gained

    async def run(self) -> None:
        try:
            last = await self._client.retried(self._attempt)
        except Exception as error:
            if not isinstance(error, PttsError):
                cause = f"sent a reply that cannot be read: {describe(error)}"
                error = ModelError(self._client.said(cause))
            last = Output(self._request.id, error=error)
        self._gain(last)

    async def _attempt(self) -> Output:
        """Passes on all but the last tokens, which must come with their finish."""
        done, first = len(self._tokens), self._request
        request = replace(
            first,
            prompt=[*first.prompt, *self._tokens],
            max_tokens=first.max_tokens - done,
            seed=first.seed + done,
        )
        reading, self._held = Reading(request, len(request.prompt)), Output(request.id)
        self._billed = dict.fromkeys(_BILLED, 0)
        try:
            await self._read(reading)
        except TransientError as error:
            # Once the reply is whole, only its bill can be lost.
            if reading.reason is None and self._excess < 0:
                # A server that has sent tokens is not down, so it may still serve the others.
                is_up = len(self._tokens) > done and not isinstance(error, RateLimitError)
                raise self._broken(FaultError(str(error)) if is_up else error) from None
        if reading.reason == "content_filter":
            self._pass_on(reading)
            raise RequestLostError(self._client.said("gave up on a request: content_filter"))
        if reading.reason in ("abort", "error"):
            if self._excess < 0:
                self._pass_on(reading)
                gave_up = self._client.said(f"gave up on a request: {reading.reason}")
                raise self._broken(FaultError(gave_up))
            reading.reason = None
        if reading.reason is None and self._excess < 0:
            raise self._broken(FaultError(self._client.said("ended a stream before its reply")))
        return self._finish(reading, done)

    async def _read(self, reading: Reading) -> None:
        dialect = self._dialect
        with self._client.timeout() as renew:
            replies = self._client.events(dialect.path, dialect.body(reading.request))
            async with aclosing(replies) as events:
                async for event in events:
                    had_finished = reading.reason is not None
                    output = dialect.read(event, reading)
                    self._held.absorb(output)
                    if reading.is_complete:
                        return
                    if not output.tokens:
                        continue
                    renew()
                    if self._excess < 0 and not reading.reason:
                        self._pass_on(reading)
                    elif self._excess > 0 and (had_finished or not reading.reason):
                        return  # it runs past the limit

    def _finish(self, reading: Reading, done: int) -> Output:
        if (excess := self._excess) > 0 or reading.reason is None:
            reading.reason = "length"
        missing = done + reading.generated - len(self._tokens) - len(self._held.tokens)
        ending, last = self._dialect.ending(reading, max(missing, 0)), self._held
        last.absorb(ending)
        last.surplus = excess + len(ending.tokens) if excess > 0 else ending.surplus
        last.finish = "limit" if reading.reason == "length" else "end"
        return self._with_bill(last, reading)

    @property
    def _excess(self) -> int:
        """How many tokens it has beyond its limit."""
        return len(self._tokens) + len(self._held.tokens) - self._request.max_tokens

    def _broken(self, error: TransientError) -> ModelError:
        if self._dialect.continues or not self._tokens:
            return error
        return RequestLostError(f"{error} (it broke off a chat)", self._client.settings.retries)

    def _pass_on(self, reading: Reading) -> None:
        held, self._held = self._held, Output(self._request.id)
        self._gain(self._with_bill(held, reading))

    def _with_bill(self, output: Output, reading: Reading) -> Output:
        for name, billed in self._billed.items():
            total = self._billed[name] = getattr(reading, name)
            setattr(output, name, total - billed)
        return output

    def _gain(self, output: Output) -> None:
        self._tokens += output.tokens
        with self._lock:
            self._gained.absorb(output)
        self._changed.set()
