"""One method a file."""

from ptts.core.plugins import Strategy
from ptts.core.registry import Registry

DEFAULT_STRATEGY = "vote"

STRATEGIES: Registry[Strategy] = Registry(
    "strategy",
    group="ptts.strategies",
    method="solve",
    builtin={
        "single": "ptts.strategies.single:Single",
        "vote": "ptts.strategies.vote:Vote",
        "deepprune": "ptts.strategies.deepprune:DeepPrune",
    },
)
