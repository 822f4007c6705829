"""What is asked, and what is known about it that a strategy must not see."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from ptts.core.recording import Recording

Messages = Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class CodeTest:
    """Python that raises if the solution is wrong, or else an input and the output it must give."""

    code: str = ""
    stdin: str | None = None
    stdout: str | None = None
    _: KW_ONLY
    solution: str = ""
    """A program that is known to pass. If it does not, the test cannot be run on this machine."""


@dataclass(frozen=True)
class CodeTask:
    entry_point: str | None = None
    """The function to write; None for a program that reads standard input."""
    starter: str = ""
    """The code that a bare completion continues, such as a signature and its docstring."""
    setup: str = ""
    """Code that the tests rely on, run after the solution."""
    public_tests: tuple[CodeTest, ...] = ()
    _: KW_ONLY
    prelude: str = ""
    """Code that is run before the solution, such as the imports that it may take for granted."""
    tolerance: float | None = None
    """The absolute or relative error that the problem allows in a printed number."""


@dataclass(frozen=True)
class ReplyForm:
    """What a client of `serve` asks of the replies to its question."""

    think: bool = True
    switches: tuple[tuple[str, Any], ...] = ()
    """Arguments of the chat template that turn the thinking on, or say how much of it."""
    schema: str | None = None
    """The JSON schema that a reply must follow, after any thinking. Feature: "schemas"."""


@dataclass(frozen=True)
class Question:
    """The part of a problem that a strategy may see."""

    text: str
    earlier: Messages = ()
    """The turns of a chat that came before `text`."""
    choices: tuple[str, ...] = ()
    """The options of a multiple-choice question, without their letters. `text` lists them too."""
    code: CodeTask | None = None
    open_ended: bool = False
    """The whole reply is the answer, as with an essay."""
    briefing: str = ""
    """Added to the system message."""
    verbatim: bool = False
    """`text` is the whole prompt: no template is put around it."""
    prompt_ids: tuple[int, ...] = field(default=(), repr=False)
    """The whole prompt of the problem's own traces. One that a strategy builds uses `text`."""
    reply: ReplyForm = field(default=ReplyForm(), repr=False)

    def instructed(self, instruction: str) -> "Question":
        """With the instruction that says how to answer."""
        if self.verbatim or not instruction:
            return self
        return replace(self, text=f"{self.text}\n\n{instruction}")


@dataclass(frozen=True)
class Problem:
    id: str
    question: Question
    answer: str | None = None
    """The reference; for multiple choice, its letter."""
    hidden_tests: tuple[CodeTest, ...] = ()
    recording: Recording | None = None
    _: KW_ONLY
    also_accepted: tuple[str, ...] = ()
    """References that are as good as `answer`."""
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """All its fields as they were given, for a user's grader."""
    kept_fields: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    """Those of them that go along into its result or its recording."""
    structured_reference: Any = field(default=None, compare=False, repr=False)
    """For a user's reward function: the reference as it was given, if not as text or a number."""
    secret: Collection[str] = field(default=(), compare=False, repr=False)
    """The fields that its reference or tests came from, in lower case and without separators."""
    where: str = field(default="", compare=False, repr=False)
    """Its file and line, for a message."""

    @property
    def references(self) -> tuple[str, ...]:
        return () if self.answer is None else (self.answer, *self.also_accepted)

    @property
    def has_reference(self) -> bool:
        return self.answer is not None or bool(self.hidden_tests)
