"""The Python entry point: it joins an engine, a strategy and an aggregator."""

import atexit
import os
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from ptts.core.account import Run
from ptts.core.engine import Engine
from ptts.core.errors import UsageError
from ptts.core.live import LiveModel
from ptts.core.loop import LoopThread
from ptts.core.plugins import Aggregator, Strategy
from ptts.core.problem import Problem
from ptts.core.result import Result
from ptts.core.runtime import Runtime
from ptts.core.sampling import Sampling, derive_seed
from ptts.engines import check_features, load_engine
from ptts.engines.loading import ModelSpec
from ptts.files.problems import as_problems, read_problems
from ptts.plan import Plan, make_plan
from ptts.verifiers.maths import MathsGrader

Problems = Iterable[str | Mapping[str, Any]] | os.PathLike[str]

# Unless the user sets `max_tokens`, a fifth of the context is left for the prompt.
_REPLY_SHARE = 0.8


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
        self._thread = LoopThread()
        try:
            load = partial(load_engine, engine, spec) if isinstance(engine, str) else lambda: engine
            self._model = LiveModel(load, self._thread.loop)
        except BaseException:
            self._thread.close()
            raise
        self._grader = MathsGrader()
        self._runtime = Runtime(self._model, self._grader)
        self._closed = False
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def generated_tokens(self) -> int:
        """All tokens decoded so far, those of unfinished problems included."""
        return self._model.scheduler.generated_tokens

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
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """The results, in input order. A problem that fails has an `error`; the rest go on.

        Each call draws new samples, unless it is given a `seed` of its own.
        """
        plan = make_plan(strategy, n=n, options=options, aggregator=aggregator)
        return self._thread.call(_in_order(self._results(plan, _listed(problems), seed, sampling)))

    async def asolve(
        self,
        problems: Problems,
        strategy: str | Strategy | None = None,
        *,
        n: int | None = None,
        options: Mapping[str, Any] | None = None,
        aggregator: str | Aggregator | None = None,
        seed: int | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """`solve` that leaves the caller's event loop free. Cancelling it cancels its traces."""
        plan = make_plan(strategy, n=n, options=options, aggregator=aggregator)
        results = self._results(plan, _listed(problems), seed, sampling)
        return await self._thread.acall(_in_order(results))

    def close(self) -> None:
        """Cancel what still runs, and free the model unless it is the caller's own."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        self._thread.cancel_all()
        try:
            self._runtime.helpers.close()
            self._grader.close()
            self._model.close()
        finally:
            self._thread.close()

    def _stream(
        self, plan: Plan, problems: Iterable[tuple[int, Problem]]
    ) -> Generator[tuple[int, Result]]:
        """Each problem's position and result as it ends, in constant memory."""
        return self._thread.iterate(self._results(plan, problems, None, {}))

    def _results(
        self,
        plan: Plan,
        problems: Iterable[tuple[int, Problem]],
        seed: int | None,
        sampling: Mapping[str, Any],
    ) -> AsyncGenerator[tuple[int, Result]]:
        self._check_open()
        engine, needs = self._model.engine, plan.needs
        check_features(engine.name, engine.features, needs, plan.name)
        if (needs.logprobs or 0) > (most := engine.capacity.max_logprobs):
            raise UsageError(
                f"{plan.name} needs {needs.logprobs} log-probabilities a token and the engine "
                f"gives {most}: raise the engine argument max_logprobs"
            )
        context = engine.capacity.context_length
        defaults = engine.format.sampling
        roomy = min(defaults.max_tokens, int(context * _REPLY_SHARE))
        settings = replace(defaults, max_tokens=roomy).updated(**self._sampling).updated(**sampling)
        run = Run(
            strategy=plan.strategy,
            aggregator=plan.aggregator,
            sampling=settings,
            needs=needs,
            length_scale=self._length_scale or min(settings.max_tokens, context),
            seed=derive_seed(self._seed, next(self._calls))
            if seed is None
            else derive_seed(seed, 0),
        )
        return self._runtime.run(run, problems)

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("this solver is closed")


def _listed(problems: Problems) -> list[tuple[int, Problem]]:
    """All are checked before any is started."""
    if isinstance(problems, os.PathLike):
        return list(enumerate(read_problems(Path(problems))))
    if isinstance(problems, str | Mapping):
        raise UsageError("problems must be a list, or a pathlib.Path to a file: put [ ] around one")
    return list(enumerate(as_problems(problems)))


async def _in_order(results: AsyncGenerator[tuple[int, Result]]) -> list[Result]:
    async with aclosing(results):
        by_position = {position: result async for position, result in results}
    return [by_position[position] for position in sorted(by_position)]
