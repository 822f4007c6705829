"""From a request's body to the work that it asks for."""

import json
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ptts.core.needs import Needs, n_of, needs_of
from ptts.core.problem import Problem, ReplyForm
from ptts.core.sampling import NEUTRAL
from ptts.files.problems import as_problems
from ptts.scheduler.dispatcher import Job
from ptts.serve.errors import ApiError
from ptts.serve.fields import Body, Switches, parsed, unsupported
from ptts.solver.plan import Plan, make_plan

# A grammar starts afresh with each request to the engine, so it cannot span several.
_CONTINUING = frozenset({"resumes", "forks", "probes", "trials"})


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
    max_tokens: int
    open_ended: bool

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.plans, *self.aliases]))

    def parse(self, data: bytes) -> ChatRequest:
        body = parsed(data)
        plan, choices = _limited(self._plan(body), body), body.n or 1
        if (traces := choices * n_of(plan.strategy)) > self.max_n:
            message = f"this asks for {traces} traces, and the server allows {self.max_n}"
            raise ApiError(400, message, "too_many_traces", "n")
        sampling = body.model_dump(include={*NEUTRAL, "stop"})
        sampling["max_tokens"] = tokens = body.max_completion_tokens or body.max_tokens
        if tokens and tokens > self.max_tokens:
            message = f"this asks for {tokens:,} tokens, and the server allows {self.max_tokens:,}"
            raise ApiError(400, message, "too_many_tokens", "max_tokens")
        if schema := _schema(body, plan):
            plan = replace(plan, extra=plan.extra | Needs(("schemas",)))
        problem = self._problem(body)
        question = replace(problem.question, reply=_reply_form(body, schema))
        problem = replace(problem, question=question)
        return ChatRequest(
            model=body.model or plan.name,
            plan=plan,
            jobs=[Job(position, problem) for position in range(choices)],
            settings={"seed": body.seed, "sampling": sampling},
            stream=bool(body.stream),
            usage_chunk=bool((body.stream_options or {}).get("include_usage")),
        )

    def _plan(self, body: Body) -> Plan:
        param, name = ("strategy", body.strategy) if body.strategy else ("model", body.model)
        if name is None or name in self.aliases:
            name = next(iter(self.plans))
        if (plan := self.plans.get(name)) is None:
            message = f"{reprlib.repr(name)} is not served here. Choices: {', '.join(self.names)}."
            raise ApiError(404, message, "model_not_found", param)
        if body.traces is None:
            return plan
        return replace(plan, strategy=make_plan(plan.strategy, n=body.traces).strategy)

    def _problem(self, body: Body) -> Problem:
        renamed = {"developer": "system"}
        turns = [
            m | {"role": renamed.get(str(m.get("role")), m.get("role"))} for m in body.messages
        ]
        if turns[-1]["role"] != "user":
            raise ApiError(400, "the last message must be the user's", param="messages")
        for turn in turns:
            if turn["role"] == "assistant" and turn.get("content") is None:  # it only called tools
                turn["content"] = ""
        open_ended = self.open_ended if body.open_ended is None else body.open_ended
        if body.response_format and body.response_format.type != "text":
            open_ended = False
        return next(as_problems([{"messages": turns, "open_ended": open_ended}]))


def _limited(plan: Plan, body: Body) -> Plan:
    """A request may lower the server's limits, and never raise them."""
    lowest: dict[str, Any] = {
        name: min(filter(None, [getattr(plan, name), getattr(body, name)]), default=None)
        for name in ("token_budget", "deadline")
    }
    return replace(plan, **lowest)


def _schema(body: Body, plan: Plan) -> str | None:
    if (asked := body.response_format) is None or asked.type == "text":
        return None
    if not _CONTINUING.isdisjoint(needs_of(plan.strategy).features):
        message = (
            f"{plan.name} resumes its traces, so it takes no response_format: try vote or race"
        )
        raise unsupported("response_format", message)
    if not getattr(plan.strategy, "traces_answer", True):
        message = f"{plan.name} joins its reply from parts, so it takes no response_format"
        raise unsupported("response_format", message)
    if body.stop:
        raise unsupported("stop", "a stop string could cut the JSON short")
    if asked.type == "json_object":
        return json.dumps({"type": "object"})
    if asked.json_schema is None:
        raise ApiError(400, "response_format lacks its json_schema", param="response_format")
    described = {"description": text} if (text := asked.json_schema.description) else {}
    return json.dumps(described | asked.json_schema.value, ensure_ascii=False)


def _reply_form(body: Body, schema: str | None) -> ReplyForm:
    switches = (body.chat_template_kwargs or Switches()).model_dump(exclude_none=True)
    switches = body.model_dump(include={"reasoning_effort"}, exclude_none=True) | switches
    if any(value in (False, "none") for value in switches.values()):
        return ReplyForm(think=False, schema=schema)
    return ReplyForm(switches=tuple(switches.items()), schema=schema)
