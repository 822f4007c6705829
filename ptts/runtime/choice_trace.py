"""A choice as a finished trace, so that aggregators can pick among the results of strategies."""

from collections.abc import Sequence
from typing import Literal

from ptts.core.errors import UsageError
from ptts.runtime.choice import Choice
from ptts.runtime.clock import Clock
from ptts.runtime.trace import Trace


class ChoiceTrace(Trace):
    """It has the choice's answer and text, and the tokens of the trace that the choice shows."""

    def __init__(self, choice: Choice, shown: Trace, index: int) -> None:
        super().__init__(shown._generation, (index,), Clock(shown.length))
        self._choice = choice

    @property
    def status(self) -> Literal["finished"]:
        return "finished"

    @property
    def text(self) -> str:
        return self._choice.text

    @property
    def reply(self) -> str:
        return super().reply if self._choice.trace else self._choice.text.strip()

    @property
    def answer(self) -> str | None:
        return self._choice.answer


def choice_traces(choices: Sequence[Choice], traces: Sequence[Trace]) -> list[Trace]:
    """A choice that shows no one trace, like a text joined from several, takes the first."""
    if choices and not traces:
        raise UsageError("no trace was started, so there is nothing for an aggregator to read")
    return [ChoiceTrace(choice, choice.trace or traces[0], i) for i, choice in enumerate(choices)]
