"""The Python entry point: it joins an engine, a strategy and an aggregator."""

import atexit
import logging
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

from ptts.core.account import Run
from ptts.core.collector import UNTRUNCATED, Collector, Reward, Sample, skew_warning
from ptts.core.engine import Engine
from ptts.core.errors import UsageError
from ptts.core.loop import LoopThread
from ptts.core.plugins import Aggregator, Needs, Strategy, Verifier
from ptts.core.problem import Problem
from ptts.core.result import Result
from ptts.core.rollout import Group
from ptts.core.runtime import Again, Job, Outcome, Runtime
from ptts.core.sampling import Sampling, derive_seed
from ptts.engines.loading import ModelSpec
from ptts.files.problems import as_problems, read_problems
from ptts.models import Models
from ptts.plan import Plan, make_plan
from ptts.verifiers.graders import AllGraders

Problems = Iterable[str | Mapping[str, Any] | Problem] | os.PathLike[str]

T = TypeVar("T")

log = logging.getLogger("ptts")


class Solver:
    """A loaded model, ready to solve problems. Calls from several threads share its batch.

    `model` is an id, a folder or a `vllm.LLM` of your own. `sampling` takes `max_tokens`,
    `temperature`, `top_p`, `top_k`, `min_p`, `repetition_penalty` and `stop`; what is left out
    is as the model recommends.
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
        seed: int = 0,
        length_scale: int | None = None,
        engine_args: Mapping[str, Any] | None = None,
        lora: str | os.PathLike[str] | None = None,
        system_prompt: str | None = None,
        template_args: Mapping[str, Any] | None = None,
        instruction: str | None = None,
        unsafe_code: bool = False,
        **sampling: Any,
    ) -> None:
        Sampling().updated(**sampling)  # a mistake here should not cost a model load
        if length_scale is not None and length_scale < 1:
            raise UsageError(f"length_scale must be at least 1, not {length_scale}")
        spec = ModelSpec(
            model=os.fspath(model) if isinstance(model, os.PathLike) else model,
            engine=engine,
            base_url=base_url,
            engine_args=engine_args or {},
            speculate=speculate,
            lora=None if lora is None else os.fspath(lora),
            system_prompt=system_prompt,
            template_args=template_args or {},
            instruction=instruction,
        )
        self._seed, self._length_scale, self._sampling = seed, length_scale, _given(sampling)
        self._calls = count()
        self._announced: set[str] = set()
        _say_what_is_chosen()
        self._thread = LoopThread()
        try:
            self._models = Models(spec, replicas, roles or {}, self._thread.loop)
        except BaseException:
            self._thread.close()
            raise
        self._model = self._models.main
        self._graders = AllGraders(unsafe_code)
        self._runtime = Runtime(self._model, self._graders, self._models.roles)
        self._closed = False
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def generated_tokens(self) -> int:
        """All tokens decoded so far, those of unfinished problems included."""
        return self._models.generated_tokens

    @property
    def weights_version(self) -> int:
        """How often `update_weights` has been called."""
        return self._runtime.weights.version

    @property
    def preemptions(self) -> int | None:
        """How often the engine ran out of cache and set a request back; None if it does not say."""
        self._check_open()
        return self._model.preemptions()

    def solve(
        self,
        problems: Problems,
        strategy: str | Strategy | None = None,
        *,
        n: int | None = None,
        options: Mapping[str, Any] | None = None,
        aggregator: str | Aggregator | None = None,
        verifier: str | Verifier | Callable[[str, str], Any] | None = None,
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """The results, in input order. A problem that fails has an `error`; the rest go on.

        Each call draws new samples, unless it is given a `seed` of its own.
        """
        plan = self._plan(strategy, n=n, options=options, aggregator=aggregator, verifier=verifier)
        outcomes = self._outcomes(plan, _listed(problems), seed=seed, **sampling)
        return self._thread.call(_in_order(outcomes, _result))

    async def asolve(
        self,
        problems: Problems,
        strategy: str | Strategy | None = None,
        *,
        n: int | None = None,
        options: Mapping[str, Any] | None = None,
        aggregator: str | Aggregator | None = None,
        verifier: str | Verifier | Callable[[str, str], Any] | None = None,
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """`solve` that leaves the caller's event loop free. Cancelling it cancels its traces."""
        plan = self._plan(strategy, n=n, options=options, aggregator=aggregator, verifier=verifier)
        outcomes = self._outcomes(plan, _listed(problems), seed=seed, **sampling)
        return await self._thread.acall(_in_order(outcomes, _result))

    def rollouts(
        self,
        problems: Problems,
        *,
        n: int = 8,
        reward: Reward | None = None,
        refill: int = 0,
        oversample: int = 0,
        strategy: str | Strategy | None = None,
        **settings: Any,
    ) -> list[Group]:
        """A group of n rollouts for each problem, in input order.

        A group whose rewards are all equal is sampled anew, up to `refill` times. `oversample`
        starts that many more traces and keeps the first n to finish. Under a `strategy`, the group
        is its traces, with the pruned ones masked. `settings` are as for `solve`, but sampling is
        at temperature 1 and untruncated unless you set otherwise, whatever the model recommends.
        """
        collect = self._collect(problems, n, reward, refill, oversample, strategy, **settings)
        return self._thread.call(collect)

    async def arollouts(
        self,
        problems: Problems,
        *,
        n: int = 8,
        reward: Reward | None = None,
        refill: int = 0,
        oversample: int = 0,
        strategy: str | Strategy | None = None,
        **settings: Any,
    ) -> list[Group]:
        """`rollouts` that leaves the caller's event loop free."""
        collect = self._collect(problems, n, reward, refill, oversample, strategy, **settings)
        return await self._thread.acall(collect)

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
        self._check_open()
        self._thread.call(self._runtime.weights.update(source, wait))

    def sleep(self, *, discard_weights: bool = False, wait: bool = True) -> None:
        """Give the GPU's memory to a trainer, until `wake`, or `update_weights` if discarded."""
        self._check_open()
        self._thread.call(self._runtime.weights.sleep(discard_weights, wait))

    def wake(self) -> None:
        self._check_open()
        self._thread.call(self._runtime.weights.wake())

    def close(self) -> None:
        """Cancel what still runs, and free the model unless it is the caller's own."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        self._thread.cancel_all()
        try:
            self._runtime.helpers.close()
            self._graders.close()
            self._models.close()
        finally:
            self._thread.close()

    def _collect(
        self,
        problems: Problems,
        n: int,
        reward: Reward | None,
        refill: int,
        oversample: int,
        strategy: str | Strategy | None,
        **settings: Any,
    ) -> Coroutine[Any, Any, list[Group]]:
        if strategy is not None and oversample:
            raise UsageError("oversample is for plain sampling: a strategy decides for itself")
        choices = {key: settings.pop(key, None) for key in ("options", "aggregator", "verifier")}
        plan = self._plan(strategy or Sample(oversample=oversample), n=n, **choices)
        plan = replace(plan, extra=Needs(("forks",), logprobs=0))
        asked = self._sampling | _given(settings)
        kind = self._model.logprobs
        collector = Collector(plan.strategy, reward, refill, kind, lambda: self.weights_version)
        self._say_once(skew_warning(asked, kind), logging.WARNING)
        outcomes = self._outcomes(
            plan,
            _listed(problems),
            grade_traces=reward is None,
            again=collector.wants_more,
            **UNTRUNCATED | asked,
        )
        return collector.collected(outcomes)

    def _plan(self, strategy: Any, **choices: Any) -> Plan:
        return make_plan(strategy, **choices, engine=self._model.name)

    def _stream(self, plan: Plan, jobs: Iterable[Job], **settings: Any) -> Generator[Outcome]:
        """Each job's outcome as it ends, in constant memory. For the commands of ptts itself."""
        return self._thread.iterate(self._outcomes(plan, jobs, **settings))

    async def _attempt(self, plan: Plan, jobs: Iterable[Job], **settings: Any) -> list[Outcome]:
        """`asolve` with whole outcomes, for the HTTP API."""
        outcomes = self._outcomes(plan, jobs, **settings)
        return await self._thread.acall(_in_order(outcomes, lambda outcome: outcome))

    def _outcomes(
        self,
        plan: Plan,
        jobs: Iterable[Job],
        *,
        seed: int | None = None,
        grade_traces: bool = False,
        one_at_a_time: bool = False,
        again: Again | None = None,
        **sampling: Any,
    ) -> AsyncGenerator[Outcome]:
        self._check_open()
        self._models.check(plan)
        self._say_once(plan.verifier_name and f"Verifier: {plan.verifier_name}.")
        sampling = self._sampling | _given(sampling)
        Sampling().updated(**sampling)
        run = Run(
            strategy=plan.strategy,
            aggregator=plan.aggregator,
            verifier=plan.verifier,
            needs=plan.needs,
            sampling=sampling,
            length_scale=self._length_scale,
            seed=derive_seed(*(self._seed, next(self._calls)) if seed is None else (seed, 0)),
            grade_traces=grade_traces,
        )
        return self._runtime.run(run, jobs, one_at_a_time=one_at_a_time, again=again)

    def _say_once(self, message: str | None, level: int = logging.INFO) -> None:
        if message and message not in self._announced:
            self._announced.add(message)
            log.log(level, "%s", message)

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("this solver is closed")


def _say_what_is_chosen() -> None:
    """Engine, model and verifier are named on stderr, unless the program has set up logging."""
    if not log.hasHandlers() and not log.level:
        handler = logging.StreamHandler()
        handler.addFilter(lambda _: not logging.getLogger().handlers)
        log.addHandler(handler)
        log.setLevel(logging.INFO)


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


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


def _result(outcome: Outcome) -> Result:
    return outcome.result


async def _in_order(outcomes: AsyncGenerator[Outcome], keep: Callable[[Outcome], T]) -> list[T]:
    async with aclosing(outcomes):
        by_position = {outcome.job.position: keep(outcome) async for outcome in outcomes}
    return [by_position[position] for position in sorted(by_position)]
