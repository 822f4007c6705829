"""A language model as a pair judge."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.problem import Question
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import ModelSpec, explained
from ptts.judges.base import TOO_LONG, Judge, judged_text
from ptts.runtime.context import Context
from ptts.runtime.prompting import ask_generator, check_template, fill, whole_problem
from ptts.runtime.trace import Trace
from ptts.scoring.reading import Reading, log_odds, sigmoid
from ptts.scoring.second_model import Loaded, ModelOptions, Opened

# The new trace comes first, so that its comparisons share a cached prefix.
_TEMPLATE = (
    "Two attempts at one problem follow. Either may be unfinished.\n\nProblem:\n{problem}\n\n"
    "First attempt:\n{first}\n\nSecond attempt:\n{second}\n\n"
    "Are they heading for the same final answer? Reply with one word, Yes or No."
)


@dataclass(frozen=True)
class LanguageModelJudge(ModelOptions, Judge):
    """Ask a language model whether two traces agree, and read its verdict from one token."""

    model: str = option("", "an id or a folder; by default the generator")
    template: str = option(_TEMPLATE, "the prompt, with {first}, {second} and {problem}")
    labels: tuple[str, ...] = option(("Yes", "No"), "the reply for the same, and for different")
    threshold: float = option(0.5, "the same above this probability", at_least=0, below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_template(self.template, ["first", "second"], self.labels)
        if not self.model and self.spec != ModelOptions().spec:
            raise UsageError("engine, device, max_length and engine_args need a model: lm:MODEL")

    @property
    def needs(self) -> Needs:
        if self.model:
            return Needs(("text",), helpers=(self._helper,))
        return Needs(("text", "prompts"))

    async def compare(self, ctx: Context, trace: Trace, others: Sequence[Trace]) -> list[bool]:
        problem, text = whole_problem(ctx.question), _quoted(ctx, trace)
        prompts = [
            fill(self.template, problem=problem, first=text, second=_quoted(ctx, other))
            for other in others
        ]
        if None in (chances := await self._chances(ctx, prompts)):
            ctx.note(TOO_LONG)
        return [(chance or 0) > self.threshold for chance in chances]

    async def _chances(self, ctx: Context, prompts: Sequence[str]) -> list[float | None]:
        if not self.model:
            return await ask_generator(ctx, prompts, self.labels)
        scores = await ctx.compute(self._helper, prompts)
        return [sigmoid(odds[0]) if odds else None for odds in scores]

    @property
    def _helper(self) -> "_JudgeModel":
        return _JudgeModel(self.spec, tuple(self.labels))


@dataclass(frozen=True)
class _JudgeModel:
    spec: ModelSpec
    labels: tuple[str, ...]

    def load(self) -> Loaded[str]:
        opened = Opened(self.spec)
        with explained(f"cannot load the judge {opened.name}"):
            chat = ChatFormat(opened.name, self.spec, opened.tokenizer, **opened.hub_args)
        space = "" if opened.tokenizer.chat_template else " "  # a base model follows "Answer:"
        tokens = [chat.encode(space + label.strip())[0] for label in self.labels]
        if len(set(tokens)) < 2:
            raise UsageError(f"to {opened.name}, both labels begin with the same token")

        def encode(prompt: str) -> Reading:
            ids, _ = chat.prompt(Question(prompt), think=False)
            return Reading(ids, [len(ids) - 1], tokens)

        return Loaded(encode, opened.room("tokens"), opened.reader("tokens"), log_odds)


def _quoted(ctx: Context, trace: Trace) -> str:
    """A prefix holds its tools' output, and the markers of the turns around that."""
    return ctx.plain(judged_text(trace)) if trace.exchanges else judged_text(trace)
