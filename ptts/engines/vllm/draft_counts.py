"""How many draft tokens each request had checked, step by step.

vLLM gives a request's count only when it finishes, so an aborted one would go unbilled.
"""

from collections import Counter
from typing import Any

from ptts.core.engine import Output


class DraftCounts:
    def __init__(self, engine: Any) -> None:
        core = getattr(engine.engine_core, "engine_core", None)
        self._scheduler: Any = getattr(core, "scheduler", None)  # None in another process
        self._drafted: Counter[str] = Counter()
        self._ids: dict[str, str] = {}
        if self._scheduler:
            self._update = self._scheduler.update_from_output
            self._scheduler.update_from_output = self._observe

    def follow(self, name: str, internal_id: str) -> None:
        self._ids[name] = internal_id

    def forget(self, name: str) -> None:
        self._ids.pop(name, None)

    def bill(self, name: str, output: Output) -> None:
        """Each pass gives one token of the model's own, and the rest were drafts."""
        output.accepted = max(len(output.tokens) - 1, 0)
        output.drafted = max(self._drafted[self._ids[name]], output.accepted)

    def close(self) -> None:
        if self._scheduler:
            self._scheduler.update_from_output = self._update
        self._scheduler = self._update = None

    def _observe(self, scheduled: Any, *args: Any, **kwargs: Any) -> Any:
        drafts = scheduled.scheduled_spec_decode_tokens
        self._drafted = Counter({id_: len(tokens) for id_, tokens in drafts.items()})
        # Those that a grammar ruled out. vLLM 0.35 does not tell them here.
        self._drafted.subtract(getattr(scheduled, "num_invalid_spec_tokens", None))
        return self._update(scheduled, *args, **kwargs)
