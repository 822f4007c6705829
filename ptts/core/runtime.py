"""Runs a strategy on many problems at once, and turns each outcome into a result."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterable
from dataclasses import replace
from time import perf_counter
from typing import Protocol

from ptts.core.account import Account, Run
from ptts.core.context import Context, Shared
from ptts.core.errors import UsageError, describe
from ptts.core.helpers import Helpers
from ptts.core.plugins import Choice, Grader
from ptts.core.problem import Problem
from ptts.core.result import Result
from ptts.core.sampling import derive_seed
from ptts.core.source import Source

log = logging.getLogger("ptts")

# Results that nobody has taken yet. Past this, no new problem opens.
_BACKLOG = 256


class Model(Protocol):
    async def open(self, account: Account) -> Source:
        """Wait until there is room for one more problem."""


class Runtime:
    def __init__(self, model: Model, grader: Grader) -> None:
        self.helpers = Helpers()
        self._model = model
        self._grader = grader

    async def run(
        self, run: Run, problems: Iterable[tuple[int, Problem]]
    ) -> AsyncGenerator[tuple[int, Result]]:
        """Yield each problem's position and result as it ends. Problems are read only as there
        is room for them. Once this is closed, none of their requests is left."""
        done: asyncio.Queue[tuple[int, Result] | None] = asyncio.Queue()
        taken = asyncio.Event()

        async def attempt(problem: Problem, account: Account, source: Source) -> None:
            done.put_nowait((account.position, await self._solve(problem, account, source)))

        async def feed() -> None:
            async with asyncio.TaskGroup() as group:
                for position, problem in problems:
                    while done.qsize() >= _BACKLOG:
                        taken.clear()
                        await taken.wait()
                    group.create_task(attempt(problem, *await self._open(run, position, problem)))
                    # Lets the strategy ask for its traces before the room is measured again.
                    await asyncio.sleep(0)

        for helper in run.needs.helpers:
            await self.helpers.load(helper)
        feeder = asyncio.create_task(feed())
        feeder.add_done_callback(lambda _: done.put_nowait(None))
        try:
            while (item := await done.get()) is not None:
                taken.set()
                yield item
            feeder.result()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            feeder.cancel()
            await asyncio.wait([feeder])

    async def _open(self, run: Run, position: int, problem: Problem) -> tuple[Account, Source]:
        account = Account(
            run=run,
            question=problem.question,
            position=position,
            seed=derive_seed(run.seed, position),
            grader=self._grader,
        )
        return account, await self._model.open(account)

    async def _solve(self, problem: Problem, account: Account, source: Source) -> Result:
        began = perf_counter()
        result = Result(id=problem.id, stop_reason="error", usage=account.usage)
        try:
            choice = await self._choose(Shared(account, source, self.helpers))
            account.usage.seconds = round(perf_counter() - began, 4)
            result = replace(result, **vars(choice))
            correct = await account.same(choice.answer, problem.answer)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            log.debug("problem %s failed", problem.id, exc_info=error)
            account.usage.seconds = round(perf_counter() - began, 4)
            result, correct = replace(result, stop_reason="error", error=describe(error)), False
        verdict = None if problem.answer is None else correct
        return replace(result, correct=verdict, notes=tuple(account.notes))

    async def _choose(self, shared: Shared) -> Choice:
        ctx = Context(shared)
        try:
            choice = await shared.account.run.strategy.solve(ctx)
        finally:
            shared.account.usage.sequential_tokens = ctx.now
            await shared.close()
        if not isinstance(choice, Choice):
            raise UsageError(f"a strategy must return a Choice, not {type(choice).__name__}")
        return choice
