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
        "best-of-n": "ptts.strategies.best_of_n:BestOfN",
        "speculative-rejection": "ptts.strategies.speculative_rejection:SpeculativeRejection",
        "dpts": "ptts.strategies.dpts:Dpts",
        "beam-search": "ptts.strategies.beam_search:BeamSearch",
        "dvts": "ptts.strategies.dvts:Dvts",
        "semantic-entropy": "ptts.strategies.semantic_entropy:SemanticEntropy",
        "skeleton-of-thought": "ptts.strategies.skeleton_of_thought:SkeletonOfThought",
    },
)
