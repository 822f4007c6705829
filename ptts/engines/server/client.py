"""HTTP to a server: timeouts, bounded retries, and errors without secrets."""

import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from email.utils import parsedate_to_datetime
from math import isfinite
from random import Random
from time import time
from typing import Any, TypeVar

import anyio
import httpx
from httpx_sse import EventSource
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from ptts.core.errors import ModelError, RequestLostError, UnavailableError, describe
from ptts.core.options import parse_options
from ptts.engines.loading import ModelSpec
from ptts.engines.server.arguments import Arguments
from ptts.engines.server.endpoint import Endpoint
from ptts.engines.server.throttle import RateLimitError, Throttle, TransientError

T = TypeVar("T")
Json = dict[str, Any]

_TRANSIENT = {408, 409, 425, 502, 503, 504, 529}
_LONGEST_MESSAGE = 300
_WAIT_FOR_THE_END = 0.1


class RefusedError(ModelError):
    """The server has understood a request, and will not serve it."""


class FaultError(TransientError):
    """The server has failed on a request. If it keeps doing so, it may still serve others."""


class Client:
    def __init__(self, spec: ModelSpec) -> None:
        settings = Arguments(**parse_options(Arguments, spec.engine_args, "server engine"))
        self._endpoint = endpoint = Endpoint(spec.base_url or "", settings.api_key_env)
        self.origin, self.settings = endpoint.origin, settings
        self._jitter = Random()
        self._throttle = Throttle(settings.backoff, settings.rate_limit_wait)
        self._http = httpx.AsyncClient(
            base_url=endpoint.url.copy_with(userinfo=b"", query=None),
            params=endpoint.url.params,
            headers={"Authorization": endpoint.authorization} if endpoint.authorization else {},
            timeout=httpx.Timeout(None, connect=10),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
            follow_redirects=False,
            trust_env=endpoint.allows_proxy,
        )
        logging.getLogger("httpx").addFilter(endpoint)

    async def retried(self, attempt: Callable[[], Awaitable[T]]) -> T:
        tries = self.settings.retries + 1
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(TransientError),
            stop=stop_after_attempt(tries),
            wait=self._pause,
            reraise=True,
        )
        try:
            result: T = await retrying(self._throttle.run, attempt)
        except TransientError as error:
            kind = RequestLostError if isinstance(error, FaultError) else UnavailableError
            raise kind(f"{error} (tried {tries} times)") from None
        return result

    @contextmanager
    def timeout(self) -> Iterator[Callable[[], None]]:
        """Yields what renews it. A socket's own timeout would be renewed by keep-alive comments."""
        seconds = self.settings.timeout

        def renew() -> None:
            scope.deadline = anyio.current_time() + seconds

        with anyio.move_on_after(seconds) as scope:
            yield renew
        if scope.cancelled_caught:
            raise TransientError(self.said(f"sent no token within the timeout of {seconds:g} s"))

    async def fetch(self, path: str, body: Json | None = None) -> Any:
        """The JSON of a plain reply."""

        async def attempt() -> Any:
            with self.timeout(), self._transport():
                response = await self._http.request("POST" if body else "GET", path, json=body)
                await self._check(response)
            with suppress(ValueError, RecursionError):
                return response.json()
            raise ModelError(self.said(f"sent no JSON: {response.text}"))

        return await self.retried(attempt)

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json]:
        """The objects of a streamed reply, or the one of a plain reply. Closing this hangs up."""
        body, is_first = body | (self.settings.extra_body or {}), True
        with self._transport():
            async with (
                self._http.stream("POST", path, json=body) as response,
                aclosing(self._payloads(response)) as payloads,
            ):
                async for payload in payloads:
                    event = self._parsed(payload)
                    if is_first:
                        is_first = False
                        self._throttle.accepted()
                    yield event

    async def close(self) -> None:
        await self._http.aclose()
        logging.getLogger("httpx").removeFilter(self._endpoint)

    def said(self, what: str) -> str:
        """The message of an error. `serve` knows it by its opening, and keeps it from clients."""
        return f"the server at {self.origin} {self._endpoint.hidden(what)[:_LONGEST_MESSAGE]}"

    def _pause(self, state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, TransientError)
        if error.retry_after > self.settings.rate_limit_wait:
            raise UnavailableError(f"{error} (it asks for a wait of {error.retry_after:.0f} s)")
        doubled = self.settings.backoff * 2.0 ** (state.attempt_number - 1)
        return max(doubled * self._jitter.uniform(1, 1.5), error.retry_after)

    @contextmanager
    def _transport(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise TransientError(self.said(f"failed: {describe(error)}")) from None

    async def _payloads(self, response: httpx.Response) -> AsyncGenerator[str]:
        await self._check(response)
        if "text/event-stream" not in response.headers.get("content-type", ""):
            yield (await response.aread()).decode(errors="replace")
            return
        async with aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                if (data := event.data.strip()) == "[DONE]":
                    # Only a connection that was read to its end is used again.
                    with anyio.move_on_after(_WAIT_FOR_THE_END):
                        await anext(events, None)
                    return
                if data:
                    yield data

    async def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        body: Any = (await response.aread()).decode(errors="replace")
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
        status, wait = response.status_code, _seconds(response.headers.get("retry-after", ""))
        raise self._failure(f"answered {status}", status, body, wait)

    def _parsed(self, data: str) -> Json:
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            raise ModelError(self.said(f"sent no JSON object: {data}"))
        if event.get("error"):
            raise self._failure("reported an error", _status_within(event), event)
        return event

    def _failure(self, what: str, status: int, body: Any, wait: float = 0.0) -> ModelError:
        message = self.said(f"{what}: {_field(body, 'message')}")
        if status in (401, 403):
            return UnavailableError(f"{message} ({self._endpoint.key_advice})")
        if status == 429:
            is_spent = _field(body, "code") == "insufficient_quota"
            return UnavailableError(message) if is_spent else RateLimitError(message, wait)
        if status == 500:
            return FaultError(message, wait)
        return TransientError(message, wait) if status in _TRANSIENT else RefusedError(message)


def _field(body: Any, name: str) -> Any:
    """Of an error, which may be wrapped. Without that field, the error itself."""
    for key in ("error", name):
        if isinstance(body, dict):
            body = body.get(key, body)
    return body


def _status_within(event: Json) -> int:
    """That of an error in a stream, whose own status was 200. TGI gives a word for it."""
    if (code := _field(event, "code")) in range(400, 500):
        return int(code)
    return {"overloaded": 429, "validation": 422}.get(str(event.get("error_type")), 500)


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return seconds if isfinite(seconds := float(retry_after)) else 0.0
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time()
    return 0.0
