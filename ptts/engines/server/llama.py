"""llama.cpp's `llama-server`, which gives token ids only through its own `/completion`."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.engine import Output, Request
from ptts.engines.chat import ChatFormat
from ptts.engines.server.chat import Chat
from ptts.engines.server.client import Json
from ptts.engines.server.dialect import Dialect, Reading

_TAKES = {**Dialect.takes, "repetition_penalty": "repeat_penalty"}
_ALWAYS: Json = {
    # By default the temperature comes after the truncations, and a penalty looks back 64 tokens.
    "samplers": ["penalties", "temperature", "min_p", "top_k", "top_p"],
    "repeat_last_n": -1,
    "timings_per_token": True,  # or a cancelled trace would leave no bill
}
# A stream leaves out each token that ends within a character, so a short one could bring none.
_LONGEST_CHARACTER = 4


@dataclass
class LlamaIds(Dialect):
    format: ChatFormat

    name = "ids"
    path = "../completion"
    continues = True
    takes = _TAKES
    all_candidates = 0

    def body(self, request: Request) -> Json:
        return {
            **super().body(request),
            **self.sampling(request),
            **_ALWAYS,
            "prompt": list(request.prompt),
            "n_predict": request.max_tokens,
            "stream": request.max_tokens > _LONGEST_CHARACTER,
            "return_tokens": True,
            "n_probs": 0 if request.logprobs is None else request.logprobs or 1,
        }

    def read(self, event: Json, reading: Reading) -> Output:
        output = self.tokens(event, reading)
        reading.generated = int(event["tokens_predicted"])
        _read_timings(event, reading)
        if event["stop"]:
            reading.reason = "length" if event["stop_type"] == "limit" else "stop"
            reading.is_complete = True
        return output

    def tokens(self, choice: Json, reading: Reading) -> Output:
        tokens = [int(token) for token in choice["tokens"]]
        if tokens and choice["tokens_predicted"] > reading.generated + len(tokens):
            ends = [token for token in tokens if token in self.format.end_ids]
            tokens = self._encode(choice["content"]) + ends
        output = Output(reading.request.id)
        if reading.request.logprobs is None or not tokens:
            output.tokens = tokens
            return output
        entries = choice.get("completion_probabilities") or []
        _refuse_drafted(entries)
        if not entries and len(tokens) == 1 and "\ufffd" not in self.format.decode(tokens):
            raise ValueError("a token has no log-probabilities")
        for token in tokens:
            if entries and entries[0]["id"] == token:
                entry, *entries = entries
                row = [(int(top["id"]), top["logprob"]) for top in entry["top_logprobs"]]
                statistics = reading.statistics([entry["logprob"]], [row])
                output.absorb(Output(output.id, [token], statistics=statistics))
            else:
                output.absorb(reading.unreported([token]))
        return output

    def _encode(self, text: str) -> list[int]:
        """For a character of several tokens, of which only the last comes with its id."""
        # After an anchor, since some tokenizers put a space before a text's first word.
        anchor, ids = self.format.encode("\n"), self.format.encode("\n" + text)
        return ids[len(anchor) :] if ids[: len(anchor)] == anchor else self.format.encode(text)


class LlamaChat(Chat):
    takes = _TAKES
    all_candidates = 0

    def body(self, request: Request) -> Json:
        body = super().body(request) | _ALWAYS
        return body | {"top_logprobs": 1} if request.logprobs == 0 else body

    def read(self, event: Json, reading: Reading) -> Output:
        output = super().read(event, reading)
        _read_timings(event, reading)
        return output

    def tokens(self, choice: Json, reading: Reading) -> Output:
        _refuse_drafted((choice.get("logprobs") or {}).get("content") or ())
        return super().tokens(choice, reading)


def _read_timings(event: Json, reading: Reading) -> None:
    timings = event.get("timings") or {}
    reading.prefilled = int(timings.get("prompt_n", reading.prefilled))
    reading.drafted = int(timings.get("draft_n", reading.drafted))
    reading.accepted = int(timings.get("draft_n_accepted", reading.accepted))


def _refuse_drafted(entries: Sequence[Json]) -> None:
    """A token of a speculative step comes with a log-probability of 0, and no alternatives."""
    if not all(entry.get("top_logprobs") for entry in entries):
        raise ValueError("speculation hides its log-probabilities: start it without a drafter")
