"""How much may be asked for. Each is far above real use, and is there to fail at once."""

from ptts.core.errors import UsageError

MOST_TRACES = 65_536
"""For one problem: `n`, and any other count of traces that start together."""
MOST_REPEATS = 100_000
MOST_ATTEMPTS = 100_000_000
"""Problems times repeats."""
MOST_REPLICAS = 1024
MOST_BUDGET_TOKENS = 10**12
MOST_DEADLINE_SECONDS = 10**7


def check_limit(limit: int, name: str, value: int) -> int:
    if value > limit:
        raise UsageError(f"{name} must be at most {limit:,}, not {value:,}")
    return value
