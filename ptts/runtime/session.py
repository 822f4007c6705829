"""One problem's traces and branches while it is solved. A `Context` is a strategy's way to it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ptts.core.errors import UsageError
from ptts.core.needs import Helper
from ptts.core.tokens import Condition
from ptts.runtime.branch import Branch
from ptts.runtime.choice import Choice
from ptts.runtime.choice_trace import ChoiceTrace
from ptts.runtime.clock import Clock
from ptts.runtime.digest import digest
from ptts.runtime.exchange import length_with, outside
from ptts.runtime.helpers import Helpers
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import Generation, Place, Splice, TraceSource
from ptts.runtime.trace import Trace
from ptts.runtime.trace_state import TraceState

T = TypeVar("T")

Join = Callable[[ProblemState], TraceSource]
Roles = Mapping[str, Sequence[Join | None]]
"""For each role, a way to open each of the models that play it. None is the main model."""

# Places of their own, so that none of these changes the seed of any trace.
_PROBE, GRADER, _TRIAL, GUESSER, FUSER = -1, -2, -3, -4, -5


def is_aside(place: Place) -> bool:
    """Whether what is sampled there is no attempt at an answer."""
    return bool(place) and place[0] < 0


class _States(dict[Trace, TraceState]):
    def __missing__(self, trace: Trace) -> TraceState:
        raise UsageError(f"{trace!r} is no trace of this problem")


@dataclass(slots=True)
class _Owned:
    """What runs, or last ran, on one clock. A branch's end then costs only what it has made."""

    traces: dict[Trace, None] = field(default_factory=dict)
    probes: dict[TraceState, None] = field(default_factory=dict)
    branches: list[Branch[Any]] = field(default_factory=list)


class Session:
    def __init__(
        self, problem: ProblemState, source: TraceSource, helpers: Helpers, roles: Roles
    ) -> None:
        self.problem, self.source = problem, source
        self.states = _States()
        self.scores: dict[Hashable, float] = {}
        self.grader_lock, self.grader_prepared = asyncio.Lock(), False
        self._helpers, self._roles = helpers, roles
        self._traces: dict[Trace, None] = {}
        self._branches: list[Branch[Any]] = []
        self._owned: defaultdict[Clock, _Owned] = defaultdict(_Owned)
        self._computed: dict[Helper[Any, Any], dict[Any, Any]] = {}
        self._cancelled: set[TraceState] = set()
        """Those that count as cancelled: not a halted one that another goes on from."""
        self.probes: dict[tuple[TraceState, int], TraceState] = {}
        self._role_sources: dict[Join, TraceSource] = {}

    @property
    def traces(self) -> list[Trace]:
        """The attempts at an answer, without what graders and judges have sampled."""
        return list(self._traces)

    @property
    def tips(self) -> list[Trace]:
        """The main model's traces that no other goes on from."""
        states = self.states
        return [t for t in self._traces if states[t].role is None and not states[t].continued]

    def was_continued(self, trace: Trace) -> bool:
        """Whether it stopped only so that others could go on from it."""
        return (state := self.states[trace]).continued and state not in self._cancelled

    def source_for_role(self, role: str, index: int) -> TraceSource:
        if role not in self.problem.run.needs.roles:
            raise UsageError(f"the role {role!r} was not asked for: set `Needs(roles=...)`")
        if not (models := self._roles.get(role)):
            self.problem.note(f"the main model played the role of {role}")
            return self.source
        if (join := models[index % len(models)]) is None:
            return self.source
        if join not in self._role_sources:
            self._role_sources[join] = join(self.problem)
        return self._role_sources[join]

    async def compute(self, helper: Helper[Any, Any], items: Sequence[Any]) -> list[Any]:
        known = self._computed.setdefault(helper, {})
        keys = list(map(digest, items))
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in known}:
            answers = await self._helpers.compute(helper, list(new.values()))
            for key, (value, tokens) in zip(new, answers, strict=True):
                known[key] = value
                self.problem.usage.verifier_tokens += tokens
        return [known[key] for key in keys]

    def begin(self, state: TraceState, limit: int | None, halt: Condition | None) -> Trace:
        state.decode(state.clock, limit, halt)
        self.states[trace := Trace(state)] = state
        self._owned[state.clock].traces[trace] = None
        if not is_aside(state.place):
            self._traces[trace] = None
        return trace

    def resume(self, trace: Trace, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        state = self.states[trace]
        before = state.clock
        try:
            state.decode(clock, limit, halt)
        finally:
            if state.clock is not before:
                self._owned[clock].traces[trace] = self._owned[before].traces.pop(trace)

    def fork(
        self,
        trace: Trace,
        at: int | None,
        suffix: Sequence[str | int | Trace],
        sampling: Mapping[str, Any],
        clock: Clock,
    ) -> TraceState:
        parent = self.states[trace]
        length = trace.length if at is None else min(at, trace.length)
        length = outside(parent.generation.exchanges, length)
        # A finished trace stays an answer of its own, unless its fork takes all but its end.
        parent.continued |= not trace.finished or length >= trace.length - 1
        pieces = [self._spliced(part) if isinstance(part, Trace) else part for part in suffix]
        place = (*parent.place, parent.forks)
        parent.forks += 1
        generation = parent.generation.fork(place, length, pieces, sampling)
        lineage = (*parent.lineage, (parent.place, length))
        return TraceState(generation, place, clock, parent.role, tried=length, lineage=lineage)

    def probe(self, trace: Trace, at: int | None, clock: Clock) -> TraceState:
        """A probe of the trace at a length, or the trace itself if it had finished by then."""
        state = self.states[trace]
        length = state.length
        if at is not None and (at := length_with(state.generation.exchanges, at)) < length:
            length = at
        elif state.status == "finished":
            return state
        probe = self.probes.get((state, length))
        if probe is None or (probe.clock is not clock and probe.status != "finished"):
            if probe:
                del self._owned[probe.clock].probes[probe]
            place = (*state.place, _PROBE, length)
            probe = self._ask(state.generation.probe(place, length), place, clock)
            self.probes[state, length] = probe
        return probe

    def trial(self, state: TraceState, length: int, clock: Clock) -> TraceState:
        place = (*state.place, _TRIAL, length)
        return self._ask(state.generation.trial(place, length), place, clock)

    def as_trace(self, choice: Trace | Choice, index: int) -> Trace:
        """A choice that shows no one trace, like a text joined from several, takes the first."""
        if isinstance(choice, Trace):
            return choice
        if not self._traces:
            raise UsageError("no trace was started, so there is nothing for an aggregator to read")
        shown = self.states[choice.trace or next(iter(self._traces))]
        state = shown.view(shown.length, (index,))
        self.states[trace := ChoiceTrace(state, choice)] = state
        return trace

    def cancel(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            if (status := trace.status) in ("running", "halted"):
                state = self.states[trace]
                if status == "running" or not state.continued:
                    self._cancelled.add(state)
                state.cancel()

    def add_branch(self, branch: Branch[T], parent: Clock) -> Branch[T]:
        self._branches.append(branch)
        self._owned[parent].branches.append(branch)
        return branch

    def end_branch(self, clock: Clock) -> None:
        """Cancel the traces and the branches that a branch has left running."""
        owned = self._owned[clock]
        self.cancel(trace for trace in owned.traces if trace.status == "running")
        if (task := asyncio.current_task()) and task.cancelling():
            return  # whoever cancelled it has cancelled those within, as of a later time
        for inner in owned.branches:
            if (end := inner.due()) is None or end > clock.now:
                self.cancel_branch(inner, clock.now)

    def cancel_branch(self, branch: Branch[Any], now: int) -> None:
        """As of `now`, whether its clock is behind that or ahead. What it did later is undone."""
        branch.cancel(now)
        self.cancel_as_of(branch.clock, now)

    def cancel_as_of(self, clock: Clock, now: int) -> None:
        """Cancel all that runs on a clock which has reached `now`, or passed it."""
        owned = self._owned[clock]
        for inner in owned.branches:
            self.cancel_branch(inner, now)
        for trace in list(owned.traces):
            if (state := self.states[trace]).cancel_as_of(now):
                self._cancelled.add(state)
            if state.times.began >= now:
                state.cancel()
                del owned.traces[trace]
                self._traces.pop(trace, None)
                self._cancelled.discard(state)
        for probe in owned.probes:
            probe.cancel_as_of(now)

    def stop(self) -> None:
        """Cancel all that the strategy has left running, at the moment when it ends."""
        for branch in self._branches:
            branch.task.cancel()
        self.cancel(self._traces)

    async def close(self) -> None:
        self.problem.usage.traces_started += len(self._traces)
        self.problem.usage.traces_cancelled += sum(
            not is_aside(each.place) for each in self._cancelled
        )
        try:
            if tasks := [branch.task for branch in self._branches]:
                await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            for source in [*self._role_sources.values(), self.source]:
                await source.close()
            if self.problem.tools:
                await self.problem.tools.table.close()

    def _ask(self, generation: Generation, place: Place, clock: Clock) -> TraceState:
        probe = TraceState(generation, place, clock)
        probe.decode(clock, None, None)
        self._owned[clock].probes[probe] = None
        return probe

    def _spliced(self, trace: Trace) -> Splice:
        state = self.states[trace]
        state.continued = True
        return Splice(state.generation, state.length)
