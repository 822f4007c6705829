"""What an operator sees: Prometheus metrics, and a log line for each request.

Neither holds anything that a client wrote, not even a path or a model's name.
"""

import logging
from dataclasses import dataclass, field, fields
from time import perf_counter

from fastapi import Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ptts.core.result import Usage
from ptts.serve.gate import Gate
from ptts.solver.models import Models

log = logging.getLogger("ptts")

CLIENT_LEFT = 499
_POLLED = ("/health", "/metrics")
# A reasoning trace takes minutes.
_SECONDS = (0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1200, 3600)


@dataclass
class Record:
    """One request. Its handler fills it in."""

    status: int = 500
    id: str = "-"
    strategy: str = "-"
    usage: Usage = field(default_factory=Usage)


class Monitor:
    def __init__(self, models: Models, gate: Gate) -> None:
        self._registry = registry = CollectorRegistry()
        self._models, self._counted = models, 0
        self._requests = Counter(
            "ptts_requests", "Requests that have ended.", ["strategy", "status"], registry=registry
        )
        self._seconds = Histogram(
            "ptts_request_seconds",
            "The time to a reply.",
            ["strategy"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._usage = Counter(
            "ptts_usage", "The bills of replies.", ["strategy", "field"], registry=registry
        )
        self._tokens = Counter(
            "ptts_generated_tokens", "All tokens, as they are decoded.", registry=registry
        )
        for name, meaning, read in [
            ("ptts_open_requests", "Requests at work.", lambda: gate.open_requests),
            ("ptts_traces", "Traces that decode, or wait to.", lambda: models.load),
        ]:
            Gauge(name, meaning, registry=registry).set_function(read)

    async def metrics(self) -> Response:
        before, self._counted = self._counted, self._models.generated_tokens
        self._tokens.inc(self._counted - before)
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def around(self, app: ASGIApp) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            async def noting(message: Message) -> None:
                if message["type"] == "http.response.start":
                    record.status = message["status"]
                await send(message)

            scope.setdefault("state", {})["record"] = record = Record()
            began = perf_counter()
            try:
                await app(scope, receive, noting)
            finally:
                if scope["path"] not in _POLLED:
                    self._ended(record, perf_counter() - began)

        return watched

    def _ended(self, record: Record, seconds: float) -> None:
        strategy, usage = record.strategy, record.usage
        self._requests.labels(strategy, record.status).inc()
        if usage.traces_started:
            self._seconds.labels(strategy).observe(seconds)
            for each in fields(usage):
                self._usage.labels(strategy, each.name).inc(getattr(usage, each.name))
        log.info(
            "status=%d id=%s strategy=%s seconds=%.3f generated_tokens=%d traces=%d",
            *(record.status, record.id, strategy, seconds),
            *(usage.generated_tokens, usage.traces_started),
        )
