"""Verifiers that give a trace a score."""

from ptts.runtime.plugins import Verifier
from ptts.runtime.registry import Registry
from ptts.verifiers.function import FunctionVerifier

DEFAULT_VERIFIER = "logprob"

VERIFIERS: Registry[Verifier] = Registry(
    "verifier",
    group="ptts.verifiers",
    method="score",
    builtin={
        "logprob": "ptts.verifiers.confidence:MeanLogprob",
        "confidence": "ptts.verifiers.confidence:TokenConfidence",
        "self-judge": "ptts.verifiers.self_judge:SelfJudge",
        "orm": "ptts.verifiers.rewards:OutcomeReward",
        "prm": "ptts.verifiers.rewards:ProcessReward",
        "latent-rm": "ptts.verifiers.latent:LatentReward",
        "recorded": "ptts.verifiers.recorded:RecordedReward",
    },
    from_function=FunctionVerifier,
    revisions={"orm": 2, "prm": 2, "self-judge": 2},
)
