"""The server engine's `engine_args`."""

from dataclasses import dataclass
from typing import Any, Literal

from ptts.core.errors import UsageError
from ptts.core.options import Configurable, option
from ptts.core.sampling import NEUTRAL

# ptts could not read the reply, or would state other sampling values than were used.
_OURS = {"model", "messages", "prompt", "n", "stream", "seed", "max_tokens", "stop", *NEUTRAL}


@dataclass(frozen=True)
class Arguments(Configurable):
    api_key_env: str | None = option(None, "the variable that holds this server's key")
    timeout: float = option(300.0, "seconds without a token, after which a request fails", above=0)
    retries: int = option(3, "further attempts at a request", at_least=0)
    backoff: float = option(0.5, "seconds before the first of them; it doubles", at_least=0)
    rate_limit_wait: float = option(600.0, "seconds for which 429s are waited out", at_least=0)
    tokenizer: str | None = option(None, "the model's id or folder, if it is not in the cache")
    dialect: Literal["auto", "ids", "chat"] = option("auto", "the first that works")
    extra_body: dict[str, Any] | None = option(None, "further fields for every request")
    concurrency: int | None = option(None, "streams at once: its slots, or 256", at_least=1)
    kv_tokens: int = option(2**40, "the server's cache, for admission", at_least=1)
    max_model_len: int | None = option(None, "if the server does not say", at_least=2)
    max_logprobs: int | None = option(None, "the most that it gives for a token", at_least=0)
    logprobs_mode: Literal["raw_logprobs", "processed_logprobs"] = option(
        "raw_logprobs", "what the server was started with"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.extra_body, dict | None):
            raise UsageError('extra_body must be a JSON object, like {"reasoning_effort": "high"}')
        if taken := sorted(_OURS & set(self.extra_body or ())):
            raise UsageError(f"extra_body cannot hold {' or '.join(taken)}, which ptts sets itself")
