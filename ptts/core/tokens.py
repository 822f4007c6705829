"""A growing run of tokens with their statistics, and a view of one of them."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ptts.core.errors import UsageError

Decode = Callable[[Sequence[int]], str]

# Enough tokens before one to complete its first character and to settle its leading space.
DECODE_CONTEXT = 4


@dataclass(slots=True)
class Statistics:
    """Log-probabilities of some tokens, before temperature and truncation."""

    logprobs: Sequence[float]
    top_ids: Sequence[int] = ()
    """The k likeliest tokens at each position, best first, with the rows laid end to end."""
    top_logprobs: Sequence[float] = ()


class Tokens:
    """Kept in flat arrays, since 64 long traces hold millions of log-probabilities."""

    __slots__ = ("decode", "ids", "k", "logprobs", "top_ids", "top_logprobs")

    def __init__(self, decode: Decode, k: int | None) -> None:
        self.decode = decode
        self.k = k
        self.ids: list[int] = []
        self.logprobs = array("f")
        self.top_ids = array("i")
        self.top_logprobs = array("f")

    def extend(self, ids: Sequence[int], statistics: Statistics | None) -> None:
        self.ids.extend(ids)
        if statistics is not None:
            self.logprobs.extend(statistics.logprobs)
            self.top_ids.extend(statistics.top_ids)
            self.top_logprobs.extend(statistics.top_logprobs)

    def insert(self, ids: Sequence[int]) -> None:
        """Append tokens that were not sampled. Their statistics are zero."""
        zeros = [0] * len(ids)
        rows = zeros * (self.k or 0)
        self.extend(ids, None if self.k is None else Statistics(zeros, rows, rows))

    def head(self, length: int) -> "Tokens":
        cells = length * (self.k or 0)
        copy = Tokens(self.decode, self.k)
        copy.ids, copy.logprobs = self.ids[:length], self.logprobs[:length]
        copy.top_ids, copy.top_logprobs = self.top_ids[:cells], self.top_logprobs[:cells]
        return copy


class Token:
    """One token of a trace. Nothing is decoded or copied until it is read."""

    __slots__ = ("_at", "_tokens")

    def __init__(self, tokens: Tokens, at: int) -> None:
        self._tokens = tokens
        self._at = at

    @property
    def id(self) -> int:
        return self._tokens.ids[self._at]

    @property
    def text(self) -> str:
        """What this token adds. A character that spans tokens belongs to the last of them."""
        window = self._tokens.ids[max(self._at - DECODE_CONTEXT, 0) : self._at + 1]
        before, after = (self._tokens.decode(ids) for ids in (window[:-1], window))
        return after.replace("\ufffd", "")[len(before.replace("\ufffd", "")) :]

    @property
    def logprob(self) -> float:
        self._width()
        return self._tokens.logprobs[self._at]

    @property
    def top_ids(self) -> Sequence[int]:
        k = self._width()
        return self._tokens.top_ids[self._at * k : (self._at + 1) * k]

    @property
    def top_logprobs(self) -> Sequence[float]:
        k = self._width()
        return self._tokens.top_logprobs[self._at * k : (self._at + 1) * k]

    @property
    def alternatives(self) -> dict[str, float]:
        """The log-probabilities of the likeliest tokens at this position, by their texts."""
        pairs = list(zip(self.top_ids, self.top_logprobs, strict=True))
        return {self._tokens.decode([id_]): logprob for id_, logprob in reversed(pairs)}

    @property
    def confidence(self) -> float:
        """Minus the mean log-probability of the likeliest tokens: large where the model is sure."""
        if not (top := self.top_logprobs):
            raise UsageError("confidence needs the likeliest tokens: set `Needs(logprobs=20)`")
        return -sum(top) / len(top)

    def _width(self) -> int:
        if self._tokens.k is None:
            raise no_logprobs()
        return self._tokens.k


def no_logprobs() -> UsageError:
    return UsageError("log-probabilities were not asked for: set `needs = Needs(logprobs=0)`")
