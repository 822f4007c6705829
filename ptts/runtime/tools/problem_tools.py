"""One problem's tools: which calls are run, in what order, and when each result is due."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple, Protocol

from ptts.core.errors import UsageError, unknown
from ptts.core.problem import Question
from ptts.core.result import Usage
from ptts.core.sampling import derive_seed
from ptts.core.tool_format import Answered
from ptts.core.tools import ToolCall, ToolResult, ToolSpec
from ptts.runtime.clock import Clock
from ptts.runtime.tools.call import Call, History, Outcome
from ptts.runtime.tools.fusing import Fused, FusedCall
from ptts.runtime.tools.options import ToolUse
from ptts.runtime.tools.table import CallTable

Guessed = dict[tuple[str, str], Call]
"""Calls that were started on a guess, by their keys."""


class Turn(NamedTuple):
    """The start of a trace's turn, as a guesser is told it."""

    holder: Hashable
    place: tuple[int, ...]
    """The trace's, and then its length."""
    clock: Clock
    time: int
    question: Question | None
    """None for the problem's own."""
    history: History
    done: Answered


class Guesses(Protocol):
    """Those for one turn of one trace."""

    def until(self, time: int) -> Awaitable[Guessed]:
        """Those that were made before this time, once the guesser has come that far."""

    def drop(self, time: int, keep: Sequence[Call] = ()) -> None:
        """Cancel the guesser as of this time, and its calls."""


class ProblemTools:
    def __init__(self, use: ToolUse, usage: Usage, note: Callable[[str], None], seed: int) -> None:
        self.by_name = {tool.spec.name: tool for tool in use.tools}
        self.specs = [tool.spec for tool in use.tools]
        """What this problem's prompts describe."""
        self.format, self.options = use.format, use.options
        self.table = CallTable(usage, note, use.options.max_output)
        self.guessing: Callable[[Turn], Guesses] | None = None
        self._usage, self._seed = usage, seed
        self._caller: Hashable = None
        self._fused: dict[str, Fused] = {}

    def fuse(self, group: Fused) -> None:
        """Describe it where the first of its members stood, and in place of them all."""
        self._fused[group.spec.name] = group
        self.specs[min(map(self.specs.index, group.members))] = group.spec
        self.specs = [spec for spec in self.specs if spec not in group.members]

    def admit(self, trace: Hashable) -> None:
        """For a strategy whose `n` does not show that it has several traces."""
        if self._caller not in (None, trace):
            check_writes([tool.spec for tool in self.by_name.values()])
        self._caller = trace

    def make(
        self,
        calls: Sequence[ToolCall],
        history: History,
        time: int,
        place: Hashable,
        *,
        guessed: Guessed | None = None,
        refusal: str = "",
    ) -> tuple[list[Call], History]:
        """The calls of one turn, which start once they are held, and the history with them."""
        self._usage.tool_calls += len(calls)
        guessed, most, earlier = dict(guessed or {}), self.options.most_calls, len(history)
        for call in calls:
            if most is not None and len(history) >= most:
                refusal = f"the limit of {most} calls is reached. Give your answer without tools."
            if reason := refusal or self._fault(call):
                made = self._refused(call, time, reason)
            elif group := self._fused.get(call.name):
                members: History = ()
                for each in group.split(call):
                    members += (self._claim(each, history + members, time, place, guessed),)
                made = FusedCall(call, group.spec, time, members, self.table)
            else:
                made = self._claim(call, history, time, place, guessed)
            history = (*history, made)
        return list(history[earlier:]), history

    def schedule(self, call: ToolCall, history: History, time: int, place: Hashable) -> Call:
        """A sound call that is not counted, as a guess is not."""
        tool, history = self.by_name[call.name], tuple(p for each in history for p in each.parts)
        spec, after = tool.spec, _awaited_by(tool.spec, history)
        before = next((each for each in reversed(history) if each.spec == spec), None)
        repeat = sum(each.call.key == call.key for each in history) if not spec.stateful else 0
        seed = derive_seed(self._seed, place, "tool", len(history))

        async def run() -> Outcome:
            if made.confirmation:
                await made.confirmation()
            for each in after:
                await each.outcome()
            state = (await before.outcome()).state if before and spec.stateful else None
            return await self.table.run(tool, call, state, repeat=repeat, seed=seed)

        at = max([time, *(each.at for each in after)]) + spec.latency_of(call)
        return (made := Call(call, spec, time, at, lambda: self.table.spawn(run())))

    def guessable(self, call: ToolCall) -> list[ToolCall]:
        """What may be run of a call that is only a guess."""
        return [each for each, spec in self._parts(call) if spec.read_only and not spec.stateful]

    def _parts(self, call: ToolCall) -> list[tuple[ToolCall, ToolSpec]]:
        if self._fault(call):
            return []
        parts = group.split(call) if (group := self._fused.get(call.name)) else [call]
        return [(each, self.by_name[each.name].spec) for each in parts]

    def _claim(
        self, call: ToolCall, history: History, time: int, place: Hashable, guessed: Guessed
    ) -> Call:
        """Its guess, or else a new call. No guess is of use after a write."""
        if made := guessed.pop(call.key, None):
            made.call, made.made, made.at = call, time, max(made.at, time)
            return made
        if self.by_name[call.name].spec.writes:
            guessed.clear()
        return self.schedule(call, history, time, place)

    def _fault(self, call: ToolCall) -> str:
        if call.malformed or call.name in self.by_name:
            return call.malformed or ""
        if group := self._fused.get(call.name):
            return "" if group.split(call) else group.usage
        return str(unknown("tool", call.name, [spec.name for spec in self.specs]))

    def _refused(self, call: ToolCall, time: int, reason: str) -> Call:
        async def refuse() -> Outcome:
            return Outcome(ToolResult(f"Error: {reason}", ok=False, executed=False))

        return Call(call, None, time, time, lambda: self.table.spawn(refuse()))


def check_writes(specs: Sequence[ToolSpec], callers: str = "this strategy's traces") -> None:
    """Before several traces run: n of them would make n bookings, and cancelling undoes none."""
    if name := next((spec.name for spec in specs if spec.writes and not spec.allow_writes), None):
        raise UsageError(
            f"the tool {name} may write, and each of {callers} would call it. "
            "Mark it read_only or allow_writes, or solve once with the strategy single."
        )


def _awaited_by(spec: ToolSpec, history: History) -> list[Call]:
    """Reads run at once and cells in order, and nothing passes a write in either direction."""
    awaited: list[Call] = []
    for each in reversed(history):
        if each.spec and each.spec.writes:
            return [*awaited, each]
        if spec.writes or (spec.stateful and each.spec == spec):
            awaited.append(each)
    return awaited
