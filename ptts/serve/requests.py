"""From a request's body to the work that it asks for."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ptts.core.needs import n_of
from ptts.core.problem import Problem
from ptts.core.sampling import NEUTRAL
from ptts.files.problems import as_problems
from ptts.scheduler.dispatcher import Job
from ptts.serve.errors import ApiError
from ptts.solver.plan import Plan, make_plan

Positive = Annotated[int, Field(ge=1)]
Stop = Annotated[str, Field(max_length=256)]

# Ignoring one of these would give a reply of another kind than the client expects.
_UNSUPPORTED = ("tools", "functions", "logprobs", "logit_bias", "audio")


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow", allow_inf_nan=False)

    messages: Annotated[list[dict[str, Any]], Field(min_length=1)]
    model: str | None = None
    strategy: str | None = None
    traces: Positive | None = None
    open_ended: bool | None = None
    n: Positive | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None
    max_tokens: Positive | None = None
    max_completion_tokens: Positive | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None


@dataclass(frozen=True)
class ChatRequest:
    model: str
    plan: Plan
    jobs: list[Job]
    """One for each choice."""
    settings: dict[str, Any]
    stream: bool
    usage_chunk: bool


@dataclass(frozen=True, kw_only=True)
class RequestParser:
    """What a request may ask for. All of it is looked up here: no name in a request is imported."""

    plans: Mapping[str, Plan]
    """By the name of their strategy, the default first."""
    aliases: Sequence[str]
    """Other names of the default, such as the model's own."""
    max_n: int
    open_ended: bool

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.plans, *self.aliases]))

    def parse(self, data: bytes) -> ChatRequest:
        body = _parsed(data)
        plan, choices = self._plan(body), body.n or 1
        if (traces := choices * n_of(plan.strategy)) > self.max_n:
            message = f"this asks for {traces} traces, and the server allows {self.max_n}"
            raise ApiError(400, message, "too_many_traces", "n")
        problem, sampling = self._problem(body), body.model_dump(include={*NEUTRAL, "stop"})
        sampling["max_tokens"] = body.max_completion_tokens or body.max_tokens
        return ChatRequest(
            model=body.model or plan.name,
            plan=plan,
            jobs=[Job(position, problem) for position in range(choices)],
            settings={"seed": body.seed, "sampling": sampling},
            stream=bool(body.stream),
            usage_chunk=bool((body.stream_options or {}).get("include_usage")),
        )

    def _plan(self, body: _Body) -> Plan:
        param, name = ("strategy", body.strategy) if body.strategy else ("model", body.model)
        if name is None or name in self.aliases:
            name = next(iter(self.plans))
        if (plan := self.plans.get(name)) is None:
            message = f"{reprlib.repr(name)} is not served here. Choices: {', '.join(self.names)}."
            raise ApiError(404, message, "model_not_found", param)
        if body.traces is None:
            return plan
        return replace(plan, strategy=make_plan(plan.strategy, n=body.traces).strategy)

    def _problem(self, body: _Body) -> Problem:
        renamed = {"developer": "system"}
        turns = [
            m | {"role": renamed.get(str(m.get("role")), m.get("role"))} for m in body.messages
        ]
        if turns[-1]["role"] != "user":
            raise ApiError(400, "the last message must be the user's", param="messages")
        open_ended = self.open_ended if body.open_ended is None else body.open_ended
        return next(as_problems([{"messages": turns, "open_ended": open_ended}]))


def _parsed(data: bytes) -> _Body:
    try:
        body = _Body.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        param = str(first["loc"][0]) if first["loc"] else None
        raise ApiError(400, f"{param or 'the body'}: {first['msg']}", param=param) from None
    refused = [name for name in _UNSUPPORTED if (body.model_extra or {}).get(name)]
    if (body.response_format or {}).get("type", "text") != "text":
        refused.append("response_format")
    if refused:
        raise ApiError(400, f"{refused[0]} is not supported", "unsupported_parameter", refused[0])
    return body
