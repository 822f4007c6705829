"""Runs a strategy on many problems at once, and turns each outcome into a result."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite
from time import perf_counter
from typing import Protocol, runtime_checkable

from ptts.concurrency.functions import contained
from ptts.core.errors import EngineLostError, UsageError, describe
from ptts.core.grader import Graders
from ptts.core.problem import Problem
from ptts.core.recording import Recording
from ptts.core.result import Modelled, Result
from ptts.core.sampling import derive_seed
from ptts.runtime.budget import Budgeted
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.helpers import Helpers
from ptts.runtime.plugins import Plugins
from ptts.runtime.problem_state import LOST, NOT_RUN_AGAIN, ProblemState, RunSettings
from ptts.runtime.session import Roles, Session
from ptts.runtime.source import TraceSource
from ptts.runtime.tools.fuser import fuse
from ptts.runtime.trace import Trace
from ptts.scheduler.grading import graded
from ptts.scheduler.keeping import with_traces, with_votes
from ptts.scheduler.weights import Changeable, Weights

log = logging.getLogger("ptts")

# Outcomes that nobody has taken yet. Past this, no new problem opens.
_BACKLOG = 64


class Model(Changeable, Protocol):
    """A live engine or a replay."""

    name: str
    features: frozenset[str]

    async def open(self, state: ProblemState, recording: Recording | None) -> TraceSource:
        """Wait until there is room for one more problem. Raising refuses the whole run."""

    def preemptions(self) -> int | None: ...


@runtime_checkable
class Metered(Protocol):
    """A `TraceSource` on a modelled GPU."""

    @property
    def modelled(self) -> Modelled: ...


@dataclass(frozen=True)
class Job:
    position: int
    """The problem's position in the input. With `repeat`, it sets the seeds."""
    problem: Problem
    repeat: int = 0
    earlier_samples: int = 0
    """Those that an earlier run has drawn. The traces of this one are those that follow them."""


@dataclass(frozen=True)
class Outcome:
    job: Job
    result: Result
    traces: Sequence[Trace]
    """All that the strategy started, as it last saw them."""
    tips: list[Trace]
    """Those of the main model that no other goes on from."""
    verdicts: Sequence[bool | None]
    """If the run grades traces: for each, whether it is right; None if unfinished or undecided."""
    max_tokens: int
    choice: Choice | None
    failure: BaseException | None


After = Callable[[Outcome], Awaitable[None]]
"""Work on an outcome in its problem's own task, while the weights cannot change."""


class Dispatcher:
    def __init__(
        self, model: Model, graders: Graders, roles: Roles, check_engines: Callable[[], None]
    ) -> None:
        """`check_engines` is called before each problem opens. Raising ends the run."""
        self._check_engines = check_engines
        self.helpers = Helpers()
        self.weights = Weights(model)
        self._model = model
        self._graders = graders
        self._roles = roles

    async def run(
        self,
        plugins: Plugins,
        run: RunSettings,
        jobs: Iterable[Job],
        *,
        one_at_a_time: bool = False,
        after: After | None = None,
    ) -> AsyncGenerator[Outcome]:
        """Yield each job's outcome as it ends. Jobs are read only as there is room for them.
        Once this is closed, none of their requests is left."""
        done: asyncio.Queue[Outcome | None] = asyncio.Queue()
        taken = asyncio.Event()

        async def attempt(job: Job, session: Session) -> None:
            outcome = await self._solve_with_retry(plugins, job, session)
            if after:
                await after(outcome)
            done.put_nowait(outcome)

        async def attempt_beside(job: Job, session: Session) -> None:
            with self._model.working():
                await attempt(job, session)

        async def open_all(group: asyncio.TaskGroup) -> None:
            for job in jobs:
                while done.qsize() >= _BACKLOG:
                    taken.clear()
                    await taken.wait()
                if (session := await self._open_in_time(run, job)) is None:
                    done.put_nowait(self._never_begun(job, run))
                    continue
                if one_at_a_time:
                    await attempt(job, session)
                    continue
                group.create_task(attempt_beside(job, session))
                # Lets the strategy ask for its traces before the room is measured again.
                for _ in range(2):
                    await asyncio.sleep(0)

        async def feed() -> None:
            async with self.weights.in_use(), asyncio.TaskGroup() as group:
                with self._model.working():
                    await open_all(group)

        for helper in run.needs.helpers:
            await self.helpers.load(helper)
        feeder = asyncio.create_task(feed())
        feeder.add_done_callback(lambda _: done.put_nowait(None))
        try:
            while (outcome := await done.get()) is not None:
                taken.set()
                yield outcome
            feeder.result()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            feeder.cancel()
            await asyncio.wait([feeder])

    async def open(self, run: RunSettings, job: Job) -> Session:
        self._check_engines()
        problem = job.problem
        state = ProblemState(
            run=run,
            question=problem.question,
            position=job.position,
            seed=derive_seed(run.seed, job.position, job.repeat),
            grader=self._graders(problem.question).with_fields(problem.row),
            tokens_by_place=Counter() if run.keep_traces else None,
            earlier_samples=job.earlier_samples,
        )
        try:
            source = await self._model.open(state, problem.recording)
        except UsageError as error:
            raise UsageError(f"problem {problem.id}: {error}") from error
        return Session(state, source, self.helpers, self._roles)

    async def _open_in_time(self, run: RunSettings, job: Job) -> Session | None:
        if (seconds := run.deadline and run.deadline.seconds_to_begin()) is None:
            return await self.open(run, job)
        with suppress(TimeoutError):
            return await asyncio.wait_for(self.open(run, job), seconds) if seconds > 0 else None
        return None

    def _never_begun(self, job: Job, run: RunSettings) -> Outcome:
        problem = job.problem
        result = Result(
            id=problem.id,
            correct=False if self._graders(problem.question).can_grade(problem) else None,
            stop_reason="deadline",
            notes=("the deadline came before the engine had room for this problem",),
            fields=problem.kept_fields,
        )
        if run.keep_traces:
            result = replace(result, votes={}, traces=(), probe_tokens=0)
        return Outcome(job, result, [], [], [], 0, None, None)

    async def _solve_with_retry(self, plugins: Plugins, job: Job, session: Session) -> Outcome:
        """Solve, and start afresh whenever the engine is lost. What was spent stays on the bill."""
        while True:
            try:
                return await self._solve(plugins, job, session)
            except EngineLostError:
                lost = session.problem
                session = await self.open(lost.run, job)
                session.problem.usage.add(replace(lost.usage, generated_tokens=0))
                session.problem.bill(LOST, lost.usage.generated_tokens)
                session.problem.note("a replica was lost, and its problems were run again")

    async def _solve(self, plugins: Plugins, job: Job, session: Session) -> Outcome:
        state, problem = session.problem, job.problem
        result = Result(id=problem.id, stop_reason="error", usage=state.usage)
        choice = None
        failure: Exception | None = None
        verdicts: list[bool | None] = []
        try:
            choice = await _choose(plugins, session)
            result = replace(
                result,
                answer=choice.answer,
                text=choice.text,
                compared_as=None if choice.answer is None else state.grader.way(choice.answer),
                confidence=choice.confidence,
                stop_reason=choice.stop_reason,
            )
            result, verdicts = await graded(result, problem, session)
            if state.run.keep_traces:
                result = await with_votes(result, session, choice)
        except EngineLostError as error:
            if not state.may_have_written:
                raise
            result, failure = replace(result, stop_reason="error", error=NOT_RUN_AGAIN), error
        except Exception as error:
            log.debug("problem %s failed", problem.id, exc_info=error)
            result, failure = replace(result, stop_reason="error", error=describe(error)), error
        modelled = session.source.modelled if isinstance(session.source, Metered) else None
        result = replace(
            result, notes=tuple(state.notes), modelled=modelled, fields=problem.kept_fields
        )
        if state.run.keep_traces:
            result = with_traces(result, session, choice, verdicts)
        traces, limit = session.traces, session.source.max_tokens
        return Outcome(job, result, traces, session.tips, verdicts, limit, choice, failure)


async def _choose(plugins: Plugins, session: Session) -> Choice:
    run, usage, began = session.problem.run, session.problem.usage, perf_counter()
    budgeted = Budgeted(session, plugins) if run.token_budget or run.deadline else None
    ctx = budgeted.ctx if budgeted else Context(session, plugins)

    async def solve() -> Choice:
        try:
            with contained:
                if (tools := session.problem.tools) and tools.options.fuse:
                    await fuse(ctx, tools)
                return await plugins.strategy.solve(ctx)
        finally:
            session.stop()

    try:
        with contained:  # in a task of its own, which a user's code may cancel
            choice = await (budgeted.solve(solve) if budgeted else asyncio.create_task(solve()))
    finally:
        usage.sequential_tokens += ctx.now
        await session.close()
        usage.seconds = round(usage.seconds + perf_counter() - began, 6)
    if not isinstance(choice, Choice):
        raise UsageError(f"a strategy must return a Choice, not {type(choice).__name__}")
    if choice.confidence is None or not isfinite(choice.confidence):
        raise UsageError(f"a confidence must be a finite number, not {choice.confidence!r}")
    if losses := session.problem.losses:
        if all(trace.lost for trace in ([choice.trace] if choice.trace else session.traces)):
            raise losses[0]
        session.problem.note("the server failed on some traces, which cast no vote")
    if choice.trace and choice.trace.truncated:
        # An essay that breaks off is still the best that there is, but nobody vouches for it.
        confidence = 0.0 if ctx.question.open_ended else choice.confidence
        reason = choice.stop_reason if budgeted and budgeted.has_stopped else "length"
        return replace(choice, stop_reason=reason, confidence=confidence)
    return choice
