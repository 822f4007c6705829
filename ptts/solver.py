"""The Python entry point: it joins an engine, a strategy and an aggregator."""

import atexit
import logging
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

from ptts.core.account import Run
from ptts.core.engine import Engine
from ptts.core.errors import UsageError
from ptts.core.live import LiveModel
from ptts.core.loop import LoopThread
from ptts.core.plugins import Aggregator, Strategy, Verifier
from ptts.core.result import Result
from ptts.core.rollout import Group, SampleGroup, group_of
from ptts.core.runtime import Job, Model, Outcome, Runtime
from ptts.core.sampling import Sampling, derive_seed
from ptts.engines import check_features, load_engine
from ptts.engines.loading import ModelSpec
from ptts.engines.replay import ReplayModel
from ptts.files.problems import as_problems, read_problems
from ptts.plan import Plan, make_plan
from ptts.verifiers.graders import AllGraders

Problems = Iterable[str | Mapping[str, Any]] | os.PathLike[str]

T = TypeVar("T")

log = logging.getLogger("ptts")

_UNTOUCHED = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}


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
            engine_args=engine_args or {},
            lora=None if lora is None else os.fspath(lora),
            system_prompt=system_prompt,
            template_args=template_args or {},
            instruction=instruction,
        )
        self._seed, self._length_scale, self._sampling = seed, length_scale, sampling
        self._calls = count()
        self._announced: set[str] = set()
        _say_what_is_chosen()
        self._thread = LoopThread()
        try:
            self._model = self._load(engine, spec)
        except BaseException:
            self._thread.close()
            raise
        self._graders = AllGraders(unsafe_code)
        self._runtime = Runtime(self._model, self._graders)
        self._closed = False
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def generated_tokens(self) -> int:
        """All tokens decoded so far, those of unfinished problems included."""
        return self._model.generated_tokens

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
        self, problems: Problems, *, n: int = 8, seed: int | None = None, **sampling: Any
    ) -> list[Group]:
        """A group of n samples for each problem, in input order.

        What the model recommends is not used here: unless you set otherwise, sampling is at
        temperature 1 and untruncated, since anything else skews a trainer's ratios.
        """
        asked = {k: v for k, v in [*self._sampling.items(), *sampling.items()] if v is not None}
        plan, jobs = self._plan(SampleGroup, n=n), _listed(problems)
        outcomes = self._outcomes(plan, jobs, seed=seed, grade_traces=True, **_UNTOUCHED | asked)
        return self._thread.call(_in_order(outcomes, group_of))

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
            self._model.close()
        finally:
            self._thread.close()

    def _load(self, engine: str | Engine, spec: ModelSpec) -> Model:
        if engine == "replay":
            return ReplayModel(spec.engine_args)
        load = partial(load_engine, engine, spec) if isinstance(engine, str) else lambda: engine
        return LiveModel(load, self._thread.loop)

    def _plan(self, strategy: Any, **choices: Any) -> Plan:
        return make_plan(strategy, **choices, engine=self._model.name)

    def _stream(self, plan: Plan, jobs: Iterable[Job], **settings: Any) -> Generator[Outcome]:
        """Each job's outcome as it ends, in constant memory. For the commands of ptts itself."""
        return self._thread.iterate(self._outcomes(plan, jobs, **settings))

    def _outcomes(
        self,
        plan: Plan,
        jobs: Iterable[Job],
        *,
        seed: int | None = None,
        grade_traces: bool = False,
        one_at_a_time: bool = False,
        **sampling: Any,
    ) -> AsyncGenerator[Outcome]:
        self._check_open()
        check_features(self._model.name, self._model.features, plan.needs, plan.name)
        if plan.verifier_name and plan.verifier_name not in self._announced:
            self._announced.add(plan.verifier_name)
            log.info("Verifier: %s.", plan.verifier_name)
        run = Run(
            strategy=plan.strategy,
            aggregator=plan.aggregator,
            verifier=plan.verifier,
            needs=plan.needs,
            sampling=self._model.default_sampling().updated(**self._sampling).updated(**sampling),
            length_scale=self._length_scale,
            seed=derive_seed(*(self._seed, next(self._calls)) if seed is None else (seed, 0)),
            grade_traces=grade_traces,
        )
        return self._runtime.run(run, jobs, one_at_a_time=one_at_a_time)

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
