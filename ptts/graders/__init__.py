"""The grader for each kind of question, or the one that a user has named."""

import re
import threading
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ptts.concurrency.functions import FUNCTION_TIMEOUT, UserFunctions
from ptts.core.errors import PttsError, UndecidedError, UsageError, describe, unknown
from ptts.core.grader import Grader
from ptts.core.problem import Problem, Question
from ptts.graders.choice import choice_grader
from ptts.graders.general import GeneralGrader, OpenEndedGrader
from ptts.graders.general.kind import Kind, kind_of
from ptts.graders.literal import LiteralGrader
from ptts.graders.maths import MathsGrader
from ptts.graders.schema import SchemaGrader
from ptts.runtime.registry import Origin, Registry

# These two import NumPy, which is slow, so they are loaded when they are first needed.
if TYPE_CHECKING:
    from ptts.graders.code import CodeGraders
    from ptts.graders.own import Part

BUILT_IN = {
    "auto": "As the question and the replies suggest.",
    "maths": "Numbers and formulas, by value. An answer that is not marked is the last number.",
    "text": "Words, without case or punctuation. A number that a reply mentions is no answer.",
    "json": "JSON, as parsed.",
    "literal": "Python literals, as Python compares them.",
    "choice": "The letters of options.",
    "code": "Programs, by their tests.",
}
GRADERS: Registry[Any] = Registry("grader", group="ptts.graders", method="correct", builtin={})

_KINDS: dict[str, Kind] = {"maths": "number", "text": "words", "json": "json"}
# A row of brackets is a fair answer, though no box can hold it.
_NEEDS_NO_CHECK = re.compile(r"\d*|[()\[\]{}<> ]+")


class AllGraders:
    """Owns the worker processes that graders share. Its arguments are those of `Solver`."""

    def __init__(
        self,
        unsafe_code: bool = False,
        *,
        grader: Any = None,
        extract: str | Callable[[str], Any] | None = None,
        function_timeout: float = FUNCTION_TIMEOUT,
    ) -> None:
        self._name = grader if isinstance(grader, str) and grader in BUILT_IN else "auto"
        self._parts: dict[str, Part] = {}
        self.origin: Origin | None = None
        """That of a user's grader."""
        if grader not in (None, self._name):
            from ptts.graders.own import parts_of

            plugin = _loaded(grader)
            self.origin = GRADERS.origin(grader if isinstance(grader, str) else None, plugin)
            self._parts = parts_of(_made(plugin))
        if extract is not None:
            from ptts.graders import own

            function = extract if callable(extract) else own.extraction(str(extract))
            self._parts["extract"] = own.Part("extract", function)
        self._functions = UserFunctions(function_timeout)
        self._maths = MathsGrader()
        self._unsafe_code, self._lock = unsafe_code, threading.Lock()
        self._code: CodeGraders | None = None
        # A file of responses, like a batch of rollouts, asks each question several times.
        self._general = lru_cache(maxsize=256)(self._for_text)

    def __call__(self, question: Question) -> Grader:
        base = self._built_in(question)
        if not self._parts:
            return base
        from ptts.graders.own import OwnGrader

        return OwnGrader(base, self._parts, question.text, self._functions)

    def can_grade(self, problem: Problem) -> bool:
        if problem.has_reference or not self._parts:
            return problem.has_reference
        from ptts.graders.own import reads_fields

        return reads_fields(self._parts)

    def describe(self, question: Question) -> str:
        name = self._built_in(question).name
        return f"{name}, with your own {' and '.join(self._parts)}" if self._parts else name

    async def check(self, problems: Iterable[Problem]) -> None:
        """Refuses a problem that no reply could get right, so that it costs no work."""
        for problem in problems:
            try:
                for part in self._parts.values():
                    part.check(problem)
                if problem.question.code or self._name != "auto":
                    self._built_in(problem.question)  # there may be no sandbox
                if not self._parts and self._name not in ("text", "json"):
                    await self._check_references(problem)
            except UsageError as error:
                raise UsageError(f"{problem.where or problem.id}: {error}") from error

    def close(self) -> None:
        self._maths.close()
        if self._code:
            self._code.close()

    def _for_code(self, question: Question) -> Grader:
        from ptts.graders.code import CodeGraders

        with self._lock:
            code = self._code = self._code or CodeGraders(unsafe=self._unsafe_code)
        return code(question)

    def _built_in(self, question: Question) -> Grader:
        name = self._name
        if schema := question.reply.schema:
            return SchemaGrader(schema)
        if question.code and name in ("auto", "code"):
            return self._for_code(question)
        if question.code and not self._parts:
            raise UsageError(f"this problem has tests, which the grader {name} would not run")
        if question.open_ended and name == "auto":
            return OpenEndedGrader()
        if name == "literal" or (name == "auto" and "Python literal" in question.text):
            return LiteralGrader()
        return self._general(question.text, tuple(question.choices))

    def _for_text(self, text: str, choices: tuple[str, ...]) -> Grader:
        name, question = self._name, Question(text, choices=choices)
        if name in ("auto", "choice") and (choice := choice_grader(question, self._maths)):
            return choice
        if name in ("choice", "code"):
            lacking = "options" if name == "choice" else "tests"
            raise UsageError(f"the grader {name} needs {lacking}, and this problem has none")
        kind = _KINDS.get(name) or kind_of(question.text)
        return GeneralGrader(question.text, kind, self._maths.for_question(question))

    async def _check_references(self, problem: Problem) -> None:
        if _NEEDS_NO_CHECK.fullmatch(problem.answer or "") or problem.question.open_ended:
            return
        grader = self._built_in(problem.question)
        for reference in problem.references:
            answer = grader.extract(f"\\boxed{{{reference}}}", truncated=False)
            try:
                if answer is not None and await grader.meets(answer, reference):
                    return
            except UndecidedError:
                continue
        raise UsageError(
            f"the reference {problem.references[0][:60]!r} does not equal itself in a box, so no "
            "reply could be right. Mend it, or choose another grader, such as --grader text."
        )


def _loaded(grader: Any) -> Any:
    if not isinstance(grader, str):
        return grader
    if ":" not in grader and grader not in GRADERS.paths():
        raise unknown("grader", grader, [*BUILT_IN, *GRADERS.paths()])
    return GRADERS.load(grader)


def _made(plugin: Any) -> Any:
    try:
        return plugin() if isinstance(plugin, type) else plugin
    except PttsError:
        raise
    except Exception as error:
        raise UsageError(f"cannot set up grader {plugin.__name__}: {describe(error)}") from error
