"""The half of `Solver` that a trainer calls: rollouts, and the weights behind them."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from ptts.core.engine import LogprobsKind
from ptts.runtime.plugins import Aggregator, Strategy, Verifier
from ptts.solver.advantages import Advantage
from ptts.solver.caller_loops import CallerLoops
from ptts.solver.collector import Collector, sampler_of
from ptts.solver.jobs import Problems
from ptts.solver.new_weights import for_engine
from ptts.solver.plan import Plan, make_plan
from ptts.solver.rewarder import GroupReward, Reward, Rewarder
from ptts.solver.rollout import Group
from ptts.solver.runner import Runner
from ptts.solver.stream.api import AsyncRolloutStream, RolloutStream
from ptts.solver.stream.settings import Keep, StreamSettings

Scorer = str | Verifier | Callable[[str, str], Any]


class Training:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._weights, self._loops = runner, runner.dispatcher.weights, CallerLoops()

    @property
    def weights_version(self) -> int:
        """How often `update_weights` has succeeded."""
        return self._weights.version

    def rollouts(
        self,
        problems: Problems,
        *,
        n: int = 8,
        reward: Reward | None = None,
        group_reward: GroupReward | None = None,
        advantage: Advantage = "grpo",
        oversample: int = 0,
        logprobs: LogprobsKind = "processed",
        strategy: str | Strategy | None = None,
        options: Mapping[str, Any] | None = None,
        aggregator: str | Aggregator | None = None,
        verifier: Scorer | None = None,
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Group]:
        """A group of n rollouts for each problem, in input order.

        `oversample` starts that many more traces and keeps the first n to finish. Under a
        `strategy`, the group is its traces, with the pruned ones masked. The rest is as for
        `solve`, but sampling is at temperature 1 and untruncated unless you set otherwise.
        Log-probabilities are those of the distribution that was sampled, unless they are "raw".
        """
        sampler = sampler_of(strategy, oversample)
        plan = self._plan(sampler, n=n, options=options, aggregator=aggregator, verifier=verifier)
        runner = self._runner
        rewarder = Rewarder(runner.graders, runner.functions(), reward, group_reward, advantage)
        wave = Collector(runner, plan, rewarder, problems, logprobs, seed, sampling)
        return runner.call(wave.groups())

    async def arollouts(
        self,
        problems: Problems,
        *,
        n: int = 8,
        reward: Reward | None = None,
        group_reward: GroupReward | None = None,
        advantage: Advantage = "grpo",
        oversample: int = 0,
        logprobs: LogprobsKind = "processed",
        strategy: str | Strategy | None = None,
        options: Mapping[str, Any] | None = None,
        aggregator: str | Aggregator | None = None,
        verifier: Scorer | None = None,
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Group]:
        """`rollouts` that leaves the caller's event loop free."""
        sampler = sampler_of(strategy, oversample)
        plan = self._plan(sampler, n=n, options=options, aggregator=aggregator, verifier=verifier)
        runner, own = self._runner, (reward, group_reward, verifier, *(options or {}).values())
        with self._loops.current(*own) as loop:
            functions = runner.functions(loop)
            rewarder = Rewarder(runner.graders, functions, reward, group_reward, advantage)
            wave = Collector(runner, plan, rewarder, problems, logprobs, seed, sampling)
            return await runner.thread.acall(wave.groups())

    def rollout_stream(
        self,
        problems: Problems,
        *,
        n: int = 8,
        keep: Keep = "useful",
        max_staleness: int = 2,
        screen: int | None = None,
        skip: bool = False,
        reward: Reward | None = None,
        group_reward: GroupReward | None = None,
        advantage: Advantage = "grpo",
        logprobs: LogprobsKind = "processed",
        seed: int | None = None,
        **sampling: Any,
    ) -> RolloutStream:
        """Groups without end, going round the problems. Its traces go on across updates.

        No token that it gives is more than `max_staleness` updates old. `screen` samples so many
        first, and the rest only if their rewards differ. `skip` visits a problem less often while
        its groups are useless. The rest is as for `rollouts`.
        """
        runner = self._runner
        rewarder = Rewarder(runner.graders, runner.functions(), reward, group_reward, advantage)
        settings = StreamSettings(n, keep, max_staleness, screen, skip, logprobs, seed, sampling)
        return RolloutStream(self, runner, rewarder, problems, settings)

    def arollout_stream(
        self,
        problems: Problems,
        *,
        n: int = 8,
        keep: Keep = "useful",
        max_staleness: int = 2,
        screen: int | None = None,
        skip: bool = False,
        reward: Reward | None = None,
        group_reward: GroupReward | None = None,
        advantage: Advantage = "grpo",
        logprobs: LogprobsKind = "processed",
        seed: int | None = None,
        **sampling: Any,
    ) -> AsyncRolloutStream:
        """`rollout_stream` for `async with`, whose `take` leaves the caller's event loop free."""
        runner, functions = self._runner, self._runner.functions(asyncio.get_running_loop())
        rewarder = Rewarder(runner.graders, functions, reward, group_reward, advantage)
        settings = StreamSettings(n, keep, max_staleness, screen, skip, logprobs, seed, sampling)
        return AsyncRolloutStream(self, runner, rewarder, problems, settings)

    def update_weights(self, weights: Any, *, wait: bool = True) -> None:
        """Load a model, a state dict or a folder, wake the engine, and clear its prefix cache.

        A PEFT model's adapter, or that in a folder, is merged in.
        None is for weights that you have changed in place. Calls that are running end first,
        unless `wait` is false: then this one is refused. A stream halts, and goes on afterwards.
        """
        source = for_engine(weights, self._runner.models)
        self._loops.refuse_to_block()
        self._runner.call(self._weights.update(source, wait))

    def sleep(self, *, discard_weights: bool = False, wait: bool = True) -> None:
        """Give the main model's GPU memory to a trainer. Roles and verifiers keep theirs."""
        self._loops.refuse_to_block()
        self._runner.call(self._weights.sleep(discard_weights, wait))

    def wake(self) -> None:
        """Undo `sleep`. If that discarded the weights, `update_weights` must follow."""
        self._runner.call(self._weights.wake())

    def _plan(self, strategy: Any, **choices: Any) -> Plan:
        return make_plan(strategy, **choices, engine=self._runner.model.name)
