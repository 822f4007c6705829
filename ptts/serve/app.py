"""The routes, and the limits in front of them."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from secrets import compare_digest
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from ptts.core.errors import PttsError
from ptts.scheduler.dispatcher import Outcome
from ptts.serve.errors import ApiError, without_cause
from ptts.serve.replies import Json, Reply
from ptts.serve.requests import ChatRequest, RequestParser
from ptts.solver.runner import Runner

# Proxies drop a stream that is silent for long.
_KEEP_ALIVE_SECONDS = 5
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclass
class Service:
    runner: Runner
    parser: RequestParser
    api_key: str | None
    max_body: int
    max_queue: int
    hosts: Sequence[str] = ()
    """What else it is called on loopback."""
    open_requests: int = 0

    def app(self) -> FastAPI:
        # No pages of documentation: they load scripts from the web.
        app = FastAPI(openapi_url=None)
        if not self.api_key:
            # A web page can reach loopback, and can even point its own name at it.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*_LOOPBACK, *self.hosts])
            app.router.dependencies.append(Depends(_from_no_web_page))
        api = APIRouter(prefix="/v1", dependencies=[Depends(self._authorised)])
        api.add_api_route("/models", self._models, response_model=None)
        api.add_api_route("/models/{name:path}", self._model, response_model=None)
        api.add_api_route("/chat/completions", self._complete, methods=["POST"])
        app.include_router(api)
        app.add_api_route("/health", self._health)
        for kind in (ApiError, PttsError, HTTPException, ClientDisconnect):
            app.add_exception_handler(kind, _refusal)
        return app

    async def _authorised(self, request: Request) -> None:
        given = request.headers.get("authorization", "").encode("latin-1")
        if self.api_key and not compare_digest(given, f"Bearer {self.api_key}".encode()):
            raise ApiError(401, "the API key is missing or wrong", "invalid_api_key")

    async def _health(self) -> dict[str, int]:
        return {"requests": self.open_requests, "traces": self.runner.models.load}

    async def _models(self) -> Json:
        return {"object": "list", "data": [await self._model(name) for name in self.parser.names]}

    async def _model(self, name: str) -> Json:
        if name not in self.parser.names:
            raise ApiError(404, "no such model is served here", "model_not_found", "model")
        return {"id": name, "object": "model", "created": 0, "owned_by": "ptts"}

    async def _complete(self, request: Request) -> Response:
        chat = self.parser.parse(await self._body(request))
        return _Completion(self, chat)

    async def _body(self, request: Request) -> bytes:
        kind = request.headers.get("content-type", "").partition(";")[0]
        if kind.strip().lower() != "application/json":
            raise ApiError(415, "the Content-Type must be application/json")
        too_large = ApiError(413, f"the body is over {self.max_body:,} bytes", "body_too_large")
        if int(request.headers.get("content-length", 0)) > self.max_body:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.max_body:
                raise too_large
        return bytes(body)

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if self.open_requests >= self.max_queue:
            raise ApiError(429, f"{self.max_queue} requests are open already", "queue_full")
        self.open_requests += 1
        try:
            yield
        finally:
            self.open_requests -= 1


class _Completion(Response):
    """Does the work while it is being sent, so that one place sees the client leave."""

    def __init__(self, service: Service, chat: ChatRequest) -> None:
        super().__init__()
        self._service, self._chat, self._reply = service, chat, Reply(chat)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        chat = self._chat
        with self._service.admitted():
            runner = self._service.runner
            outcomes = runner.attempt(chat.plan, chat.jobs, **chat.settings)
            work = asyncio.create_task(_succeeded(outcomes))
            sending = asyncio.create_task(self._send(work, scope, receive, send))
            leaving = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
                if sending.done():
                    with suppress(OSError):
                        sending.result()
            finally:
                for task in (work, sending, leaving):
                    task.cancel()
                await asyncio.gather(work, sending, leaving, return_exceptions=True)

    async def _send(
        self, work: asyncio.Task[list[Outcome]], scope: Scope, receive: Receive, send: Send
    ) -> None:
        if not self._chat.stream:
            await _json(self._reply.whole(await work))(scope, receive, send)
            return
        # What fails at once, as a prompt that is too long does, still gets its status.
        await asyncio.wait([work], timeout=0.1)
        if work.done():
            work.result()
        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async for line in self._events(work):
            await send({"type": "http.response.body", "body": line.encode(), "more_body": True})
        await send({"type": "http.response.body"})

    async def _events(self, work: asyncio.Task[list[Outcome]]) -> AsyncIterator[str]:
        for chunk in self._reply.opening():
            yield _event(chunk)
        while not (await asyncio.wait([work], timeout=_KEEP_ALIVE_SECONDS))[0]:
            yield ": working\n\n"
        if error := work.exception():
            yield _event(ApiError.of(error).body())
        else:
            yield "".join(map(_event, self._reply.rest(work.result())))
        yield "data: [DONE]\n\n"


async def _from_no_web_page(request: Request) -> None:
    """Starlette's CORS middleware would only keep the reply from the page, after the work."""
    if request.headers.get("origin") not in (None, f"http://{request.headers['host']}"):
        raise ApiError(403, "a request from a web page needs a server with an API key")


async def _succeeded(attempt: Awaitable[list[Outcome]]) -> list[Outcome]:
    outcomes = []
    for outcome in await attempt:
        if outcome.failure:
            raise ApiError.of(outcome.failure)
        notes = tuple(dict.fromkeys(map(without_cause, outcome.result.notes)))
        outcomes.append(replace(outcome, result=replace(outcome.result, notes=notes)))
    return outcomes


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, error.detail)
    refusal = (
        ApiError(400, "the body broke off")
        if isinstance(error, ClientDisconnect)
        else ApiError.of(error)
    )
    return _json(
        refusal.body(), refusal.status, {"Retry-After": "1"} if refusal.status == 429 else None
    )


def _json(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _event(body: Json) -> str:
    return f"data: {json.dumps(body)}\n\n"
