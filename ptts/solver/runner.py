"""What a `Solver` holds: models, graders and the dispatcher, with their thread.

The commands and the HTTP API use it directly, as they need whole outcomes. It is not public.
"""

import asyncio
import atexit
import logging
import os
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import aclosing, suppress
from dataclasses import fields
from itertools import count
from secrets import randbits
from time import monotonic
from typing import Any, Self, TypeVar

from ptts.concurrency.functions import FUNCTION_TIMEOUT, UserFunctions
from ptts.concurrency.loop import LoopThread, refuse_blocking
from ptts.core.deadline import Deadline
from ptts.core.engine import LogprobsKind
from ptts.core.errors import UsageError
from ptts.core.needs import n_of, needs_of
from ptts.core.options import whole_number
from ptts.core.sampling import Sampling, derive_seed
from ptts.engines.diffusion import check_run
from ptts.engines.loading import ModelSpec
from ptts.graders import AllGraders
from ptts.runtime.plugins import Plugins
from ptts.runtime.problem_state import RunSettings
from ptts.scheduler.dispatcher import Dispatcher, Job, Outcome
from ptts.scheduler.live import check_speculation
from ptts.solver.models import Models, check_variety
from ptts.solver.plan import Plan
from ptts.solver.toolbox import Toolbox

T = TypeVar("T")

log = logging.getLogger("ptts")


class Runner:
    """It takes the arguments of `Solver` and, from a command, all the `helpers` of its plans,
    and the `graders` that have checked its input."""

    def __init__(
        self,
        *,
        replicas: int = 1,
        roles: Mapping[str, Any] | None = None,
        seed: int | None = None,
        length_scale: int | None = None,
        unsafe_code: bool = False,
        function_timeout: float = FUNCTION_TIMEOUT,
        grader: Any = None,
        extract: Any = None,
        tools: Iterable[Any] | None = None,
        tool_format: str | None = None,
        keep_traces: bool | None = None,
        helpers: Sequence[object] | None = None,
        graders: AllGraders | None = None,
        **settings: Any,
    ) -> None:
        # A mistake in any of these should not cost a model load.
        given = {each.name: settings.pop(each.name, None) for each in fields(ModelSpec)}
        spec = ModelSpec(**{key: each for key, each in given.items() if each is not None})
        self._sampling = _checked(settings)
        if spec.speculate:
            check_speculation(self._sampling.get("min_p"))
        check_run(spec, self._sampling, has_tools=bool(tools))
        if not (isinstance(function_timeout, int | float) and function_timeout > 0):
            raise UsageError(f"function_timeout must be above 0 seconds, not {function_timeout!r}")
        self._function_timeout = function_timeout
        # Or a trainer's ranks, and a server's restarts, would all draw the same samples.
        self.seed = randbits(32) if seed is None else whole_number("seed", seed)
        self._length_scale = (
            None if length_scale is None else whole_number("length_scale", length_scale, 1)
        )
        self.graders = graders or AllGraders(
            unsafe_code, grader=grader, extract=extract, function_timeout=function_timeout
        )
        self._keep_traces = keep_traces
        self._calls = count()
        self._announced: set[str] = set()
        self._closed, self._process = False, os.getpid()
        self.toolbox = Toolbox(tools, tool_format, unsafe_code, function_timeout)
        self.thread = LoopThread()
        try:
            self.models = Models(spec, replicas, roles or {}, helpers, self.thread.loop)
        except BaseException:
            self.thread.close()
            self.toolbox.close()
            raise
        self.model = self.models.main
        self.dispatcher = Dispatcher(
            self.model, self.graders, self.models.roles, self.models.check_alive
        )
        atexit.register(self.close)
        if seed is None:
            log.info("Seed: %d.", self.seed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def functions(self, loop: asyncio.AbstractEventLoop | None = None) -> UserFunctions:
        return UserFunctions(self._function_timeout, loop)

    def sampling(self, of_call: Mapping[str, Any]) -> dict[str, Any]:
        """The values that the user has set, for one call or for all."""
        return self._sampling | _checked(of_call)

    def outcomes(
        self,
        plan: Plan,
        jobs: Iterable[Job],
        *,
        one_at_a_time: bool = False,
        **settings: Any,
    ) -> AsyncGenerator[Outcome]:
        """Checked at once, and then to be read on `thread`."""
        plugins, run = self.checked_run(plan, **settings)
        return self.dispatcher.run(plugins, run, jobs, one_at_a_time=one_at_a_time)

    def checked_run(
        self,
        plan: Plan,
        *,
        seed: int | None = None,
        sampling: Mapping[str, Any] | None = None,
        grade_traces: bool = False,
        keep_traces: bool | None = None,
        logprobs_kind: LogprobsKind | None = None,
        functions: UserFunctions | None = None,
        asked_at: float | None = None,
    ) -> tuple[Plugins, RunSettings]:
        """A deadline counts from `asked_at`, by `monotonic`, or else from each problem's start."""
        self.check_open()
        self.models.check(plan)
        loop = functions.loop if functions else None
        tools = self.toolbox.use(plan, self.model, self.models.by_role, loop)
        self.say_once(plan.verifier_name and f"Verifier: {plan.verifier_name}.")
        asked = self.sampling(sampling or {})
        if not self.models.spec.entry.recorded:
            check_variety(plan, asked)
        call = (self.seed, next(self._calls)) if seed is None else (whole_number("seed", seed), 0)
        keep_traces = bool(self._keep_traces if keep_traces is None else keep_traces)
        run = RunSettings(
            n=n_of(plan.strategy),
            continues=bool(tools)
            or not {"resumes", "forks"}.isdisjoint(needs_of(plan.strategy).features),
            needs=plan.needs,
            tools=tools,
            sampling=asked,
            length_scale=self._length_scale,
            seed=derive_seed(*call),
            token_budget=plan.token_budget and int(plan.token_budget),
            deadline=Deadline(float(plan.deadline), asked_at) if plan.deadline else None,
            grade_traces=grade_traces or keep_traces,
            keep_traces=keep_traces,
            logprobs_kind=logprobs_kind,
        )
        plugins = Plugins(
            plan.strategy,
            plan.aggregator,
            plan.verifier,
            functions or self.functions(),
            plan.guesser,
        )
        return plugins, run

    def stream(self, plan: Plan, jobs: Iterable[Job], **settings: Any) -> Generator[Outcome]:
        """Each job's outcome as it ends, in constant memory."""
        return self.thread.iterate(self.outcomes(plan, jobs, **settings))

    async def attempt(self, plan: Plan, jobs: Iterable[Job], **settings: Any) -> list[Outcome]:
        outcomes = self.outcomes(plan, jobs, asked_at=monotonic(), **settings)
        return await self.thread.acall(in_order(outcomes, lambda outcome: outcome))

    async def once_checked(self, jobs: Iterable[Job], work: Callable[[], Awaitable[T]]) -> T:
        await self.graders.check(job.problem for job in jobs)
        return await work()

    def prepare(self, plan: Plan) -> None:
        """Check a plan, and load its judges and reward models, as a run of no jobs does."""
        list(self.stream(plan, []))

    def say_once(self, message: str | None, level: int = logging.INFO) -> None:
        if message and message not in self._announced:
            self._announced.add(message)
            log.log(level, "%s", message)

    def check_open(self) -> None:
        if self._closed:
            raise UsageError("this solver is closed")
        if os.getpid() != self._process:
            raise UsageError(
                "a solver does not survive a fork: make it in the process that uses it"
            )

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Block until the runtime's thread has done some work."""
        try:
            self.check_open()
            refuse_blocking()
            self._refuse_to_block_the_engine()
        except UsageError:
            work.close()
            raise
        return self.thread.call(work)

    def _refuse_to_block_the_engine(self) -> None:
        with suppress(RuntimeError):  # no loop runs here
            if asyncio.get_running_loop() is self.models.spec.engine_args.get("loop"):
                raise UsageError(
                    "this would block the event loop that the engine's generate needs: "
                    "await the call's async form, or use asyncio.to_thread"
                )

    def close(self) -> None:
        if self._closed or os.getpid() != self._process:
            return
        refuse_blocking()
        self._closed = True
        atexit.unregister(self.close)
        self.thread.cancel_all()
        try:
            self.dispatcher.helpers.close()
            self.toolbox.close()
            self.graders.close()
            self.models.close()
        finally:
            self.thread.close()


async def in_order(outcomes: AsyncGenerator[Outcome], keep: Callable[[Outcome], T]) -> list[T]:
    async with aclosing(outcomes):
        by_position = {outcome.job.position: keep(outcome) async for outcome in outcomes}
    return [by_position[position] for position in sorted(by_position)]


def _checked(sampling: Mapping[str, Any]) -> dict[str, Any]:
    Sampling().updated(**sampling)
    return {key: value for key, value in sampling.items() if value is not None}
