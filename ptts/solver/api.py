"""The Python entry point: it joins an engine, a strategy and an aggregator."""

import atexit
import logging
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, get_args

from ptts.core.engine import Engine, LogprobsKind
from ptts.core.errors import UsageError, unknown
from ptts.core.needs import Needs
from ptts.core.problem import Problem
from ptts.core.result import Result
from ptts.core.sampling import NEUTRAL
from ptts.engines.loading import ModelSpec
from ptts.files.problems import as_problems, read_problems
from ptts.runtime.plugins import Aggregator, Strategy, Verifier
from ptts.scheduler.dispatcher import Job
from ptts.solver.collector import Collector, FirstN, Reward, skew_warning
from ptts.solver.plan import Plan, make_plan
from ptts.solver.rollout import Group
from ptts.solver.runner import Runner, in_order

Problems = Iterable[str | Mapping[str, Any] | Problem] | os.PathLike[str]
Scorer = str | Verifier | Callable[[str, str], Any]

log = logging.getLogger("ptts")


class Solver:
    """A loaded model, ready to solve problems. Calls from several threads share its batch.

    `model` is an id, a folder or a `vllm.LLM` of your own. `sampling` takes `max_tokens`,
    `temperature`, `top_p`, `top_k`, `min_p`, `repetition_penalty`, `presence_penalty` and `stop`;
    what is left out is as the model recommends. Without a `seed`, one is drawn.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        engine: str | Engine = "auto",
        base_url: str | None = None,
        replicas: int = 1,
        roles: Mapping[str, Any] | None = None,
        speculate: str | None = None,
        seed: int | None = None,
        length_scale: int | None = None,
        engine_args: Mapping[str, Any] | None = None,
        lora: str | os.PathLike[str] | None = None,
        system_prompt: str | None = None,
        template_args: Mapping[str, Any] | None = None,
        instruction: str | None = None,
        family: str | None = None,
        thinking_markers: Sequence[str] | None = None,
        unsafe_code: bool = False,
        **sampling: Any,
    ) -> None:
        spec = ModelSpec(
            model=model,
            engine=engine,
            base_url=base_url,
            engine_args=engine_args or {},
            speculate=speculate,
            lora=None if lora is None else os.fspath(lora),
            system_prompt=system_prompt,
            template_args=template_args or {},
            instruction=instruction,
            family=family,
            thinking_markers=thinking_markers,
        )
        _say_what_is_chosen()
        self._runner = Runner(
            spec,
            replicas=replicas,
            roles=roles or {},
            seed=seed,
            length_scale=length_scale,
            unsafe_code=unsafe_code,
            sampling=sampling,
        )
        self._thread, self._weights = self._runner.thread, self._runner.dispatcher.weights
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def seed(self) -> int:
        """The one that was given or drawn. Another solver with it makes the same calls alike."""
        return self._runner.seed

    @property
    def generated_tokens(self) -> int:
        """All tokens decoded so far, those of unfinished problems included."""
        return self._runner.models.generated_tokens

    @property
    def weights_version(self) -> int:
        """How often `update_weights` has succeeded."""
        return self._weights.version

    @property
    def preemptions(self) -> int | None:
        """How often the engine ran out of cache and set a request back; None if it does not say."""
        self._runner.check_open()
        return self._runner.model.preemptions()

    def solve(
        self,
        problems: Problems,
        strategy: str | Strategy | None = None,
        *,
        n: int | None = None,
        options: Mapping[str, Any] | None = None,
        aggregator: str | Aggregator | None = None,
        verifier: Scorer | None = None,
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """The results, in input order. A problem that fails has an `error`; the rest go on.

        Each call draws new samples, unless it is given a `seed` of its own.
        """
        plan = self._plan(strategy, n=n, options=options, aggregator=aggregator, verifier=verifier)
        return self._thread.call(self._results(plan, problems, seed, sampling))

    async def asolve(
        self,
        problems: Problems,
        strategy: str | Strategy | None = None,
        *,
        n: int | None = None,
        options: Mapping[str, Any] | None = None,
        aggregator: str | Aggregator | None = None,
        verifier: Scorer | None = None,
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """`solve` that leaves the caller's event loop free. Cancelling it cancels its traces."""
        plan = self._plan(strategy, n=n, options=options, aggregator=aggregator, verifier=verifier)
        return await self._thread.acall(self._results(plan, problems, seed, sampling))

    def rollouts(
        self,
        problems: Problems,
        *,
        n: int = 8,
        reward: Reward | None = None,
        refill: int = 0,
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

        A group whose rewards are all equal is sampled anew, up to `refill` times. `oversample`
        starts that many more traces and keeps the first n to finish. Under a `strategy`, the group
        is its traces, with the pruned ones masked. The rest is as for `solve`, but sampling is
        at temperature 1 and untruncated unless you set otherwise, whatever the model recommends.
        Log-probabilities are those of the distribution that was sampled, unless they are "raw".
        """
        sampler = _sampler(strategy, oversample)
        plan = self._plan(sampler, n=n, options=options, aggregator=aggregator, verifier=verifier)
        return self._thread.call(
            self._groups(plan, problems, reward, refill, logprobs, seed, sampling)
        )

    async def arollouts(
        self,
        problems: Problems,
        *,
        n: int = 8,
        reward: Reward | None = None,
        refill: int = 0,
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
        sampler = _sampler(strategy, oversample)
        plan = self._plan(sampler, n=n, options=options, aggregator=aggregator, verifier=verifier)
        groups = self._groups(plan, problems, reward, refill, logprobs, seed, sampling)
        return await self._thread.acall(groups)

    def update_weights(
        self, weights: Mapping[str, Any] | str | os.PathLike[str] | None, *, wait: bool = True
    ) -> None:
        """Load a state dict or a folder, wake the engine, and clear its prefix cache.

        None is for weights that you have changed in place. Calls that are running end first,
        unless `wait` is false: then this one is refused.
        """
        source = os.fspath(weights) if isinstance(weights, os.PathLike) else weights
        if isinstance(source, str) and not Path(source).is_dir():
            raise UsageError(f"cannot update the weights: {source} is no folder")
        if not isinstance(source, str | Mapping | None):
            raise UsageError(f"weights are a state dict or a folder, not a {type(source).__name__}")
        self._runner.check_open()
        self._thread.call(self._weights.update(source, wait))

    def sleep(self, *, discard_weights: bool = False, wait: bool = True) -> None:
        """Give the main model's GPU memory to a trainer. Roles and verifiers keep theirs."""
        self._runner.check_open()
        self._thread.call(self._weights.sleep(discard_weights, wait))

    def wake(self) -> None:
        """Undo `sleep`. If that discarded the weights, `update_weights` must follow."""
        self._runner.check_open()
        self._thread.call(self._weights.wake())

    def close(self) -> None:
        """Cancel what still runs, and free the model unless it is the caller's own."""
        atexit.unregister(self.close)
        self._runner.close()

    def _plan(self, strategy: Any, **choices: Any) -> Plan:
        return make_plan(strategy, **choices, engine=self._runner.model.name)

    def _results(
        self, plan: Plan, problems: Problems, seed: int | None, sampling: Mapping[str, Any]
    ) -> Coroutine[Any, Any, list[Result]]:
        outcomes = self._runner.outcomes(plan, _listed(problems), seed=seed, sampling=sampling)
        return in_order(outcomes, attrgetter("result"))

    def _groups(
        self,
        plan: Plan,
        problems: Problems,
        reward: Reward | None,
        refill: int,
        kind: LogprobsKind,
        seed: int | None,
        sampling: Mapping[str, Any],
    ) -> Coroutine[Any, Any, list[Group]]:
        if kind not in get_args(LogprobsKind):
            raise unknown("kind of log-probabilities", str(kind), get_args(LogprobsKind))
        asked = self._runner.sampling(sampling)
        collector = Collector(plan.strategy, reward, refill, kind, lambda: self.weights_version)
        self._runner.say_once(skew_warning(asked), logging.WARNING)
        outcomes = self._runner.outcomes(
            replace(plan, extra=Needs(("forks",), logprobs=0)),
            _listed(problems),
            seed=seed,
            sampling=NEUTRAL | asked,
            grade_traces=reward is None,
            logprobs_kind=kind,
            again=collector.wants_more,
        )
        return collector.collected(outcomes)


def _sampler(strategy: str | Strategy | None, oversample: int) -> str | Strategy:
    if strategy is not None and oversample:
        raise UsageError("oversample is for plain sampling: a strategy decides for itself")
    return strategy or FirstN(oversample=oversample)


def _say_what_is_chosen() -> None:
    """Engine, model and verifier are named on stderr, unless the program has set up logging."""
    if not log.hasHandlers() and not log.level:
        handler = logging.StreamHandler()
        handler.addFilter(lambda record: record.name == log.name and not logging.root.handlers)
        log.addHandler(handler)
        log.setLevel(logging.INFO)


def _listed(problems: Problems) -> list[Job]:
    """All are checked before any is started."""
    if isinstance(problems, str | Mapping):
        raise UsageError("problems must be a list, or a pathlib.Path to a file: put [ ] around one")
    read = (
        read_problems(Path(problems))
        if isinstance(problems, os.PathLike)
        else as_problems(problems)
    )
    return [Job(position, problem) for position, problem in enumerate(read)]
