"""HTTP to an OpenAI-compatible server: timeouts, bounded retries, and errors without secrets."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from random import Random
from time import time
from typing import Any, Literal, TypeVar

import httpx

from ptts.core.errors import ModelError, UnavailableError, describe
from ptts.core.options import Configurable, option, parse_options
from ptts.engines.loading import ModelSpec
from ptts.engines.server.endpoint import Endpoint

T = TypeVar("T")
Json = dict[str, Any]

_TRANSIENT = {408, 409, 425, 429, 500, 502, 503, 504, 529}
_LONGEST_MESSAGE = 300


@dataclass(frozen=True)
class Arguments(Configurable):
    """The server engine's `engine_args`."""

    api_key_env: str | None = option(None, "the variable that holds this server's key")
    timeout: float = option(300.0, "seconds of silence after which a request has failed", above=0)
    retries: int = option(3, "further attempts at a request", at_least=0)
    backoff: float = option(0.5, "seconds before the first of them; it doubles", at_least=0)
    tokenizer: str | None = option(None, "the model's id or folder, if it is not in the cache")
    dialect: Literal["auto", "ids", "text", "chat"] = option("auto", "the first that works")
    concurrency: int = option(256, "streams at once", at_least=1)
    kv_tokens: int = option(2**40, "the server's cache, for admission", at_least=1)
    max_model_len: int | None = option(None, "if the server does not say", at_least=2)
    max_logprobs: int = option(20, "the most that the server gives for a token", at_least=0)
    logprobs_mode: Literal["raw_logprobs", "processed_logprobs"] = option(
        "raw_logprobs", "what the server was started with"
    )


class RefusedError(ModelError):
    """The server has understood a request, and will not serve it."""


class TransientError(ModelError):
    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class _FaultError(TransientError):
    """The server has failed on a request. If it keeps doing so, it cannot serve that request."""


class Client:
    def __init__(self, spec: ModelSpec) -> None:
        settings = Arguments(**parse_options(Arguments, spec.engine_args, "server engine"))
        self._endpoint = endpoint = Endpoint(spec.base_url or "", settings.api_key_env)
        self.origin, self.settings = endpoint.origin, settings
        self._jitter = Random()
        self._http = httpx.AsyncClient(
            base_url=endpoint.url.copy_with(userinfo=b"", query=None),
            params=endpoint.url.params,
            headers={"Authorization": endpoint.authorization} if endpoint.authorization else {},
            timeout=httpx.Timeout(settings.timeout, connect=min(settings.timeout, 10)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
            follow_redirects=False,
            trust_env=endpoint.allows_proxy,
        )
        logging.getLogger("httpx").addFilter(endpoint)

    async def retried(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await attempt()
            except TransientError as error:
                failures += 1
                pause = self.settings.backoff * 2 ** (failures - 1) * self._jitter.uniform(1, 1.5)
                pause = max(pause, error.retry_after or 0)
                if failures > self.settings.retries:
                    kind = RefusedError if isinstance(error, _FaultError) else UnavailableError
                    raise kind(f"{error} (tried {failures} times)") from None
                if (error.retry_after or 0) > self.settings.timeout:
                    raise UnavailableError(
                        f"{error} (it asks for a wait of {pause:.0f} s)"
                    ) from None
            await asyncio.sleep(pause)

    async def events(self, path: str, body: Json | None = None) -> AsyncGenerator[Json]:
        """The objects of a streamed reply, or the one of a plain reply. Closing this hangs up."""
        try:
            async with self._http.stream("POST" if body else "GET", path, json=body) as response:
                if not response.is_success:
                    raise self._failure(response, (await response.aread()).decode(errors="replace"))
                if "event-stream" not in response.headers.get("content-type", ""):
                    yield self._parsed(await response.aread())
                    return
                rest = b""  # split by hand, as `aiter_lines` also breaks at U+2028 in a string
                async for received in response.aiter_bytes():
                    *lines, rest = (rest + received).split(b"\n")
                    for line in lines:
                        if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
                            yield self._parsed(line[5:])
        except httpx.HTTPError as error:
            raise TransientError(self.said(f"failed: {describe(error)}")) from None

    async def close(self) -> None:
        await self._http.aclose()
        logging.getLogger("httpx").removeFilter(self._endpoint)

    def said(self, what: str) -> str:
        """The message of an error. `serve` knows it by its opening, and keeps it from clients."""
        return f"the server at {self.origin} {self._endpoint.hidden(what)[:_LONGEST_MESSAGE]}"

    def _parsed(self, data: bytes) -> Json:
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            raise ModelError(self.said(f"sent no JSON object: {data.decode(errors='replace')}"))
        if event.get("error"):
            raise _FaultError(self.said(f"reported an error: {_message(event)}"))
        return event

    def _failure(self, response: httpx.Response, text: str) -> ModelError:
        with suppress(ValueError, RecursionError):
            text = _message(json.loads(text))
        status = response.status_code
        message = self.said(f"answered {status}: {text}")
        if status in (401, 403):
            return UnavailableError(f"{message} ({self._endpoint.key_advice})")
        if status in _TRANSIENT:
            kind = _FaultError if status == 500 else TransientError
            return kind(message, _seconds(response.headers.get("retry-after", "")))
        return RefusedError(message)


def _message(body: Any) -> str:
    for key in ("error", "message"):
        if isinstance(body, dict):
            body = body.get(key, body)
    return str(body)


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time()
    return None
