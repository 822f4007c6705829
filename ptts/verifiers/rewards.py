"""The verifiers `orm` and `prm`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.context import Context
from ptts.runtime.plugins import TextVerifier
from ptts.runtime.prompting import earlier_turns
from ptts.runtime.trace import Trace
from ptts.scoring.reading import sigmoid
from ptts.scoring.second_model import ModelOptions, Scores
from ptts.verifiers.reward_model import Attempt, RewardModel
from ptts.verifiers.steps import Reduction, reduce_steps


@dataclass(frozen=True)
class _Reward(ModelOptions, TextVerifier):
    thinking: bool = option(False, "read the thinking even where a reply follows it")
    truncate: bool | None = option(
        None, "a response that is too long gets no score; true reads its end, and false fails"
    )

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

    def views(self, traces: Sequence[Trace], *, whole: bool) -> list[str | None]:
        return super().views(traces, whole=whole or self.thinking)

    async def _raw(
        self, ctx: Context, texts: Sequence[str], *, last_step_only: bool = False
    ) -> list[Scores]:
        problem, earlier = ctx.question.text, earlier_turns(ctx.question)
        attempts = [
            Attempt(problem, t, last_step_only, earlier, bool(self.truncate)) for t in texts
        ]
        if None in (scores := await ctx.compute(self._helper, attempts)):
            if self.truncate is False:
                raise UsageError(
                    f"a response is too long for {self.model}: "
                    "raise verifier.max_length, or leave verifier.truncate unset"
                )
            ctx.note("some responses were too long for verifier.max_length, and got no score")
        return scores


@dataclass(frozen=True)
class OutcomeReward(_Reward):
    """The raw score of a reward model: any Hugging Face sequence classifier."""

    label: str | None = option(None, "the label that means good, if the model has several")

    async def read(self, ctx: Context, texts: Sequence[str]) -> list[float | None]:
        return [raw[0] if raw else None for raw in await self._raw(ctx, texts)]

    def weight(self, score: float) -> float:
        return sigmoid(score)

    @property
    def _helper(self) -> RewardModel:
        return RewardModel(self.spec, "outcome", self.label)


@dataclass(frozen=True)
class ProcessReward(_Reward):
    """A process reward model's probability that each step is sound, reduced to one score."""

    format: Literal["auto", "qwen", "skywork", "rlhflow", "math-shepherd"] = option(
        "auto", "auto, qwen, skywork, rlhflow or math-shepherd"
    )
    reduce: Reduction = option("last", "last, min, product or mean")

    async def read(self, ctx: Context, texts: Sequence[str]) -> list[float | None]:
        return [
            reduce_steps(list(map(sigmoid, odds)), self.reduce) if odds else None
            for odds in await self._raw(ctx, texts, last_step_only=self.reduce == "last")
        ]

    @property
    def _helper(self) -> RewardModel:
        return RewardModel(self.spec, self.format)
