"""A user's grader: any of `extract`, `same` and `correct`, with a built-in one for the rest."""

import re
import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Parameter, signature
from typing import Any

from ptts.concurrency.functions import UserFunctions, contained, is_async
from ptts.core.errors import PttsError, UndecidedError, UsageError, describe
from ptts.core.families import ANY_THINKING
from ptts.core.grader import Grader, Keys
from ptts.core.problem import Problem
from ptts.core.recording import Sample
from ptts.core.thinking import Thinking
from ptts.graders.general import objects
from ptts.runtime.context import Context
from ptts.runtime.plugins import Preparing

_ARGUMENTS = {
    "extract": ("reply",),
    "same": ("first", "second"),
    "correct": ("answer", "reference"),
}
_REVEALING = re.compile(
    r"(?i)(row|messages|conversations)$"
    r"|.*(answer|solution|reference|ground_?truth|gold|target|label|reward_model|tests?)s?$"
)


class Part:
    """One function of a user's. Its further parameters name the fields of a row that it reads."""

    def __init__(self, role: str, function: Callable[..., Any]) -> None:
        self.role, self._function = role, function
        usual = _ARGUMENTS[role]
        try:
            signature(function).bind_partial(*usual)
        except (TypeError, ValueError) as error:
            raise UsageError(f"a grader's {role} must take ({', '.join(usual)})") from error
        named = [*signature(function).parameters.values()][len(usual) :]
        self._reads = {
            each.name: each.default is Parameter.empty
            for each in named
            if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        }
        """For each field, whether it must be there."""
        if role == "extract" and is_async(function):
            raise UsageError("a grader's extract must be a plain function, not an async one")
        self._keep_from(_REVEALING.match)

    @property
    def reads_fields(self) -> bool:
        return bool(self._reads.keys() - {"question"})

    def check(self, problem: Problem) -> None:
        self._keep_from(lambda name: name.lower().replace("_", "") in problem.secret)
        for name, is_required in self._reads.items():
            if is_required and name not in ("question", "row", *problem.row):
                raise UsageError(f'no "{name}" field, which the grader\'s {self.role} takes')

    def given(self, question: str, row: Mapping[str, Any]) -> Callable[..., Any]:
        known = {**row, "question": question, "row": row}
        return partial(self._function, **{k: known[k] for k in self._reads if k in known})

    def _keep_from(self, is_secret: Callable[[str], object]) -> None:
        for name in self._reads if self.role != "correct" else ():
            if name != "question" and is_secret(name):
                raise UsageError(
                    f"a grader's {self.role} decides the vote, so it cannot take {name!r}, which "
                    "could hold the reference. Take other fields by name, or use it in correct."
                )


def parts_of(grader: Any) -> dict[str, Part]:
    """Of an object with any of the three methods, or of a function, which is `correct`."""
    methods = {role: getattr(grader, role) for role in _ARGUMENTS if hasattr(grader, role)}
    if not methods and not callable(grader):
        raise UsageError("a grader is a function, or has a method extract, same or correct")
    return {role: Part(role, each) for role, each in (methods or {"correct": grader}).items()}


def extraction(rule: str) -> Callable[[str], Any]:
    """From `regex:PATTERN` or `json:FIELD`."""
    kind, _, value = rule.partition(":")
    if kind == "json" and value:
        return lambda reply: (at := objects.last_json(reply)) and objects.value_at(at.value, value)
    if kind != "regex" or not value:
        raise UsageError(f"--extract takes regex:PATTERN or json:FIELD, not {rule!r}")
    try:
        pattern = re.compile(value, re.MULTILINE)
    except re.error as error:
        raise UsageError(f"--extract: {value!r} is no regular expression: {error}") from error

    def last_match(reply: str) -> str | None:
        matches = [match for match in pattern.finditer(reply) if match[0]]
        return (
            next(filter(None, matches[-1].groups() or [matches[-1][0]]), None) if matches else None
        )

    return last_match


class OwnGrader(Grader):
    name = "own"

    def __init__(
        self,
        base: Grader,
        parts: Mapping[str, Part],
        question: str,
        functions: UserFunctions,
        row: Mapping[str, Any] | None = None,
    ) -> None:
        self.base = base
        self._parts, self._question, self._functions = parts, question, functions
        # Code that both finds and reads answers gets only those that it found, as it left them.
        self._is_theirs = "extract" in parts and len(parts) > 1
        voting = (part for part in parts.values() if part.role != "correct")
        self._voting = {part.role: part.given(question, row or {}) for part in voting}

    def with_fields(self, row: Mapping[str, Any]) -> Grader:
        return OwnGrader(self.base, self._parts, self._question, self._functions, row)

    def instruction(self, for_maths: str) -> str:
        """A box would only get in the way of a format of the user's."""
        return "" if "extract" in self._parts else self.base.instruction(for_maths)

    def way(self, answer: str) -> str:
        return self.name if "same" in self._parts else self.base.way(answer)

    def extract(self, text: str, *, truncated: bool) -> str | None:
        if "extract" not in self._parts:
            return self.base.extract(text, truncated=truncated)
        if truncated or not text.strip():
            return None
        try:
            with contained:
                found = self._voting["extract"](text)
                said = "" if found is None else objects.written(found).strip()
        except Exception as error:
            raise PttsError(f"the grader's extract raised {describe(error)}") from error
        return self.canonical(said) if said else None

    def probed(self, text: str, *, truncated: bool) -> str | None:
        return (self if self._is_theirs else self.base).extract(text, truncated=truncated)

    def canonical(self, answer: str) -> str | None:
        return answer if self._is_theirs else self.base.canonical(answer)

    def answer_of(self, sample: Sample, thinking: Thinking = ANY_THINKING) -> str | None:
        if "extract" in self._parts and sample.text is not None:
            return self.extract(thinking.split(sample.own_text).reply, truncated=sample.truncated)
        return super().answer_of(sample, thinking)

    async def prepare(self, ctx: Context) -> None:
        if "same" not in self._parts and isinstance(self.base, Preparing):
            await self.base.prepare(ctx)

    async def admits(self, answer: str) -> bool:
        return "same" in self._parts or await self.base.admits(answer)

    async def keys(self, answer: str) -> Keys:
        return None if "same" in self._parts else await self.base.keys(answer)

    async def same(self, first: str, second: str) -> bool:
        if "same" not in self._parts:
            return await self.base.same(first, second)
        return await self._verdict("same", self._voting["same"], first, second)

    def can_grade(self, problem: Problem) -> bool:
        return problem.has_reference or reads_fields(self._parts)

    async def correct(self, answer: str, problem: Problem) -> bool:
        if "correct" in self._parts:
            function = self._parts["correct"].given(self._question, problem.row)
            for reference in problem.references or [None]:
                if await self._verdict("correct", function, answer, reference):
                    return True
            return False
        if "same" in self._parts and problem.references:
            return await super().correct(answer, problem)
        return await self.base.correct(answer, problem)

    async def _verdict(self, role: str, function: Callable[..., Any], *arguments: Any) -> bool:
        try:
            [verdict] = await self._functions.call_all(function, [arguments])
        except Exception as error:
            raise PttsError(f"the grader's {role} raised {describe(error)}") from error
        if verdict is None:
            raise UndecidedError(f"the grader's {role} gave no verdict")
        if not isinstance(verdict, int | float) or verdict not in (0, 1):
            raise UsageError(f"the grader's {role} gave {reprlib.repr(verdict)}, not true or false")
        return bool(verdict)


def reads_fields(parts: Mapping[str, Part]) -> bool:
    """Whether it can grade a row that has no reference."""
    return "correct" in parts and parts["correct"].reads_fields
