"""PASTE (arXiv 2603.18897, version 1)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ptts.core.errors import UsageError
from ptts.core.options import option
from ptts.core.tool_format import Answered
from ptts.core.tools import ToolCall
from ptts.guessers.mining import Mined, Miner, Run
from ptts.runtime.context import Context
from ptts.runtime.plugins import Guesser
from ptts.runtime.prompting import whole_problem


@dataclass(frozen=True)
class Patterns(Guesser):
    """Start the calls that followed the latest ones in recorded runs."""

    recording: str = option("", "of traces that used these tools")
    context: int = option(Miner.context, "the calls that a pattern sees", at_least=1, at_most=6)
    support: int = option(Miner.support, "how often it must have been right", at_least=1)
    threshold: float = option(Miner.threshold, "its least probability", at_least=0, at_most=1)
    budget: int = option(4, "the most that a turn's guesses may cost", at_least=1)
    costs: Mapping[str, float] | None = option(None, "of a call, by tool; 1 where not given")
    patterns: Mined | None = field(default=None, init=False, repr=False, compare=False)
    """Those of the recording, once a plan has read it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        costs = {} if self.costs is None else self.costs
        if not isinstance(costs, Mapping) or not all(
            isinstance(cost, int | float) and cost > 0 for cost in costs.values()
        ):
            raise UsageError(f"costs must give tools numbers above 0, not {costs!r}")

    @property
    def miner(self) -> Miner:
        return Miner(self.context, self.support, self.threshold)

    def knowing(self, patterns: Mined) -> "Patterns":
        object.__setattr__(copy := replace(self), "patterns", patterns)
        return copy

    async def guess(self, ctx: Context, done: Answered) -> None:
        events = Run(whole_problem(ctx.question), done).events()
        likeliest: dict[str, tuple[float, ToolCall]] = {}
        for pattern in self.miner.matching(self.patterns or {}, events):
            if spec := ctx.tools.get(pattern.tool):
                ctx.warm(spec.name)
                if spec.read_only and (call := pattern.call(events)):
                    likeliest.setdefault(spec.name, (pattern.p, call))
        # The paper's p x saving / (cost x duration), where a guess saves its call's duration.
        ranked = sorted(likeliest.values(), key=lambda each: -each[0] / self._cost(each[1]))
        left: float = self.budget
        for _, call in ranked:
            if self._cost(call) <= left:
                left -= self._cost(call)
                ctx.guess(call)

    def _cost(self, call: ToolCall) -> float:
        return (self.costs or {}).get(call.name, 1)
