"""Pair judges: will these two unfinished traces end in the same answer?"""

from ptts.judges.base import FunctionJudge, Judge
from ptts.runtime.registry import Registry

JUDGES: Registry[Judge] = Registry(
    "judge",
    group="ptts.judges",
    method="compare",
    builtin={
        "probe": "ptts.judges.probe:ProbeJudge",
        "embedding": "ptts.judges.embedding:EmbeddingJudge",
        "entailment": "ptts.judges.entailment:EntailmentJudge",
        "lm": "ptts.judges.lm:LanguageModelJudge",
        "trained": "ptts.judges.trained:TrainedJudge",
    },
    from_function=FunctionJudge,
    revisions={"embedding": 2, "entailment": 2, "lm": 2},
)
