"""A live trace's tool calls, as a recording keeps them."""

from collections.abc import Sequence

from ptts.core.recording import RecordedCall, RecordedExchange
from ptts.runtime.exchange import own_length
from ptts.runtime.trace import Trace


def recorded_exchanges(trace: Trace, earlier_samples: int) -> tuple[RecordedExchange, ...]:
    """A run that adds to `earlier_samples` numbers its executions afresh, so ids differ."""
    exchanges, recorded = trace.exchanges, []
    waits = [(trace.time_at(each.span.start), each.ended) for each in exchanges]
    for each, (began, ended) in zip(exchanges, waits, strict=True):
        tokens = own_length(exchanges, each.span.start)
        calls = [
            RecordedCall(
                name=call.name,
                arguments=dict(call.arguments),
                output=result.text,
                ok=result.ok,
                tokens=max(tokens - _decoded_between(made, began, waits), 0),
                latency=due - made,
                execution=None
                if result.execution is None
                else f"{earlier_samples}.{result.execution}",
                seconds=result.seconds,
            )
            for (call, result), (made, due) in zip(each.answered, each.waits, strict=True)
        ]
        start, stop = (len(trace.text_at(length)) for length in (each.span.start, each.span.stop))
        recorded.append(
            RecordedExchange(
                tokens=tokens,
                wait=ended - began,
                characters=(start, stop),
                calls=tuple(calls),
                stands_for=each.stands_for,
                new_turn=each.new_turn,
            )
        )
    return tuple(recorded)


def _decoded_between(start: int, stop: int, waits: Sequence[tuple[int, int]]) -> int:
    """Nothing, unless decoding goes on after a call."""
    waited = sum(ended - began for began, ended in waits if start <= began < stop)
    return max(stop - start - waited, 0)
