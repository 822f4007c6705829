"""The routes, and the limits in front of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from secrets import compare_digest

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from ptts.core.errors import PttsError
from ptts.serve.completion import Completion, json_response
from ptts.serve.errors import ApiError
from ptts.serve.gate import Gate
from ptts.serve.monitor import Monitor
from ptts.serve.replies import Json
from ptts.serve.requests import RequestParser
from ptts.solver.runner import Runner

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclass
class Service:
    runner: Runner
    parser: RequestParser
    api_key: str | None
    max_body: int
    gate: Gate
    hosts: Sequence[str] = ()
    """What else it is called on loopback."""

    def app(self) -> FastAPI:
        # No pages of documentation: they load scripts from the web.
        app = FastAPI(openapi_url=None)
        if not self.api_key:
            # A web page can reach loopback, and can even point its own name at it.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*_LOOPBACK, *self.hosts])
            app.router.dependencies.append(Depends(_from_no_web_page))
        monitor = Monitor(self.runner.models, self.gate)
        app.add_middleware(monitor.around)
        app.add_api_route("/metrics", monitor.metrics, dependencies=[Depends(self._authorised)])
        api = APIRouter(prefix="/v1", dependencies=[Depends(self._authorised)])
        api.add_api_route("/models", self._models, response_model=None)
        api.add_api_route("/models/{name:path}", self._model, response_model=None)
        api.add_api_route("/chat/completions", self._complete, methods=["POST"])
        for route in ("/completions", "/responses"):
            api.add_api_route(route, _elsewhere, methods=["POST"])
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
        self.gate.check_open()
        return {"requests": self.gate.open_requests, "traces": self.runner.models.load}

    async def _models(self) -> Json:
        return {"object": "list", "data": [await self._model(name) for name in self.parser.names]}

    async def _model(self, name: str) -> Json:
        if name not in self.parser.names:
            raise ApiError(404, "no such model is served here", "model_not_found", "model")
        return {"id": name, "object": "model", "created": 0, "owned_by": "ptts"}

    async def _complete(self, request: Request) -> Response:
        chat = self.parser.parse(await self._body(request))
        return Completion(self.runner, self.gate, chat, request.state.record)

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


async def _from_no_web_page(request: Request) -> None:
    """Starlette's CORS middleware would only keep the reply from the page, after the work."""
    if request.headers.get("origin") not in (None, f"http://{request.headers['host']}"):
        raise ApiError(403, "a request from a web page needs a server with an API key")


async def _elsewhere() -> None:
    raise ApiError(404, "this route is not served: use POST /v1/chat/completions")


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, error.detail)
    refusal = (
        ApiError(400, "the body broke off")
        if isinstance(error, ClientDisconnect)
        else ApiError.of(error)
    )
    headers = {"Retry-After": "1"} if refusal.status in (429, 503) else None
    return json_response(refusal.body(), refusal.status, headers)
