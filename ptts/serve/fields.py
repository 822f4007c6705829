"""The fields of a request. Each is honoured, cannot change the reply, or is refused."""

import reprlib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ptts.serve.errors import ApiError

Positive = Annotated[int, Field(ge=1)]
Stop = Annotated[str, Field(max_length=256)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]

# These say who asks, and how the request is to be stored, cached or queued.
_INERT = frozenset(
    {
        *("user", "safety_identifier", "metadata", "store", "service_tier", "request_id"),
        *("prompt_cache_key", "prompt_cache_retention", "parallel_tool_calls", "prediction"),
    }
)
# Clients send these values unasked. They change nothing, and nor do null, [] and {}.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(["frequency_penalty", "top_logprobs", "min_tokens"], (0,)),
    **dict.fromkeys(["logprobs", "echo", "ignore_eos", "use_beam_search"], (False,)),
    **dict.fromkeys(["tool_choice", "function_call"], ("none", "auto")),
    "best_of": (1,),
    "modalities": (["text"],),
    "verbosity": ("medium",),
}


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Schema(_Strict):
    name: str | None = None
    description: str | None = None
    strict: bool | None = None
    value: dict[str, Any] = Field(alias="schema")


class ResponseFormat(_Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class Switches(_Strict):
    """Any other argument of a chat template could replace the template itself, or the tools."""

    enable_thinking: bool | None = None
    thinking: bool | None = None
    reasoning_effort: Effort | None = None


class Body(_Strict):
    model_config = ConfigDict(extra="allow")

    messages: Annotated[list[dict[str, Any]], Field(min_length=1)]
    model: str | None = None
    strategy: str | None = None
    traces: Positive | None = None
    token_budget: Positive | None = None
    deadline: Annotated[float, Field(gt=0)] | None = None
    open_ended: bool | None = None
    n: Positive | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: Effort | None = None
    chat_template_kwargs: Switches | None = None
    max_tokens: Positive | None = None
    max_completion_tokens: Positive | None = None
    # Far beyond these limits the logits overflow, in a batch that other clients share.
    temperature: Annotated[float, Field(le=100)] | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None
    top_k: Annotated[int, Field(lt=2**31)] | None = None
    top_p: float | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None


def parsed(data: bytes) -> Body:
    try:
        body = Body.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(step)[:60] for step in first["loc"]]
        where = ".".join(path[:2] if first["type"] == "extra_forbidden" else path[:1])
        message = f"{where or 'the body'}: {first['msg']}"
        raise ApiError(400, message, param=next(iter(path), None)) from None
    for name, value in (body.model_extra or {}).items():
        if name not in _INERT and value not in (None, [], {}, *_NEUTRAL.get(name, ())):
            raise unsupported(name, f"{reprlib.repr(name)} is not supported")
    return body


def unsupported(param: str, message: str) -> ApiError:
    return ApiError(400, message, "unsupported_parameter", param[:60])
