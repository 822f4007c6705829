"""What a pair judge is."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ptts.core.context import Context
from ptts.core.options import Configurable
from ptts.core.plugins import Needs
from ptts.core.trace import Trace


class Judge(Configurable, ABC):
    depth: ClassVar[int] = 500
    """How much of a trace it reads, at a `length_scale` of 32,768."""

    @property
    def needs(self) -> Needs:
        return Needs(features=("text",))

    async def prepare(self, ctx: Context, traces: Sequence[Trace]) -> None:
        """Do at once whatever each trace needs by itself, before any is compared."""

    async def can_tell(self, ctx: Context, trace: Trace) -> bool:
        """False for a trace that it would find different from every other."""
        return True

    @abstractmethod
    async def compare(self, ctx: Context, trace: Trace, others: Sequence[Trace]) -> list[bool]:
        """For each of the others, whether it is heading for the same answer as `trace`."""


def judged_text(trace: Trace) -> str:
    """A finished trace is judged by its reply, and a prefix by all that it has said."""
    return (trace.finished and trace.reply) or trace.text


@dataclass(frozen=True)
class FunctionJudge(Judge):
    """A plain function of two texts. It may return a probability, where above 0.5 is "same"."""

    function: Callable[[str, str], bool | float]

    async def compare(self, ctx: Context, trace: Trace, others: Sequence[Trace]) -> list[bool]:
        text, texts = judged_text(trace), list(map(judged_text, others))
        return await asyncio.to_thread(lambda: [self.function(text, t) > 0.5 for t in texts])
