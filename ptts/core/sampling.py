"""How tokens are drawn, and the seeds they are drawn with."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

from ptts.core.options import Configurable, option, parse_options


@dataclass(frozen=True, kw_only=True)
class Sampling(Configurable):
    max_tokens: int = option(1024, "the most tokens in one trace", at_least=1)
    temperature: float = option(1.0, "0 is greedy", at_least=0)
    top_p: float = option(1.0, "nucleus mass; 1 keeps all", above=0, at_most=1)
    top_k: int = option(0, "candidates kept; 0 or -1 keeps all", at_least=-1)
    min_p: float = option(0.0, "least probability, as a share of the best", at_least=0, at_most=1)
    repetition_penalty: float = option(1.0, "1 is none", above=0)
    presence_penalty: float = option(
        0.0, "taken from the logit of each token that the reply has used", at_least=-2, at_most=2
    )
    stop: tuple[str, ...] = option((), "strings that end a trace and are left out of its text")

    @property
    def is_greedy(self) -> bool:
        return min(self.temperature, self.top_p) < 1e-5 or self.top_k == 1 or self.min_p >= 1

    @property
    def reshapes(self) -> bool:
        """Whether tokens are drawn from another distribution than the model's own."""
        values = {name: getattr(self, name) for name in NEUTRAL} | {"top_k": max(self.top_k, 0)}
        return values != NEUTRAL and not self.is_greedy

    def updated(self, **values: Any) -> "Sampling":
        """A copy with these values, where None means "leave as it is"."""
        given = {key: value for key, value in values.items() if value is not None}
        if (stop := given.get("stop")) is not None:
            given["stop"] = tuple(filter(None, [stop] if isinstance(stop, str) else stop))
        return replace(self, **parse_options(Sampling, given, "sampling")) if given else self


NEUTRAL: dict[str, Any] = {
    name: getattr(Sampling, name)
    for name in ("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "presence_penalty")
}
"""All that reshapes a model's distribution, at the values that leave it as it is."""


def derive_seed(*parts: object) -> int:
    """A 63-bit seed that is the same in every process, and unrelated to its neighbours'."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest(), "big") >> 1
