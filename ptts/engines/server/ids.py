"""Token ids both ways through `/completions`, as with a local engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ptts.core.engine import Output, Request
from ptts.engines.chat import ChatFormat
from ptts.engines.server.client import Json
from ptts.engines.server.dialect import Dialect, Reading, Row, checked


@dataclass
class Ids(Dialect):
    """As vLLM and SGLang take them."""

    format: ChatFormat

    name = "ids"
    path = "completions"
    continues = True
    optional: ClassVar[tuple[str, ...]] = ("logprobs", "scoring")

    def body(self, request: Request) -> Json:
        body = super().body(request) | self.sampling(request) | self.asking_for_ids(request)
        body |= {"prompt": list(request.prompt), "max_tokens": request.max_tokens}
        if request.scored:  # at 0, SGLang leaves the prompt's log-probabilities out
            body |= {"echo": True, "stream": False, "stream_options": None}
            body["logprobs"] = request.logprobs or 1
        return body

    def asking_for_ids(self, request: Request) -> Json:
        fields: Json = {"return_token_ids": True}
        if request.logprobs is not None:
            fields |= {"logprobs": request.logprobs, "return_tokens_as_token_ids": True}
        return fields

    def tokens(self, choice: Json, reading: Reading) -> Output:
        request = reading.request
        tokens = choice["token_ids"] if choice.get("text") else choice.get("token_ids") or []
        output = Output(request.id, [int(token) for token in tokens])
        if (k := request.logprobs) is not None and (count := len(tokens)):
            # An echoed prompt comes first, and its first token has no log-probability.
            logprobs = choice["logprobs"]["token_logprobs"]
            if len(logprobs) < count:
                raise ValueError("a token has no log-probabilities")
            scored = range(len(request.prompt) - request.scored, len(request.prompt))
            output.scores = [checked(logprobs[at]) for at in scored]
            tops = choice["logprobs"]["top_logprobs"][-count:] if k else [{}] * count
            rows = [self._row(top, request) for top in tops]
            output.statistics = reading.statistics(logprobs[-count:], rows)
        return output

    def _row(self, top: Json, request: Request) -> Row:
        """A confidence needs no ids."""
        return [(self._id(key) if request.alternatives else 0, p) for key, p in top.items()]

    def _id(self, key: str) -> int:
        """vLLM names an alternative by its id, and the others by its text."""
        if key.startswith("token_id:"):
            return int(key.removeprefix("token_id:"))
        return self._ids_by_text.get(key, min(self.format.end_ids))

    @cached_property
    def _ids_by_text(self) -> dict[str, int]:
        ids = range(len(tokenizer := self.format.tokenizer))
        texts = tokenizer.batch_decode([[id_] for id_ in ids], clean_up_tokenization_spaces=False)
        return dict(zip(texts, ids, strict=True))


class TensorRtIds(Ids):
    """It refuses fields that it does not know, and gives ids in place of text."""

    optional = ("logprobs",)
    all_candidates = 0

    def asking_for_ids(self, request: Request) -> Json:
        wanted = {} if request.logprobs is None else {"logprobs": request.logprobs or 1}
        return {"detokenize": False, **wanted}
