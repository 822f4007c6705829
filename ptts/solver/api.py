"""The Python entry point: it joins an engine, a strategy and an aggregator."""

import logging
import os
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from threading import Thread, current_thread, main_thread
from time import monotonic
from typing import Any, Self

from ptts.concurrency.functions import FUNCTION_TIMEOUT, UserFunctions
from ptts.core.engine import Engine
from ptts.core.result import Result
from ptts.runtime.plugins import Aggregator, Strategy
from ptts.solver.jobs import Problems, jobs_of
from ptts.solver.plan import Plan, check_limits
from ptts.solver.runner import Runner, in_order
from ptts.solver.training import Scorer, Training

log = logging.getLogger("ptts")


class Solver(Training):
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
        gpu: str | Mapping[str, float] | None = None,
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
        grader: Any = None,
        extract: str | Callable[[str], Any] | None = None,
        tools: Sequence[Any] | None = None,
        tool_format: str | None = None,
        unsafe_code: bool = False,
        function_timeout: float = FUNCTION_TIMEOUT,
        keep_traces: bool = False,
        token_budget: int | None = None,
        deadline: float | None = None,
        **sampling: Any,
    ) -> None:
        _say_what_is_chosen()
        check_limits(token_budget, deadline)
        self._token_budget, self._deadline = token_budget, deadline
        runner = Runner(
            model=model,
            engine=engine,
            base_url=base_url,
            gpu=gpu,
            replicas=replicas,
            roles=roles,
            speculate=speculate,
            seed=seed,
            length_scale=length_scale,
            engine_args=engine_args,
            lora=lora,
            system_prompt=system_prompt,
            template_args=template_args,
            instruction=instruction,
            family=family,
            thinking_markers=thinking_markers,
            grader=grader,
            extract=extract,
            tools=tools,
            tool_format=tool_format,
            unsafe_code=unsafe_code,
            function_timeout=function_timeout,
            keep_traces=keep_traces,
            **sampling,
        )
        super().__init__(runner)
        weakref.finalize(self, _close_dropped, self._runner).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def seed(self) -> int:
        """The one that was given or drawn. Another solver with it makes the same calls alike."""
        return self._runner.seed

    @property
    def template_args(self) -> Mapping[str, Any]:
        return self._runner.models.spec.template_args

    @property
    def generated_tokens(self) -> int:
        """All tokens decoded so far, those of unfinished problems included."""
        return self._runner.models.generated_tokens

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
        keep_traces: bool | None = None,
        token_budget: int | None = None,
        deadline: float | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """The results, in input order. A problem that fails has an `error`; the rest go on.

        Each call draws new samples, unless it is given a `seed` of its own. With `keep_traces`,
        a result also has its `votes` and all its `traces`. `token_budget` is for each problem, and
        `deadline`, in seconds, for the call.
        """
        plan = self._plan(strategy, n=n, options=options, aggregator=aggregator, verifier=verifier)
        plan = self._limited(plan, token_budget, deadline)
        return self._runner.call(self._results(plan, problems, seed, sampling, keep_traces))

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
        keep_traces: bool | None = None,
        token_budget: int | None = None,
        deadline: float | None = None,
        **sampling: Any,
    ) -> list[Result]:
        """`solve` that leaves the caller's event loop free. Cancelling it cancels its traces."""
        plan = self._plan(strategy, n=n, options=options, aggregator=aggregator, verifier=verifier)
        plan = self._limited(plan, token_budget, deadline)
        with self._loops.current(verifier, *(options or {}).values()) as loop:
            functions = self._runner.functions(loop)
            results = self._results(plan, problems, seed, sampling, keep_traces, functions)
            return await self._runner.thread.acall(results)

    def close(self) -> None:
        """Cancel what still runs, and free the model unless it is the caller's own."""
        self._runner.close()

    def _limited(self, plan: Plan, token_budget: int | None, deadline: float | None) -> Plan:
        return replace(
            plan,
            token_budget=self._token_budget if token_budget is None else token_budget,
            deadline=self._deadline if deadline is None else deadline,
        )

    def _results(
        self,
        plan: Plan,
        problems: Problems,
        seed: int | None,
        sampling: Mapping[str, Any],
        keep_traces: bool | None,
        functions: UserFunctions | None = None,
    ) -> Coroutine[Any, Any, list[Result]]:
        asked_at, jobs = monotonic(), jobs_of(problems, self._runner, seed)
        outcomes = self._runner.outcomes(
            plan,
            jobs,
            seed=seed,
            sampling=sampling,
            keep_traces=keep_traces,
            functions=functions,
            asked_at=asked_at,
        )
        return self._runner.once_checked(jobs, partial(in_order, outcomes, attrgetter("result")))


def _close_dropped(runner: Runner) -> None:
    """The cycle collector may call this on any thread, also on one that closing waits for."""
    if current_thread() is main_thread():
        runner.close()
    else:
        Thread(target=runner.close, daemon=False).start()


def _say_what_is_chosen() -> None:
    """Engine, model and verifier are named on stderr, unless the program has set up logging."""
    if not log.hasHandlers() and not log.level:
        handler = logging.StreamHandler()
        handler.addFilter(lambda record: record.name == log.name and not logging.root.handlers)
        log.addHandler(handler)
        log.setLevel(logging.INFO)
