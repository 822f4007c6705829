"""Which kind of log-probabilities vLLM gives: before temperature and truncation, or after.

vLLM has one setting for a whole engine. Strategies want the first kind and rollouts the second,
and its samplers read the setting at each step, so it is changed between requests.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from ptts.core.engine import LogprobsKind, Request
from ptts.core.errors import UsageError
from ptts.engines.loading import LOGPROBS_MODES, both_kinds


class LogprobsMode:
    """Holds a request back while others are decoding that need the other kind."""

    def __init__(self, config: Any, worker: Any) -> None:
        mode = config.model_config.logprobs_mode
        if mode not in LOGPROBS_MODES:
            raise UsageError(f"ptts reads log-probabilities, and logprobs_mode is {mode}")
        sampler = getattr(getattr(worker, "model_runner", None), "sampler", None)
        # Other workers are out of reach, and a drafter's sampler reads the setting only once.
        alone = config.parallel_config.world_size == 1 and config.speculative_config is None
        switchable = alone and hasattr(sampler, "logprobs_mode")
        inner = getattr(sampler, "topk_topp_sampler", None)
        self._samplers = [each for each in (sampler, inner) if switchable and each is not None]
        self.kinds = both_kinds(mode)[: 2 if switchable else 1]
        self._current = self.kinds[0]
        self.held: deque[Request] = deque()

    def admits(self, request: Request, decoding: Iterable[Request]) -> bool:
        """Otherwise it is held. None overtakes a held one, which might then wait for ever."""
        kind = self._needed_by(request)
        if kind and (self.held or not self._switched(kind, decoding)):
            self.held.append(request)
            return False
        return True

    def release(self, decoding: Iterable[Request]) -> Request | None:
        """The next held request, if it may start."""
        if self.held and self._switched(self._needed_by(self.held[0]), decoding):
            return self.held.popleft()
        return None

    def drop(self, ids: Sequence[int]) -> None:
        self.held = deque(request for request in self.held if request.id not in ids)

    def restore(self) -> None:
        """For a caller who shares the `LLM`."""
        self._switched(self.kinds[0], ())

    def _needed_by(self, request: Request) -> LogprobsKind | None:
        if request.logprobs is None or not request.sampling.reshapes:
            return None
        return request.logprobs_kind or self.kinds[0]

    def _switched(self, kind: LogprobsKind | None, decoding: Iterable[Request]) -> bool:
        if kind and kind != self._current:
            if any(map(self._needed_by, decoding)):
                return False
            self._current = kind
            for sampler in self._samplers:
                sampler.logprobs_mode = f"{kind}_logprobs"
        return True
