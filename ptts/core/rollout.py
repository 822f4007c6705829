"""Samples for a trainer: exact ids, with their log-probabilities and rewards."""

from dataclasses import dataclass

from ptts.core.context import Context
from ptts.core.options import option
from ptts.core.plugins import Choice, Needs, Strategy
from ptts.core.result import Usage
from ptts.core.runtime import Outcome


@dataclass(frozen=True, kw_only=True)
class Rollout:
    prompt_ids: list[int]
    completion_ids: list[int]
    logprobs: list[float]
    """Of each completion token, before temperature and truncation."""
    mask: list[int]
    """0 on tokens that the policy did not sample."""
    reward: float | None
    """1 if right and 0 if not; None without a reference."""
    text: str
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class Group:
    """The rollouts of one problem. If the problem failed there are none, and `error` says why."""

    id: str
    rollouts: list[Rollout]
    usage: Usage
    error: str | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class SampleGroup(Strategy):
    n: int = option(8, "rollouts for a problem", at_least=1)

    @property
    def needs(self) -> Needs:
        return Needs(features=("forks",), logprobs=0)

    async def solve(self, ctx: Context) -> Choice:
        await ctx.wait(ctx.start(self.n))
        return Choice(None, "")


def group_of(outcome: Outcome) -> Group:
    result = outcome.result
    traces = [] if result.error else outcome.traces
    rollouts = [
        Rollout(
            prompt_ids=trace.prompt_ids,
            completion_ids=trace.ids,
            logprobs=trace.logprobs,
            mask=trace.mask,
            reward=float(bool(outcome.verdicts[index])) if outcome.verdicts else None,
            text=trace.text,
            truncated=trace.truncated,
        )
        for index, trace in enumerate(traces)
    ]
    return Group(
        id=result.id, rollouts=rollouts, usage=result.usage, error=result.error, notes=result.notes
    )
