"""One request in a batch of the transformers engine."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from random import Random

from torch import Tensor

from ptts.core.engine import Output, Request
from ptts.core.errors import ModelError
from ptts.core.tokens import Statistics
from ptts.engines.transformers.sampler import sample


@dataclass(eq=False)
class Row:
    request: Request
    end_ids: Container[int]
    ceiling: int
    """The most ids that it may come to."""
    processed: bool
    """Whether its log-probabilities are taken after temperature and truncation."""
    cached: int = 0
    """How many of `ids` have their keys and values in the cache."""
    unbilled: int = 0
    scores: list[float] = field(default_factory=list)
    done: bool = False

    def __post_init__(self) -> None:
        self.ids = list(self.request.prompt)
        self.random = Random(self.request.seed)

    def advance(self, token: int, logprobs: Tensor | None = None) -> Output:
        """Without `logprobs`, the token was not sampled."""
        output = Output(self.request.id, [token], prefilled=self.unbilled, scores=self.scores)
        self.cached, self.unbilled, self.scores = len(self.ids), 0, []
        self.ids.append(token)
        if (k := self.request.logprobs) is not None:
            output.statistics = Statistics.blank(1, k)
            if logprobs is not None:
                top, ids = (each.tolist() for each in logprobs.topk(k))
                output.statistics = Statistics.of(logprobs[token].item(), top, ids)
        if token in self.end_ids:
            output.finish = "end"
        elif len(self.ids) >= self.ceiling:
            output.finish = "limit"
        self.done = output.finish is not None
        return output

    def fail(self) -> Output:
        self.done = True
        error = ModelError("the model's logits are not finite numbers: are its weights sound?")
        return Output(self.request.id, error=error)


def draw(rows: Sequence[Row], logits: Tensor) -> list[Output]:
    """Each row's next token."""
    raw = logits.float()
    broken = (~raw.amax(-1).isfinite()).tolist()
    if any(broken):
        raw = raw.nan_to_num(0, 0, 0)
    shaped = raw.clone() if any(row.processed for row in rows) else None
    tokens = sample(
        raw,
        [row.request.sampling for row in rows],
        [(row.ids, row.request.reply_from) for row in rows],
        [row.random.random() for row in rows],
        shaped,
    )
    outputs = []
    for at, (row, token) in enumerate(zip(rows, tokens, strict=True)):
        scores = shaped[at] if shaped is not None and row.processed else raw[at]
        logprobs = None if row.request.logprobs is None else scores.log_softmax(-1)
        outputs.append(row.fail() if broken[at] else row.advance(token, logprobs))
    return outputs
