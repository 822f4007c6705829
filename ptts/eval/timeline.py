"""What became of each trace of one problem, in a form that can be saved and drawn."""

import json
from typing import Literal, NotRequired, TypedDict

from ptts.runtime.trace import Trace
from ptts.scheduler.dispatcher import Outcome

Fate = Literal["right", "wrong", "no answer", "cut off", "cancelled", "forked"]

_TRACE_CHARACTERS = 240
_REPLY_CHARACTERS = 4000


class DrawnCall(TypedDict):
    made: int
    due: int
    ok: bool
    call: str
    output: str


class Lane(TypedDict):
    parent: int | None
    """The lane that it was forked from."""
    spans: list[tuple[int, int]]
    fate: Fate
    answer: str | None
    ending: str
    calls: NotRequired[list[DrawnCall]]


class Timeline(TypedDict):
    id: str
    question: str
    reference: str | None
    answer: str | None
    correct: bool | None
    stop_reason: str
    reply: str
    generated_tokens: int
    sequential_tokens: int
    lanes: list[Lane]


def timeline(outcome: Outcome) -> Timeline:
    problem, result = outcome.job.problem, outcome.result
    verdicts = dict(zip(outcome.traces, outcome.verdicts, strict=True))
    traces = sorted(outcome.traces, key=lambda trace: trace.place)
    lane_at = {trace.place: lane for lane, trace in enumerate(traces)}
    parents = [lane_at.get(trace.place[:-1]) for trace in traces]
    lanes = [
        Lane(
            parent=parents[lane],
            spans=trace.spans,
            fate=_fate(trace, verdicts[trace], forked=lane in parents),
            answer=trace.answer and _ending(trace.answer, _TRACE_CHARACTERS),
            ending=_ending(trace.text, _TRACE_CHARACTERS),
        )
        for lane, trace in enumerate(traces)
    ]
    for lane, trace in zip(lanes, traces, strict=True):
        if calls := _calls(trace):
            lane["calls"] = calls
    return Timeline(
        id=problem.id,
        question=problem.question.text,
        reference=problem.answer,
        answer=result.answer,
        correct=result.correct,
        stop_reason=result.stop_reason,
        reply=_ending(result.text, _REPLY_CHARACTERS),
        generated_tokens=result.usage.generated_tokens,
        sequential_tokens=result.usage.sequential_tokens,
        lanes=lanes,
    )


def _calls(trace: Trace) -> list[DrawnCall]:
    """Without those that it inherited, which its parent's lane shows."""
    inherited = trace.lineage[-2][1] if len(trace.lineage) > 1 else 0
    return [
        DrawnCall(
            made=made,
            due=due,
            ok=result.ok,
            call=_start(f"{call.name} {json.dumps(dict(call.arguments), ensure_ascii=False)}"),
            output=_start(result.text),
        )
        for exchange in trace.exchanges
        if exchange.span.start >= inherited
        for (call, result), (made, due) in zip(exchange.answered, exchange.waits, strict=True)
    ]


def _start(text: str) -> str:
    return text if len(text) <= _TRACE_CHARACTERS else text[:_TRACE_CHARACTERS] + "…"


def _fate(trace: Trace, right: bool | None, *, forked: bool) -> Fate:
    if not trace.finished:
        return "forked" if forked else "cancelled"
    if trace.answer is None:
        return "cut off" if trace.truncated else "no answer"
    return "right" if right else "wrong"


def _ending(text: str, characters: int) -> str:
    return text if len(text) <= characters else "…" + text[-characters:]
