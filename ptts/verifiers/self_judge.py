from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.context import Context
from ptts.runtime.plugins import TextVerifier
from ptts.runtime.prompting import AS_JUDGE, ask_generator, check_template, fill, whole_problem

_TEMPLATE = (
    "Problem:\n{problem}\n\nAn attempt at it, which may be unfinished:\n{response}\n\n"
    "Is the attempt free of mistakes so far? Reply with one word, Yes or No."
)


@dataclass(frozen=True)
class SelfJudge(TextVerifier):
    """The generator's own probability that a response is sound, read from one token."""

    template: str = option(_TEMPLATE, "the prompt, with {problem} and {response}")
    labels: tuple[str, ...] = option(("Yes", "No"), "the reply for sound, and for unsound")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_template(self.template, ["response"], self.labels)

    @property
    def needs(self) -> Needs:
        return AS_JUDGE

    async def read(self, ctx: Context, texts: Sequence[str]) -> list[float | None]:
        problem = whole_problem(ctx.question)
        prompts = [fill(self.template, problem=problem, response=text) for text in texts]
        if None in (chances := await ask_generator(ctx, prompts, self.labels)):
            ctx.note("some responses were too long to be judged in the context, and got no score")
        return chances
