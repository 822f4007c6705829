from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.context import Context
from ptts.core.plugins import Choice
from ptts.core.trace import Trace


@dataclass(frozen=True)
class Majority:
    """The answer that most traces gave, with equivalent answers counted together."""

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        tally = ctx.tally()
        for trace in traces:
            await tally.add(trace)
        return tally.winner()
