"""Dynamic Speculative Planning (arXiv 2509.01920)."""

from dataclasses import dataclass, field
from pathlib import Path

from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.strategies.speculative.agent import Progress, act
from ptts.strategies.speculative.predictor import (
    Episode,
    Predictor,
    append_episodes,
    read_episodes,
)
from ptts.strategies.speculative.speculation import Speculation


@dataclass(frozen=True)
class SpeculativePlanning(Speculation):
    """A quick drafter runs up to k steps ahead of an agent, which checks them all at once. The
    depth k is learnt."""

    k: int | None = option(None, "a fixed depth, in place of the learnt one", at_least=1)
    tau: float = option(0.5, "the expectile; a higher one buys speed with tokens", above=0, below=1)
    offset: int = option(0, "added to the learnt depth")
    episodes: str = option("", "a file that keeps what is learnt, from one run to the next")
    steps: int = option(50, "the most that call tools", at_least=1)
    _predictor: Predictor = field(init=False, repr=False, compare=False)
    """Every problem starts from this one, so none depends on which others have ended."""

    def __post_init__(self) -> None:
        super().__post_init__()
        earlier = read_episodes(Path(self.episodes)) if self.episodes else []
        object.__setattr__(self, "_predictor", Predictor(self.tau).trained(earlier))

    async def solve(self, ctx: Context) -> Choice:
        task, predictor = ctx.question.text, self._predictor
        at, episodes, start = Progress.at_start(ctx, self.steps), [], 0
        while at.reply is None:
            k = self.k or max(1, round(predictor.value(task, at.actions)) + self.offset)
            at, foreseen = (await self.speculate(ctx, at, k))[-1]
            if at.reply or not foreseen:
                episodes.append(episode := Episode(task, at.actions, start))
                predictor, start = predictor.trained([episode]), len(at.actions)
        if self.episodes:
            append_episodes(Path(self.episodes), episodes)
        return Choice.of(at.reply)

    async def guess(self, draft: Context, at: Progress, depth: int) -> list[Progress]:
        return [await act(draft, at, think=False)]
