from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.context import Context
from ptts.core.options import option
from ptts.core.plugins import Needs, Verifier
from ptts.core.trace import Trace
from ptts.verifiers.prompting import AS_JUDGE, check_template, fill, label_probability

_TEMPLATE = (
    "Problem:\n{problem}\n\nAn attempt at it, which may be unfinished:\n{response}\n\n"
    "Is the attempt free of mistakes so far? Reply with one word, Yes or No."
)


@dataclass(frozen=True)
class SelfJudge(Verifier):
    """The generator's own probability that a response is sound, read from one token."""

    template: str = option(_TEMPLATE, "the prompt, with {problem} and {response}")
    labels: tuple[str, ...] = option(("Yes", "No"), "the reply for sound, and for unsound")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_template(self.template, ["response"], self.labels)

    @property
    def needs(self) -> Needs:
        return AS_JUDGE

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        problem = ctx.question.text
        # Without the thinking where there is more: the whole might not fit the context.
        responses = [trace.reply or trace.text for trace in traces]
        prompts = [fill(self.template, problem=problem, response=text) for text in responses]
        return [label_probability(top, self.labels) for top in await ctx.next_token(prompts)]
