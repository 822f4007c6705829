"""Which one wins? Ways to choose among finished traces."""

from ptts.core.plugins import Aggregator
from ptts.core.registry import Registry

AGGREGATORS: Registry[Aggregator] = Registry(
    "aggregator",
    group="ptts.aggregators",
    method="choose",
    builtin={"majority": "ptts.aggregators.majority:Majority"},
)
