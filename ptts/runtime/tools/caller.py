"""One trace's side of its calls: making them, waiting for them, and wording their results."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

from ptts.core.problem import Question
from ptts.core.tokens import Watch
from ptts.core.tool_format import Answered, Insertion, ToolFormat
from ptts.core.tools import ToolCall, ToolResult
from ptts.runtime.clock import Clock
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.tools.call import Call, History
from ptts.runtime.tools.confirmation import hold_back_writes
from ptts.runtime.tools.delivery import Arrival, Delivery, Handover, Moment
from ptts.runtime.tools.inbox import Inbox, Message
from ptts.runtime.tools.output import cut
from ptts.runtime.tools.problem_tools import Guesses, ProblemTools, Turn

# Output is cut so that this much of the context, or half of what is left, remains for an answer.
_ANSWER_TOKENS = 1024
# The time of a measured call, until it has returned.
_UNKNOWN = 2**60
_INBOX_POLL_SECONDS = 0.02


class Loop(NamedTuple):
    """What the traces of one start, and their forks, have in common."""

    tools: ProblemTools
    format: ToolFormat
    delivery: Delivery
    question: Question | None
    """None for the problem's own."""
    think: bool
    runs: bool
    """If not, a trace finishes on its first calls."""


class Ledger(NamedTuple):
    """A trace's calls as of some length. A fork takes it as it is."""

    history: History = ()
    waiting: tuple[Arrival, ...] = ()
    turn: int = 1
    heard: int = 0
    """How many messages of the inbox it has taken."""

    def without(self, given: Sequence[Arrival]) -> "Ledger":
        left = (each for each in self.waiting if not any(each is other for other in given))
        return self._replace(waiting=tuple(left))


class Caller:
    def __init__(self, loop: Loop, problem: ProblemState) -> None:
        self._loop, self._tools, self._problem = loop, loop.tools, problem
        self._options = loop.tools.options
        self._held: set[Call] = set()
        self._guesses: Guesses | None = None

    def with_news(self, ledger: Ledger, time: int) -> Ledger:
        """With what has really arrived by now, which is then due."""
        for call in _unknown(ledger):
            if call.task.done():
                call.at = time
        if not self._loop.runs or not (new := self._messages[ledger.heard :]):
            return ledger
        timed = (each.sent_at(time) for each in new) if self._is_live else new
        return ledger._replace(waiting=(*ledger.waiting, *timed), heard=ledger.heard + len(new))

    def news_watch(self, ledger: Ledger) -> Watch | None:
        """For the engine's thread. It fires once there is more than the ledger knows."""
        tasks, messages = [call.task for call in _unknown(ledger)], self._messages
        if not (tasks or (self._is_live and self._loop.runs)):
            return None
        return lambda _: len(messages) > ledger.heard or any(task.done() for task in tasks)

    async def make(
        self, calls: Sequence[ToolCall], ledger: Ledger, clock: Clock, time: int, place: Hashable
    ) -> tuple[list[Call], Ledger]:
        tools, schedule = self._tools, self._options.schedule
        guessed = await self._guesses.until(time) if self._guesses else None
        refusal = "no turn is left for tools." if schedule and ledger.turn >= schedule.turns else ""
        new, history = tools.make(
            calls, ledger.history, time, place, guessed=guessed, refusal=refusal
        )
        hold_back_writes(new, clock.lineage, time)
        self.stop_guessing(time, keep=new)
        self.hold(new)
        for call in new if self._options.is_measured else ():
            call.at = _UNKNOWN
            self._problem.note("results were inserted as they arrived, so this run may not repeat")
        waiting, turn = (*ledger.waiting, *new), ledger.turn + bool(new)
        return new, ledger._replace(history=history, waiting=waiting, turn=turn)

    async def wait(
        self, moment: Moment, ledger: Ledger, idle_until: Callable[[int], None]
    ) -> tuple[Handover, Ledger]:
        """Until all that is to be inserted here has really come."""
        while True:
            handover = self._loop.delivery.handover(moment._replace(waiting=ledger.waiting))
            if (handover := handover or Handover(moment.time, ())).time < _UNKNOWN:
                break
            tasks = [call.task for call in _unknown(ledger)]
            timeout = _INBOX_POLL_SECONDS if self._is_live else None
            await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            ledger = self.with_news(ledger, moment.time)
        idle_until(handover.time)
        for call in handover.calls:
            await call.outcome()
        return handover, ledger

    def insertion(
        self, moment: Moment, handover: Handover, ledger: Ledger, room: int
    ) -> Insertion | None:
        """With outputs that fit the room in the context. None if not even the markup does."""
        loop, schedule, characters = self._loop, self._options.schedule, self._options.max_output
        question = loop.question or self._problem.question
        while True:
            read = partial(_read, characters)
            answered, notice = loop.delivery.words(moment, handover, ledger.history, read)
            if schedule:
                notice = "\n\n".join(filter(None, [notice, schedule.notice(ledger.turn)]))
            if not (answered or notice):
                return Insertion([], "", new_turn=False)
            insertion = loop.format.insertion(
                moment.stretch, answered, notice=notice, question=question, think=loop.think
            )
            if len(insertion.ids) < room - min(_ANSWER_TOKENS, room // 2):
                return insertion
            if not characters:
                return insertion if len(insertion.ids) < room else None
            self._problem.note("a tool's output was cut to fit the context")
            characters //= 2

    def start_guessing(
        self, place: tuple[int, ...], clock: Clock, time: int, history: History, done: Answered
    ) -> None:
        if self._guesses is None and self._loop.runs and (guessing := self._tools.guessing):
            turn = Turn(self, place, clock, time, self._loop.question, history, done)
            self._guesses = guessing(turn)

    def stop_guessing(self, time: int, keep: Sequence[Call] = ()) -> None:
        if guesses := self._guesses:
            self._guesses = None
            guesses.drop(time, keep)

    def hold(self, arrivals: Sequence[Arrival]) -> None:
        for call in arrivals:
            if isinstance(call, Call):
                call.hold(self)
                self._held.add(call)

    def let_go(self, time: int) -> None:
        """Cancel the calls that no fork waits for too."""
        self.stop_guessing(time)
        while self._held:
            self._held.pop().drop(self)

    @property
    def _is_live(self) -> bool:
        return isinstance(self._options.inbox, Inbox)

    @property
    def _messages(self) -> Sequence[Message]:
        inbox: Inbox | Sequence[Message] = self._options.inbox
        return inbox.messages if isinstance(inbox, Inbox) else inbox


def _unknown(ledger: Ledger) -> list[Call]:
    return [each for each in ledger.waiting if isinstance(each, Call) and each.at == _UNKNOWN]


def _read(characters: int, call: Call) -> ToolResult:
    return cut(call.result, characters)
