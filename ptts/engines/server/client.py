"""HTTP to an OpenAI-compatible server: timeouts, bounded retries, and errors without secrets."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from random import Random
from time import time
from typing import Any, TypeVar

import httpx

from ptts.core.errors import ModelError, UsageError, describe
from ptts.core.options import Configurable, option

T = TypeVar("T")
Json = dict[str, Any]

_TRANSIENT = {408, 409, 425, 429, 500, 502, 503, 504, 529}
_LOOPBACK = {"127.0.0.1", "localhost", "::1"}
_LONGEST_MESSAGE = 300
_SHORTEST_KEY = 8


@dataclass(frozen=True)
class Connection(Configurable):
    api_key_env: str = option("OPENAI_API_KEY", "the variable that holds the key")
    timeout: float = option(300.0, "seconds of silence after which a request has failed", above=0)
    retries: int = option(3, "further attempts at a request", at_least=0)
    backoff: float = option(0.5, "seconds before the first of them; it doubles", at_least=0)


class RefusedError(ModelError):
    """The server has understood a request, and will not serve it."""


class UnavailableError(ModelError):
    """The server cannot be reached, is too busy, or wants another key."""


class TransientError(ModelError):
    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class _FaultError(TransientError):
    """The server has failed on a request. If it keeps doing so, it cannot serve that request."""


class Client:
    def __init__(self, base_url: str, settings: Connection) -> None:
        try:
            url = httpx.URL(base_url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise UsageError("the base URL must look like http://127.0.0.1:8000/v1")
        url = url.copy_with(path=url.path.rstrip("/") or "/v1")
        self.address = str(url.copy_with(userinfo=b"", query=None))
        self._settings = settings
        key = os.environ.get(settings.api_key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{settings.api_key_env} holds characters that a key cannot have")
        self._secrets = [secret for secret in (key, url.password) if secret]
        self._secrets += [value for value in url.params.values() if len(value) >= _SHORTEST_KEY]
        self._jitter = Random()
        self._http = httpx.AsyncClient(
            base_url=url.copy_with(userinfo=b"", query=None),
            params=url.params,
            auth=(url.username, url.password) if url.userinfo else None,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(settings.timeout, connect=min(settings.timeout, 10)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
            trust_env=url.host not in _LOOPBACK,  # a proxy cannot reach our loopback
        )

    async def retried(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await attempt()
            except TransientError as error:
                failures += 1
                pause = self._settings.backoff * 2 ** (failures - 1) * self._jitter.uniform(1, 1.5)
                pause = max(pause, error.retry_after or 0)
                if failures > self._settings.retries:
                    kind = RefusedError if isinstance(error, _FaultError) else UnavailableError
                    raise kind(f"{error} (tried {failures} times)") from None
                if (error.retry_after or 0) > self._settings.timeout:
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
            raise TransientError(self._said(f"failed: {describe(error)}")) from None

    async def close(self) -> None:
        await self._http.aclose()

    def _parsed(self, data: bytes) -> Json:
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            raise ModelError(self._said(f"sent no JSON object: {data.decode(errors='replace')}"))
        if event.get("error"):
            raise _FaultError(self._said(f"reported an error: {_message(event)}"))
        return event

    def _failure(self, response: httpx.Response, text: str) -> ModelError:
        with suppress(ValueError, RecursionError):
            text = _message(json.loads(text))
        status = response.status_code
        message = self._said(f"answered {status}: {text}")
        if status in (401, 403):
            return UnavailableError(
                f"{message} (the key is read from {self._settings.api_key_env})"
            )
        if status in _TRANSIENT:
            kind = _FaultError if status == 500 else TransientError
            return kind(message, _seconds(response.headers.get("retry-after", "")))
        return RefusedError(message)

    def _said(self, what: str) -> str:
        for secret in self._secrets:
            what = what.replace(secret, "[hidden]")
        return f"the server at {self.address} {what[:_LONGEST_MESSAGE]}"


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
