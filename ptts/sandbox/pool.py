"""Runs programs against tests in a pool of sandboxes, without blocking an event loop."""

import asyncio
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import groupby
from typing import Any

from ptts.core.errors import UndecidedError, UsageError, describe
from ptts.core.problem import CodeTask, CodeTest
from ptts.sandbox.output import matches, tidy
from ptts.sandbox.process import Limits, SandboxError
from ptts.sandbox.worker import Cancellation, Worker

log = logging.getLogger("ptts")

# After this many tests have ended its process, a program is not started again for the rest.
_RESTARTS = 3
# Each worker may take all the memory that the limits allow.
_MOST_WORKERS = 8


@dataclass(frozen=True)
class TestOutcome:
    """How one test went."""

    status: str
    """passed, failed, exited, skipped, or the limit met: timeout, stalled, memory or output."""
    seen: str = ""
    """A digest of what the program returned or printed; empty if it gave nothing."""

    @property
    def passed(self) -> bool:
        return self.status == "passed"


class TestsError(UndecidedError):
    """The tests can give no verdict on any program."""


@dataclass(frozen=True)
class _Request:
    program: str
    task: CodeTask
    limits: Limits
    observe: bool
    beside: bool = False
    """Whether the tests are known to need the program's live objects."""
    cancellation: Cancellation = field(default_factory=Cancellation)

    def job(self) -> dict[str, Any]:
        """All that the program's own process is told."""
        task = self.task
        return {"program": self.program, "entry_point": task.entry_point, "prelude": task.prelude}

    def suite(self, tests: Sequence[str]) -> dict[str, Any]:
        given = {name: getattr(self.task, name) for name in ("entry_point", "starter", "setup")}
        return given | {"tests": tests, "observe": self.observe}


def check_sandbox() -> None:
    """Raise `UsageError` unless this machine can confine a program. It tries one."""
    job = _Request("import fnmatch", CodeTask(), Limits(), observe=False).job()
    try:
        with closing(Worker(Limits())) as worker:
            if worker.run_script(job, "", Limits(), Cancellation())[0] != "exited":
                raise SandboxError("Python's library cannot be read in the sandbox")
    except (SandboxError, OSError) as error:
        raise UsageError(
            f"model-written code needs a sandbox, and {describe(error).rstrip('.')}. It takes "
            "Linux, bubblewrap 0.8 or later (apt-get install bubblewrap) and the right to create "
            "namespaces. To run the code unconfined, pass --unsafe-code (unsafe_code=True)."
        ) from error


def can_confine(unsafe_code: bool) -> bool:
    """False only where there is no sandbox and the user has allowed that."""
    try:
        check_sandbox()
    except UsageError:
        if not unsafe_code:
            raise
        log.warning("No sandbox: model-written code runs with your own files and network.")
        return False
    return True


class SandboxPool:
    """Each worker thread keeps its own sandboxes."""

    def __init__(
        self, limits: Limits, *, confined: bool = True, workers: int | None = None
    ) -> None:
        self.limits = limits
        self._confined = confined
        self._threads = ThreadPoolExecutor(workers or min(cores(), _MOST_WORKERS), "ptts-code")
        self._workers: dict[int, Worker] = {}
        self._beside: dict[int, bool | None] = {}
        self._requests: dict[int, _Request] = {}

    async def check(self, program: str, task: CodeTask, tests: Sequence[CodeTest]) -> TestOutcome:
        """The first failure, or else a pass. With no tests, a function must still load."""
        outcome = await self._first_failure(program, task, tests)
        solution = next((test.solution for test in tests if test.solution), "")
        if solution and not outcome.passed and await self._needs_beside(solution, task, tests):
            return await self._first_failure(program, task, tests, beside=True)
        return outcome

    async def observe(
        self, program: str, task: CodeTask, tests: Sequence[CodeTest], seconds: float
    ) -> tuple[TestOutcome, ...]:
        """An outcome for every test, with `seconds` of CPU time for each."""
        limits = replace(self.limits, seconds=seconds)
        outcomes = await self._submit(_Request(program, task, limits, observe=True), tests)
        return (*outcomes, *[TestOutcome("skipped")] * (len(tests) - len(outcomes)))

    def close(self) -> None:
        for request in list(self._requests.values()):
            request.cancellation.cancel()
        self._threads.shutdown(cancel_futures=True)
        while self._workers:
            self._workers.popitem()[1].close()

    async def _needs_beside(self, solution: str, task: CodeTask, tests: Sequence[CodeTest]) -> bool:
        """A failure counts only where the problem's own solution passes."""
        if (key := hash((task, *tests))) not in self._beside:
            for beside in (False, True):
                outcome = await self._first_failure(solution, task, tests, beside=beside)
                # To share a process is no cure for a limit that was met.
                if outcome.status != "failed":
                    break
            self._beside[key] = beside if outcome.passed else None
        if (needed := self._beside[key]) is None:
            raise TestsError(
                "the problem's own solution does not pass here: its tests are damaged, or need "
                "what the sandbox lacks, such as a network or another version of a library"
            )
        return needed

    async def _first_failure(
        self, program: str, task: CodeTask, tests: Sequence[CodeTest], *, beside: bool = False
    ) -> TestOutcome:
        request = _Request(program, task, self.limits, observe=False, beside=beside)
        outcomes = await self._submit(request, tests)
        return next((outcome for outcome in outcomes if not outcome.passed), TestOutcome("passed"))

    async def _submit(self, request: _Request, tests: Sequence[CodeTest]) -> list[TestOutcome]:
        self._requests[id(request)] = request
        work = self._threads.submit(self._run, request, tests)
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            request.cancellation.cancel()
            if not work.cancel():
                await asyncio.gather(asyncio.wrap_future(work), return_exceptions=True)
            raise
        finally:
            del self._requests[id(request)]

    def _run(self, request: _Request, tests: Sequence[CodeTest]) -> list[TestOutcome]:
        outcomes: list[TestOutcome] = []
        failures_left = _RESTARTS
        for outcome in self._outcomes(request, tests):
            outcomes.append(outcome)
            failures_left -= outcome.status not in ("passed", "failed", "skipped")
            if not (failures_left if request.observe else outcome.passed):
                break
        return outcomes

    def _outcomes(self, request: _Request, tests: Sequence[CodeTest]) -> Iterator[TestOutcome]:
        if not tests and request.task.entry_point:
            yield from self._through_calls(request, [])
        for piped, group in groupby(tests, lambda test: (test.stdin, test.stdout) != (None, None)):
            if piped:
                yield from (self._through_pipes(request, test) for test in group)
            else:
                yield from self._through_calls(request, [test.code for test in group])

    def _through_pipes(self, request: _Request, test: CodeTest) -> TestOutcome:
        """The expected output never enters a sandbox."""
        ending, printed = self._worker().run_script(
            request.job(), test.stdin or "", request.limits, request.cancellation
        )
        if ending != "exited":
            return TestOutcome(ending)
        right = test.stdout is None or matches(printed, test.stdout, request.task.tolerance)
        seen = (text := tidy(printed)) and sha256(text.encode()).hexdigest()
        return TestOutcome("passed" if right else "failed", seen)

    def _through_calls(self, request: _Request, tests: Sequence[str]) -> Iterator[TestOutcome]:
        """One process takes all the tests. If one of them ends it, a new one takes the rest."""
        while True:
            loading, *outcomes = self._reports(request, tests)
            if not loading.passed:
                outcomes = [loading, *[TestOutcome("skipped")] * (len(tests) - 1)]
            yield from outcomes
            if not (tests := tests[len(outcomes) :]):
                return

    def _reports(self, request: _Request, tests: Sequence[str]) -> list[TestOutcome]:
        """On loading the program, and then on each test that was reached."""
        work = (request.job(), request.suite(tests), request.limits, request.cancellation)
        worker = self._worker()
        reports, ending = (worker.test_beside if request.beside else worker.test_apart)(*work)
        if reports == [("live", "")]:
            reports, ending = worker.test_beside(*work)
        statuses = dict(reports)
        if "unfit" in statuses or "ready" not in statuses:
            raise TestsError(statuses.get("unfit", f"the tests could not be loaded: {ending}"))
        outcomes = [TestOutcome(*r) for r in reports if r[0] not in ("ready", "lost", "done")]
        if "done" in statuses:
            return outcomes
        if all(outcome.passed for outcome in outcomes) and not request.observe:
            outcomes = outcomes[: len(tests)]  # there is no pass without "done"
        return [*outcomes, TestOutcome(ending)][: len(tests) + 1]

    def _worker(self) -> Worker:
        thread = threading.get_ident()
        if thread not in self._workers:
            self._workers[thread] = Worker(self.limits, confined=self._confined)
        return self._workers[thread]


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1
