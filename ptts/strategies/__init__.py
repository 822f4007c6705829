"""One method a file."""

from ptts.runtime.plugins import Strategy
from ptts.runtime.registry import Registry

DEFAULT_STRATEGY = "race"

STRATEGIES: Registry[Strategy] = Registry(
    "strategy",
    group="ptts.strategies",
    method="solve",
    builtin={
        "single": "ptts.strategies.single:Single",
        "vote": "ptts.strategies.vote:Vote",
        "race": "ptts.strategies.race:Race",
        "adaptive-consistency": "ptts.strategies.adaptive_consistency:AdaptiveConsistency",
        "early-stopping-consistency": (
            "ptts.strategies.early_stopping_consistency:EarlyStoppingConsistency"
        ),
        "parallel-probe": "ptts.strategies.parallel_probe:ParallelProbe",
        "deer": "ptts.strategies.deer:Deer",
        "deepconf": "ptts.strategies.deepconf:DeepConf",
        "deepprune": "ptts.strategies.deepprune:DeepPrune",
        "best-of-n": "ptts.strategies.best_of_n:BestOfN",
        "speculative-rejection": "ptts.strategies.speculative_rejection:SpeculativeRejection",
        "dpts": "ptts.strategies.dpts:Dpts",
        "beam-search": "ptts.strategies.beam_search:BeamSearch",
        "dvts": "ptts.strategies.dvts:Dvts",
        "semantic-entropy": "ptts.strategies.semantic_entropy:SemanticEntropy",
        "skeleton-of-thought": "ptts.strategies.skeleton_of_thought:SkeletonOfThought",
        "dts": "ptts.strategies.dts:Dts",
        "a2r": "ptts.strategies.a2r:A2r",
        "mixture-of-agents": "ptts.strategies.mixture_of_agents:MixtureOfAgents",
        "rsa": "ptts.strategies.rsa:Rsa",
        "debate": "ptts.strategies.debate:Debate",
        "m1-parallel": "ptts.strategies.m1_parallel:M1Parallel",
        "parallel-r1": "ptts.strategies.parallel_r1:ParallelR1",
        "atts": "ptts.strategies.atts:Atts",
        "group-think": "ptts.strategies.group_think:GroupThink",
        "latent": "ptts.strategies.latent:Latent",
        "llm-compiler": "ptts.strategies.llm_compiler:LlmCompiler",
        "speculative-planning": "ptts.strategies.speculative.planning:SpeculativePlanning",
        "speculative-actions": "ptts.strategies.speculative.actions:SpeculativeActions",
        "simple-tool": "ptts.strategies.simple_tool:SimpleTool",
    },
    revisions={
        "a2r": 2,
        "atts": 2,
        "debate": 2,
        "deepprune": 3,
        "dpts": 2,
        "dvts": 2,
        "group-think": 2,
        "m1-parallel": 2,
        "mixture-of-agents": 2,
        "race": 2,
        "rsa": 2,
        "semantic-entropy": 2,
        "skeleton-of-thought": 2,
        "speculative-rejection": 2,
    },
)
