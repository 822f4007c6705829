from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.runtime.context import Context
from ptts.runtime.plugins import Verifier
from ptts.runtime.trace import Trace
from ptts.scoring.reading import sigmoid


@dataclass(frozen=True)
class RecordedReward(Verifier):
    """The reward stored with each sample of a recording. It is the default under replay."""

    @property
    def needs(self) -> Needs:
        return Needs(features=("rewards",))

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        rewards = [trace.recorded_reward for trace in traces]
        if None in rewards:
            raise UsageError("a recording has rewards for whole traces only, not for prefixes")
        return [reward for reward in rewards if reward is not None]

    def weight(self, score: float) -> float:
        return sigmoid(score)
