"""Runs any strategy within a problem's token budget and deadline.

A little of each is kept for closing probes, and given back as soon as a trace has an answer.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from math import inf
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from ptts.runtime.budget.closing import best_so_far, can_probe, commonest
from ptts.runtime.budget.meter import Meter
from ptts.runtime.choice import Choice
from ptts.runtime.clock import Clock
from ptts.runtime.context import Context
from ptts.runtime.plugins import Plugins
from ptts.runtime.scope import Scope
from ptts.runtime.session import Session

T = TypeVar("T")

_PROBES_SHARE_OF_TOKENS = 0.1
# Each may have to be read into the cache again, in an engine step that cannot be cut short.
_PROBES_AT_A_DEADLINE = 4
# For the aggregator, out of the second by which a call may pass its deadline.
_GRACE_SECONDS = 0.4


class _Stop(NamedTuple):
    reason: str
    time: int


class Budgeted:
    def __init__(self, session: Session, plugins: Plugins) -> None:
        self._session, run = session, session.problem.run
        self._meter = Meter(self._at_horizon)
        self._clock = Clock(playback=session.source.playback, budget=self._meter)
        self.ctx = Context(session, plugins, Scope.at((), self._clock, session, plugins))
        self._tokens = run.token_budget or inf
        self._end = inf if run.deadline is None else run.deadline.time()
        self._probes = self._reserve = 0
        self._lead, self.has_stopped = 0.0, False
        self._traces_answer = getattr(plugins.strategy, "traces_answer", True)
        if self._traces_answer and can_probe(self.ctx):
            self._keep_for_probes(run.n, session.source.probe_tokens)
            self._lead = run.deadline.lead if run.deadline else 0.0
        self._spent: asyncio.Future[_Stop] = asyncio.get_running_loop().create_future()

    async def solve(self, strategy: Callable[[], Coroutine[Any, Any, Choice]]) -> Choice:
        self._meter.allow(self._tokens - self._reserve)
        outcome = await self._run(strategy(), self._end, self._lead)
        if not isinstance(outcome, _Stop):
            return outcome
        self.has_stopped = True
        traces = sorted(self._session.traces, key=lambda trace: trace.place)
        if not self._traces_answer:
            return Choice(
                None, max((t.text for t in traces), key=len, default=""), 0, outcome.reason
            )
        ended = [trace for trace in traces if trace.answer is not None]
        unfinished = [trace for trace in self._session.tips if not trace.finished]
        probes = self._probes
        if outcome.reason == "deadline":
            probes = min(probes, _PROBES_AT_A_DEADLINE)
        self._reserve = 0
        self._meter.allow(self._tokens)
        closing = best_so_far(self.ctx, ended, unfinished, probes)
        choice = await self._run(closing, self._end + _GRACE_SECONDS, 0)
        if not isinstance(choice, Choice):
            choice = commonest(ended or traces)
        return replace(choice, stop_reason=outcome.reason)

    def _keep_for_probes(self, n: int, each: int) -> None:
        self._probes = n
        if each and self._tokens < inf:
            self._probes = max(min(n, int(self._tokens * _PROBES_SHARE_OF_TOKENS / each)), 1)
            self._reserve = min(self._probes * each, int(self._tokens) // 2)

    async def _run(self, work: Coroutine[Any, Any, T], end: float, lead: float) -> T | _Stop:
        """Either way, nothing is left running."""
        task = asyncio.create_task(work)
        self._spent = asyncio.get_running_loop().create_future()
        try:
            await self._wait(task, end - lead)
            if lead and not task.done() and self._has_answer(self._now()):
                await self._wait(task, end)
            if task.done():
                for state in self._meter.states:  # a replay would bill a forgotten probe whole
                    state.cancel_as_of(state.clock.now)
                return task.result()
            stop = self._spent.result() if self._spent.done() else _Stop("deadline", self._now())
            self._stop_as_of(stop.time)
            return stop
        finally:
            self._meter.allow(inf)
            task.cancel()
            await asyncio.wait([task])

    async def _wait(self, task: asyncio.Task[Any], end: float) -> None:
        if not (task.done() or self._spent.done()):
            timeout = None if end == inf else max(end - monotonic(), 0)
            either: list[asyncio.Future[Any]] = [task, self._spent]
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)

    def _at_horizon(self, time: int) -> None:
        if self._reserve and self._has_answer(time):
            self._reserve = 0
            self._meter.allow(self._tokens)
        elif not self._spent.done():
            self._spent.set_result(_Stop("budget", time))

    def _has_answer(self, time: float) -> bool:
        states = map(self._session.states.__getitem__, self._session.traces)
        return any(
            state.generation.finish in ("end", "cutoff")
            and state.frontier <= time
            and state.generation.answer() is not None
            for state in states
        )

    def _now(self) -> int:
        """The time that shows all that has been decoded. A recording is whole from the start."""
        states = () if self._clock.playback else self._meter.states
        times = [*(clock.now for clock in self._meter.clocks), *(each.frontier for each in states)]
        return int(self._meter.reach(max(times)))

    def _stop_as_of(self, time: int) -> None:
        for clock in self._meter.clocks:
            clock.now = max(clock.now, time)
        self._session.cancel_as_of(self._clock, time)
        for state in self._meter.states:  # those of judges and graders too
            state.cancel_as_of(time)
        self._clock.now = time
