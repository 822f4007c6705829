"""A language model as a pair judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ptts.core.context import Context
from ptts.core.errors import UsageError
from ptts.core.options import option
from ptts.core.plugins import Needs
from ptts.core.problem import Question
from ptts.core.trace import Trace
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import ModelSpec, explained
from ptts.verifiers.judges.base import Judge, judged_text
from ptts.verifiers.judges.cross_encoder import CUT_NOTE
from ptts.verifiers.prompting import AS_JUDGE, check_template, fill, label_probability
from ptts.verifiers.rewards.checkpoint import Checkpoint, Loaded, Opened
from ptts.verifiers.rewards.reading import Reading, log_odds, shortened
from ptts.verifiers.scores.steps import sigmoid

# The new trace comes first, so that its comparisons share a cached prefix.
_TEMPLATE = (
    "Two attempts at one problem follow. Either may be unfinished.\n\nProblem:\n{problem}\n\n"
    "First attempt:\n{first}\n\nSecond attempt:\n{second}\n\n"
    "Are they heading for the same final answer? Reply with one word, Yes or No."
)

Comparison = tuple[str, str, str]
"""The problem and the two texts."""


@dataclass(frozen=True)
class LanguageModelJudge(Checkpoint, Judge):
    """Ask a language model whether two traces agree, and read its verdict from one token."""

    model: str = option("", "an id or a folder; by default the generator")
    template: str = option(_TEMPLATE, "the prompt, with {first}, {second} and {problem}")
    labels: tuple[str, ...] = option(("Yes", "No"), "the reply for the same, and for different")
    threshold: float = option(0.5, "the same above this probability", at_least=0, below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_template(self.template, ["first", "second"], self.labels)
        if not self.model and self.checkpoint != Checkpoint():
            raise UsageError("engine, device, max_length and engine_args need a model: lm:MODEL")

    @property
    def needs(self) -> Needs:
        return Needs(("text",), helpers=(self._helper,)) if self.model else AS_JUDGE

    async def compare(self, ctx: Context, trace: Trace, others: Sequence[Trace]) -> list[bool]:
        asked = [(ctx.question.text, judged_text(trace), judged_text(other)) for other in others]
        return [chance > self.threshold for chance in await self._chances(ctx, asked)]

    async def _chances(self, ctx: Context, asked: Sequence[Comparison]) -> list[float]:
        if not self.model:
            tops = await ctx.next_token([_prompt(self.template, *item) for item in asked])
            return [label_probability(top, self.labels) for top in tops]
        scores = await ctx.compute(self._helper, asked)
        if any(score.cut for score in scores):
            ctx.note(CUT_NOTE)
        return [sigmoid(score.values[0]) for score in scores]

    @property
    def _helper(self) -> "_JudgeModel":
        return _JudgeModel(self.checkpoint, self.template, tuple(self.labels))


@dataclass(frozen=True)
class _JudgeModel:
    checkpoint: Checkpoint
    template: str
    labels: tuple[str, ...]

    def load(self) -> Loaded[Comparison]:
        opened = Opened(self.checkpoint)
        with explained(f"cannot load the judge {opened.name}"):
            chat = ChatFormat(
                opened.name, ModelSpec(), opened.tokenizer, **self.checkpoint.hub_args
            )
        space = "" if opened.tokenizer.chat_template else " "  # a base model follows "Answer:"
        tokens = [chat.encode(space + label.strip())[0] for label in self.labels]
        if len(set(tokens)) < 2:
            raise UsageError(f"to {opened.name}, both labels begin with the same token")

        def write(*comparison: str) -> Reading:
            ids, _ = chat.prompt(Question(_prompt(self.template, *comparison)), think=False)
            return Reading(ids, [len(ids) - 1], tokens)

        def encode(comparison: Comparison) -> tuple[Reading, bool]:
            problem, *texts = comparison
            return shortened(partial(write, problem), texts, opened.room("tokens"))

        return Loaded(encode, opened.reader("tokens"), log_odds)


def _prompt(template: str, problem: str, first: str, second: str) -> str:
    return fill(template, problem=problem, first=first, second=second)
