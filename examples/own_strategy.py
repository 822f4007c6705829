"""A strategy of your own: python examples/own_strategy.py"""

from dataclasses import dataclass

import ptts


@dataclass(frozen=True)
class FirstToAgree(ptts.Strategy):
    """Race n traces and stop the rest once one answer has `quorum` votes."""

    n: int = 16
    quorum: int = 4

    async def solve(self, ctx: ptts.Context) -> ptts.Choice:
        tally = ctx.tally()
        async for trace in ctx.as_finished(ctx.start(self.n)):
            await tally.add(trace)
            if tally.lead >= self.quorum:
                return tally.winner("quorum")  # returning cancels whatever still runs
        return tally.winner()


if __name__ == "__main__":
    with ptts.Solver() as solver:
        [result] = solver.solve(["What is 7 + 5?"], FirstToAgree(quorum=3))
    print(result.answer, result.usage)
