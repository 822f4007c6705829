"""What all branches of one problem have in common."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.needs import Helper
from ptts.core.watch import Condition
from ptts.runtime.branch import Branch
from ptts.runtime.clock import Clock
from ptts.runtime.helpers import Helpers
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import TraceSource
from ptts.runtime.trace import Milestone, Trace

Roles = Mapping[str, Sequence[Callable[[ProblemState], TraceSource] | None]]
"""For each role, a way to open each of the models that play it. None is the main model."""

# A place of its own, so that probes change the seed of no trace.
_PROBE = -1


@dataclass
class Session:
    problem: ProblemState
    source: TraceSource
    helpers: Helpers
    roles: Roles
    traces: list[Trace] = field(default_factory=list)
    branches: list[Branch[Any]] = field(default_factory=list)
    scores: dict[Hashable, float] = field(default_factory=dict)
    grader_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    grader_prepared: bool = False
    _computed: dict[Helper[Any, Any], dict[Any, Any]] = field(default_factory=dict)
    _cancelled: set[Trace] = field(default_factory=set)
    """Those that count as cancelled: not a halted one that another goes on from."""
    _probes: dict[tuple[Trace, int], Trace] = field(default_factory=dict)
    _role_sources: dict[Callable[[ProblemState], TraceSource], TraceSource] = field(
        default_factory=dict
    )

    def source_for_role(self, role: str, index: int) -> TraceSource:
        if role not in self.problem.run.needs.roles:
            raise UsageError(f"the role {role!r} was not asked for: set `Needs(roles=...)`")
        if not (role_sources := self.roles.get(role)):
            self.problem.note(f"the main model played the role of {role}")
            return self.source
        if (role_source := role_sources[index % len(role_sources)]) is None:
            return self.source
        if role_source not in self._role_sources:
            self._role_sources[role_source] = role_source(self.problem)
        return self._role_sources[role_source]

    async def compute(self, helper: Helper[Any, Any], items: Sequence[Any]) -> list[Any]:
        known = self._computed.setdefault(helper, {})
        if new := [item for item in dict.fromkeys(items) if item not in known]:
            answers = await self.helpers.compute(helper, new)
            for item, (value, tokens) in zip(new, answers, strict=True):
                known[item] = value
                self.problem.usage.verifier_tokens += tokens
        return [known[item] for item in items]

    def probe(self, trace: Trace, at: int | None, clock: Clock) -> Trace:
        """The trace whose answer is this one's as of a length."""
        length = trace.length
        if at is not None and at < length:
            length = at
        elif trace.finished:
            return trace
        probe = self._probes.get((trace, length))
        if probe is None or (probe._clock is not clock and not probe.finished):
            place = (*trace.place, _PROBE, length)
            probe = self._probes[trace, length] = Trace(
                trace._generation.probe(place, length), place, clock
            )
            probe._decode(clock, None, None)
        return probe

    def cancel(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            status = trace.status
            if status in ("running", "halted"):
                if status == "running" or not trace._continued:
                    self._cancelled.add(trace)
                trace._cancel()

    def end_branch(self, clock: Clock) -> None:
        """Cancel the traces and the branches that a branch has left running."""
        self.cancel(t for t in self.traces if t._clock is clock and t.status == "running")
        if (task := asyncio.current_task()) and task.cancelling():
            return  # whoever cancelled it has cancelled those within, as of a later time
        for inner in self.branches:
            if clock.lineage == inner._clock.lineage[:-1] and not inner._ended_by(clock.now):
                self.cancel_branch(inner, clock.now)

    def cancel_branch(self, branch: Branch[Any], now: int) -> None:
        """As of `now`, whether its clock is behind that or ahead. What it did later is undone."""
        for each in self.branches:
            if branch._clock in each._clock.lineage:
                each._cancel(now)
        for trace in [trace for trace in self.traces if branch._clock in trace._clock.lineage]:
            if trace._undo_after(now):
                self._cancelled.add(trace)
            if trace.spans[0][0] >= now:
                trace._cancel()
                self.traces.remove(trace)
                self._cancelled.discard(trace)
        for probe in self._probes.values():
            if branch._clock in probe._clock.lineage:
                probe._undo_after(now)

    async def close(self) -> None:
        tasks = [branch._task for branch in self.branches]
        for task in tasks:
            task.cancel()
        self.cancel(self.traces)
        self.problem.usage.traces_started += len(self.traces)
        self.problem.usage.traces_cancelled += len(self._cancelled)
        try:
            if tasks:
                await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            for source in [*self._role_sources.values(), self.source]:
                await source.close()


def milestone(trace: Trace, clock: Clock, until: int | Condition | None) -> Milestone:
    if trace._clock is not clock and trace.status == "running":
        raise UsageError("a running trace can be awaited only by the branch that started it")
    return Milestone(trace, until)


def follow(branches: Iterable[Branch[Any]], clock: Clock) -> None:
    for branch in branches:
        branch._clock.followers.add(clock)
