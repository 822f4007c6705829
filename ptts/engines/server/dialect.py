"""What all ways of asking a server for tokens share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from math import inf
from typing import Any, ClassVar

from ptts.core.engine import Output, PromptFormat, Request
from ptts.core.errors import UsageError
from ptts.core.sampling import NEUTRAL, Sampling
from ptts.core.tokens import Statistics
from ptts.engines.server.client import Json

Row = Sequence[tuple[int, Any]]
"""The likeliest tokens at one position, with their log-probabilities as the server sent them."""

# The limit comes with the request, and the runtime watches for stop strings itself.
_SERVERS_PART = [field for field in fields(Sampling) if field.name not in ("max_tokens", "stop")]


@dataclass
class Reading:
    """One reply, while it is read."""

    request: Request
    prefilled: int
    """The whole prompt, until the server says how much it had cached."""
    generated: int = 0
    """The server's own count, once it has given one."""
    drafted: int = 0
    accepted: int = 0
    reason: str | None = None
    """Why it finished, in OpenAI's words."""
    is_complete: bool = False
    """Whether nothing more can follow, not even a bill."""
    thinking: bool = False
    count: int = 0
    """The tokens that came with statistics, of which the next two are the sums."""
    logprob: float = 0.0
    confidence: float = 0.0

    def statistics(self, logprobs: Sequence[Any], rows: Sequence[Row]) -> Statistics:
        k = self.request.logprobs or 0
        if k and not all(rows):
            raise ValueError("a token has no log-probabilities")
        statistics = Statistics()
        for logprob, row in zip(logprobs, rows, strict=True):
            best = sorted(((id_, checked(p)) for id_, p in row), key=lambda item: -item[1])[:k]
            ids, values = [id_ for id_, _ in best], [value for _, value in best]
            statistics.join(Statistics.of(checked(logprob), values, ids))
            # A short row is filled only now, so that its confidence is that of what was given.
            statistics.top_ids += ids[-1:] * (k - len(best))
            statistics.top_logprobs += [-inf] * (k - len(best))
        self.count += len(logprobs)
        self.logprob += sum(statistics.logprobs)
        self.confidence += sum(statistics.confidences)
        return statistics

    def unreported(self, tokens: list[int]) -> Output:
        """Tokens that came without statistics count as the reply's mean, and not as certain."""
        output = Output(self.request.id, tokens)
        if (k := self.request.logprobs) is not None:
            count, seen = len(tokens), self.count or 1
            output.statistics = Statistics.blank(count, k)
            output.statistics.logprobs = [self.logprob / seen] * count
            output.statistics.confidences = [self.confidence / seen] * count if k else []
            output.statistics.top_logprobs = [-inf] * count * k
        return output


@dataclass
class Dialect(ABC):
    model: str
    format: PromptFormat

    name: ClassVar[str]
    path: ClassVar[str]
    continues: ClassVar[bool]
    """Whether a reply can go on from its tokens."""
    optional: ClassVar[tuple[str, ...]] = ("logprobs",)
    """Features that only some servers have in this dialect."""
    takes: ClassVar[Mapping[str, str]] = {name: name for name in NEUTRAL}
    """The server's name for each sampling value that it honours."""
    all_candidates: ClassVar[int] = -1
    """The `top_k` that keeps all."""

    def check(self, request: Request) -> None:
        """Refuse a sampling value that the server would not honour."""
        for field in _SERVERS_PART:
            value = getattr(request.sampling, field.name)
            is_neutral = value == field.default or (field.name, value) == ("top_k", -1)
            if not is_neutral and field.name not in self.takes:
                raise UsageError(f"this server cannot honour {field.name}: leave it unset")

    def body(self, request: Request) -> Json:
        return {
            "model": self.model,
            "seed": request.seed % 2**31,
            "stream": True,
            "stream_options": {"include_usage": True},
        }

    def sampling(self, request: Request, names: frozenset[str] | None = None) -> Json:
        """Those values, or all. Neutral ones are sent too, or the server would apply its own."""
        values = {name: getattr(request.sampling, name) for name in self.takes}
        if request.sampling.top_k < 1:
            values["top_k"] = self.all_candidates
        return {
            field: values[name]
            for name, field in self.takes.items()
            if names is None or name in names
        }

    def read(self, event: Json, reading: Reading) -> Output:
        """The tokens in one event of the reply."""
        output = Output(reading.request.id)
        for choice in event.get("choices") or ():
            reading.reason = choice.get("finish_reason") or reading.reason
            output.absorb(self.tokens(choice, reading))
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            reading.prefilled = int(usage.get("prompt_tokens") or len(reading.request.prompt))
            reading.prefilled -= int(cached)
            reading.generated = int(usage.get("completion_tokens") or 0)
        return output

    @abstractmethod
    def tokens(self, choice: Json, reading: Reading) -> Output: ...

    def ending(self, reading: Reading, missing: int) -> Output:
        """For the tokens that the server has counted and not sent: they are billed and dropped."""
        output = reading.unreported([0] * missing)
        output.surplus = missing
        return output


def checked(logprob: Any) -> float:
    """JSON has no NaN, so most servers write null for one."""
    if logprob is None or not float(logprob) < inf:
        raise ValueError(f"a log-probability is {'null' if logprob is None else logprob}")
    return float(logprob)
