"""Three ways to ask a server for tokens, from the most exact to the most widely understood."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

from ptts.core.engine import Output, PromptFormat, Request
from ptts.core.sampling import NEUTRAL
from ptts.core.tokens import Statistics
from ptts.engines.chat import ChatFormat
from ptts.engines.server.client import Json
from ptts.engines.server.pieces import END, PieceFormat

# Many servers refuse these, even at values that change nothing.
_EXTENSIONS = ("top_k", "min_p", "repetition_penalty", "presence_penalty")

Row = Sequence[tuple[int, Any]]
"""The likeliest tokens at one position, with their log-probabilities as the server sent them."""


@dataclass
class Reading:
    """One reply, while it is read."""

    request: Request
    thinking: bool = False
    count: int = 0
    """The tokens that came with statistics, of which the next two are the sums."""
    logprob: float = 0.0
    confidence: float = 0.0


@dataclass
class Dialect(ABC):
    model: str
    format: PromptFormat

    name: ClassVar[str]
    path: ClassVar[str] = "completions"
    features: ClassVar[frozenset[str]] = frozenset(
        {"text", "prompts", "resumes", "forks", "probes"}
    )
    optional: ClassVar[tuple[str, ...]] = ()
    """Features that only some servers have in this dialect."""

    def body(self, request: Request) -> Json:
        sampling = request.sampling
        return {
            "model": self.model,
            "max_tokens": request.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed % 2**31,
            "stream": True,
            "stream_options": {"include_usage": True},
            **self.extensions(request),
        }

    def extensions(self, request: Request) -> Json:
        """A neutral value that was asked for is sent too, or the server would apply its own."""
        values = {key: getattr(request.sampling, key) for key in _EXTENSIONS}
        return {
            k: value for k, value in values.items() if k in request.asked or value != NEUTRAL[k]
        }

    @abstractmethod
    def read(self, choice: Json, reading: Reading) -> Output:
        """The tokens in one chunk of the reply."""

    def ending(self, reading: Reading, missing: int, ended: bool) -> Output:
        """The tokens of a reply that were not streamed: its end token, and `missing` in all."""
        return Output(reading.request.id)


class Ids(Dialect):
    """Token ids both ways, as with a local engine."""

    name = "ids"
    optional = ("logprobs", "scoring")

    def body(self, request: Request) -> Json:
        body = super().body(request) | {"prompt": list(request.prompt), "return_token_ids": True}
        if request.logprobs is not None:
            body |= {"logprobs": request.logprobs, "return_tokens_as_token_ids": True}
        if request.scored:
            body |= {"echo": True, "stream": False, "stream_options": None}
        return body

    def extensions(self, request: Request) -> Json:
        """All of them, as with a local engine."""
        values = {key: getattr(request.sampling, key) for key in _EXTENSIONS}
        return values | {"top_k": values["top_k"] or -1}

    def read(self, choice: Json, reading: Reading) -> Output:
        request = reading.request
        tokens = choice["token_ids"] if choice.get("text") else choice.get("token_ids") or []
        output = Output(request.id, [int(token) for token in tokens])
        if (k := request.logprobs) is not None and tokens:
            # An echoed prompt comes first, and its first token has no log-probability.
            logprobs, count = choice["logprobs"]["token_logprobs"], len(tokens)
            scored = range(len(request.prompt) - request.scored, len(request.prompt))
            output.scores = [_logprob(logprobs[at]) for at in scored]
            tops = choice["logprobs"]["top_logprobs"][-count:] if k else [{}] * count
            rows = [[(int(t.removeprefix("token_id:")), p) for t, p in r.items()] for r in tops]
            output.statistics = _statistics(count, logprobs[-count:], rows, k)
        return output


class Text(Dialect):
    """Text both ways, in the model's own template. Tokens are counted with its tokenizer."""

    name = "text"
    format: ChatFormat

    def body(self, request: Request) -> Json:
        tokenizer = self.format.tokenizer
        added, prompt = tokenizer.encode(""), list(request.prompt)
        if prompt[: len(added)] == added:  # the server adds these again
            prompt = prompt[len(added) :]
        text = tokenizer.decode(prompt, clean_up_tokenization_spaces=False)
        return super().body(request) | {"prompt": text}

    def read(self, choice: Json, reading: Reading) -> Output:
        # After an anchor, since some tokenizers put a space before a text's first word.
        anchor, text = self.format.encode("\n"), choice.get("text") or ""
        ids = self.format.encode("\n" + text)
        anchored = ids[: len(anchor)] == anchor
        return Output(
            reading.request.id, ids[len(anchor) :] if anchored else self.format.encode(text)
        )

    def ending(self, reading: Reading, missing: int, ended: bool) -> Output:
        return Output(reading.request.id, [min(self.format.end_ids)] * ended)


@dataclass
class Chat(Dialect):
    """Messages, with no tokenizer. A reply cannot be continued, so nothing forks or is probed."""

    format: PieceFormat
    limit_field: str = "max_tokens"

    name = "chat"
    path = "chat/completions"
    features = frozenset({"text", "prompts"})
    optional = ("logprobs",)

    def body(self, request: Request) -> Json:
        body = super().body(request) | self.format.chat(request.prompt)
        # No default suits all: a low one cuts thinking, and hosted models refuse a high one.
        limit = body.pop("max_tokens")
        if "max_tokens" in request.asked or limit < request.sampling.max_tokens:
            body[self.limit_field] = limit
        if request.logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        return body

    def read(self, choice: Json, reading: Reading) -> Output:
        delta = choice.get("delta") or choice.get("message") or {}
        request, text, markers = reading.request, "", self.format.thinking.markers[0]
        # A server that parses the thinking out has also taken its tags away.
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            text, reading.thinking = markers.open * (not reading.thinking) + thought, True
        if said := delta.get("content"):
            text, reading.thinking = text + markers.close * reading.thinking + said, False
        if (k := request.logprobs) is None or not text:
            return Output(request.id, self.format.encode(text))
        entries = choice["logprobs"]["content"]
        ids = self.format.encode(text, parts=len(entries))
        tops: list[list[Json]] = [entry["top_logprobs"] if k else [] for entry in entries]
        rows = [[(self.format.id_of(top["token"]), top["logprob"]) for top in row] for row in tops]
        statistics = _statistics(len(ids), [entry["logprob"] for entry in entries], rows, k)
        reading.count += len(ids)
        reading.logprob += sum(statistics.logprobs)
        reading.confidence += sum(statistics.confidences)
        return Output(request.id, ids, statistics=statistics)

    def ending(self, reading: Reading, missing: int, ended: bool) -> Output:
        """Tokens that the server has kept to itself count as the reply's mean, not as certain."""
        output = Output(reading.request.id, [END] * max(missing, ended))
        if (k := reading.request.logprobs) is not None:
            count, seen = len(output.tokens), reading.count or 1
            output.statistics = Statistics.blank(count, k)
            output.statistics.logprobs = [reading.logprob / seen] * count
            output.statistics.confidences = [reading.confidence / seen] * count if k else []
        return output


def _statistics(count: int, logprobs: Sequence[Any], rows: Sequence[Row], k: int) -> Statistics:
    if len(logprobs) != count or (k and not all(rows)):
        raise ValueError("a token has no log-probabilities")
    statistics = Statistics()
    for logprob, row in zip(logprobs, rows, strict=True):
        best = sorted(((id_, _logprob(p)) for id_, p in row), key=lambda item: -item[1])[:k]
        ids, values = [id_ for id_, _ in best], [value for _, value in best]
        statistics.join(Statistics.of(_logprob(logprob), values, ids))
        # A short row is filled only now, so that its confidence is that of what the server gave.
        statistics.top_ids += ids[-1:] * (k - len(best))
        statistics.top_logprobs += [-inf] * (k - len(best))
    return statistics


def _logprob(value: Any) -> float:
    """JSON has no NaN, so most servers write null for one."""
    if value is None or not float(value) < inf:
        raise ValueError(f"a log-probability is {'null' if value is None else value}")
    return float(value)
