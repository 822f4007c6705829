"""Three ways to ask a server for tokens, from the most exact to the most widely understood."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ptts.core.engine import Format, Output, Request
from ptts.core.sampling import Sampling
from ptts.core.tokens import Statistics
from ptts.engines.chat import ChatFormat
from ptts.engines.server.client import Json
from ptts.engines.server.pieces import END, PieceFormat

_EXTENSIONS = ("top_k", "min_p", "repetition_penalty")


@dataclass
class Reading:
    """One reply, while it is read."""

    request: Request
    thinking: bool = False


@dataclass
class Dialect(ABC):
    model: str
    format: Format

    name: ClassVar[str]
    path: ClassVar[str] = "completions"
    features: ClassVar[frozenset[str]] = frozenset(
        {"text", "prompts", "resumes", "forks", "probes"}
    )
    optional: ClassVar[tuple[str, ...]] = ()
    """Features that only some servers have in this dialect."""

    def body(self, request: Request) -> Json:
        sampling, neutral = request.sampling, Sampling()
        extensions = {key: getattr(sampling, key) for key in _EXTENSIONS}
        return {
            "model": self.model,
            "max_tokens": request.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed % 2**31,
            "stream": True,
            "stream_options": {"include_usage": True},
            **{key: value for key, value in extensions.items() if value != getattr(neutral, key)},
        }

    @abstractmethod
    def read(self, choice: Json, reading: Reading) -> Output:
        """The tokens in one chunk of the reply."""

    def ending(self, request: Request, missing: int, ended: bool) -> Output:
        """The tokens of a reply that were not streamed: its end token, and `missing` in all."""
        return Output(request.id)


class Ids(Dialect):
    """Token ids both ways, as with a local engine."""

    name = "ids"
    optional = ("logprobs", "scoring")

    def body(self, request: Request) -> Json:
        body = super().body(request) | {"prompt": list(request.prompt), "return_token_ids": True}
        # All are spelled out, or the server would apply the model's own.
        body |= {key: getattr(request.sampling, key) for key in _EXTENSIONS}
        body["top_k"] = body["top_k"] or -1
        if request.logprobs is not None:
            body |= {"logprobs": request.logprobs, "return_tokens_as_token_ids": True}
        if request.scored:
            body |= {"echo": True, "stream": False, "stream_options": None}
        return body

    def read(self, choice: Json, reading: Reading) -> Output:
        request = reading.request
        tokens = choice["token_ids"] if choice.get("text") else choice.get("token_ids") or []
        output = Output(request.id, [int(token) for token in tokens])
        if (k := request.logprobs) is not None and tokens:
            logprobs = [value or 0.0 for value in choice["logprobs"]["token_logprobs"]]
            if request.scored:
                output.scores = [
                    logprobs[len(request.prompt) - i] for i in range(request.scored, 0, -1)
                ]
            rows = choice["logprobs"]["top_logprobs"][-len(tokens) :] if k else []
            tops = [{int(name.removeprefix("token_id:")): p for name, p in r.items()} for r in rows]
            output.statistics = _statistics(logprobs[-len(tokens) :], tops, k)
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

    def ending(self, request: Request, missing: int, ended: bool) -> Output:
        return Output(request.id, [min(self.format.end_ids)] * ended)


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
        body[self.limit_field] = body.pop("max_tokens")
        if request.logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        return body

    def read(self, choice: Json, reading: Reading) -> Output:
        delta = choice.get("delta") or choice.get("message") or {}
        request, text = reading.request, ""
        # A server that parses the thinking out has also taken its tags away.
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            text, reading.thinking = thought if reading.thinking else "<think>" + thought, True
        if said := delta.get("content"):
            text, reading.thinking = text + "</think>" * reading.thinking + said, False
        if (k := request.logprobs) is None or not text:
            return Output(request.id, self.format.encode(text))
        entries = choice["logprobs"]["content"]
        ids = self.format.encode(text, parts=len(entries))
        tops = [
            {self.format.id_of(top["token"]): top["logprob"] for top in entry["top_logprobs"]}
            for entry in (entries if k else ())
        ]
        logprobs = [entry["logprob"] for entry in entries]
        return Output(request.id, ids, statistics=_statistics(logprobs, tops, k))

    def ending(self, request: Request, missing: int, ended: bool) -> Output:
        output = Output(request.id, [END] * max(missing, ended))
        if (k := request.logprobs) is not None:
            output.statistics = Statistics.blank(len(output.tokens), k)
        return output


def _statistics(logprobs: Sequence[float], tops: Sequence[dict[int, Any]], k: int) -> Statistics:
    statistics = Statistics()
    for logprob, top in zip(logprobs, tops or [{}] * len(logprobs), strict=True):
        best = sorted(top.items(), key=lambda item: -item[1])[:k]
        best += [best[-1] for _ in range(k - len(best))]  # tokens with the same text come as one
        ids, values = [id_ for id_, _ in best], [float(value) for _, value in best]
        statistics.join(Statistics.of(float(logprob), values, ids))
    return statistics
