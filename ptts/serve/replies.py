"""Outcomes as a chat completion, whole or in chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from time import time
from typing import Any
from uuid import uuid4

from ptts.core.families import ANY_THINKING
from ptts.core.result import Usage
from ptts.scheduler.dispatcher import Outcome
from ptts.serve.requests import ChatRequest

Json = dict[str, Any]


class Reply:
    def __init__(self, chat: ChatRequest) -> None:
        self._chat = chat
        self.id = f"chatcmpl-{uuid4().hex}"
        self._head = {"id": self.id, "created": int(time()), "model": chat.model}

    def whole(self, outcomes: Sequence[Outcome]) -> Json:
        choices = [
            {"index": index, "message": {"role": "assistant", **_said(each)}, **self._end(each)}
            for index, each in enumerate(outcomes)
        ]
        usage = _usage(outcomes)
        return {**self._head, "object": "chat.completion", "choices": choices, "usage": usage}

    def opening(self) -> Iterator[Json]:
        for index in range(len(self._chat.jobs)):
            yield self._chunk(index, {"role": "assistant", "content": ""})

    def rest(self, outcomes: Sequence[Outcome]) -> Iterator[Json]:
        """No text can be sent sooner, as no trace is known to be the winner until the end."""
        for index, outcome in enumerate(outcomes):
            yield self._chunk(index, _said(outcome))
            yield self._chunk(index, {}, **self._end(outcome))
        if self._chat.usage_chunk:
            yield self._chunk(0, {}) | {"choices": [], "usage": _usage(outcomes)}

    def _chunk(self, index: int, delta: Json, **end: Any) -> Json:
        choice = {"index": index, "delta": delta, "finish_reason": None, **end}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}

    def _end(self, outcome: Outcome) -> Json:
        result = outcome.result
        own = {
            key: getattr(result, key) for key in ("answer", "confidence", "stop_reason", "notes")
        }
        return {
            "finish_reason": "length" if _is_cut(outcome) else "stop",
            "logprobs": None,
            "ptts": {"strategy": self._chat.plan.name, **own},
        }


def _is_cut(outcome: Outcome) -> bool:
    reason, shown = outcome.result.stop_reason, outcome.choice and outcome.choice.trace
    if reason in ("budget", "deadline"):
        return not (shown and shown.finished and not shown.truncated)
    return reason == "length"


def _said(outcome: Outcome) -> Json:
    result, shown = outcome.result, outcome.choice and outcome.choice.trace
    if shown and shown.text == result.text:
        thinking, reply = shown.thinking, shown.reply
    else:
        thinking, reply, _ = ANY_THINKING.split(result.text)
    if shown and not shown.finished and result.answer is not None:  # the answer is a probe's
        reply += f"\n\nAnswer: {result.answer}"
    # vLLM's server has the first name, and DeepSeek's and SGLang's the second.
    thought = dict.fromkeys(["reasoning", "reasoning_content"] if thinking else [], thinking)
    return {"content": reply.strip(), **thought}


def bill_of(outcomes: Sequence[Outcome]) -> Usage:
    bill = Usage()
    for outcome in outcomes:
        bill.add(outcome.result.usage)
    return bill


def _usage(outcomes: Sequence[Outcome]) -> Json:
    """The whole bill: all that any model read, and all that any model wrote."""
    bill = bill_of(outcomes)
    read, written = bill.prefill_tokens + bill.verifier_tokens, bill.generated_tokens
    totals = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return totals | asdict(bill)
