"""How a problem's rollouts get their rewards and advantages, in a wave or in a stream."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal

from ptts.concurrency.functions import UserFunctions
from ptts.core.errors import UndecidedError, UsageError, describe, unknown
from ptts.core.grader import Grader
from ptts.core.problem import Problem
from ptts.files.row import Fields, plain
from ptts.graders import AllGraders
from ptts.runtime.equivalence import AnswerClasses
from ptts.solver.advantages import SCALES, Advantage, advantages
from ptts.solver.reward_function import RewardFunction, with_reward
from ptts.solver.rollout import Group, Rollout, response_to

log = logging.getLogger("ptts")

Reward = Callable[..., Any] | Literal["majority"]
"""From a problem's text, a response and the reference to a number or named parts."""
GroupReward = Callable[..., Any]
"""The same, from all the finished rollouts of a group to one reward for each."""


class Rewarder:
    def __init__(
        self,
        graders: AllGraders,
        functions: UserFunctions,
        reward: Reward | None = None,
        group_reward: GroupReward | None = None,
        advantage: Advantage = "grpo",
    ) -> None:
        if isinstance(reward, str) and reward != "majority":
            raise unknown("reward", reward, ["majority"])
        if advantage not in list(SCALES):
            raise unknown("advantage", str(advantage), SCALES)
        self.functions = functions
        self._graders, self._advantage = graders, advantage
        self._by_majority = isinstance(reward, str)
        self._of_one: RewardFunction | None = None
        self._of_group: RewardFunction | None = None
        if not (reward is None or isinstance(reward, str)):
            self._of_one = RewardFunction("reward", reward, "response")
        if group_reward is not None:
            self._of_group = RewardFunction("group_reward", group_reward, "rollouts")
        self._own = [each for each in (self._of_one, self._of_group) if each]
        self._has_warned = False

    @property
    def fields(self) -> Fields:
        """With which to read the problems."""
        columns = [column for each in self._own for column in each.columns]
        return {"reward": ",".join(columns)} if self._own else {}

    async def check(self, problems: Iterable[Problem]) -> None:
        """Refuses a problem that could get no reward, so that it costs no work."""
        problems = list(problems)
        for function in self._own:
            for problem in problems:
                function.check(problem)
        if not (self._of_one or self._by_majority):
            await self._graders.check(problems)

    async def rewarded(self, problem: Problem, rollouts: Sequence[Rollout]) -> list[Rollout]:
        """With the reward that each earns alone. A failure costs only that one its reward."""
        if self._by_majority or not (self._of_one or self._graders.can_grade(problem)):
            return list(rollouts)
        reward_of = self._reward_for(problem)

        async def rewarded(rollout: Rollout) -> Rollout:
            if rollout.ending == "pruned":
                return rollout
            try:
                return with_reward(rollout, await reward_of(rollout))
            except Exception as error:
                culprit = "reward function" if self._of_one else "grader"
                return self._failed(rollout, f"the {culprit} failed: {describe(error)}")

        return list(await asyncio.gather(*map(rewarded, rollouts)))

    async def scored(self, problem: Problem, group: Group) -> Group:
        """With all that depends on the whole group. Its rollouts have been `rewarded`."""
        places = [at for at, each in enumerate(group.rollouts) if each.ending != "pruned"]
        if not (finished := [group.rollouts[at] for at in places]):
            return group
        if all(each.error for each in finished):
            return replace(group, rollouts=[], error=finished[0].error)
        culprit = "grader"
        try:
            if self._by_majority:
                finished = await _by_majority(self._grader(problem), finished)
            if self._of_group:
                culprit = "group reward"
                call = self._of_group.bound(problem, list(finished))
                finished = await self._by_group(call, finished)
        except Exception as error:
            return replace(group, rollouts=[], error=f"the {culprit} failed: {describe(error)}")
        rollouts = list(group.rollouts)
        values = advantages([each.reward for each in finished], self._advantage)
        for at, rollout, advantage in zip(places, finished, values, strict=True):
            rollouts[at] = replace(rollout, advantage=advantage)
        return replace(group, rollouts=rollouts)

    def _grader(self, problem: Problem) -> Grader:
        return self._graders(problem.question).with_fields(problem.row)

    def _reward_for(self, problem: Problem) -> Callable[[Rollout], Awaitable[Any]]:
        if function := self._of_one:
            said = partial(response_to, problem.question)
            return lambda each: self._call(function.bound(problem, said(each.text, each.last_turn)))
        grader = self._grader(problem)

        async def verdict(answer: str | None) -> bool | None:
            try:
                return answer is not None and await grader.correct(answer, problem)
            except UndecidedError:
                return None

        once = cache(lambda answer: asyncio.create_task(verdict(answer)))
        return lambda rollout: once(rollout.answer)

    async def _call(self, function: Callable[[], Any]) -> Any:
        [value] = await self.functions.call_all(function, [()])
        return value

    async def _by_group(self, call: Callable[[], Any], rollouts: list[Rollout]) -> list[Rollout]:
        values = plain(await self._call(call))
        if not isinstance(values, list | tuple) or len(values) != len(rollouts):
            raise UsageError(f"it must give a list with a reward for each of {len(rollouts)}")
        rewarded = []
        for rollout, value in zip(rollouts, values, strict=True):
            try:
                rewarded.append(with_reward(rollout, value))
            except UsageError as error:
                rewarded.append(self._failed(rollout, f"the group reward failed: {error}"))
        return rewarded

    def _failed(self, rollout: Rollout, error: str) -> Rollout:
        if not self._has_warned:
            self._has_warned = True
            log.warning("A rollout has no reward, as %s. See each rollout's `error`.", error)
        return replace(rollout, reward=None, undecided=True, error=error)


async def _by_majority(grader: Grader, rollouts: Sequence[Rollout]) -> list[Rollout]:
    """1 for the commonest answer, as in TTRL. A tie goes to the earliest sample."""
    classes = AnswerClasses(grader.same, grader.admits, grader.keys)
    votes: dict[int, str | None] = {}
    for at, rollout in enumerate(rollouts):
        try:
            votes[at] = await classes.first_like(rollout.answer)
        except UndecidedError:
            continue
    counts = Counter(vote for vote in votes.values() if vote is not None)
    leaders = [answer for answer, _ in counts.most_common(1)]
    return [
        with_reward(rollout, votes[at] in leaders if at in votes else None)
        for at, rollout in enumerate(rollouts)
    ]
