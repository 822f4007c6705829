"""One problem's traces and branches while it is solved. A `Context` is a strategy's way to it."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.needs import Helper
from ptts.core.tokens import Condition
from ptts.runtime.branch import Branch
from ptts.runtime.choice import Choice
from ptts.runtime.choice_trace import ChoiceTrace
from ptts.runtime.clock import Clock
from ptts.runtime.helpers import Helpers
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import Splice, TraceSource
from ptts.runtime.trace import Trace
from ptts.runtime.trace_state import TraceState

Join = Callable[[ProblemState], TraceSource]
Roles = Mapping[str, Sequence[Join | None]]
"""For each role, a way to open each of the models that play it. None is the main model."""

# Places of their own, so that neither changes the seed of any trace.
_PROBE, GRADER = -1, -2


class _States(dict[Trace, TraceState]):
    def __missing__(self, trace: Trace) -> TraceState:
        raise UsageError(f"{trace!r} is no trace of this problem")


class Session:
    def __init__(
        self, problem: ProblemState, source: TraceSource, helpers: Helpers, roles: Roles
    ) -> None:
        self.problem, self.source = problem, source
        self.states = _States()
        self.traces: list[Trace] = []
        """The attempts at an answer, without what graders and judges have sampled."""
        self.branches: list[Branch[Any]] = []
        self.scores: dict[Hashable, float] = {}
        self.grader_lock, self.grader_prepared = asyncio.Lock(), False
        self._helpers, self._roles = helpers, roles
        self._computed: dict[Helper[Any, Any], dict[Any, Any]] = {}
        self._cancelled: set[TraceState] = set()
        """Those that count as cancelled: not a halted one that another goes on from."""
        self._probes: dict[tuple[TraceState, int], TraceState] = {}
        self._role_sources: dict[Join, TraceSource] = {}

    @property
    def tips(self) -> list[Trace]:
        """The main model's traces that no other goes on from."""
        states = self.states
        return [t for t in self.traces if states[t].role is None and not states[t].continued]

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
        if new := [item for item in dict.fromkeys(items) if item not in known]:
            answers = await self._helpers.compute(helper, new)
            for item, (value, tokens) in zip(new, answers, strict=True):
                known[item] = value
                self.problem.usage.verifier_tokens += tokens
        return [known[item] for item in items]

    def begin(
        self, state: TraceState, limit: int | None, halt: Condition | None, *, aside: bool = False
    ) -> Trace:
        state.decode(state.clock, limit, halt)
        self.states[trace := Trace(state)] = state
        if not aside and state.place[0] != GRADER:
            self.traces.append(trace)
        return trace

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
        # A finished trace stays an answer of its own, unless its fork takes all but its end.
        parent.continued |= not trace.finished or length >= trace.length - 1
        pieces = [self._spliced(part) if isinstance(part, Trace) else part for part in suffix]
        place = (*parent.place, parent.forks)
        parent.forks += 1
        generation = parent.generation.fork(place, length, pieces, sampling)
        return TraceState(generation, place, clock, parent.role)

    def probe(self, trace: Trace, at: int | None, clock: Clock) -> TraceState:
        """A probe of the trace at a length, or the trace itself if it had finished by then."""
        state = self.states[trace]
        length = state.length
        if at is not None and at < length:
            length = at
        elif state.status == "finished":
            return state
        probe = self._probes.get((state, length))
        if probe is None or (probe.clock is not clock and probe.status != "finished"):
            place = (*state.place, _PROBE, length)
            probe = TraceState(state.generation.probe(place, length), place, clock)
            probe.decode(clock, None, None)
            self._probes[state, length] = probe
        return probe

    def as_trace(self, choice: Trace | Choice, index: int) -> Trace:
        """A choice that shows no one trace, like a text joined from several, takes the first."""
        if isinstance(choice, Trace):
            return choice
        if not self.traces:
            raise UsageError("no trace was started, so there is nothing for an aggregator to read")
        shown = self.states[choice.trace or self.traces[0]]
        state = TraceState(shown.generation, (index,), Clock(shown.length))
        self.states[trace := ChoiceTrace(state, choice)] = state
        return trace

    def cancel(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            if (status := trace.status) in ("running", "halted"):
                state = self.states[trace]
                if status == "running" or not state.continued:
                    self._cancelled.add(state)
                state.cancel()

    def end_branch(self, clock: Clock) -> None:
        """Cancel the traces and the branches that a branch has left running."""
        own = (trace for trace in self.traces if self.states[trace].clock is clock)
        self.cancel(trace for trace in own if trace.status == "running")
        if (task := asyncio.current_task()) and task.cancelling():
            return  # whoever cancelled it has cancelled those within, as of a later time
        for inner in self.branches:
            is_within = clock.lineage == inner.clock.lineage[:-1]
            if is_within and ((end := inner.due()) is None or end > clock.now):
                self.cancel_branch(inner, clock.now)

    def cancel_branch(self, branch: Branch[Any], now: int) -> None:
        """As of `now`, whether its clock is behind that or ahead. What it did later is undone."""
        for each in self.branches:
            if branch.clock in each.clock.lineage:
                each.cancel(now)
        for trace in list(self.traces):
            if branch.clock not in (state := self.states[trace]).clock.lineage:
                continue
            if state.cancel_as_of(now):
                self._cancelled.add(state)
            if state.starts[0][0] >= now:
                state.cancel()
                self.traces.remove(trace)
                self._cancelled.discard(state)
        for probe in self._probes.values():
            if branch.clock in probe.clock.lineage:
                probe.cancel_as_of(now)

    def stop(self) -> None:
        """Cancel all that the strategy has left running, at the moment when it ends."""
        for branch in self.branches:
            branch.task.cancel()
        self.cancel(self.traces)

    async def close(self) -> None:
        self.problem.usage.traces_started += len(self.traces)
        self.problem.usage.traces_cancelled += len(self._cancelled)
        try:
            if tasks := [branch.task for branch in self.branches]:
                await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            for source in [*self._role_sources.values(), self.source]:
                await source.close()

    def _spliced(self, trace: Trace) -> Splice:
        state = self.states[trace]
        state.continued = True
        return Splice(state.generation, state.length)
