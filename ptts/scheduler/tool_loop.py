"""A live trace that calls tools. Its strategy sees one running trace, whatever it waits for.

Each stretch between two calls is a request. Ids are only appended: a calling turn keeps its end
token as it was sampled, and the results follow as given tokens.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ptts.core.engine import ProbePrompt
from ptts.core.sampling import Sampling
from ptts.core.tokens import DECODE_CONTEXT, Condition, Token, Tokens, Watch
from ptts.core.tool_format import Stretch
from ptts.core.tools import ToolCall
from ptts.runtime.clock import Clock
from ptts.runtime.conditions import Strings, new_watch
from ptts.runtime.exchange import Exchange, own_length, own_text
from ptts.runtime.source import Finish, Generation, Piece, Place
from ptts.runtime.tools.caller import Caller, Ledger, Loop
from ptts.runtime.tools.delivery import Handover, Moment
from ptts.scheduler.claims import Prefix
from ptts.scheduler.generation import LiveGeneration, Prompt, Requester


@dataclass(frozen=True, kw_only=True)
class _Step(Exchange):
    """With all that a fork from after it needs."""

    ledger: Ledger


class _Stops:
    """One request's reasons to stop, asked together so that each sees the same tokens."""

    def __init__(self, **watches: Watch | None) -> None:
        self._watches = {name: watch for name, watch in watches.items() if watch is not None}
        self.met: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._watches)

    def __call__(self, token: Token) -> bool:
        self.met = [name for name, watch in self._watches.items() if watch(token)]
        return bool(self.met)


class ToolGeneration(LiveGeneration):
    exchanges: list[_Step]

    def __init__(
        self,
        source: Requester,
        place: Place,
        prompt: Prompt,
        sampling: Sampling,
        tokens: Tokens,
        *,
        parent: Prefix,
        loop: Loop,
    ) -> None:
        super().__init__(source, place, prompt, sampling, tokens, parent=parent)
        self.exchanges = []
        self._loop, self._tools = loop, loop.tools
        self._caller = Caller(loop, source.problem)
        self._halt_watch: Watch | None = None
        self._halt_at: int | None = None
        """In its own tokens."""
        self._stops = _Stops()
        self.turn_ends: set[int] = set()
        """The lengths at which it ended a turn, and not the trace."""
        self._waiting: asyncio.Task[None] | None = None

    def fork(
        self, place: Place, length: int, suffix: Sequence[Piece], sampling: Mapping[str, Any]
    ) -> LiveGeneration:
        """A call that has no result by that length is made again, and shares the execution."""
        if any(piece != "" for piece in suffix):
            length = self._within_turn(length)
        return super().fork(place, length, suffix, sampling)

    def stop_at(self, length: int) -> None:
        if self._waiting:
            self._waiting.cancel()
        self._caller.let_go(self.times.time_of(length))
        super().stop_at(length)

    def _ask(self, place: Place, length: int, probe_prompt: ProbePrompt) -> LiveGeneration:
        return super()._ask(place, self._within_turn(length), probe_prompt)

    def _within_turn(self, length: int) -> int:
        """Less the end token of a calling turn, for text that is to follow in that turn."""
        last = self.tokens.ids[length - 1 : length] if length in self.turn_ends else None
        return length - (last is not None and not self.tokens.decode(last))

    def _own_text(self, length: int) -> str:
        if not self.exchanges:
            return self.text(length)
        text = own_text(self.exchanges, length, self._prompt.opened, self._between)
        # Less any stop string, as in `text`.
        stopped = len(self._prompt.opened + self.tokens.text(length)) - len(self.text(length))
        return text[: -stopped or None]

    def _child(self, place: Place, sampling: Sampling, tokens: Tokens) -> LiveGeneration:
        arguments = self._source, place, self._prompt, sampling, tokens
        return ToolGeneration(*arguments, parent=self, loop=self._loop)

    def take_from(self, other: Generation, start: int, stop: int, by: int) -> None:
        super().take_from(other, start, stop, by)
        if isinstance(other, ToolGeneration):
            self.turn_ends |= {end + by for end in other.turn_ends if start < end <= stop}
            self.exchanges += [
                replace(step, span=range(step.span.start + by, step.span.stop + by))
                for step in other.exchanges
                if start <= step.span.start < stop
            ]

    def _reply(self) -> str:
        reply = super()._reply()
        is_program = self._source.problem.question.code
        return reply if is_program else self._loop.format.without_calls(reply)

    def _decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        self._source.check(self._sampling, continued=True)
        if self._loop.runs:
            self._tools.admit(self)
        self._set_watches(halt)
        self._halt_at = None if limit is None else self._own_length + limit
        ended, self.finish = self.finish == "end" or self.length in self.turn_ends, None
        self._run_on(clock)
        self._caller.hold(self._ledger.waiting)
        is_given = bool(self.inserted) and self.inserted[-1].stop == self.length
        if is_given and not self.tokens.decode(self.tokens.ids[self.length - 1 : self.length]):
            # A call may be given with the end token of its turn, which no text shows.
            ended = ended or bool(self._loop.format.calls(self._stretch(ended=True)))
        self._go_on(ended, is_given=is_given)

    def _set_watches(self, halt: Condition | None) -> None:
        """This one goes on from request to request, so it sees all the sampled tokens."""
        self._halt, self._halt_watch = halt, None if halt is None else new_watch(halt)

    def _sample_afresh(self) -> None:
        """Only the last stretch, as the calls before it have been made."""
        ends = [step.span.stop for step in self.exchanges[-1:]]
        self.length = max([self.times.resumed_with, *ends])
        self.tokens = self.tokens.head(self.length)
        self._set_watches(self._halt)
        self._go_on(ended=False)

    def _request_ended(self, finish: Finish) -> None:
        met = self._stops.met
        try:
            if finish == "lost" or "stop" in met:
                self._stop(finish if finish == "lost" else "end")
            else:
                self._go_on(finish == "end", halted="halt" in met)
        except Exception as error:  # or the outputs of all other requests would be lost
            self._fail(error)

    def _go_on(self, ended: bool, *, halted: bool = False, is_given: bool = False) -> None:
        """Decide at once whether it stops here, as the clock may now move to this token."""
        loop, stretch = self._loop, self._stretch(ended)
        # Halted between two calls of a turn, a model has yet to end that turn itself.
        may_call = ended or is_given or loop.format.watch() is not None
        calls = loop.format.calls(stretch) if may_call else []
        ledger = self._caller.with_news(self._ledger, time := self.times.time_of(self.length))
        moment = Moment(time, stretch, ledger.waiting)
        if ended and loop.runs and (calls or moment.waiting):
            self.turn_ends.add(self.length)
        if calls and not loop.runs:
            self.offered = calls
            self._stop("end")
        elif ended and not calls and not moment.waiting:
            self._stop("end")
        elif self.length >= self._ceiling:
            self._stop("cutoff")
        elif halted or self._own_length == self._halt_at:
            self._stop("halt")
        elif calls or loop.delivery.handover(moment):
            self.queue.wait_for_tool(self)
            self._waiting = self._tools.table.spawn(self._exchange(moment, calls, ledger))
        else:
            self._submit_stretch(moment, ledger)

    def _submit_stretch(self, moment: Moment, ledger: Ledger) -> None:
        target, text, stop = self._ceiling, moment.stretch.text, self._sampling.stop
        if self._halt_at is not None:
            target = min(target, self.length + self._halt_at - self._own_length)
        if isinstance(until := self._loop.delivery.next_stop(moment), int):
            target = min(target, self.length + until - moment.time)
        self._stops = _Stops(
            stop=Strings(stop, text[-max(map(len, stop)) :]) if stop else None,
            call=self._loop.format.watch(text),
            halt=self._halt_watch,
            due=_once(until, text) if callable(until) else None,
            news=self._caller.news_watch(ledger),
        )
        self._watches = {"halt": self._stops} if self._stops else {}
        if self._tools.guessing:
            done = [pair for step in self.exchanges for pair in step.answered]
            place = (*self._place, self.length)
            self._caller.start_guessing(place, self.clock, moment.time, ledger.history, done)
        self.target = target
        self._scheduler.submit(self)

    async def _exchange(self, moment: Moment, calls: Sequence[ToolCall], ledger: Ledger) -> None:
        caller = self._caller
        try:
            making = caller.make(calls, ledger, self.clock, moment.time, self.seed_place)
            # Until its calls are made, a budget would take the trace to be decoding on.
            budget = self.clock.budget
            new, ledger = await (budget.hold(making, moment.time) if budget else making)
            moment = moment._replace(new=new)
            handover, ledger = await caller.wait(moment, ledger, self._idle_until)
            self._waiting = None
            self._hand_over(moment, handover, ledger)
            self.clock.notify()
        except Exception as error:
            self._fail(error)

    def _idle_until(self, time: int) -> None:
        self.times.idle_until = time
        self.clock.notify()

    def _hand_over(self, moment: Moment, handover: Handover, ledger: Ledger) -> None:
        before, time = self.length, handover.time
        insertion = self._caller.insertion(moment, handover, ledger, self._room - before)
        if insertion is None or (moment.stretch.ended and not insertion.ids):
            # Its clock may already have seen it running at `time`.
            self.times.add_pass(time + 1, before, before)
            self._stop("cutoff" if insertion is None else "end")
            return
        step = _Step(
            span=range(before, before + len(insertion.ids)),
            answered=[(call.call, call.result) for call in handover.calls],
            waits=[(call.made, call.at) for call in handover.calls],
            ended=time,
            stands_for=insertion.stands_for,
            new_turn=insertion.new_turn,
            ledger=ledger.without(handover.arrivals),
        )
        self.exchanges.append(step)
        if step.span:
            self.tokens.insert(insertion.ids)
            self.inserted.append(step.span)
            self.times.insert(time, before, step.span.stop)
            self.length = step.span.stop
        moment = Moment(time, self._stretch(ended=False), step.ledger.waiting)
        self._submit_stretch(moment, step.ledger)

    def _stop(self, finish: Finish) -> None:
        self.queue.release(self)
        leave = self._caller.stop_guessing if finish == "halt" else self._caller.let_go
        leave(self.times.time_of(self.length))
        super()._stop(finish)

    @property
    def _ledger(self) -> Ledger:
        return self.exchanges[-1].ledger if self.exchanges else Ledger()

    @property
    def _own_length(self) -> int:
        return own_length(self.exchanges, self.length)

    @property
    def _room(self) -> int:
        return self._source.capacity.context_length - len(self.prompt_ids)

    @property
    def _ceiling(self) -> int:
        """`max_tokens` leaves out what tools have said, and the context does not."""
        return min(self._sampling.max_tokens + self.length - self._own_length, self._room)

    def _stretch(self, ended: bool) -> Stretch:
        opened, start = self._prompt.opened, 0
        if self.exchanges:
            last = self.exchanges[-1]
            opened, start = last.stands_for if last.new_turn else "", last.span.stop
        return Stretch(opened + self._between(start, self.length), ended)

    def _between(self, start: int, stop: int) -> str:
        ids, decode, lead = self.tokens.ids, self.tokens.decode, max(start - DECODE_CONTEXT, 0)
        return decode(ids[lead:stop])[len(decode(ids[lead:start])) :]


def _once(holds: Callable[[str], bool], text: str) -> Watch:
    def watch(token: Token) -> bool:
        nonlocal text
        return holds(text := text + token.text)

    return watch
