"""Runs programs against tests in a pool of sandboxes, without blocking an event loop."""

import asyncio
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import groupby
from typing import Any

from ptts.core.errors import UsageError, describe
from ptts.core.problem import CodeTask, CodeTest
from ptts.sandbox.process import Limits, Sandbox, SandboxError

# After this many tests have ended its process, a program is not started again for the rest.
_RESTARTS = 3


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


@dataclass
class _Request:
    program: str
    task: CodeTask
    limits: Limits
    observe: bool
    cancelled: bool = False
    sandbox: Sandbox | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def job(self, tests: Sequence[str] = (), stdin: str | None = None) -> dict[str, Any]:
        task = {"entry_point": self.task.entry_point, "setup": self.task.setup}
        work = {"program": self.program, "tests": tests, "stdin": stdin, "observe": self.observe}
        return vars(self.limits) | task | work

    def cancel(self) -> None:
        with self.lock:
            self.cancelled = True
            if self.sandbox:
                self.sandbox.interrupt()


def check_sandbox() -> None:
    """Raise `UsageError` unless this machine can confine a program. It tries one."""
    request = _Request("import decimal", CodeTask(), Limits(), observe=False)
    try:
        with closing(Sandbox(request.limits)) as sandbox:
            if sandbox.ask(request.job())["reports"] != ["passed "]:
                raise SandboxError("Python's library cannot be read in the sandbox")
    except (SandboxError, OSError) as error:
        raise UsageError(
            f"model-written code needs a sandbox, and {describe(error).rstrip('.')}. It takes "
            "Linux, bubblewrap 0.8 or later (apt-get install bubblewrap) and the right to create "
            "namespaces. To run the code unconfined, pass --unsafe-code (unsafe_code=True)."
        ) from error


class SandboxPool:
    """Each worker thread keeps a sandbox for as long as programs leave nothing behind in it."""

    def __init__(
        self, limits: Limits, *, confined: bool = True, workers: int | None = None
    ) -> None:
        self.limits = limits
        self._confined = confined
        self._threads = ThreadPoolExecutor(workers or _cores(), "ptts-code")
        self._sandboxes: dict[int, Sandbox] = {}
        self._requests: dict[int, _Request] = {}

    async def check(self, program: str, task: CodeTask, tests: Sequence[CodeTest]) -> TestOutcome:
        """The first failure, or else a pass. With no tests, a function must still load."""
        if not tests and task.entry_point:
            tests = [CodeTest("pass")]
        outcomes = await self._submit(_Request(program, task, self.limits, observe=False), tests)
        return next((outcome for outcome in outcomes if not outcome.passed), TestOutcome("passed"))

    async def observe(
        self, program: str, task: CodeTask, tests: Sequence[CodeTest], seconds: float
    ) -> tuple[TestOutcome, ...]:
        """An outcome for every test, with `seconds` of CPU time for each."""
        limits = replace(self.limits, seconds=seconds)
        outcomes = await self._submit(_Request(program, task, limits, observe=True), tests)
        return (*outcomes, *[TestOutcome("skipped")] * (len(tests) - len(outcomes)))

    def close(self) -> None:
        for request in list(self._requests.values()):
            request.cancel()
        self._threads.shutdown(cancel_futures=True)
        while self._sandboxes:
            self._sandboxes.popitem()[1].close()

    async def _submit(self, request: _Request, tests: Sequence[CodeTest]) -> list[TestOutcome]:
        self._requests[id(request)] = request
        work = self._threads.submit(self._run, request, tests)
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            request.cancel()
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
        for piped, group in groupby(tests, lambda test: (test.stdin, test.stdout) != (None, None)):
            if piped:
                yield from (self._through_pipes(request, test) for test in group)
            else:
                yield from self._in_process(request, [test.code for test in group])

    def _through_pipes(self, request: _Request, test: CodeTest) -> TestOutcome:
        """The expected output never enters the sandbox."""
        reply = self._ask(request, stdin=test.stdin or "")
        if reply["ending"] != "exited":
            return TestOutcome(reply["ending"])
        printed = _tidy(reply["stdout"])
        right = test.stdout is None or printed == _tidy(test.stdout)
        seen = printed and sha256(printed.encode()).hexdigest()
        return TestOutcome("passed" if right else "failed", seen)

    def _in_process(self, request: _Request, tests: Sequence[str]) -> Iterator[TestOutcome]:
        """One process takes all the tests. If one of them ends it, a new one takes the rest."""
        while tests:
            reply = self._ask(request, tests=tests)
            reports = [TestOutcome(*report.split(" ", 1)) for report in reply["reports"]]
            loading, *outcomes = [*reports, TestOutcome(reply["ending"])][: len(tests) + 1]
            if not loading.passed:
                outcomes = [loading, *[TestOutcome("skipped")] * (len(tests) - 1)]
            yield from outcomes
            tests = tests[len(outcomes) :]

    def _ask(self, request: _Request, **work: Any) -> dict[str, Any]:
        thread = threading.get_ident()
        if thread not in self._sandboxes:
            try:
                self._sandboxes[thread] = Sandbox(self.limits, confined=self._confined)
            except OSError as error:
                raise SandboxError(f"the sandbox did not start: {describe(error)}") from error
        sandbox, reusable = self._sandboxes[thread], False
        try:
            with request.lock:
                if request.cancelled:
                    raise SandboxError("the sandbox was closed")
                request.sandbox = sandbox
            reply = sandbox.ask(request.job(**work))
            reusable = reply["reusable"]
            return reply
        finally:
            with request.lock:
                request.sandbox = None
            if request.cancelled or not reusable:
                self._sandboxes.pop(thread).close()


def _tidy(output: str) -> str:
    return "\n".join(line.rstrip() for line in output.split("\n")).strip("\n")


def _cores() -> int:
    """At most 8, since each worker may take all the memory that the limits allow."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)
