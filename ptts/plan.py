"""What a call asks for, resolved and checked without loading any model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ptts.aggregators import AGGREGATORS
from ptts.core.errors import UsageError
from ptts.core.options import options_of
from ptts.core.plugins import Aggregator, Needs, Strategy, needs_of
from ptts.core.registry import under
from ptts.strategies import DEFAULT_STRATEGY, STRATEGIES
from ptts.verifiers.judges import JUDGES


@dataclass(frozen=True)
class Plan:
    name: str
    strategy: Strategy
    aggregator: Aggregator

    @property
    def needs(self) -> Needs:
        return needs_of(self.strategy) | needs_of(self.aggregator)


def make_plan(
    strategy: Any = None,
    *,
    n: int | None = None,
    options: Mapping[str, Any] | None = None,
    aggregator: Any = None,
) -> Plan:
    """Options go to the strategy, except those that start with `aggregator.`."""
    options = dict(options or {})
    own = {key: value for key, value in options.items() if not key.startswith("aggregator.")}
    spec = DEFAULT_STRATEGY if strategy is None else strategy
    built = STRATEGIES.build(spec, own)
    if n is not None:
        if isinstance(n, bool) or not isinstance(n, int) or n < 1:
            raise UsageError(f"n must be a whole number of at least 1, not {n!r}")
        # n is a ceiling, which a strategy of one trace meets without being told.
        if "n" in options_of(built):
            built = STRATEGIES.build(built, {"n": n})
    name = spec if isinstance(spec, str) else type(built).__name__
    chooser = aggregator or getattr(built, "default_aggregator", "majority")
    return Plan(name, built, AGGREGATORS.build(chooser, under("aggregator", options)))


def catalogue() -> dict[str, list[dict[str, Any]]]:
    """All that can be plugged in, as `ptts list` shows it."""
    return {
        "strategies": STRATEGIES.describe(),
        "verifiers": JUDGES.describe(),
        "aggregators": AGGREGATORS.describe(),
    }
