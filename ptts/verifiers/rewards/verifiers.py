"""The verifiers `orm` and `prm`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ptts.core.context import Context
from ptts.core.errors import UsageError
from ptts.core.options import option
from ptts.core.plugins import Needs, Verifier
from ptts.core.trace import Trace
from ptts.verifiers.rewards.checkpoint import Checkpoint
from ptts.verifiers.rewards.model import Attempt, RewardModel
from ptts.verifiers.scores.steps import Reduction, reduce_steps, sigmoid


@dataclass(frozen=True)
class _Reward(Checkpoint, Verifier):
    thinking: bool = option(False, "read the thinking even where a reply follows it")
    truncate: bool = option(True, "read the end of a response that is too long; false fails")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.model:
            raise UsageError("name the reward model after a colon, as in orm:MODEL or prm:MODEL")

    @property
    def needs(self) -> Needs:
        return Needs(features=("text",), helpers=(self._helper,))

    @property
    @abstractmethod
    def _helper(self) -> RewardModel: ...

    async def _read(
        self, ctx: Context, traces: Sequence[Trace], *, last_step_only: bool = False
    ) -> list[list[float]]:
        attempts = [Attempt(ctx.question.text, self._response(t), last_step_only) for t in traces]
        scores = await ctx.compute(self._helper, attempts)
        if any(score.cut for score in scores):
            if not self.truncate:
                raise UsageError(
                    f"a response is too long for {self.model}: "
                    "raise verifier.max_length, or set verifier.truncate=true"
                )
            ctx.note("some responses were too long for the reward model, which read their ends")
        return [score.values for score in scores]

    def _response(self, trace: Trace) -> str:
        """Never with the tags of the thinking: a chat template may drop all that they enclose."""
        if not self.thinking and (reply := trace.reply):
            return reply
        return "\n\n".join(filter(None, [trace.thinking, trace.reply]))


@dataclass(frozen=True)
class OutcomeReward(_Reward):
    """The raw score of a reward model: any Hugging Face sequence classifier."""

    label: str | None = option(None, "the label that means good, if the model has several")

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        return [reward for [reward] in await self._read(ctx, traces)]

    def weight(self, score: float) -> float:
        return sigmoid(score)

    @property
    def _helper(self) -> RewardModel:
        return RewardModel(self.checkpoint, "outcome", self.label)


@dataclass(frozen=True)
class ProcessReward(_Reward):
    """A process reward model's probability that each step is sound, reduced to one score."""

    format: Literal["auto", "qwen", "skywork", "rlhflow", "math-shepherd"] = option(
        "auto", "auto, qwen, skywork, rlhflow or math-shepherd"
    )
    reduce: Reduction = option("last", "last, min, product or mean")

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        odds = await self._read(ctx, traces, last_step_only=self.reduce == "last")
        return [reduce_steps(list(map(sigmoid, steps)), self.reduce) for steps in odds]

    @property
    def _helper(self) -> RewardModel:
        return RewardModel(self.checkpoint, self.format)
