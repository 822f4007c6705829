"""Verifiers that give a trace a score."""

from ptts.core.plugins import Verifier
from ptts.core.registry import Registry
from ptts.verifiers.scores.function import FunctionVerifier

DEFAULT_VERIFIER = "logprob"

VERIFIERS: Registry[Verifier] = Registry(
    "verifier",
    group="ptts.verifiers",
    method="score",
    builtin={
        "logprob": "ptts.verifiers.scores.confidence:MeanLogprob",
        "confidence": "ptts.verifiers.scores.confidence:TokenConfidence",
        "self-judge": "ptts.verifiers.scores.self_judge:SelfJudge",
        "orm": "ptts.verifiers.rewards.verifiers:OutcomeReward",
        "prm": "ptts.verifiers.rewards.verifiers:ProcessReward",
        "latent-rm": "ptts.verifiers.rewards.latent:LatentReward",
        "recorded": "ptts.verifiers.scores.recorded:RecordedReward",
    },
    from_function=FunctionVerifier,
    revisions={"orm": 2, "prm": 2, "self-judge": 2},
)
