"""The tool calls of a recorded sample, as read from a file."""

from collections.abc import Callable, Sequence
from functools import cache
from math import isfinite
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.recording import RecordedExchange


def read_exchanges(given: Any, tokens: int, text: str) -> Sequence[RecordedExchange]:
    if given is None:
        return ()
    try:
        exchanges = _reader()(given)
    except ValueError as error:
        fault = error.errors()[0]  # type: ignore[attr-defined]
        where = "".join(f"[{step!r}]" for step in fault["loc"])
        raise UsageError(f'"exchanges"{where}: {fault["msg"]}') from None
    length, characters = -1, 0
    for number, each in enumerate(exchanges, 1):
        start, stop = each.characters
        if not (length < each.tokens <= tokens and characters <= start <= stop <= len(text)):
            raise UsageError(f"exchange {number} is out of order, or beyond the sample's end")
        amounts = [each.wait, *(x for c in each.calls for x in (c.tokens, c.latency, c.seconds))]
        if not all(isfinite(amount) and amount >= 0 for amount in amounts):
            raise UsageError(f"exchange {number} has a count or a time that is not 0 or more")
        if any(call.tokens > each.tokens for call in each.calls):
            raise UsageError(f"exchange {number} answers a call that comes after it")
        length, characters = each.tokens, stop
    return exchanges


@cache
def _reader() -> Callable[[Any], tuple[RecordedExchange, ...]]:
    from pydantic import TypeAdapter  # slow to import

    return TypeAdapter(tuple[RecordedExchange, ...]).validate_python
