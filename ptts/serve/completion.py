"""One chat completion: its work, and its reply as a whole or as a stream."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

from fastapi import Response
from starlette.types import Receive, Scope, Send

from ptts.scheduler.dispatcher import Outcome
from ptts.serve.errors import ApiError, without_cause
from ptts.serve.gate import Gate
from ptts.serve.monitor import CLIENT_LEFT, Record
from ptts.serve.replies import Json, Reply, bill_of
from ptts.serve.requests import ChatRequest
from ptts.solver.runner import Runner

# Proxies drop a stream that is silent for long.
_KEEP_ALIVE_SECONDS = 5


class Completion(Response):
    """Does the work while it is being sent, so that one place sees the client leave."""

    def __init__(self, runner: Runner, gate: Gate, chat: ChatRequest, record: Record) -> None:
        super().__init__()
        self._runner, self._gate, self._chat, self._reply = runner, gate, chat, Reply(chat)
        self._record = record
        record.id, record.strategy = self._reply.id, chat.plan.name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._gate.admitted():
            work = asyncio.create_task(self._work())
            sending = asyncio.create_task(self._send(work, scope, receive, send))
            leaving = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
                if sending.done():
                    with suppress(OSError):
                        sending.result()
                elif not work.done():
                    self._record.status = CLIENT_LEFT
            finally:
                for task in (work, sending, leaving):
                    task.cancel()
                await asyncio.gather(work, sending, leaving, return_exceptions=True)

    async def _work(self) -> list[Outcome]:
        chat = self._chat
        if len(chat.jobs) > 1:
            self._runner.toolbox.check_writes("the n choices")
        attempt = self._runner.attempt(chat.plan, chat.jobs, **chat.settings)
        outcomes = await self._gate.unless_closed(attempt)
        self._record.usage = bill_of(outcomes)
        return list(map(_succeeded, outcomes))

    async def _send(
        self, work: asyncio.Task[list[Outcome]], scope: Scope, receive: Receive, send: Send
    ) -> None:
        if not self._chat.stream:
            await json_response(self._reply.whole(await work))(scope, receive, send)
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
            self._record.status = (refusal := ApiError.of(error)).status
            yield _event(refusal.body())
        else:
            yield "".join(map(_event, self._reply.rest(work.result())))
        yield "data: [DONE]\n\n"


def _succeeded(outcome: Outcome) -> Outcome:
    if outcome.failure:
        raise ApiError.of(outcome.failure)
    notes = tuple(dict.fromkeys(map(without_cause, outcome.result.notes)))
    return replace(outcome, result=replace(outcome.result, notes=notes))


def json_response(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _event(body: Json) -> str:
    return f"data: {json.dumps(body)}\n\n"
