"""Messages, with no tokenizer. A reply cannot be continued, so nothing forks or is probed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from ptts.core.engine import Output, Request
from ptts.core.errors import UsageError
from ptts.engines.server.client import Json
from ptts.engines.server.dialect import Dialect, Reading
from ptts.engines.server.pieces import END, PieceFormat


@dataclass
class Chat(Dialect):
    format: PieceFormat

    name = "chat"
    path = "chat/completions"
    continues = False
    limit_field: ClassVar[str] = "max_tokens"

    def body(self, request: Request) -> Json:
        """Only what was asked for, as hosted reasoning models refuse any temperature but 1."""
        body = super().body(request) | self.format.chat(request.prompt)
        body |= self.sampling(request, request.asked)
        # No default suits all: a low one cuts thinking, and hosted models refuse a high one.
        if "max_tokens" in request.asked or request.max_tokens < request.sampling.max_tokens:
            body[self.limit_field] = request.max_tokens
        if request.logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": request.logprobs}
        return body

    def tokens(self, choice: Json, reading: Reading) -> Output:
        delta = choice.get("delta") or choice.get("message") or {}
        request, text, markers = reading.request, "", self.format.thinking.markers[0]
        # A server that parses the thinking out has also taken its tags away.
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            text, reading.thinking = markers.open * (not reading.thinking) + thought, True
        if said := delta.get("content"):
            text, reading.thinking = text + markers.close * reading.thinking + said, False
        if (k := request.logprobs) is None or not text:
            return Output(request.id, self.format.encode(text))
        if not (entries := choice["logprobs"]["content"]):
            raise ValueError("a token has no log-probabilities")
        tops: list[list[Json]] = [entry["top_logprobs"] if k else [] for entry in entries]
        rows = [[(self.format.id_of(top["token"]), top["logprob"]) for top in row] for row in tops]
        statistics = reading.statistics([entry["logprob"] for entry in entries], rows)
        ids = self.format.encode(text, parts=len(entries))
        return Output(request.id, ids, statistics=statistics)

    def ending(self, reading: Reading, missing: int) -> Output:
        """Hidden thinking, and all but one token of each chunk, are part of the trace's length."""
        return reading.unreported([END] * max(missing, reading.reason != "length"))


class OpenAiChat(Chat):
    """Its reasoning models refuse `max_tokens`."""

    limit_field = "max_completion_tokens"


class TensorRtChat(Chat):
    all_candidates = 0


class _NarrowChat(Chat):
    """For a server that has no field for the chat template's arguments."""

    def check(self, request: Request) -> None:
        super().check(request)
        if self.format.template_args:
            raise UsageError("this server takes no arguments for the chat template")

    def body(self, request: Request) -> Json:
        body = super().body(request)
        body.pop("chat_template_kwargs", None)  # a judge's wish to skip the thinking
        return body


def _only(*names: str) -> Mapping[str, str]:
    return {name: name for name in names if name in Chat.takes}


class TgiChat(_NarrowChat):
    """TGI would turn a presence penalty p, even 0, into a repetition penalty of p + 2."""

    takes = _only("temperature", "top_p", "frequency_penalty")

    def body(self, request: Request) -> Json:
        body = super().body(request)
        if body.get("top_p") == 1:  # its default, and yet refused
            del body["top_p"]
        return body


class TritonChat(_NarrowChat):
    """Triton's own limit is short, and it gives "stop" as the reason for every finish."""

    takes = _only("temperature", "top_p", "presence_penalty", "frequency_penalty")

    def body(self, request: Request) -> Json:
        return super().body(request) | {self.limit_field: request.max_tokens}

    def ending(self, reading: Reading, missing: int) -> Output:
        if reading.generated >= reading.request.max_tokens:
            reading.reason = "length"
        return super().ending(reading, missing)
