"""What a pair judge is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ptts.core.needs import Needs
from ptts.core.options import Configurable
from ptts.runtime.context import Context
from ptts.runtime.plugins import checked_scores
from ptts.runtime.trace import Trace

TOO_LONG = "some pairs were too long for the judge, and counted as different"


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
    """A plain or async function of two texts. A probability above 0.5 also means "same"."""

    function: Callable[[str, str], Any]

    async def compare(self, ctx: Context, trace: Trace, others: Sequence[Trace]) -> list[bool]:
        calls = [(judged_text(trace), judged_text(other)) for other in others]
        said = await ctx.call_function(self.function, calls)
        return [chance > 0.5 for chance in checked_scores(said, len(others), "the judge")]
