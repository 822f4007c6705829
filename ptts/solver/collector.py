"""Waves of rollouts: each problem is sampled once, and its outcome becomes a group."""

import logging
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, get_args

from ptts.concurrency.functions import UserFunctions
from ptts.core.engine import LogprobsKind
from ptts.core.errors import UsageError, unknown
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.sampling import NEUTRAL
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Plugins, Strategy
from ptts.runtime.problem_state import RunSettings
from ptts.runtime.trace import Trace
from ptts.scheduler.dispatcher import Outcome
from ptts.solver.jobs import Problems, jobs_of
from ptts.solver.plan import Plan
from ptts.solver.rewarder import Rewarder
from ptts.solver.rollout import Group, Rollout
from ptts.solver.runner import Runner
from ptts.solver.trees import with_prefixes_once


@dataclass(frozen=True)
class FirstN(Strategy):
    """Start n traces and some spare ones, and keep the first n to finish."""

    n: int = option(8, "rollouts for a problem", at_least=1)
    oversample: int = option(0, "spare traces", at_least=0)

    async def solve(self, ctx: Context) -> Choice:
        running = ctx.start(self.n + self.oversample)
        while len(running) > self.oversample and (trace := await ctx.first(running)):
            running.remove(trace)
        return Choice(None, "")


def sampler_of(strategy: str | Strategy | None, oversample: int) -> str | Strategy:
    if strategy is not None and oversample:
        raise UsageError("oversample is for plain sampling: a strategy decides for itself")
    return strategy or FirstN(oversample=oversample)


class Collector:
    """One call of `Solver.rollouts`. It is checked and read in the caller's thread."""

    def __init__(
        self,
        runner: Runner,
        plan: Plan,
        rewarder: Rewarder,
        problems: Problems,
        logprobs: LogprobsKind,
        seed: int | None,
        sampling: Mapping[str, Any],
    ) -> None:
        self._strategy, self._rewarder, self._logprobs_kind = plan.strategy, rewarder, logprobs
        self._weights = runner.dispatcher.weights
        self._groups: dict[int, Group] = {}
        self._jobs = jobs_of(problems, runner, seed, rewarder.fields)
        plugins, run = rollout_run(runner, plan, rewarder.functions, logprobs, seed, sampling)
        self._outcomes = runner.dispatcher.run(plugins, run, self._jobs, after=self._keep)

    async def groups(self) -> list[Group]:
        await self._rewarder.check(job.problem for job in self._jobs)
        async with aclosing(self._outcomes) as outcomes:
            positions = [outcome.job.position async for outcome in outcomes]
        return [self._groups[position] for position in sorted(positions)]

    async def _keep(self, outcome: Outcome) -> None:
        self._groups[outcome.job.position] = await self._group(outcome)

    async def _group(self, outcome: Outcome) -> Group:
        result, problem, version = outcome.result, outcome.job.problem, self._weights.version
        kept, cut = self._split([] if result.error else outcome.tips)
        rollouts = [Rollout.of(trace, version) for trace in kept]
        group = Group(
            id=result.id,
            rollouts=await self._rewarder.rewarded(problem, rollouts),
            stragglers=[Rollout.of(trace, version, pruned=True) for trace in cut],
            logprobs_kind=self._logprobs_kind,
            max_tokens=outcome.max_tokens,
            usage=result.usage,
            error=result.error,
            notes=result.notes,
        )
        group = await self._rewarder.scored(problem, group)
        if isinstance(self._strategy, FirstN):
            return group
        return replace(group, rollouts=with_prefixes_once(group.rollouts, kept))

    def _split(self, tips: list[Trace]) -> tuple[list[Trace], list[Trace]]:
        """The group and the stragglers."""
        if not isinstance(self._strategy, FirstN):
            return tips, []
        first = set(sorted(tips, key=lambda t: (not t.finished, t.own_length))[: self._strategy.n])
        return [t for t in tips if t in first], [t for t in tips if t not in first]


def rollout_run(
    runner: Runner,
    plan: Plan,
    functions: UserFunctions,
    logprobs: LogprobsKind,
    seed: int | None,
    sampling: Mapping[str, Any],
) -> tuple[Plugins, RunSettings]:
    """Sampled as a trainer needs: untruncated, and with ids and log-probabilities."""
    if logprobs not in (kinds := get_args(LogprobsKind)):
        raise unknown("kind of log-probabilities", str(logprobs), kinds)
    if "refill" in sampling:
        raise UsageError(
            "refill is gone, as it cost more than sampling other problems: "
            "use solver.rollout_stream(problems).take(count), or keep the groups that are useful"
        )
    asked = runner.sampling(sampling)
    runner.say_once(skew_warning(asked), logging.WARNING)
    if not runner.models.spec.entry.recorded:
        extra = Needs(("forks",), logprobs=0, every_trace=True)
        plan, asked = replace(plan, extra=extra), NEUTRAL | asked
    return runner.checked_run(
        plan, seed=seed, sampling=asked, logprobs_kind=logprobs, functions=functions
    )


def skew_warning(sampling: Mapping[str, Any]) -> str | None:
    """Says where these values make a trainer's ratios differ from 1 for an unchanged policy."""
    changed = [key for key, neutral in NEUTRAL.items() if sampling.get(key, neutral) != neutral]
    if skewing := [key for key in changed if key != "temperature" and sampling[key] != -1]:
        return f"Rollouts with {' and '.join(skewing)} are not samples of the trainer's policy."
    return None
