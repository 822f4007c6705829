"""Pair judges: will these two unfinished traces end in the same answer?"""

from ptts.core.registry import Registry
from ptts.verifiers.judges.base import FunctionJudge, Judge

JUDGES: Registry[Judge] = Registry(
    "judge",
    group="ptts.judges",
    method="compare",
    builtin={
        "probe": "ptts.verifiers.judges.probe:ProbeJudge",
        "embedding": "ptts.verifiers.judges.embedding:EmbeddingJudge",
        "entailment": "ptts.verifiers.judges.entailment:EntailmentJudge",
        "lm": "ptts.verifiers.judges.lm:LanguageModelJudge",
        "trained": "ptts.verifiers.judges.trained:TrainedJudge",
    },
    from_function=FunctionJudge,
    revisions={"entailment": 2, "lm": 2},
)
