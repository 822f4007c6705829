"""Calls that start on a guess, beside one turn of one trace. The trace never sees a guess."""

from collections.abc import Callable, Sequence
from typing import Any

from ptts.core.errors import describe
from ptts.core.tools import ToolCall
from ptts.runtime.branch import Branch
from ptts.runtime.clock import Alarm, Clock
from ptts.runtime.session import Session
from ptts.runtime.tools.call import Call
from ptts.runtime.tools.problem_tools import Guessed, ProblemTools, Turn


class TurnGuesses:
    """The guesser is a branch, whose clock starts with the turn."""

    def __init__(
        self,
        session: Session,
        tools: ProblemTools,
        turn: Turn,
        guess: Callable[["TurnGuesses"], Branch[Any]],
    ) -> None:
        self._session, self._tools, self.turn = session, tools, turn
        self._calls: Guessed = {}
        self._branch = guess(self)

    def add(self, call: ToolCall, time: int) -> None:
        turn = self.turn
        for each in self._tools.guessable(call):
            if (known := self._calls.get(each.key)) is None:
                self._calls[each.key] = self._tools.schedule(each, turn.history, time, turn.place)
                self._calls[each.key].hold(turn.holder)
            elif time < known.made:  # the guesser's own branches need not come in order of time
                known.made, known.at = time, self._tools.schedule(each, turn.history, time, ()).at

    async def until(self, time: int) -> Guessed:
        waiter = Clock(self.turn.time)
        waiter.follow([self._branch.clock])
        await waiter.earliest([Alarm(time), self._branch])
        task = self._branch.task
        if task.done() and not task.cancelled() and (error := task.exception()):
            self._session.problem.note(f"the guesser failed: {describe(error)}")
        return {key: call for key, call in self._calls.items() if call.made < time}

    def drop(self, time: int, keep: Sequence[Call] = ()) -> None:
        self._session.cancel_branch(self._branch, time)
        kept = [part for call in keep for part in call.parts]
        for call in self._calls.values():
            if call not in kept:
                call.drop(self.turn.holder)
